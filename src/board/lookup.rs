//! The rows that the rules ask the ledger for, and its answer.

use super::{
    id::SeasonId,
    match_result::{Player, ResultId, StoredResult},
    season_state::SeasonState,
    tally::Tally,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StandingId {
    pub season: SeasonId,
    pub player_id: String,
}

#[derive(Default, PartialEq)]
pub struct WantedRows {
    pub seasons: Vec<SeasonId>,
    pub players: Vec<String>,
    pub results: Vec<ResultId>,
    pub standings: Vec<StandingId>,
}

/// Those of the wanted rows that exist.
#[derive(Default)]
pub struct FoundRows {
    pub seasons: Vec<(SeasonId, SeasonState)>,
    pub players: Vec<(String, Player)>,
    pub results: Vec<StoredResult>,
    pub standings: Vec<(StandingId, Tally)>,
}
