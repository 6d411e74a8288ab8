//! Reads standings from the ledger as the entries of a ranking.

use std::collections::HashMap;

use super::cursor::CopyPosition;
use crate::{
    board::{BoardState, Entry, Rules, SeasonId},
    store::{
        StoreError,
        ledger::{
            Transaction, damaged,
            tables::{
                sort_keys::{KeyedPlayer, SortKeyScan},
                standings,
            },
        },
    },
};

/// Returns the entry of each player in turn, or `None` for one who has no standing.
pub async fn of_players(
    ledger: &mut Transaction,
    rules: &Rules,
    season: &SeasonId,
    players: &[impl AsRef<str>],
) -> Result<Vec<Option<Entry>>, StoreError> {
    let found = standings::of_players(ledger, season, players).await?;
    let mut entries = HashMap::with_capacity(found.len());
    for (id, tally) in found {
        let entry = tally.entry(rules, &id.player_id);
        entries.insert(id.player_id, entry);
    }
    Ok(players
        .iter()
        .map(|player_id| entries.get(player_id.as_ref()).cloned())
        .collect())
}

pub async fn of_sort_keys(
    ledger: &mut Transaction,
    rules: &Rules,
    season: &SeasonId,
    keyed: Vec<KeyedPlayer>,
) -> Result<Vec<Entry>, StoreError> {
    let players: Vec<String> = keyed.into_iter().map(|(_, player_id)| player_id).collect();
    let entries: Option<Vec<Entry>> = of_players(ledger, rules, season, &players)
        .await?
        .into_iter()
        .collect();
    entries.ok_or_else(|| damaged("a sort key without its standing"))
}

/// Returns where a reading of all that belongs in a season's ranking begins.
pub fn start_of_ranking(state: &BoardState, season: &SeasonId) -> CopyPosition {
    match state.seasons.cut(season) {
        Some(_) => CopyPosition::FromSortKey(Vec::new()),
        None => CopyPosition::AfterPlayer(String::new()),
    }
}

pub struct Part {
    pub entries: Vec<Entry>,
    /// This is `None` after the last part.
    pub next: Option<CopyPosition>,
}

/// Reads the next entries that belong in a season's ranking. Returns `None` if a cut has come or gone since the reading
/// began, which changes the order of the reading, so that it must start again.
pub async fn next_part(
    ledger: &mut Transaction,
    state: &BoardState,
    rules: &Rules,
    season: &SeasonId,
    position: CopyPosition,
    limit: usize,
) -> Result<Option<Part>, StoreError> {
    match (position, state.seasons.cut(season)) {
        (CopyPosition::AfterPlayer(player_id), None) => {
            let standings = standings::after(ledger, season, &player_id, limit).await?;
            let next = standings
                .get(limit - 1)
                .map(|(last, _)| CopyPosition::AfterPlayer(last.clone()));
            let entries = standings
                .into_iter()
                .map(|(player_id, tally)| tally.entry(rules, &player_id));
            Ok(Some(Part {
                entries: entries.collect(),
                next,
            }))
        }
        (CopyPosition::FromSortKey(start), Some(cut)) => {
            let mut scan = SortKeyScan::new(season, (&start, Some(&cut.sort_key)), limit);
            let keyed = scan.next(ledger).await?.unwrap_or_default();
            let entries = of_sort_keys(ledger, rules, season, keyed).await?;
            Ok(Some(Part {
                entries,
                next: scan.start.map(CopyPosition::FromSortKey),
            }))
        }
        _ => Ok(None),
    }
}
