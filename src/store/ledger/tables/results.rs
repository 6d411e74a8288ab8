//! One row for each result. The review queue and what a freeze or a delay keeps back are partial indexes on it.

use std::ops::Range;

use crate::{
    board::{MatchResult, Outcome, ResultId, ResultState, StoredResult},
    store::{
        StoreError,
        ledger::{
            sql::{
                BulkOperation,
                ColumnType::{Boolean, Integer, Real, Text},
                RowStream, Statement, Table,
            },
            transaction::Transaction,
            values::{Rows, Value, damaged, json_or_null, values},
        },
    },
};

static RESULTS: Table = Table {
    name: "grandstand_ledger_results",
    columns: &[
        ("board_id", Integer),
        ("player_id", Text),
        ("match_id", Text),
        ("state", Text),
        ("score", Integer),
        ("subscores", Text),
        ("ended_at_ms", Integer),
        ("name", Text),
        ("meta", Text),
        ("duration_s", Real),
        ("server_id", Text),
        ("key_id", Text),
        ("received_at_ms", Integer),
        ("holds", Text),
        ("release_at_ms", Integer),
        ("delayed_until_ms", Integer),
        ("original", Text),
        ("was_best", Boolean),
        ("round", Text),
        ("next_release_ms", Integer),
    ],
    key_length: 3,
};

fn state_name(state: ResultState) -> &'static str {
    match state {
        ResultState::Counted => "counted",
        ResultState::InReview => "in_review",
        ResultState::Withheld => "withheld",
        ResultState::Void => "void",
        ResultState::Banned => "banned",
    }
}

fn to_row(StoredResult { id, result, state }: StoredResult) -> [Value; 19] {
    let round = Value::from(id.round());
    let next_release_ms = if state.is_queued() {
        result.next_release_ms()
    } else {
        None
    };
    values![
        id.player_id,
        id.match_id,
        state_name(state),
        result.outcome.score,
        json_or_null(&result.outcome.subscores),
        result.outcome.ended_at_ms,
        result.name,
        json_or_null(&result.meta),
        result.duration_s,
        result.server_id,
        result.key_id,
        result.received_at_ms,
        json_or_null(&result.holds),
        result.release_at_ms,
        result.delayed_until_ms,
        json_or_null(&result.original),
        result.was_best,
        round,
        next_release_ms,
    ]
}

pub(super) fn read(row: &mut Rows) -> Result<StoredResult, StoreError> {
    use ResultState::{Banned, Counted, InReview, Void, Withheld};
    let id = ResultId {
        player_id: row.take()?,
        match_id: row.take()?,
    };
    let name: String = row.take()?;
    let state = [Counted, InReview, Withheld, Void, Banned]
        .into_iter()
        .find(|&state| state_name(state) == name);
    let state = state.ok_or_else(|| damaged(format_args!("a result that is {name:?}")))?;
    let result = MatchResult {
        outcome: Outcome {
            score: row.take()?,
            subscores: row.take_json()?,
            ended_at_ms: row.take()?,
        },
        name: row.take()?,
        meta: row.take_json()?,
        duration_s: row.take()?,
        server_id: row.take()?,
        key_id: row.take()?,
        received_at_ms: row.take()?,
        holds: row.take_json()?,
        release_at_ms: row.take()?,
        delayed_until_ms: row.take()?,
        original: row.take_json()?,
        was_best: row.take()?,
        is_void: state == Void,
    };
    // The last two columns follow from the others, and are there to be indexed.
    row.skip(2);
    Ok(StoredResult { id, result, state })
}

fn key(id: ResultId) -> [Value; 2] {
    values![id.player_id, id.match_id]
}

fn select_where(condition: &str) -> String {
    format!(
        "SELECT {} FROM grandstand_ledger_results WHERE board_id = $1 AND {condition}",
        RESULTS.columns_to_read()
    )
}

pub(super) fn finding(transaction: &Transaction, ids: Vec<ResultId>) -> Statement {
    transaction.bulk(&RESULTS, BulkOperation::Find, ids.into_iter().map(key))
}

pub fn insert(transaction: &mut Transaction, results: Vec<StoredResult>) {
    transaction.write_rows(
        &RESULTS,
        BulkOperation::Insert,
        results.into_iter().map(to_row),
    );
}

pub fn update(transaction: &mut Transaction, results: Vec<StoredResult>) {
    transaction.write_rows(
        &RESULTS,
        BulkOperation::Upsert,
        results.into_iter().map(to_row),
    );
}

