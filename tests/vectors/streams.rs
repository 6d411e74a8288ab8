//! Whole connections. A seeded ranking changes, the gateway's own code makes each viewer's frames, and what a client
//! rebuilds from them is compared with the ranking. Viewers join late, skip ticks and have delays.

use std::{
    collections::BTreeSet,
    num::NonZeroU32,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use fastrand::Rng;
use grandstand::{
    board::{Rules, Season, SeasonId, Ties},
    client::{BoardFollower, PinnedPlayers, Surroundings},
    frame::{
        Absence, Frame, Header, MAX_RADIUS, Row, Rows, Score, Snapshot, Standing, State, TOP,
        Version, mark_ties, neighbours, ranked,
    },
    gateway::{
        Moment, Projection, ViewOptions,
        around::{PinRequest, Pins, ReadBudget, ReadRound, ReadScope, SweepContext, Tracker},
        clock::{self, millis},
        wire::{FrameKind, Variant},
    },
    source::{Ranking, Source},
    store::StoreError,
};
use serde_json::{Value, json};

use super::diffs::{LARGEST, change_a_detail};

const TICK: Duration = Duration::from_secs(1);
const TICKS: usize = 24;
/// More than two pages of the tracker.
const PLAYERS: usize = 430;
/// A viewer's "around me" may be this many ticks older than its board, and no more.
const MOST_TICKS_BEHIND: usize = 3;

/// The ranking, with the best first. It can hold scores that only an attached board has.
struct World(Mutex<Rows>);

#[async_trait]
impl Ranking for World {
    async fn rows(&self, _: &Season, offset: usize, count: usize) -> Result<Rows, StoreError> {
        Ok(self
            .0
            .lock()
            .unwrap()
            .iter()
            .skip(offset)
            .take(count)
            .cloned()
            .collect())
    }
}

impl World {
    /// Most changes are small steps of the best players and of those near `busy`. Some are leaps, and some players leave.
    fn play(&self, busy: &[Box<str>], decimals: u8, random: &mut Rng) {
        let mut rows = self.0.lock().unwrap();
        for _ in 0..random.usize(..5) {
            let near = random
                .choice(busy)
                .and_then(|id| rows.iter().position(|row| row.player_id == *id))
                .unwrap_or(0);
            let near = if random.u8(..3) == 0 { 0 } else { near };
            let at = (near + random.usize(..6))
                .saturating_sub(2)
                .min(rows.len() - 1);
            let mut row = Row::clone(&rows.remove(at));
            change_a_detail(&mut row, random);
            row.score = match random.u8(..16) {
                0 => continue,
                1 => Score::new([f64::INFINITY, LARGEST, -LARGEST, 0.1 + 0.2][random.usize(..4)]),
                2 => Score::from_units(random.i64(0..1000), decimals),
                _ if row
                    .score
                    .finite()
                    .is_none_or(|score| score.abs() == LARGEST) =>
                {
                    Score::from_units(999, decimals)
                }
                _ => Score::from_units(row.score.units(decimals) + random.i64(-4..=6), decimals),
            };
            rows.push(Arc::new(row));
            sort(&mut rows);
        }
        if let Some(id) = random
            .choice(busy)
            .filter(|id| rows.iter().all(|row| row.player_id != **id))
            && random.u8(..6) == 0
        {
            rows.push(Arc::new(Row::new(
                id.clone(),
                Score::from_units(random.i64(0..1000), decimals),
            )));
            sort(&mut rows);
        }
    }

    fn board(&self, ties: Ties) -> Rows {
        with_ties(self.0.lock().unwrap().clone(), ties)
    }
}

fn with_ties(mut rows: Rows, ties: Ties) -> Rows {
    if ties == Ties::Shared {
        mark_ties(&mut rows);
    }
    rows
}

fn sort(rows: &mut Rows) {
    let score = |row: &Row| row.score.finite().unwrap_or(f64::INFINITY);
    rows.sort_by(|a, b| {
        score(b)
            .total_cmp(&score(a))
            .then_with(|| b.subscores.cmp(&a.subscores))
    });
}

/// One tick: what was published, and the whole ranking then and when the tracker read it half a tick later.
struct Past {
    moment: Moment,
    rankings: Vec<Rows>,
    is_shed: bool,
}

struct Viewer {
    options: ViewOptions,
    players: Vec<Box<str>>,
    radius: usize,
    joins_at: usize,
    projection: Option<Projection>,
    followed: Option<Pins>,
    /// The number of the last update that it was sent.
    holds: Option<u32>,
    client: (BoardFollower, PinnedPlayers),
    steps: Vec<Value>,
}

impl Viewer {
    fn any(ids: &[Box<str>], limits: &[usize], random: &mut Rng) -> Self {
        let frames = [
            FrameKind::Compact,
            FrameKind::Compact,
            FrameKind::Diff,
            FrameKind::Full,
        ][random.usize(..4)];
        let delay = TICK * [0, 0, 1, 4][random.usize(..4)];
        Self {
            options: ViewOptions {
                limit: *random.choice(limits).unwrap(),
                frames,
                delay,
            },
            players: (0..random.usize(1..=2))
                .map(|_| random.choice(ids).unwrap().clone())
                .collect(),
            radius: *random.choice(limits).unwrap().min(&10) / 2,
            joins_at: random.usize(4..12),
            projection: None,
            followed: None,
            holds: None,
            client: Default::default(),
            steps: Vec::new(),
        }
    }

    fn delay_ticks(&self) -> usize {
        self.options.delay.as_secs() as usize
    }

    /// Returns the frames of one tick. A viewer that `is_blocked` gets none, and its view moves on without it.
    fn frames(&mut self, tracker: &Arc<Tracker>, past: &[Past], is_blocked: bool) -> Vec<Value> {
        let (moment, now) = (
            &past[past.len() - 1 - self.delay_ticks()].moment,
            clock::now(),
        );
        let is_shed = past[past.len() - 1].is_shed;
        let projection = self
            .projection
            .get_or_insert_with(|| Projection::new(self.options, moment, !is_shed, now));
        let followed = self.followed.get_or_insert_with(|| {
            let requests: Vec<_> = self
                .players
                .iter()
                .map(|id| PinRequest {
                    id,
                    asked: id,
                    has_priority: false,
                })
                .collect();
            Pins::new(
                tracker.clone(),
                &requests,
                self.radius,
                millis(self.options.delay),
            )
        });
        let mut frames = Vec::new();
        loop {
            let has_more = projection.advance(moment, !is_shed, now).is_some();
            let update = projection.latest();
            if !is_blocked && self.holds != Some(update.number) {
                let variant = match self
                    .holds
                    .replace(update.number)
                    .map(|held| update.number - held - 1)
                {
                    None => Variant::Full,
                    Some(0) => Variant::Next { streak: 0 },
                    Some(missed) => Variant::After { missed },
                };
                frames.push(serde_json::from_slice(update.json(variant)).unwrap());
            }
            if !has_more {
                break;
            }
        }
        if !is_blocked {
            let context = SweepContext::new(
                moment.clone(),
                self.options,
                is_shed.then_some(Absence::Shed),
            );
            followed.catch_up(&context, now, &mut Vec::new(), |json| {
                frames.push(serde_json::from_slice(json).unwrap())
            });
        }
        frames
    }

    fn take_and_check(&mut self, frames: Vec<Value>, past: &[Past], ties: Ties) {
        for frame in &frames {
            let frame: Frame = serde_json::from_value(frame.clone()).unwrap();
            self.client.0.apply(&frame).unwrap();
            self.client.1.apply(&frame).unwrap();
        }
        let (board, tick) = (self.client.0.board().unwrap(), past.len() - 1);
        let shown = tick - self.delay_ticks();
        assert_eq!(
            board.entries,
            ranked(past[shown].moment.snapshot.top(self.options.limit)).collect::<Vec<_>>()
        );
        assert_eq!(
            (board.state, board.around_me),
            (past[shown].moment.state, !past[tick].is_shed)
        );

        // The last ranking of the tick that is shown is later than its board, so it would be a spoiler.
        let recent = past[shown.saturating_sub(MOST_TICKS_BEHIND)..shown]
            .iter()
            .flat_map(|past| &past.rankings);
        let recent: Vec<&Rows> = recent.chain([&past[shown].rankings[0]]).collect();
        let mut around = Vec::new();
        for (number, id) in self.players.iter().enumerate() {
            let Surroundings { me, mut entries } = self.client.1.get(number, board).unwrap();
            if ties != Ties::Shared {
                entries.iter_mut().for_each(|entry| entry.place = None);
            }
            let position = |rows: &Rows| rows.iter().position(|row| row.player_id == *id);
            let truth = |rows: &Rows| {
                Some(neighbours(
                    rows,
                    position(rows)?,
                    self.radius,
                    ties == Ties::Shared,
                ))
            };
            let top = &past[shown].moment.snapshot.rows;
            let was_shed = past[tick.saturating_sub(MOST_TICKS_BEHIND)..]
                .iter()
                .any(|past| past.is_shed);
            let positions: Vec<_> = recent.iter().map(|rows| position(rows)).collect();
            let has_leapt = positions.windows(2).any(|pair| match *pair {
                [Some(from), Some(to)] => from.abs_diff(to) > 5 || (from < TOP && to >= TOP),
                _ => true,
            });
            let may_wait = shown < self.joins_at + 2 || was_shed || has_leapt;
            let is_right = match &me {
                _ if past[tick].is_shed => me == Err(Absence::Shed),
                _ if position(top).is_some() => {
                    let top_and_rest = |rows: &Rows| {
                        let rest = rows
                            .iter()
                            .skip(TOP - MAX_RADIUS)
                            .filter(|row| top.iter().all(|other| other.player_id != row.player_id));
                        let rest = rest.take(MAX_RADIUS).map(|row| {
                            Arc::new(Row {
                                tied: false,
                                ..Row::clone(row)
                            })
                        });
                        with_ties(top.iter().cloned().chain(rest).collect(), ties)
                    };
                    let is_shown = |rows: &Rows| truth(rows).as_ref() == Some(&entries);
                    // Those below the top are left out only until the tracker has found the player.
                    recent.iter().any(|rows| is_shown(&top_and_rest(rows)))
                        || is_shown(top) && may_wait
                }
                Ok(Standing { row, .. }) => {
                    row.player_id == *id
                        && recent
                            .iter()
                            .any(|rows| truth(rows).as_ref() == Some(&entries))
                }
                Err(Absence::NotFound) => recent.iter().any(|rows| position(rows).is_none()),
                Err(Absence::Waiting) => may_wait,
                Err(_) => false,
            };
            assert!(
                is_right,
                "tick {tick}, {:?}, {id} with radius {}: {me:?} among {entries:?}",
                self.options, self.radius
            );
            around.push(json!({ "reason": me.err(), "entries": entries }));
        }
        self.steps
            .push(json!({ "frames": frames, "entries": board.entries, "around": around }));
    }
}

/// Returns each viewer's connection as a case.
async fn play(seed: u64, limits: &[usize], viewers: usize) -> Vec<Value> {
    let mut random = Rng::with_seed(seed);
    let (ties, decimals) = (
        if random.bool() {
            Ties::Shared
        } else {
            Rules::default().ties
        },
        [0, 2][random.usize(..2)],
    );
    let mut rows: Rows = (0..PLAYERS)
        .map(|number| {
            Arc::new(Row::new(
                format!("p{number}"),
                Score::from_units(random.i64(0..1000), decimals),
            ))
        })
        .collect();
    sort(&mut rows);
    // These are at the edges of the viewers' rows, of the top, of a page and of the board.
    let mut ids: Vec<_> = [0, 2, 4, 97, 101, 150, 199, 201, 300, PLAYERS - 1]
        .map(|index| rows[index].player_id.clone())
        .into();
    ids.push("a newcomer".into());
    let world = Arc::new(World(Mutex::new(rows)));
    let source = Source {
        id: "g/m".parse().unwrap(),
        rules: Rules {
            ties,
            decimals,
            ..Rules::default()
        },
        ranking: world.clone(),
    };
    let header = Arc::new(Header::new(
        source.id.clone(),
        SeasonId::all(),
        &source.rules,
    ));
    let tracker = Arc::new(Tracker::new(Arc::new(ReadBudget::new(
        NonZeroU32::new(2000).unwrap(),
    ))));
    let mut viewers: Vec<_> = (0..viewers)
        .map(|_| Viewer::any(&ids, limits, &mut random))
        .collect();
    let busy: Vec<_> = viewers
        .iter()
        .flat_map(|viewer| viewer.players.clone())
        .collect();

    let mut past: Vec<Past> = Vec::new();
    for tick in 0..TICKS {
        let as_of = 1000 * (tick as u64 + 1);
        world.play(&busy, decimals, &mut random);
        let ranking = world.board(ties);
        let unchanged = past
            .last()
            .map(|past| past.moment.snapshot.clone())
            .filter(|last| last.rows == ranking[..TOP]);
        let snapshot = unchanged.unwrap_or_else(|| {
            Arc::new(Snapshot {
                header: header.clone(),
                version: Version(as_of),
                rows: ranking[..TOP].to_vec(),
            })
        });
        let state = if random.u8(..12) == 0 {
            State::Stale
        } else {
            State::Live
        };
        let moment = Moment {
            snapshot,
            as_of,
            state,
            tick_ms: 1000,
            until: None,
        };
        past.push(Past {
            moment,
            rankings: vec![ranking],
            is_shed: random.u8(..16) == 0,
        });
        for viewer in viewers.iter_mut().filter(|viewer| viewer.joins_at <= tick) {
            let is_blocked =
                random.u8(..4) == 0 || (seed.is_multiple_of(5) && (12..22).contains(&tick));
            let frames = viewer.frames(&tracker, &past, is_blocked);
            if !is_blocked {
                viewer.take_and_check(frames, &past, ties);
            }
        }

        tokio::time::advance(TICK / 2).await;
        world.play(&busy, decimals, &mut random);
        past[tick].rankings.push(world.board(ties));
        tracker.forget_old();
        let (season, as_of) = (&source.rules.calendar.current(0), &|| as_of + 500);
        let report = &|outcome: Result<Duration, StoreError>| assert!(outcome.is_ok());
        tracker
            .read(&ReadRound {
                source: &source,
                season,
                scope: ReadScope::Everyone,
                tick_ms: 1000,
                as_of,
                report,
            })
            .await;
        tokio::time::advance(TICK / 2).await;
    }
    let case = |viewer: Viewer| json!({ "players": viewer.players, "radius": viewer.radius, "steps": viewer.steps });
    viewers.into_iter().map(case).collect()
}

/// It is one test, since the gateway's clock can follow only one paused runtime.
#[tokio::test(start_paused = true)]
async fn any_mix_of_frames_rebuilds_the_board_and_what_is_around_each_player() {
    for seed in 1000..1060 {
        play(seed, &[1, 7, 20, TOP, TOP], 8).await;
    }
    let mut cases = Vec::new();
    for seed in 0..24 {
        cases.extend(play(seed, &[1, 2, 5], 1).await);
    }
    let steps = cases
        .iter()
        .flat_map(|case| case["steps"].as_array().unwrap());
    let frames = steps.flat_map(|step| step["frames"].as_array().unwrap());
    let kinds: BTreeSet<&str> = frames
        .map(|frame| frame["type"].as_str().unwrap())
        .collect();
    assert_eq!(
        Vec::from_iter(kinds),
        [
            "around",
            "around_compact",
            "around_top",
            "compact",
            "diff",
            "full",
            "status"
        ]
    );
    super::assert_file_has("streams.jsonl", &cases);
}
