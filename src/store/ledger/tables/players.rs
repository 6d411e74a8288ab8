//! One row for each player of whom there is more to know than their results.

use crate::{
    board::Player,
    store::{
        StoreError,
        ledger::{
            sql::{
                BulkOperation,
                ColumnType::{Boolean, Integer, Text},
                Statement, Table,
            },
            transaction::Transaction,
            values::{Rows, values},
        },
    },
};

static PLAYERS: Table = Table {
    name: "grandstand_ledger_players",
    columns: &[
        ("board_id", Integer),
        ("player_id", Text),
        ("is_banned", Boolean),
        ("name", Text),
        ("last_undated_ms", Integer),
    ],
    key_length: 2,
};

pub(super) fn read(row: &mut Rows) -> Result<(String, Player), StoreError> {
    Ok((
        row.take()?,
        Player {
            is_banned: row.take()?,
            name: row.take()?,
            last_undated_ms: row.take()?,
        },
    ))
}

pub(super) fn finding(transaction: &Transaction, ids: Vec<String>) -> Statement {
    transaction.bulk(
        &PLAYERS,
        BulkOperation::Find,
        ids.into_iter().map(|id| values![id]),
    )
}

/// A player without a row is the default one.
pub async fn get(transaction: &mut Transaction, player_id: &str) -> Result<Player, StoreError> {
    let rows = transaction
        .run(finding(transaction, vec![player_id.to_owned()]))
        .await?;
    Ok(rows
        .read_all(read)?
        .pop()
        .map(|(_, player)| player)
        .unwrap_or_default())
}

/// Returns the next players in the order of their ids.
pub async fn after(
    transaction: &mut Transaction,
    player_id: &str,
    limit: usize,
) -> Result<Vec<(String, Player)>, StoreError> {
    let sql = format!(
        "SELECT {} FROM grandstand_ledger_players WHERE board_id = $1 AND player_id > $2 ORDER BY player_id LIMIT $3",
        PLAYERS.columns_to_read()
    );
    transaction
        .select(sql, values![player_id, limit])
        .await?
        .read_all(read)
}

pub async fn banned(
    transaction: &mut Transaction,
    limit: usize,
) -> Result<Vec<String>, StoreError> {
    let sql = "SELECT player_id FROM grandstand_ledger_players WHERE board_id = $1 AND is_banned ORDER BY player_id LIMIT $2";
    transaction
        .select(sql, values![limit])
        .await?
        .read_all(Rows::take)
}

/// The default player needs no row, so that an erased player leaves none.
pub fn save(transaction: &mut Transaction, players: Vec<(String, Player)>) {
    let (gone, kept): (Vec<_>, Vec<_>) = players
        .into_iter()
        .partition(|(_, player)| *player == Player::default());
    transaction.write_rows(
        &PLAYERS,
        BulkOperation::Delete,
        gone.into_iter().map(|(id, _)| values![id]),
    );
    let rows = kept
        .into_iter()
        .map(|(id, player)| values![id, player.is_banned, player.name, player.last_undated_ms]);
    transaction.write_rows(&PLAYERS, BulkOperation::Upsert, rows);
}