pub fn delete(transaction: &mut Transaction, ids: Vec<ResultId>) {
    transaction.write_rows(&RESULTS, BulkOperation::Delete, ids.into_iter().map(key));
}

/// Returns the next results in the order of players and then of matches.
pub async fn after(
    transaction: &mut Transaction,
    id: &ResultId,
    limit: usize,
) -> Result<Vec<StoredResult>, StoreError> {
    let sql =
        select_where("(player_id, match_id) > ($2, $3) ORDER BY player_id, match_id LIMIT $4");
    transaction
        .select(sql, values![&*id.player_id, &*id.match_id, limit])
        .await?
        .read_all(read)
}

/// Returns the next results of the same player, in the order of their match ids.
pub async fn of_player_after(
    transaction: &mut Transaction,
    id: &ResultId,
    limit: usize,
) -> Result<Vec<StoredResult>, StoreError> {
    let sql = select_where("player_id = $2 AND match_id > $3 ORDER BY match_id LIMIT $4");
    transaction
        .select(sql, values![&*id.player_id, &*id.match_id, limit])
        .await?
        .read_all(read)
}

/// Returns results with a hold that lapses by this time, the earliest first.
pub async fn due_for_release(
    transaction: &mut Transaction,
    until_ms: i64,
    limit: usize,
) -> Result<Vec<StoredResult>, StoreError> {
    let sql = select_where(
        "next_release_ms <= $2 ORDER BY next_release_ms, player_id, match_id LIMIT $3",
    );
    transaction
        .select(sql, values![until_ms, limit])
        .await?
        .read_all(read)
}

/// Returns true if the spans have at most this many results that are not void. It stops counting past that.
pub async fn are_at_most(
    transaction: &mut Transaction,
    spans_ms: &[Range<i64>],
    mut most: usize,
) -> Result<bool, StoreError> {
    let sql = "SELECT count(*) FROM (
                   SELECT 1 FROM grandstand_ledger_results
                   WHERE board_id = $1 AND state <> 'void' AND ended_at_ms >= $2 AND ended_at_ms < $3
                   ORDER BY ended_at_ms LIMIT $4
               ) AS found";
    for span_ms in spans_ms {
        let count = transaction
            .select(sql, values![span_ms.start, span_ms.end, most + 1])
            .await?
            .take()?;
        match most.checked_sub(count) {
            Some(left) => most = left,
            None => return Ok(false),
        }
    }
    Ok(true)
}

/// Reads all results of some players, a part at a time.
pub struct PlayerScan {
    unread: Vec<String>,
    /// The last result that has been read of each player who may have more.
    unfinished: Vec<ResultId>,
    rows_per_part: usize,
}

impl PlayerScan {
    /// Most players have few results, so a part has the first few of many players.
    const FIRST_RESULTS: usize = 16;

    pub fn new(players: Vec<String>, rows_per_part: usize) -> Self {
        Self {
            unread: players,
            unfinished: Vec::new(),
            rows_per_part,
        }
    }

    pub async fn next(
        &mut self,
        transaction: &mut Transaction,
    ) -> Result<Option<Vec<StoredResult>>, StoreError> {
        let (results, limit) = if let Some(last) = self.unfinished.pop() {
            (
                of_player_after(transaction, &last, self.rows_per_part).await?,
                self.rows_per_part,
            )
        } else if self.unread.is_empty() {
            return Ok(None);
        } else {
            let players = self
                .unread
                .split_off(self.unread.len().saturating_sub(self.rows_per_part));
            let limit = Self::FIRST_RESULTS.min(self.rows_per_part);
            let keys = players.into_iter().map(|player_id| values![player_id]);
            let statement = transaction.bulk(&RESULTS, BulkOperation::FindFirst { limit }, keys);
            (transaction.run(statement).await?.read_all(read)?, limit)
        };
        let by_player = results.chunk_by(|a, b| a.id.player_id == b.id.player_id);
        self.unfinished.extend(
            by_player
                .filter_map(|own| own.get(limit - 1))
                .map(|last| last.id.clone()),
        );
        Ok(Some(results))
    }
}

/// Reads the results that are not void and whose matches ended in a span, a part at a time.
pub struct TimeScan {
    span_ms: Range<i64>,
    round: Option<String>,
    rows_per_part: usize,
}

impl TimeScan {
    /// With a `round`, it reads only the results of that round.
    pub fn new(span_ms: Range<i64>, round: Option<&str>, rows_per_part: usize) -> Self {
        Self {
            span_ms,
            round: round.map(str::to_owned),
            rows_per_part,
        }
    }

