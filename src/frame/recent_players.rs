//! The players whom a board's history still shows.
//!
//! A merged board compares this list with its own history to find a region's bans, renames and erasures. The list is
//! public, so it says who is there and never who was removed: it holds nothing that a delayed read would not give.

use std::{collections::BTreeMap, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    snapshot::{Snapshot, Version},
    state::State,
};

/// All times are Unix milliseconds by the clock that dates the board's versions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RecentPlayers {
    /// The version of the newest board.
    pub version: Version,
    /// When a publisher last saw the newest board.
    pub as_of: u64,
    pub state: State,
    pub tick_ms: u64,
    /// When the oldest board of the history was published.
    pub since: u64,
    /// Everyone who is on a board of the history, by id.
    pub players: BTreeMap<Box<str>, RecentPlayer>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RecentPlayer {
    /// When the oldest board that has this player was published.
    pub since: u64,
    /// Each name that the history gives this player, with the newest last. `null` stands for no name.
    pub names: Vec<Option<Box<str>>>,
}

/// One board of a history.
pub struct DatedBoard {
    pub published_ms: u64,
    pub snapshot: Arc<Snapshot>,
}

impl RecentPlayers {
    /// Lists the players of `history`, which has its oldest board first.
    pub fn of(history: &[DatedBoard], as_of: u64, state: State, tick_ms: u64) -> Self {
        let mut players: foldhash::HashMap<&str, RecentPlayer> = foldhash::HashMap::default();
        for board in history {
            for row in &board.snapshot.rows {
                let player = players.entry(&row.player_id).or_insert(RecentPlayer {
                    since: board.published_ms,
                    names: Vec::new(),
                });
                if player.names.last() != Some(&row.name) {
                    player.names.retain(|name| *name != row.name);
                    player.names.push(row.name.clone());
                }
            }
        }
        Self {
            version: history
                .last()
                .map_or(Version(0), |board| board.snapshot.version),
            as_of,
            state,
            tick_ms,
            since: history.first().map_or(as_of, |board| board.published_ms),
            players: players
                .into_iter()
                .map(|(id, player)| (id.into(), player))
                .collect(),
        }
    }
}
