//! The board that every server carries: 100 players, of whom a fixed number score each tick.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use grandstand::{
    board::{Rules, Standing},
    frame::{Header, Snapshot, State, TOP, Version},
    gateway::{Moment, Projection, ViewOptions, clock::unix_ms, wire::Update},
    store::ranking::{MemoryRanking, Source},
};

pub const BOARD: &str = "g1/m03";
pub const TICK: Duration = Duration::from_secs(1);

pub struct Workload {
    players: Vec<Standing>,
    changes: usize,
    ranking: Arc<MemoryRanking>,
    random: Rng,
}

impl Workload {
    pub fn new(changes: u8) -> Self {
        let mut random = Rng::with_seed(1);
        let player = |_| Standing {
            player_id: format!("p{:08}", random.u32(..100_000_000)),
            // Random letters, which compress worse than real names.
            name: Some((0..random.usize(6..=12)).map(|_| random.alphabetic()).collect()),
            score: random.i64(80_000..100_000),
            ..Standing::default()
        };
        let players: Vec<Standing> = (0..TOP).map(player).collect();
        let ranking = Arc::new(MemoryRanking::new(Rules::default()));
        ranking.set(players.clone());
        Self { players, changes: changes.into(), ranking, random }
    }

    pub fn source(&self) -> Source {
        let rules = Rules { title: "World Final".to_owned(), ..Rules::default() };
        Source { id: BOARD.parse().expect("the name is valid"), rules, ranking: self.ranking.clone() }
    }

    /// Different players, drawn evenly from the whole board, each gain up to 2,000 points.
    pub fn score(&mut self) {
        self.random.shuffle(&mut self.players);
        let scorers = &mut self.players[..self.changes];
        scorers.iter_mut().for_each(|player| player.score += self.random.i64(1..=2000));
        self.ranking.set(scorers.iter().cloned());
    }
}

/// Sleeps until `phase` past the next whole tick of the clock, and returns that tick.
pub async fn next_tick(phase: Duration) -> Version {
    let now_ms = unix_ms();
    let (tick_ms, phase_ms) = (TICK.as_millis() as u64, phase.as_millis() as u64);
    let due_ms = (now_ms - phase_ms) / tick_ms * tick_ms + tick_ms + phase_ms;
    tokio::time::sleep(Duration::from_millis(due_ms - now_ms)).await;
    Version(due_ms - phase_ms)
}

/// The frames that the gateway would send, for the servers that it is compared with.
pub struct Frames {
    workload: Workload,
    projection: Projection,
}

impl Frames {
    pub async fn new(workload: Workload) -> anyhow::Result<Self> {
        let projection = Projection::new(ViewOptions::default(), &moment(&workload, Version(1)).await?, true, 0);
        Ok(Self { workload, projection })
    }

    pub fn latest(&self) -> &Arc<Update> {
        self.projection.latest()
    }

    pub async fn advance(&mut self, version: Version) -> anyhow::Result<()> {
        self.workload.score();
        self.projection.advance(&moment(&self.workload, version).await?, true, 0);
        Ok(())
    }
}

async fn moment(workload: &Workload, version: Version) -> anyhow::Result<Moment> {
    let source = workload.source();
    let season = source.rules.calendar.current(version.0);
    let rows = source.page(&season, 0, TOP).await?.rows;
    let header = Arc::new(Header::new(source.id, season.id, &source.rules));
    let snapshot = Arc::new(Snapshot { header, version, rows });
    // The peers send no heartbeats, so viewers are told not to expect one soon.
    Ok(Moment { snapshot, as_of: version.0, state: State::Live, tick_ms: 60_000, until: None })
}