    /// A part goes on to the end of its last millisecond, because the index has no order within one.
    pub async fn next(
        &mut self,
        transaction: &mut Transaction,
    ) -> Result<Option<Vec<StoredResult>>, StoreError> {
        if self.span_ms.is_empty() {
            return Ok(None);
        }
        let of_round = if self.round.is_some() {
            "AND round = $5"
        } else {
            ""
        };
        let wanted = format!("state <> 'void' {of_round} AND ended_at_ms >= $2");
        let sql = select_where(&format!(
            "{wanted} AND ended_at_ms < coalesce((
                 SELECT ended_at_ms + 1 FROM grandstand_ledger_results
                 WHERE board_id = $1 AND {wanted} AND ended_at_ms < $3 ORDER BY ended_at_ms LIMIT 1 OFFSET $4
             ), $3) ORDER BY ended_at_ms"
        ));
        let parameters = values![self.span_ms.start, self.span_ms.end, self.rows_per_part - 1];
        let parameters = parameters
            .into_iter()
            .chain(self.round.as_deref().map(Value::from));
        let results = transaction.select(sql, parameters).await?.read_all(read)?;
        self.span_ms.start = match results.last() {
            Some(last) if results.len() >= self.rows_per_part => {
                last.result.outcome.ended_at_ms + 1
            }
            _ => self.span_ms.end,
        };
        Ok(Some(results))
    }
}

/// Reads the results that wait for review, or those that are withheld, in the order in which their matches ended.
pub struct QueueScan {
    queue: ResultState,
    /// The time and the id of the last result that has been read, or `None` at the end of the queue.
    pub position: Option<(i64, ResultId)>,
    end_ms: i64,
    rows_per_part: usize,
}

impl QueueScan {
    pub fn during(queue: ResultState, span_ms: Range<i64>, rows_per_part: usize) -> Self {
        Self {
            queue,
            position: Some((span_ms.start, ResultId::default())),
            end_ms: span_ms.end,
            rows_per_part,
        }
    }

    pub fn all(queue: ResultState, rows_per_part: usize) -> Self {
        Self::during(queue, i64::MIN..i64::MAX, rows_per_part)
    }

    /// It never returns an empty part.
    pub async fn next(
        &mut self,
        transaction: &mut Transaction,
    ) -> Result<Option<Vec<StoredResult>>, StoreError> {
        let Some((ended_at_ms, id)) = self.position.take() else {
            return Ok(None);
        };
        // A partial index is used only if the query spells its condition out.
        let sql = select_where(&format!(
            "state = '{}' AND (ended_at_ms, player_id, match_id) > ($2, $3, $4) AND ended_at_ms < $5
             ORDER BY ended_at_ms, player_id, match_id LIMIT $6",
            state_name(self.queue)
        ));
        let parameters = values![
            ended_at_ms,
            id.player_id,
            id.match_id,
            self.end_ms,
            self.rows_per_part
        ];
        let results = transaction.select(sql, parameters).await?.read_all(read)?;
        self.position = results
            .get(self.rows_per_part - 1)
            .map(|last| (last.result.outcome.ended_at_ms, last.id.clone()));
        Ok((!results.is_empty()).then_some(results))
    }
}

/// Reads the outcomes of the results that count in a span, with each player's together. The database sorts them, so
/// a season of any size takes little memory.
pub struct CountedOutcomes(RowStream);

impl CountedOutcomes {
    pub fn new(transaction: Transaction, span_ms: Range<i64>, rows_per_part: usize) -> Self {
        // Ordering by the bare column would invite the planner to read the board's whole life through its primary key.
        let sql = "SELECT player_id, match_id, score, subscores, ended_at_ms FROM grandstand_ledger_results
                   WHERE board_id = $1 AND state <> 'void' AND state = 'counted' AND ended_at_ms >= $2 AND ended_at_ms < $3
                   ORDER BY player_id || ''";
        let query = transaction.query(sql, values![span_ms.start, span_ms.end]);
        Self(transaction.stream(query, rows_per_part))
    }

    pub async fn next(&mut self) -> Result<Option<Vec<(ResultId, Outcome)>>, StoreError> {
        let read = |row: &mut Rows| {
            let id = ResultId {
                player_id: row.take()?,
                match_id: row.take()?,
            };
            Ok((
                id,
                Outcome {
                    score: row.take()?,
                    subscores: row.take_json()?,
                    ended_at_ms: row.take()?,
                },
            ))
        };
        self.0
            .next()
            .await?
            .map(|rows| rows.read_all(read))
            .transpose()
    }
}
