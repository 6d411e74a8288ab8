//! One row for each board, with its state as a whole.

use super::seasons;
use crate::{
    board::{BoardId, BoardState, CommitId, Freeze, Queues, Seasons},
    store::{
        StoreError,
        ledger::{
            sql::{
                BulkOperation,
                ColumnType::{Boolean, Integer, Text},
                Query, Statement, Table,
            },
            transaction::Transaction,
            values::{Rows, damaged, to_json, values},
        },
    },
};

static BOARDS: Table = Table {
    name: "grandstand_ledger_boards",
    columns: &[
        ("id", Integer),
        ("name", Text),
        ("decimals", Integer),
        ("commit_position", Integer),
        ("commit_nonce", Integer),
        ("committed_at_ms", Integer),
        ("counting_rules", Text),
        ("newest_result_ms", Integer),
        ("imported_at_ms", Integer),
        ("closed_up_to_ms", Integer),
        ("frozen_at_ms", Integer),
        ("freeze_has_begun", Boolean),
        ("delay_s", Integer),
        ("results_in_review", Integer),
        ("results_withheld", Integer),
        ("next_release_ms", Integer),
        ("last_ruling", Integer),
        ("last_redaction", Integer),
    ],
    key_length: 1,
};

fn by_name(sql: String, board: &BoardId) -> Statement {
    Statement::Query(Query {
        sql,
        parameters: values![board.to_string()].into(),
    })
}

/// Reads the board with its active seasons in one query, and makes it the board of the transaction.
pub(in crate::store::ledger) async fn open(
    transaction: &mut Transaction,
    board: &BoardId,
) -> Result<Option<BoardState>, StoreError> {
    let state_columns = BOARDS.column_names().skip(3).collect::<Vec<_>>().join(", ");
    let sql = format!(
        "SELECT id, {state_columns}, {}
         FROM grandstand_ledger_boards LEFT JOIN grandstand_ledger_seasons ON board_id = id AND is_active
         WHERE name = $1",
        seasons::SEASONS.columns_to_read()
    );
    let mut rows = transaction.run(by_name(sql, board)).await?;
    let mut state = None;
    while !rows.is_empty() {
        transaction.board_id = rows.take()?;
        let state = state.get_or_insert(read_state(&mut rows)?);
        state
            .seasons
            .by_id
            .extend(seasons::read_unless_null(&mut rows)?);
    }
    Ok(state)
}

/// Gives a new board its row, and makes it the board of the transaction.
pub(in crate::store::ledger) async fn create(
    transaction: &mut Transaction,
    board: &BoardId,
) -> Result<(), StoreError> {
    let sql = "INSERT INTO grandstand_ledger_boards (name) VALUES ($1) RETURNING id".to_owned();
    transaction.board_id = transaction.run(by_name(sql, board)).await?.take()?;
    Ok(())
}

fn read_state(row: &mut Rows) -> Result<BoardState, StoreError> {
    Ok(BoardState {
        last_commit: CommitId {
            position: row.take()?,
            nonce: row.take()?,
        },
        committed_at_ms: row.take()?,
        counting_rules: row.take_json()?,
        newest_result_ms: row.take()?,
        imported_at_ms: row.take()?,
        seasons: Seasons {
            closed_up_to_ms: row.take()?,
            ..Seasons::default()
        },
        freeze: match (row.take()?, row.take()?) {
            (None, _) => Freeze::Off,
            (Some(at_ms), false) => Freeze::Scheduled { at_ms },
            (Some(at_ms), true) => Freeze::Begun { at_ms },
        },
        delay_s: row.take()?,
        queues: Queues {
            in_review: row.take()?,
            withheld: row.take()?,
            next_release_ms: row.take()?,
        },
        last_ruling: row.take()?,
        last_redaction: row.take()?,
    })
}

/// Stores all of the state but its seasons.
pub fn save(transaction: &mut Transaction, board: &BoardId, state: &BoardState) {
    let row = values![
        board.to_string(),
        u32::from(state.counting_rules.decimals),
        state.last_commit.position,
        state.last_commit.nonce,
        state.committed_at_ms,
        to_json(&state.counting_rules),
        state.newest_result_ms,
        state.imported_at_ms,
        state.seasons.closed_up_to_ms,
        state.freeze.at_ms(),
        state.freeze.has_begun(),
        state.delay_s,
        state.queues.in_review,
        state.queues.withheld,
        state.queues.next_release_ms,
        state.last_ruling,
        state.last_redaction,
    ];
    transaction.write_rows(&BOARDS, BulkOperation::Upsert, [row]);
}

/// Returns the ids of all boards, in order.
pub async fn list(transaction: &mut Transaction) -> Result<Vec<BoardId>, StoreError> {
    let sql = "SELECT name FROM grandstand_ledger_boards ORDER BY name".to_owned();
    let rows = transaction
        .run(Statement::Query(Query {
            sql,
            parameters: Vec::new(),
        }))
        .await?;
    rows.read_all(|row| row.take::<String>()?.parse().map_err(damaged))
}

/// Turns a transaction that reads to another board, and returns that board's state at the same instant.
pub async fn switch_to(
    transaction: &mut Transaction,
    board: &BoardId,
) -> Result<BoardState, StoreError> {
    transaction.board_id = 0;
    Ok(open(transaction, board).await?.unwrap_or_default())
}

/// Deletes the board's results and all that was derived from them. Its rulings and signed certificates stay.
pub fn clear(transaction: &mut Transaction) {
    for table in [
        "results",
        "players",
        "standings",
        "sort_keys",
        "histograms",
        "histogram_bounds",
        "seasons",
        "commits",
    ] {
        transaction.execute(
            format!("DELETE FROM grandstand_ledger_{table} WHERE board_id = $1"),
            [],
        );
    }
    transaction.execute(
        "DELETE FROM grandstand_ledger_certificates WHERE board_id = $1 AND revision = 0",
        [],
    );
}
