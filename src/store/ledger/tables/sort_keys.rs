//! The order of a season that is archived or has an exact tier: one row with the sort key of each standing.

use crate::{
    board::SeasonId,
    store::{
        StoreError,
        ledger::{
            sql::{
                BulkOperation,
                ColumnType::{Bytes, Integer, Text},
                Statement, Table,
            },
            transaction::Transaction,
            values::{Value, values},
        },
    },
};

static SORT_KEYS: Table = Table {
    name: "grandstand_ledger_sort_keys",
    columns: &[
        ("board_id", Integer),
        ("season", Text),
        ("sort_key", Bytes),
        ("player_id", Text),
    ],
    key_length: 3,
};

/// A sort key with its player's id.
pub type KeyedPlayer = (Vec<u8>, String);

pub fn insert(transaction: &mut Transaction, season: &SeasonId, players: Vec<KeyedPlayer>) {
    let rows = players
        .into_iter()
        .map(|(sort_key, player_id)| values![season, sort_key, player_id]);
    transaction.write_rows(&SORT_KEYS, BulkOperation::Insert, rows);
}

pub fn delete(transaction: &mut Transaction, season: &SeasonId, players: Vec<KeyedPlayer>) {
    let keys = players
        .into_iter()
        .map(|(sort_key, _)| values![season, sort_key]);
    transaction.write_rows(&SORT_KEYS, BulkOperation::Delete, keys);
}

/// Returns up to `limit` players in order, after skipping some of those from `start` up to but not including `end`.
pub async fn between(
    transaction: &mut Transaction,
    season: &SeasonId,
    (start, end): (&[u8], Option<&[u8]>),
    skip: usize,
    limit: usize,
) -> Result<Vec<KeyedPlayer>, StoreError> {
    let before_end = if end.is_some() {
        "AND sort_key < $6"
    } else {
        ""
    };
    let sql = format!(
        "SELECT sort_key, player_id FROM grandstand_ledger_sort_keys
         WHERE board_id = $1 AND season = $2 AND sort_key >= $3 {before_end} ORDER BY sort_key LIMIT $4 OFFSET $5"
    );
    let parameters = values![season, start, limit, skip]
        .into_iter()
        .chain(end.map(Value::from));
    transaction
        .select(sql, parameters)
        .await?
        .read_all(|row| Ok((row.take()?, row.take()?)))
}

/// Returns for each pair how many sort keys lie from the first up to but not including the second.
pub async fn count_between(
    transaction: &mut Transaction,
    season: &SeasonId,
    spans: &[(&[u8], &[u8])],
) -> Result<Vec<usize>, StoreError> {
    let sql = "SELECT count(*) FROM grandstand_ledger_sort_keys
               WHERE board_id = $1 AND season = $2 AND sort_key >= $3 AND sort_key < $4";
    let count = |&(start, end): &(&[u8], &[u8])| {
        Statement::Query(transaction.query(sql, values![season, start, end]))
    };
    let statements: Vec<Statement> = spans.iter().map(count).collect();
    transaction
        .run_all(statements)
        .await?
        .into_iter()
        .map(|mut rows| rows.take())
        .collect()
}

/// Reads the players between two sort keys in order, a part at a time.
pub struct SortKeyScan {
    season: SeasonId,
    /// The first sort key that has not been read, or `None` at the end.
    pub start: Option<Vec<u8>>,
    end: Option<Vec<u8>>,
    rows_per_part: usize,
}

impl SortKeyScan {
    pub fn new(
        season: &SeasonId,
        (start, end): (&[u8], Option<&[u8]>),
        rows_per_part: usize,
    ) -> Self {
        Self {
            season: season.clone(),
            start: Some(start.to_vec()),
            end: end.map(<[u8]>::to_vec),
            rows_per_part,
        }
    }

    pub async fn next(
        &mut self,
        transaction: &mut Transaction,
    ) -> Result<Option<Vec<KeyedPlayer>>, StoreError> {
        let Some(start) = self.start.take() else {
            return Ok(None);
        };
        let mut players = between(
            transaction,
            &self.season,
            (&start, self.end.as_deref()),
            0,
            self.rows_per_part + 1,
        )
        .await?;
        if players.len() > self.rows_per_part {
            self.start = players.pop().map(|(sort_key, _)| sort_key);
        }
        Ok(Some(players))
    }
}
