//! One row for each player in each season, with what their counted results add up to.

use crate::{
    board::{Outcome, SeasonId, StandingId, Tally},
    store::{
        StoreError,
        ledger::{
            sql::{
                BulkOperation,
                ColumnType::{Boolean, Integer, Text},
                Statement, Table,
            },
            transaction::Transaction,
            values::{Rows, Value, json_or_null, values},
        },
    },
};

static STANDINGS: Table = Table {
    name: "grandstand_ledger_standings",
    columns: &[
        ("board_id", Integer),
        ("season", Text),
        ("player_id", Text),
        ("score", Integer),
        ("subscores", Text),
        ("ended_at_ms", Integer),
        ("match_id", Text),
        ("has_scored", Boolean),
        ("name_given_at_ms", Integer),
        ("name", Text),
        ("meta_given_at_ms", Integer),
        ("meta", Text),
    ],
    key_length: 3,
};

fn to_row((id, tally): (StandingId, Tally)) -> [Value; 11] {
    let (name_given_at_ms, name) = tally.name.unzip();
    let (meta_given_at_ms, meta) = tally.meta.unzip();
    values![
        &id.season,
        id.player_id,
        tally.outcome.score,
        json_or_null(&tally.outcome.subscores),
        tally.outcome.ended_at_ms,
        tally.match_id,
        tally.has_scored,
        name_given_at_ms,
        name,
        meta_given_at_ms,
        json_or_null(&meta),
    ]
}

fn read_tally(row: &mut Rows) -> Result<Tally, StoreError> {
    Ok(Tally {
        outcome: Outcome {
            score: row.take()?,
            subscores: row.take_json()?,
            ended_at_ms: row.take()?,
        },
        match_id: row.take()?,
        has_scored: row.take()?,
        name: Option::zip(row.take()?, row.take()?),
        meta: Option::zip(row.take()?, row.take_json()?),
    })
}

pub(super) fn read(row: &mut Rows) -> Result<(StandingId, Tally), StoreError> {
    Ok((
        StandingId {
            season: row.take()?,
            player_id: row.take()?,
        },
        read_tally(row)?,
    ))
}

fn key(id: StandingId) -> [Value; 2] {
    values![&id.season, id.player_id]
}

pub(super) fn finding(transaction: &Transaction, ids: Vec<StandingId>) -> Statement {
    transaction.bulk(&STANDINGS, BulkOperation::Find, ids.into_iter().map(key))
}

/// Returns the standings that these players have, in any order.
pub async fn of_players(
    transaction: &mut Transaction,
    season: &SeasonId,
    players: &[impl AsRef<str>],
) -> Result<Vec<(StandingId, Tally)>, StoreError> {
    // Viewers may ask for any text. No stored id has a zero byte, and PostgreSQL would refuse the whole query for one.
    let keys = players
        .iter()
        .filter(|player_id| !player_id.as_ref().contains('\0'))
        .map(|player_id| values![season, player_id.as_ref()]);
    let statement = transaction.bulk(&STANDINGS, BulkOperation::Find, keys);
    transaction.run(statement).await?.read_all(read)
}

/// Returns the season's next standings in the order of their players' ids.
pub async fn after(
    transaction: &mut Transaction,
    season: &SeasonId,
    player_id: &str,
    limit: usize,
) -> Result<Vec<(String, Tally)>, StoreError> {
    let columns = STANDINGS
        .column_names()
        .skip(2)
        .collect::<Vec<_>>()
        .join(", ");
    let sql = format!(
        "SELECT {columns} FROM grandstand_ledger_standings
         WHERE board_id = $1 AND season = $2 AND player_id > $3 ORDER BY player_id LIMIT $4"
    );
    let rows = transaction
        .select(sql, values![season, player_id, limit])
        .await?;
    rows.read_all(|row| Ok((row.take()?, read_tally(row)?)))
}

pub fn insert(transaction: &mut Transaction, standings: Vec<(StandingId, Tally)>) {
    transaction.write_rows(
        &STANDINGS,
        BulkOperation::Insert,
        standings.into_iter().map(to_row),
    );
}

pub fn update(transaction: &mut Transaction, standings: Vec<(StandingId, Tally)>) {
    transaction.write_rows(
        &STANDINGS,
        BulkOperation::Upsert,
        standings.into_iter().map(to_row),
    );
}

pub fn delete(transaction: &mut Transaction, ids: Vec<StandingId>) {
    transaction.write_rows(&STANDINGS, BulkOperation::Delete, ids.into_iter().map(key));
}
