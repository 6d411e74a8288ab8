//! Checks a board against the results that were sent to it. The board must have been empty, and keep the sum.

use std::{
    cmp::Reverse,
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use hyper::Request;
use serde::Deserialize;
use tokio::time::sleep;

use crate::{
    http::{Client, read_body},
    numbers::grouped,
    result_sender::PLAYER_PREFIX,
};

const MOST_CHECKED: usize = 50_000;
const IDS_PER_READ: usize = 1000;
const LOOK_EVERY: Duration = Duration::from_millis(250);
const ATTEMPTS: usize = 60;

#[derive(Deserialize)]
struct Board {
    version: u64,
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    player_id: String,
    score: u64,
    rank: Option<usize>,
    rank_estimate: Option<usize>,
    #[serde(default)]
    error_bound: usize,
}

impl Entry {
    fn player(&self) -> anyhow::Result<usize> {
        self.player_id
            .strip_prefix(PLAYER_PREFIX)
            .and_then(|number| number.parse().ok())
            .context("the board has a player who is not from this test")
    }
}

/// For each player, the sum of the scores plus 1, or 0 before the first result.
pub struct Audit(Vec<AtomicU64>);

impl Audit {
    pub fn new(players: u64) -> Self {
        Self(
            (0..players)
                .map(|player| AtomicU64::new((player == 0).into()))
                .collect(),
        )
    }

    /// Adds a result to the player's sum. Call it before the result is sent.
    pub fn record(&self, player: u64, score: u64) {
        self.0[player as usize].update(Relaxed, Relaxed, |sum| sum.max(1) + score);
    }

    fn sum(&self, player: usize) -> Option<u64> {
        self.0.get(player)?.load(Relaxed).checked_sub(1)
    }

    /// Returns only if the top is ever wrong: if it loses rows, a place's score falls, or a player has too much.
    pub async fn watch(&self, client: &Client) -> anyhow::Result<()> {
        let path = format!("{}/top", client.endpoint.season_path());
        let mut last = Board {
            version: 0,
            entries: Vec::new(),
        };
        loop {
            sleep(LOOK_EVERY).await;
            let Ok(Some(top)) = client.get_json(&path).await else {
                continue;
            };
            let top: Board = serde_json::from_value(top)?;
            for entry in &top.entries {
                ensure!(
                    Some(entry.score) <= self.sum(entry.player()?),
                    "{} was shown with more than was sent",
                    entry.player_id
                );
            }
            if top.version > last.version {
                let has_fallen = top
                    .entries
                    .iter()
                    .zip(&last.entries)
                    .any(|(new, old)| new.score < old.score);
                ensure!(
                    top.entries.len() >= last.entries.len() && !has_fallen,
                    "the board went back at version {}",
                    top.version
                );
                last = top;
            }
        }
    }

    /// Checks scores and ranks: of everyone, or on a large board of a sample that is denser near the top.
    /// After a fill, ties are known to go by the players' numbers.
    pub async fn check(&self, client: &Client, is_filled: bool) -> anyhow::Result<()> {
        let mut sorted: Vec<(Reverse<u64>, usize)> = (0..self.0.len())
            .filter_map(|player| Some((Reverse(self.sum(player)?), player)))
            .collect();
        sorted.sort_unstable();
        let spread = |step: usize| {
            if sorted.len() <= MOST_CHECKED {
                step
            } else {
                step.max(
                    (sorted.len() as f64 * (step as f64 / MOST_CHECKED as f64).powi(2)) as usize,
                )
            }
        };
        let sample: Vec<usize> = (0..sorted.len().min(MOST_CHECKED)).map(spread).collect();
        let (mut estimates, mut worst, mut widest) = (0, 0, 0);
        for indexes in sample.chunks(IDS_PER_READ) {
            let wanted: HashMap<usize, usize> = indexes
                .iter()
                .map(|&index| (sorted[index].1, index))
                .collect();
            let entries = read(client, wanted.keys()).await?;
            ensure!(
                entries.len() == wanted.len(),
                "{} players whose results were acknowledged are missing",
                wanted.len() - entries.len()
            );
            for entry in entries {
                let (index, id) = (
                    *wanted
                        .get(&entry.player()?)
                        .context("another player was given")?,
                    &entry.player_id,
                );
                let Reverse(score) = sorted[index].0;
                ensure!(
                    entry.score == score,
                    "{id} has {}, but the acknowledged results add up to {score}",
                    entry.score
                );
                let ahead_of = |is_ahead: fn(u64, u64) -> bool| {
                    sorted.partition_point(|(other, _)| is_ahead(other.0, score))
                };
                let (best, last) = if is_filled {
                    (index + 1, index + 1)
                } else {
                    (ahead_of(|a, b| a > b) + 1, ahead_of(|a, b| a >= b))
                };
                let given = entry
                    .rank
                    .or(entry.rank_estimate)
                    .context("a player has no rank")?;
                let error = given.abs_diff(given.clamp(best, last));
                ensure!(
                    error <= entry.error_bound,
                    "{id} was given rank {given} ± {}, but has {best}",
                    entry.error_bound
                );
                estimates += usize::from(entry.rank.is_none());
                worst = worst.max(error);
                widest = widest.max(entry.error_bound);
            }
        }
        ensure!(
            widest <= (sorted.len() / 1000).max(1),
            "an error bound of {widest} is over 0.1% of the players"
        );
        println!(
            "checked  {} of {} players",
            grouped(sample.len()),
            grouped(sorted.len())
        );
        if estimates > 0 {
            println!(
                "         {} had an estimate: off by at most {}, within bounds of up to {}",
                grouped(estimates),
                grouped(worst),
                grouped(widest)
            );
        }
        Ok(())
    }
}

/// Reads the players' ranks. It tries again while the ranking is unavailable or reads are limited.
async fn read(
    client: &Client,
    players: impl Iterator<Item = &usize>,
) -> anyhow::Result<Vec<Entry>> {
    let body =
        serde_json::json!({ "ids": players.map(|player| format!("{PLAYER_PREFIX}{player}")).collect::<Vec<_>>() })
            .to_string();
    let path = format!("{}/players", client.endpoint.season_path());
    for _ in 0..ATTEMPTS {
        if let Ok(response) = client.send(Request::post(&path), body.clone().into()).await
            && let Ok(Board { entries, .. }) = serde_json::from_slice(&read_body(response).await?)
        {
            return Ok(entries);
        }
        sleep(Duration::from_secs(1)).await;
    }
    bail!("the players' ranks cannot be read")
}
