//! What viewers are told when the tracker cannot read all that they follow.

use std::{
    num::NonZeroU32,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::*;
use crate::{
    board::{Rules, Season, SeasonId},
    frame::{
        Absence, Frame, Header, PlayerDigest, Redaction, RedactionKind, Row, Rows, Score, Snapshot,
        State, TOP, Version,
    },
    gateway::{
        clock::{self, Millis},
        timeline::Moment,
        view_options::ViewOptions,
    },
    source::{Located, Ranking, Source},
    store::StoreError,
};

const SLOW_LOOKUP: Duration = Duration::from_millis(100);

/// Players p1 to p3000, in that order at first. It is slow to find that a player is missing.
struct SlowRanking(Mutex<Rows>);

#[async_trait]
impl Ranking for SlowRanking {
    async fn rows(&self, _: &Season, offset: usize, count: usize) -> Result<Rows, StoreError> {
        Ok(self
            .0
            .lock()
            .iter()
            .skip(offset)
            .take(count)
            .cloned()
            .collect())
    }

    async fn locate(&self, _: &Season, player_id: &str) -> Result<Option<Located>, StoreError> {
        let index = self
            .0
            .lock()
            .iter()
            .position(|row| *row.player_id == *player_id);
        if index.is_none() {
            tokio::time::sleep(SLOW_LOOKUP).await;
        }
        Ok(index.map(|index| Located {
            index,
            player_id: player_id.into(),
            member: None,
        }))
    }
}

struct Fixture {
    tracker: Arc<Tracker>,
    ranking: Arc<SlowRanking>,
    source: Source,
    tick_ms: u64,
}

struct Viewer {
    pins: Pins,
    delay: Duration,
    rank: Option<Result<usize, Absence>>,
}

impl Fixture {
    fn new(tick_ms: u64) -> Self {
        let row = |rank: i32| Arc::new(Row::new(format!("p{rank}"), Score::new((-rank).into())));
        let ranking = Arc::new(SlowRanking(Mutex::new((1..=3000).map(row).collect())));
        let source = Source {
            id: "g/m".parse().unwrap(),
            rules: Rules::default(),
            ranking: ranking.clone(),
        };
        let tracker = Arc::new(Tracker::new(Arc::new(ReadBudget::new(
            NonZeroU32::new(8000).unwrap(),
        ))));
        Self {
            tracker,
            ranking,
            source,
            tick_ms,
        }
    }

    fn follow(&self, id: &str, has_priority: bool, delay: Duration) -> Viewer {
        let request = PinRequest {
            id,
            asked: id,
            has_priority,
        };
        Viewer {
            pins: Pins::new(self.tracker.clone(), &[request], 2, clock::millis(delay)),
            delay,
            rank: None,
        }
    }

    async fn read(&self, scope: ReadScope) {
        let source = &self.source;
        let tick_ms = self.tick_ms;
        let season = &self.source.rules.calendar.current(0);
        let report = &|outcome: Result<Duration, StoreError>| assert!(outcome.is_ok());
        self.tracker
            .read(&ReadRound {
                source,
                season,
                scope,
                tick_ms,
                as_of: &|| 1,
                report,
            })
            .await;
    }

    /// Returns the rank that the viewer shows after a sweep at that time.
    fn rank_at(&self, viewer: &mut Viewer, now: Millis) -> Result<usize, Absence> {
        let header = Arc::new(Header::new(
            self.source.id.clone(),
            SeasonId::all(),
            &self.source.rules,
        ));
        let snapshot = Arc::new(Snapshot {
            header,
            version: Version(1),
            rows: self.ranking.0.lock()[..TOP].to_vec(),
        });
        let moment = Moment {
            snapshot,
            as_of: 1,
            state: State::Live,
            tick_ms: self.tick_ms,
            until: None,
        };
        let context = SweepContext::new(
            moment,
            ViewOptions {
                delay: viewer.delay,
                ..ViewOptions::default()
            },
            None,
        );
        viewer
            .pins
            .catch_up(&context, now, &mut Vec::new(), |json| {
                let Ok(Frame::Around(frame)) = serde_json::from_slice(json) else {
                    panic!("it is not a whole frame")
                };
                viewer.rank = Some(
                    frame
                        .me
                        .and_then(|me| me.rank)
                        .ok_or_else(|| frame.reason.unwrap()),
                );
            });
        viewer.rank.unwrap()
    }

    fn rank(&self, viewer: &mut Viewer) -> Result<usize, Absence> {
        self.rank_at(viewer, clock::now())
    }
}

#[tokio::test]
async fn slow_lookups_leave_time_to_read_those_who_have_been_found() {
    let fixture = Fixture::new(1000);
    let mut player = fixture.follow("p500", true, Duration::ZERO);
    fixture.read(ReadScope::Everyone).await;
    assert_eq!(fixture.rank(&mut player), Ok(500));

    let _crowd: Vec<_> = (0..200)
        .map(|number| fixture.follow(&format!("absent{number}"), false, Duration::ZERO))
        .collect();
    fixture.ranking.0.lock().swap(498, 499);
    fixture.read(ReadScope::Everyone).await;
    assert_eq!(fixture.rank(&mut player), Ok(499));
}

#[tokio::test]
async fn near_overload_a_viewer_keeps_its_place_on_the_page_of_a_token_holder() {
    let fixture = Fixture::new(1000);
    let _player = fixture.follow("p2010", true, Duration::ZERO);
    let [mut near, mut far] =
        ["p2150", "p2500"].map(|id| fixture.follow(id, false, Duration::ZERO));
    fixture.read(ReadScope::Everyone).await;
    assert_eq!(
        [fixture.rank(&mut near), fixture.rank(&mut far)],
        [Ok(2150), Ok(2500)]
    );

    tokio::time::sleep(Duration::from_millis(2)).await;
    fixture.ranking.0.lock().swap(2498, 2499);
    fixture.read(ReadScope::PriorityPages).await;
    let before_the_next_whole_round = clock::now() + 3000;
    assert_eq!(
        fixture.rank_at(&mut near, before_the_next_whole_round),
        Ok(2150)
    );
    assert_eq!(
        fixture.rank_at(&mut far, before_the_next_whole_round),
        Ok(2500),
        "its page was read too"
    );
}

#[tokio::test]
async fn a_store_that_stays_full_says_so_and_lets_its_rows_go() {
    let fixture = Fixture::new(10);
    let mut viewer = fixture.follow("p2500", false, Duration::ZERO);
    fixture.read(ReadScope::Everyone).await;
    assert_eq!(fixture.rank(&mut viewer), Ok(2500));

    let rows_of_other_boards = 1_000_000;
    fixture
        .tracker
        .budget
        .stored_rows
        .fetch_add(rows_of_other_boards, Ordering::Relaxed);
    fixture.ranking.0.lock().swap(2498, 2499);
    tokio::time::sleep(Duration::from_millis(350)).await;
    fixture.read(ReadScope::Everyone).await;
    assert_eq!(fixture.rank(&mut viewer), Err(Absence::Shed));
    fixture.tracker.state.write().forget_old(
        clock::now() + 5000,
        fixture.tracker.budget.has_room_for_all_history(),
    );
    assert_eq!(fixture.tracker.state.read().store.count(), 0);

    fixture
        .tracker
        .budget
        .stored_rows
        .fetch_sub(rows_of_other_boards, Ordering::Relaxed);
    fixture.read(ReadScope::Everyone).await;
    assert_eq!(fixture.rank(&mut viewer), Ok(2499));
}

#[tokio::test]
async fn a_delayed_newcomer_gets_the_past_of_a_page_only_from_while_it_was_read() {
    let fixture = Fixture::new(10);
    let delay = Duration::from_mins(1);
    let _first = fixture.follow("p500", false, delay);
    fixture.read(ReadScope::Everyone).await;
    let read_at = clock::now();
    fixture.read(ReadScope::Everyone).await;

    // Nobody reads the page for twenty ticks, early in which a player of it moves.
    fixture.ranking.0.lock().swap(548, 549);
    tokio::time::sleep(Duration::from_millis(200)).await;
    let unread_at = clock::now();
    tokio::time::sleep(Duration::from_millis(2)).await;
    let mut newcomer = fixture.follow("p550", false, delay);
    fixture.read(ReadScope::Everyone).await;

    let mut rank_as_of = |time: Millis| fixture.rank_at(&mut newcomer, time + clock::millis(delay));
    assert_eq!(rank_as_of(read_at), Ok(550));
    assert_eq!(rank_as_of(unread_at), Err(Absence::Waiting));
    assert_eq!(rank_as_of(clock::now()), Ok(549));
}

#[tokio::test]
async fn a_player_who_connects_during_shedding_is_never_told_of_it() {
    let fixture = Fixture::new(1000);
    let _fan = fixture.follow("p500", false, Duration::ZERO);
    fixture.read(ReadScope::Everyone).await;
    fixture
        .tracker
        .state
        .write()
        .stop_reading(Absence::Shed, clock::now());
    let mut player = fixture.follow("p500", true, Duration::ZERO);
    assert_eq!(fixture.rank(&mut player), Err(Absence::Waiting));
    fixture.read(ReadScope::PriorityPlayers).await;
    assert_eq!(fixture.rank(&mut player), Ok(500));
}

#[tokio::test]
async fn an_unban_does_not_bring_back_an_erased_player() {
    use RedactionKind::{Ban, Erase, Unban};
    let erased = Err(Absence::NotFound);
    for (rulings, rank) in [
        (&[Ban, Unban][..], Ok(500)),
        (&[Erase, Unban], erased),
        (&[Erase, Ban, Unban], erased),
        (&[Ban, Erase, Unban], erased),
    ] {
        let fixture = Fixture::new(1000);
        let mut viewer = fixture.follow("p500", false, Duration::ZERO);
        fixture.read(ReadScope::Everyone).await;
        assert_eq!(fixture.rank(&mut viewer), Ok(500));
        for kind in rulings.iter().cloned() {
            let player = PlayerDigest::of("p500");
            fixture.tracker.redact(&[Redaction { player, kind }]);
        }
        assert_eq!(fixture.rank(&mut viewer), rank, "{rulings:?}");
    }
}
