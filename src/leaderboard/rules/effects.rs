//! What the rules have decided to write.

use std::collections::BTreeMap;

use super::ruling::LoggedRuling;
use crate::{
    board::{Player, ResultId, SeasonId, StandingId, StoredResult, Tally},
    frame::Redaction,
};

/// Changes to the rows of one table. No row is in it twice.
pub struct RowChanges<Id, Row> {
    pub inserted: Vec<Row>,
    pub updated: Vec<Row>,
    pub deleted: Vec<Id>,
}

impl<Id, Row> Default for RowChanges<Id, Row> {
    fn default() -> Self {
        Self {
            inserted: Vec::new(),
            updated: Vec::new(),
            deleted: Vec::new(),
        }
    }
}

pub struct SortKeyChange {
    pub player_id: String,
    /// If it is not added, it is removed.
    pub is_added: bool,
}

/// The changes to one season's sort keys.
pub type SortKeyChanges = BTreeMap<Vec<u8>, SortKeyChange>;

#[derive(Default)]
pub struct Effects {
    /// All of the board's results, and what was derived from them, are deleted before anything else is written.
    pub clears_board: bool,
    pub players: Vec<(String, Player)>,
    pub results: RowChanges<ResultId, StoredResult>,
    pub standings: RowChanges<StandingId, (StandingId, Tally)>,
    pub sort_keys: BTreeMap<SeasonId, SortKeyChanges>,
    /// Each is new, or takes the place of the one with its number.
    pub rulings: Vec<LoggedRuling>,
    pub redactions: Vec<(u64, Redaction)>,
    /// The seasons whose provisional certificates are deleted.
    pub withdrawn_certificates: Vec<SeasonId>,
}
