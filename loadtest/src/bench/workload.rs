//! The board that every server carries, as studios have it: UUIDs for ids, and a name, a team and an avatar's address.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use grandstand::{
    board::{Rules, Standing},
    frame::{Header, Snapshot, State, TOP, Version},
    gateway::{
        Moment, Projection, ViewOptions,
        clock::unix_ms,
        wire::{FrameKind, Update},
    },
    source::{MemoryRanking, Source},
};

pub const BOARD: &str = "g1/m03";
pub const TICK: Duration = Duration::from_secs(1);
const TEAMS: usize = 20;
/// The mean gap between neighbours, so that a player who scores gains about five places.
const POINTS_PER_PLACE: i64 = 200;
/// Below the top 100, a player has a result once in this many ticks.
const TICKS_PER_RESULT: usize = 100;

#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub struct Shape {
    /// How many of the top 100 change each tick.
    pub changes: u8,
    pub players: usize,
}

pub struct Workload {
    /// The first hundred began as the top.
    players: Vec<Standing>,
    changes: usize,
    ranking: Arc<MemoryRanking>,
    random: Rng,
}

fn rules() -> Rules {
    Rules {
        title: "World Final".to_owned(),
        labels: vec!["team".to_owned(), "avatar".to_owned()],
        ..Rules::default()
    }
}

/// Random letters, which compress worse than real names.
fn letters(random: &mut Rng) -> String {
    (0..random.usize(6..=12))
        .map(|_| random.alphabetic())
        .collect()
}

fn uuid(random: &mut Rng) -> String {
    let digits = format!("{:032x}", random.u128(..));
    format!(
        "{}-{}-4{}-{}-{}",
        &digits[..8],
        &digits[8..12],
        &digits[13..16],
        &digits[16..20],
        &digits[20..]
    )
}

impl Workload {
    pub fn new(Shape { changes, players }: Shape) -> Self {
        let mut random = Rng::with_seed(1);
        let teams: Vec<String> = (0..TEAMS)
            .map(|_| format!("Team {}", letters(&mut random)))
            .collect();
        let player = |number: usize| {
            let player_id = uuid(&mut random);
            let avatar = format!("https://cdn.example.com/avatars/{player_id}.png");
            let team = teams[random.usize(..TEAMS)].clone();
            let score = 80_000
                + (players - number) as i64 * POINTS_PER_PLACE
                + random.i64(0..POINTS_PER_PLACE);
            let meta = [("avatar".to_owned(), avatar), ("team".to_owned(), team)]
                .into_iter()
                .collect();
            Standing {
                player_id,
                name: Some(letters(&mut random)),
                meta,
                score,
                ..Standing::default()
            }
        };
        let players: Vec<Standing> = (0..players).map(player).collect();
        let ranking = Arc::new(MemoryRanking::new(rules()));
        ranking.set(players.clone());
        Self {
            players,
            changes: changes.into(),
            ranking,
            random,
        }
    }

    pub fn ids(&self) -> Vec<String> {
        self.players
            .iter()
            .map(|player| player.player_id.clone())
            .collect()
    }

    pub fn source(&self) -> Source {
        Source {
            id: BOARD.parse().expect("the name is valid"),
            rules: rules(),
            ranking: self.ranking.clone(),
        }
    }

    /// Different players, drawn evenly from the top and from the rest, each gain up to 2,000 points.
    pub fn score(&mut self) {
        let of_the_top = self.random.choose_multiple(0..TOP, self.changes);
        let of_the_rest = self.random.choose_multiple(
            TOP..self.players.len(),
            (self.players.len() - TOP) / TICKS_PER_RESULT,
        );
        let mut score = |number: usize| {
            self.players[number].score += self.random.i64(1..=2000);
            self.players[number].clone()
        };
        self.ranking
            .set(of_the_top.into_iter().chain(of_the_rest).map(&mut score));
    }

    pub async fn moment(&self, version: Version) -> anyhow::Result<Moment> {
        let source = self.source();
        let season = source.rules.calendar.current(version.0);
        let rows = source.page(&season, 0, TOP).await?.rows;
        let header = Arc::new(Header::new(source.id, season.id, &source.rules));
        let snapshot = Arc::new(Snapshot {
            header,
            version,
            rows,
        });
        // The peers send no heartbeats, so viewers are told not to expect one soon.
        Ok(Moment {
            snapshot,
            as_of: version.0,
            state: State::Live,
            tick_ms: 60_000,
            until: None,
        })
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
    pub async fn new(changes: u8, frames: FrameKind) -> anyhow::Result<Self> {
        let workload = Workload::new(Shape {
            changes,
            players: TOP,
        });
        let projection = Projection::new(
            ViewOptions {
                frames,
                ..ViewOptions::default()
            },
            &workload.moment(Version(1)).await?,
            true,
            0,
        );
        Ok(Self {
            workload,
            projection,
        })
    }

    pub fn latest(&self) -> &Arc<Update> {
        self.projection.latest()
    }

    pub async fn advance(&mut self, version: Version) -> anyhow::Result<()> {
        self.workload.score();
        self.projection
            .advance(&self.workload.moment(version).await?, true, 0);
        Ok(())
    }
}
