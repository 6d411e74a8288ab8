use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep, sleep_until},
};

use super::tick::Publisher;
use crate::{
    board::{BoardId, Rules, Season},
    frame::{Head, Position, Record, Row, Rows, State},
    source::{Located, Ranking, Source},
    store::{
        StoreError,
        frame_log::{Append, FrameLog, MemoryLog},
    },
    testing::rows,
};

const TICK: Duration = Duration::from_secs(1);

/// A board whose one score is the number of seconds since it began. An answer takes `latency` to arrive.
struct SecondsRanking {
    start: Instant,
    latency: Duration,
    reads: AtomicU32,
}

#[async_trait]
impl Ranking for SecondsRanking {
    async fn rows(&self, _: &Season, _: usize, _: usize) -> Result<Rows, StoreError> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        let board = rows(&format!("a{}", self.start.elapsed().as_secs()));
        sleep(self.latency).await;
        Ok(board)
    }

    async fn locate(&self, _: &Season, _: &str) -> Result<Option<Located>, StoreError> {
        unreachable!("publishers read only the top")
    }

    async fn total(&self, _: &Season) -> Result<usize, StoreError> {
        unreachable!("publishers read only the top")
    }

    async fn better_than(&self, _: &Season, _: &Row) -> Result<usize, StoreError> {
        unreachable!("publishers read only the top")
    }
}

struct Fixture {
    log: Arc<MemoryLog>,
    start: Instant,
    id: BoardId,
}

impl Fixture {
    fn new() -> Self {
        Self {
            log: Arc::new(MemoryLog::starting_at(100 * TICK)),
            start: Instant::now(),
            id: "g/m".parse().unwrap(),
        }
    }

    fn publisher(&self, latency_ms: u64) -> (JoinHandle<()>, Arc<SecondsRanking>) {
        let ranking = Arc::new(SecondsRanking {
            start: self.start,
            latency: Duration::from_millis(latency_ms),
            reads: 0.into(),
        });
        let source = Source {
            id: self.id.clone(),
            rules: Rules::default(),
            ranking: ranking.clone(),
        };
        (
            tokio::spawn(Publisher::new(source, self.log.clone(), TICK).run()),
            ranking,
        )
    }

    /// Returns each entry's second and score.
    async fn published(&self) -> Vec<(u64, u64)> {
        let records = self.log.tail(&self.id, usize::MAX).await.unwrap().records;
        let summary = |head: Head| {
            (
                head.position.ms / 1000 - 100,
                head.snapshot.rows[0].score.finite().unwrap() as u64,
            )
        };
        Head::replay(None, &records).map(summary).collect()
    }
}

fn every_second(seconds: std::ops::RangeInclusive<u64>) -> Vec<(u64, u64)> {
    seconds.map(|second| (second, second)).collect()
}

#[tokio::test(start_paused = true)]
async fn stopping_either_publisher_at_any_point_loses_no_tick() {
    for stopped in 0..2 {
        for stop_ms in [4999, 5002, 5026, 5500] {
            let fixture = Fixture::new();
            let pair = [fixture.publisher(5).0, fixture.publisher(5).0];
            sleep(Duration::from_millis(stop_ms)).await;
            pair[stopped].abort();
            sleep_until(fixture.start + TICK * 40 + TICK / 2).await;
            assert_eq!(fixture.published().await, every_second(0..=40));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_outlives_its_tick_is_not_published() {
    let fixture = Fixture::new();
    let (_, ranking) = fixture.publisher(1500);
    sleep(TICK * 10).await;
    assert!(ranking.reads.load(Ordering::Relaxed) > 3);
    assert_eq!(fixture.published().await, []);
}

#[tokio::test(start_paused = true)]
async fn a_pair_reads_the_ranking_about_once_a_tick() {
    let fixture = Fixture::new();
    let rankings = [fixture.publisher(5).1, fixture.publisher(5).1];
    sleep(TICK * 99 + TICK / 2).await;
    assert_eq!(
        rankings
            .iter()
            .map(|ranking| ranking.reads.load(Ordering::Relaxed))
            .sum::<u32>(),
        101
    );
}

#[tokio::test(start_paused = true)]
async fn a_damaged_log_is_repaired_with_a_whole_board() {
    let fixture = Fixture::new();
    fixture.publisher(0);
    sleep(TICK * 2 + TICK / 2).await;
    let after = fixture
        .log
        .tail(&fixture.id, 1)
        .await
        .unwrap()
        .records
        .pop()
        .map(|record| record.position);
    let record = Record {
        position: Position {
            ms: 102_500,
            checksum: 0,
        },
        bytes: "?".into(),
    };
    assert!(
        fixture
            .log
            .append(
                &fixture.id,
                Append {
                    after,
                    during_ms: 0..u64::MAX,
                    record,
                    keep: 99
                }
            )
            .await
            .unwrap()
    );
    sleep(TICK * 2).await;
    assert_eq!(fixture.published().await, every_second(0..=4));
}

#[tokio::test(start_paused = true)]
async fn the_log_is_trimmed_but_still_covers_the_longest_delay() {
    let fixture = Fixture::new();
    fixture.publisher(0);
    sleep(TICK * 400 + TICK / 2).await;
    assert_eq!(fixture.published().await, every_second(90..=400));
}

/// A merged board whose one region is lost, with a score of 0, until `back_at`. A read first waits its turn.
struct RecoveringRegion {
    back_at: Instant,
}

#[async_trait]
impl Ranking for RecoveringRegion {
    async fn prepare(&self, season: &Season) -> Result<State, StoreError> {
        sleep(TICK / 20).await;
        Ok(if self.stale_regions(season).is_empty() {
            State::Live
        } else {
            State::Stale
        })
    }

    fn stale_regions(&self, _: &Season) -> Vec<String> {
        if Instant::now() < self.back_at {
            vec!["us".into()]
        } else {
            Vec::new()
        }
    }

    async fn rows(&self, season: &Season, _: usize, _: usize) -> Result<Rows, StoreError> {
        sleep(TICK / 20).await;
        Ok(rows(if self.stale_regions(season).is_empty() {
            "a1"
        } else {
            "a0"
        }))
    }
}

#[tokio::test(start_paused = true)]
async fn whenever_a_region_returns_its_rows_and_its_staleness_change_in_the_same_frame() {
    for back_ms in (1000..2000).step_by(10) {
        let fixture = Fixture::new();
        let ranking = Arc::new(RecoveringRegion {
            back_at: fixture.start + Duration::from_millis(back_ms),
        });
        let source = Source {
            id: fixture.id.clone(),
            rules: Rules::default(),
            ranking,
        };
        let publisher = tokio::spawn(Publisher::new(source, fixture.log.clone(), TICK).run());
        sleep(TICK * 2 + TICK / 2).await;
        publisher.abort();
        let records = fixture
            .log
            .tail(&fixture.id, usize::MAX)
            .await
            .unwrap()
            .records;
        assert_eq!(records.len(), 3, "back at {back_ms} ms");
        for Head { snapshot, .. } in Head::replay(None, &records) {
            let is_old = snapshot.rows == rows("a0");
            let said = (
                !snapshot.header.stale_regions.is_empty(),
                snapshot.header.state == State::Stale,
            );
            assert_eq!(said, (is_old, is_old), "back at {back_ms} ms");
        }
    }
}
