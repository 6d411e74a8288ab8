//! Finds real players' ids on a board, for viewers to follow or ask about.

use std::time::Duration;

use anyhow::Context;
use grandstand::frame::TOP;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::time::{MissedTickBehavior, interval};

use crate::http::Client;

/// This keeps to a quarter of a gateway's default `read_budget`, so that preparing a run brings on no shedding.
const BETWEEN_READS: Duration = Duration::from_millis(2);

pub struct Draw {
    pub players: usize,
    pub among_the_best: usize,
    /// Each read takes neighbours, so more of them spread the players more evenly.
    pub most_reads: usize,
}

pub fn player_path(id: &str) -> String {
    format!("players/{}", utf8_percent_encode(id, NON_ALPHANUMERIC))
}

fn ids(page: &Value) -> Vec<String> {
    let entries = page["entries"].as_array().into_iter().flatten();
    entries
        .filter_map(|entry| Some(entry["player_id"].as_str()?.to_owned()))
        .collect()
}

/// Returns at least one id, in random order. There are fewer than were asked for if the board has no more.
pub async fn draw(
    client: Client,
    Draw {
        players,
        among_the_best,
        most_reads,
    }: Draw,
) -> anyhow::Result<Vec<String>> {
    let season = client.endpoint.season_path();
    let mut pace = interval(BETWEEN_READS);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut get = async |path: String| {
        pace.tick().await;
        let answer = client.get_json(&format!("{season}/{path}")).await?;
        answer.with_context(|| format!("cannot draw players for \"around me\": {path} was refused"))
    };
    let leader = ids(&get("top?limit=1".to_owned()).await?).pop();
    let leader = leader.context("\"around me\" needs a board with players on it")?;
    let total = get(format!("{}/rank", player_path(&leader))).await?["total_players"].as_u64();
    let depth = among_the_best
        .min(total.map_or(TOP, |total| total as usize))
        .max(1);

    let reads = depth.div_ceil(TOP).min(most_reads).min(players);
    let (step, rows_per_read) = (depth.div_ceil(reads), players.div_ceil(reads).min(TOP));
    let mut drawn = Vec::new();
    for offset in (0..depth).step_by(step) {
        let limit = rows_per_read.min(step).min(depth - offset);
        drawn.extend(ids(
            &get(format!("top?offset={offset}&limit={limit}")).await?
        ));
    }
    fastrand::shuffle(&mut drawn);
    drawn.truncate(players);
    Ok(if drawn.is_empty() {
        vec![leader]
    } else {
        drawn
    })
}
