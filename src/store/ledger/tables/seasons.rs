//! One row for each season that has had a result or has been finished.

use crate::{
    board::{Certification, Cut, PendingCertificate, Phase, SeasonId, SeasonState, Sorting, Tier},
    store::{
        StoreError,
        ledger::{
            sql::{
                BulkOperation,
                ColumnType::{Boolean, Bytes, Integer, Text},
                Statement, Table,
            },
            transaction::Transaction,
            values::{Rows, Value, damaged, values},
        },
    },
};

pub(super) static SEASONS: Table = Table {
    name: "grandstand_ledger_seasons",
    columns: &[
        ("board_id", Integer),
        ("season", Text),
        ("phase", Text),
        ("players", Integer),
        ("finished_at_ms", Integer),
        ("amended_at_ms", Integer),
        ("withheld_lead", Integer),
        ("sorting", Text),
        ("sorted_up_to", Text),
        ("exact_top", Integer),
        ("cut_sort_key", Bytes),
        ("players_above_cut", Integer),
        ("certification", Text),
        ("changed_in_commit", Integer),
        ("counted_up_to_commit", Integer),
        ("is_settled", Boolean),
        ("has_signer", Boolean),
        ("certificate_revision", Integer),
        ("is_active", Boolean),
    ],
    key_length: 2,
};

fn to_row((id, state): (&SeasonId, &SeasonState)) -> [Value; 18] {
    let phase = match state.phase {
        Phase::Open => "open",
        Phase::Archived => "archived",
    };
    let (sorting, sorted_up_to) = match &state.sorting {
        Sorting::Unsorted => ("unsorted", None),
        Sorting::SortedUpTo(player_id) => ("sorting", Some(player_id.as_str())),
        Sorting::Sorted => ("sorted", None),
        Sorting::Removing => ("removing", None),
    };
    let certification = match state.certification {
        Certification::UpToDate => "up_to_date",
        Certification::Pending(_) => "pending",
        Certification::Unsigned => "unsigned",
    };
    let pending = state.pending_certificate().unwrap_or_default();
    values![
        id,
        phase,
        state.players,
        state.finished_at_ms,
        state.amended_at_ms,
        state.withheld_lead,
        sorting,
        sorted_up_to,
        state.tier.as_ref().map(|tier| tier.top),
        state.cut().map(|cut| &cut.sort_key[..]),
        state.cut().map(|cut| cut.players_above),
        certification,
        pending.changed_in_commit,
        pending.counted_up_to_commit,
        pending.is_settled,
        pending.has_signer,
        state.certificate_revision,
        state.is_active(),
    ]
}

fn read_state(row: &mut Rows) -> Result<SeasonState, StoreError> {
    let unknown = |word: &str| damaged(format_args!("a season that is {word:?}"));
    let state = SeasonState {
        phase: match row.take::<String>()?.as_str() {
            "open" => Phase::Open,
            "archived" => Phase::Archived,
            word => return Err(unknown(word)),
        },
        players: row.take()?,
        finished_at_ms: row.take()?,
        amended_at_ms: row.take()?,
        withheld_lead: row.take()?,
        sorting: match (row.take::<String>()?.as_str(), row.take()?) {
            ("unsorted", _) => Sorting::Unsorted,
            ("sorting", Some(player_id)) => Sorting::SortedUpTo(player_id),
            ("sorted", _) => Sorting::Sorted,
            ("removing", _) => Sorting::Removing,
            (word, _) => return Err(unknown(word)),
        },
        tier: {
            let top: Option<usize> = row.take()?;
            let cut = Option::zip(row.take()?, row.take()?);
            top.map(|top| Tier {
                top,
                cut: cut.map(|(sort_key, players_above)| Cut {
                    sort_key,
                    players_above,
                }),
            })
        },
        certification: {
            let word: String = row.take()?;
            let pending = PendingCertificate {
                changed_in_commit: row.take()?,
                counted_up_to_commit: row.take()?,
                is_settled: row.take()?,
                has_signer: row.take()?,
            };
            match word.as_str() {
                "up_to_date" => Certification::UpToDate,
                "pending" => Certification::Pending(pending),
                "unsigned" => Certification::Unsigned,
                word => return Err(unknown(word)),
            }
        },
        certificate_revision: row.take()?,
    };
    // The last column is `is_active`, which follows from the others.
    row.skip(1);
    Ok(state)
}

pub(super) fn read(row: &mut Rows) -> Result<(SeasonId, SeasonState), StoreError> {
    Ok((row.take()?, read_state(row)?))
}

/// Reads the columns of an outer join, which are all null if it found no season.
pub(super) fn read_unless_null(
    row: &mut Rows,
) -> Result<Option<(SeasonId, SeasonState)>, StoreError> {
    let Some(id) = row.take()? else {
        row.skip(SEASONS.columns.len() - SEASONS.key_length);
        return Ok(None);
    };
    Ok(Some((id, read_state(row)?)))
}

pub(super) fn finding(transaction: &Transaction, ids: &[SeasonId]) -> Statement {
    transaction.bulk(
        &SEASONS,
        BulkOperation::Find,
        ids.iter().map(|id| values![id]),
    )
}

pub fn save<'a>(
    transaction: &mut Transaction,
    seasons: impl IntoIterator<Item = (&'a SeasonId, &'a SeasonState)>,
) {
    transaction.write_rows(
        &SEASONS,
        BulkOperation::Upsert,
        seasons.into_iter().map(to_row),
    );
}

/// Returns the seasons whose certificates stayed provisional for want of a key.
pub async fn unsigned(transaction: &mut Transaction) -> Result<Vec<SeasonId>, StoreError> {
    let sql = "SELECT season FROM grandstand_ledger_seasons WHERE board_id = $1 AND certification = 'unsigned'";
    transaction.select(sql, []).await?.read_all(Rows::take)
}
