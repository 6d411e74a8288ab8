//! A board's queue of results. All that wait go into one commit, and each is answered once it is durable and ranked.
//!
//! Ranking one commit overlaps with writing the next.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    time::timeout,
};

use super::memory::Reservation;
use crate::{
    board::{BoardState, Commit, Season, SeasonId},
    leaderboard::{
        board::Leaderboard,
        ranking::catch_up::{apply_to_rankings, catch_up_briefly},
        rules::{
            admit::{Leaders, Receipt, admit},
            fault::Fault,
            submission::CheckedResult,
        },
        transaction::WriteTransaction,
    },
    metrics::METRICS,
    source::EntryRanking,
    store::{StoreError, ranking::Question},
};

const RESULTS_PER_COMMIT: usize = 8000;
const MOST_WAITING: usize = 50_000;
/// After this long, an answer goes out without its rank.
const RANK_WAIT: Duration = Duration::from_secs(1);

/// One answer for each result of a request, in order.
pub type Answers = Vec<Result<Receipt, Fault>>;

struct Request {
    results: Vec<CheckedResult>,
    waiter: Waiter,
}

struct Waiter {
    count: usize,
    reply: oneshot::Sender<Result<Answers, StoreError>>,
    _room: OwnedSemaphorePermit,
    _memory: Option<Arc<Reservation>>,
}

/// The results of one commit, in the order of their requests.
struct Written {
    players: Vec<String>,
    answers: Answers,
    seasons: HashMap<SeasonId, Arc<Season>>,
    /// This is `None` if no result was new.
    commit: Option<(Commit, BoardState)>,
}

/// Its tasks end when it is dropped.
pub struct ResultQueue {
    pub board: Arc<Leaderboard>,
    requests: flume::Sender<Request>,
    room: Arc<Semaphore>,
}

fn too_slow() -> StoreError {
    StoreError::Unreachable("the ledger did not answer in time".into())
}

impl ResultQueue {
    pub fn start(board: Arc<Leaderboard>) -> Self {
        let (requests, waiting) = flume::unbounded();
        let (written, to_rank) = flume::bounded(1);
        tokio::spawn(keep_writing(board.clone(), waiting, written));
        tokio::spawn(keep_answering(board.clone(), to_rank));
        Self {
            board,
            requests,
            room: Arc::new(Semaphore::new(MOST_WAITING)),
        }
    }

    /// After a fault of the store, any of the results may have been stored. Sending them again is safe.
    ///
    /// `memory` is kept for as long as the results are, which may be after the caller has given up.
    pub async fn submit(
        &self,
        results: Vec<CheckedResult>,
        memory: Option<Arc<Reservation>>,
    ) -> Result<Answers, Fault> {
        let count = results.len();
        let room = self
            .room
            .clone()
            .try_acquire_many_owned(count as u32)
            .map_err(|_| Fault::QueueFull)?;
        let (reply, answers) = oneshot::channel();
        self.requests
            .send(Request {
                results,
                waiter: Waiter {
                    count,
                    reply,
                    _room: room,
                    _memory: memory,
                },
            })
            .ok();
        let answers = timeout(self.board.ledger.longest_write_wait(), answers).await;
        Ok(answers
            .ok()
            .and_then(Result::ok)
            .unwrap_or_else(|| Err(too_slow()))?)
    }
}

async fn keep_writing(
    board: Arc<Leaderboard>,
    waiting: flume::Receiver<Request>,
    done: flume::Sender<(Vec<Waiter>, Written)>,
) {
    let mut leaders = Leaders::new();
    let mut last_error = None;
    while let Ok(first) = waiting.recv_async().await {
        if board.rules.review.lead_limit_percent.is_some() {
            timeout(RANK_WAIT, find_leaders(&board, &mut leaders))
                .await
                .ok();
        }
        let began = Instant::now();
        let transaction = timeout(
            board.ledger.longest_write_wait(),
            WriteTransaction::begin(&board),
        )
        .await;
        // The requests are gathered only now, so that those that came while the ledger was busy join in.
        let (results, waiters) = gather(first, &waiting);
        let written = match transaction.unwrap_or_else(|_| Err(too_slow())) {
            Ok(transaction) => write(transaction, results, &mut leaders).await,
            Err(error) => Err(error),
        };
        match written {
            Ok(written) => {
                METRICS.commit_time.observe(began.elapsed().as_secs_f64());
                last_error = None;
                done.send_async((waiters, written)).await.ok();
            }
            Err(error) => {
                if last_error.replace(error.clone()).as_ref() != Some(&error) {
                    tracing::error!(board = %board.id, "cannot store results: {error}");
                }
                for waiter in waiters
                    .into_iter()
                    .chain(waiting.drain().map(|request| request.waiter))
                {
                    waiter.reply.send(Err(error.clone())).ok();
                }
            }
        }
    }
}

