//! The frames that tell one viewer where the players that it follows stand. `player` counts those players from 0.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::row::Row;

/// How many players one stream may follow, and how many neighbours it may have on each side of them.
pub const MAX_FOLLOWED: usize = 10;
pub const MAX_RADIUS: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AroundFrame {
    pub player: usize,
    /// This is the id in the player's row, which may differ from the text that the viewer gave.
    pub player_id: Box<str>,
    /// When the ranking was read, by the store's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_of: Option<u64>,
    pub me: Option<Standing>,
    /// The player and the neighbours. It is empty below an exact tier, and when there is no `me`.
    pub entries: Vec<Standing>,
    /// Why there is no `me`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Absence>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Absence {
    /// The player is not on the board, or not in the top of a merged one.
    NotFound,
    /// The player has not been looked up yet, or not as long ago as the stream's delay.
    Waiting,
    /// The gateway is under load.
    Shed,
    /// An attached board is frozen.
    Frozen,
    /// The ranking could not be read.
    Unavailable,
}

/// Changes the entries that the viewer has for this player. They have consecutive ranks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AroundCompactFrame {
    pub player: usize,
    pub first_rank: usize,
    /// It is left out if the rows are the same as before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entries: Option<Vec<Neighbour>>,
    /// Each entry's place, on a board with shared places.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub places: Option<Vec<usize>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Neighbour {
    /// The index of the same row among the entries before.
    Known(usize),
    New(Arc<Row>),
}

/// The player and all the neighbours are on the viewer's own board, and stay there until another frame says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AroundTopFrame {
    pub player: usize,
    pub player_id: Box<str>,
    pub radius: usize,
}

/// A player in or below the exact tier.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Standing {
    /// The position on the board. It is null below the exact tier, where `rank_estimate`, `error_bound`, `percentile`
    /// and `label` replace it.
    pub rank: Option<usize>,
    #[serde(flatten)]
    pub approximate: Option<Approximate>,
    /// The place on a board where tied players share one, as in 1, 2, 2, 4.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<usize>,
    #[serde(flatten)]
    pub row: Arc<Row>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approximate {
    pub rank_estimate: usize,
    /// The true rank is at most this far from the estimate.
    pub error_bound: usize,
    /// The percentage of players who are ranked lower.
    pub percentile: f64,
    /// The share of players who are ranked as high or higher, such as "top 12.3%".
    pub label: String,
}

// A percentile is never NaN.
impl Eq for Approximate {}

impl Approximate {
    pub fn new(rank_estimate: usize, error_bound: usize, players: usize) -> Self {
        let rank = rank_estimate as u64;
        let players = players.max(rank_estimate) as u64;
        // The share gets at least two significant digits, and is rounded up so that it never flatters the player.
        let decimals = (1..9)
            .find(|&decimals| rank * 10u64.pow(decimals + 1) >= players)
            .unwrap_or(9);
        let scale = 10u64.pow(decimals);
        let digits = decimals as usize;
        let top = (rank * 100 * scale).div_ceil(players);
        let percent = |units: u64| units as f64 / scale as f64;
        Self {
            rank_estimate,
            error_bound,
            percentile: percent(100 * scale - top),
            label: format!("top {:.digits$}%", percent(top)),
        }
    }
}

/// Returns the rows of `board` within `radius` of the one at index `at`. Their places follow from `tied`.
pub fn neighbours(
    board: &[Arc<Row>],
    at: usize,
    radius: usize,
    has_shared_places: bool,
) -> Vec<Standing> {
    let standing = |index: usize| {
        let place = board[..=index]
            .iter()
            .rposition(|row| !row.tied)
            .unwrap_or(0)
            + 1;
        let place = has_shared_places.then_some(place);
        Standing {
            rank: Some(index + 1),
            approximate: None,
            place,
            row: board[index].clone(),
        }
    };
    (at.saturating_sub(radius)..board.len().min(at + radius + 1))
        .map(standing)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_has_two_digits_or_more_and_is_rounded_up() {
        for (rank, players, label, percentile) in [
            (1221, 10_000, "top 12.3%", 87.7),
            (1300, 10_000_000, "top 0.013%", 99.987),
            (500, 500, "top 100.0%", 0.0),
        ] {
            let approximate = Approximate::new(rank, 0, players);
            assert_eq!(
                (approximate.label.as_str(), approximate.percentile),
                (label, percentile)
            );
        }
    }
}