/// A request whose caller has given up is left out.
fn gather(first: Request, waiting: &flume::Receiver<Request>) -> (Vec<CheckedResult>, Vec<Waiter>) {
    let mut results = Vec::new();
    let mut waiters = Vec::new();
    for request in std::iter::once(first).chain(waiting.try_iter()) {
        if !request.waiter.reply.is_closed() {
            results.extend(request.results);
            waiters.push(request.waiter);
        }
        if results.len() >= RESULTS_PER_COMMIT {
            break;
        }
    }
    (results, waiters)
}

/// A leader that cannot be read stays as it was last known.
async fn find_leaders(board: &Leaderboard, leaders: &mut Leaders) -> Result<(), StoreError> {
    let state = board.state().await?;
    leaders.retain(|id, _| {
        state
            .seasons
            .if_open(id)
            .is_some_and(|open| open.players > 0)
    });
    for season in board.open_seasons(&state) {
        catch_up_briefly(board, &season, &state).await?;
        let top = board
            .ask(
                &season,
                Question::Range {
                    offset: 0,
                    count: 1,
                },
            )
            .await?
            .found
            .pop()
            .flatten();
        if let Some(leader) = top.and_then(|(_, entry)| entry.standing(&board.rules)) {
            leaders.insert(season.id, leader.score);
        }
    }
    Ok(())
}

async fn write(
    mut transaction: WriteTransaction<'_>,
    results: Vec<CheckedResult>,
    leaders: &mut Leaders,
) -> Result<Written, StoreError> {
    transaction.load_to_admit(&results).await?;
    let mut answers = Vec::with_capacity(results.len());
    let mut seasons = HashMap::new();
    for checked in &results {
        answers.push(admit(&mut transaction.update, checked, Some(leaders)).map(
            |(receipt, season)| {
                if !seasons.contains_key(&season.id) {
                    seasons.insert(season.id.clone(), season);
                }
                receipt
            },
        ));
    }
    let players = results
        .into_iter()
        .map(|checked| checked.id.player_id)
        .collect();
    let commit = if transaction.update.rows.has_changes() {
        Some(transaction.commit_to_ledger().await?)
    } else {
        None
    };
    Ok(Written {
        players,
        answers,
        seasons,
        commit,
    })
}

async fn keep_answering(board: Arc<Leaderboard>, commits: flume::Receiver<(Vec<Waiter>, Written)>) {
    while let Ok((waiters, mut written)) = commits.recv_async().await {
        // The results are safe whatever happens here, and publishers mend the ranking.
        timeout(RANK_WAIT, add_ranks(&board, &mut written))
            .await
            .ok();
        let mut answers = written.answers.into_iter();
        for waiter in waiters {
            waiter
                .reply
                .send(Ok(answers.by_ref().take(waiter.count).collect()))
                .ok();
        }
    }
}

async fn add_ranks(board: &Leaderboard, written: &mut Written) -> Result<(), StoreError> {
    if let Some((commit, state)) = &written.commit {
        apply_to_rankings(board, commit, state).await?;
    }
    for season in written.seasons.values() {
        let (players, receipts): (Vec<&str>, Vec<&mut Receipt>) =
            (written.players.iter().zip(&mut written.answers))
                .filter_map(|(player_id, answer)| Some((player_id.as_str(), answer.as_mut().ok()?)))
                .filter(|(_, receipt)| receipt.season == season.id && receipt.best_score.is_some())
                .unzip();
        let found = board.ask(season, Question::Players(&players)).await?.found;
        for (found, receipt) in found.into_iter().zip(receipts) {
            receipt.rank = found.map(|(index, _)| index + 1);
        }
    }
    Ok(())
}
