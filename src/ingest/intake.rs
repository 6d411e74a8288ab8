//! A board's queue of results. All that wait go into one commit, and each is answered once it is durable and ranked.
//!
//! Ranking one commit overlaps with writing the next.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use tokio::{
    sync::{Semaphore, SemaphorePermit, oneshot},
    time::timeout,
};

use super::{Book, Fault, Incoming, Receipt, admit::Leaders, draft::Commit, head::Head};
use crate::{
    board::{Season, SeasonId},
    metrics::METRICS,
    source::Answering,
    store::{StoreError, ranking::Question},
};

const RESULTS_PER_COMMIT: usize = 4000;
/// For all boards together.
static ROOM: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(50_000));
const ANSWER_WAIT: Duration = Duration::from_secs(5);
/// After this, an answer goes out without its rank.
const RANK_WAIT: Duration = Duration::from_secs(1);

type Answers = Vec<Result<Receipt, Fault>>;

struct Job {
    results: Vec<Incoming>,
    reply: oneshot::Sender<Result<Answers, StoreError>>,
    _room: SemaphorePermit<'static>,
    _held: Box<dyn Send + Sync>,
}

/// The jobs of one commit, and an answer for each of their results in turn.
struct Written {
    jobs: Vec<Job>,
    answers: Answers,
    seasons: HashMap<SeasonId, Arc<Season>>,
    /// `None` if nothing was new.
    commit: Option<(Commit, Head)>,
}

/// Its tasks end when it is dropped.
pub struct Intake {
    pub book: Arc<Book>,
    jobs: flume::Sender<Job>,
}

impl Intake {
    pub fn start(book: Arc<Book>) -> Self {
        let ((jobs, waiting), (written, to_rank)) = (flume::unbounded(), flume::bounded(1));
        tokio::spawn(keep_writing(book.clone(), waiting, written));
        tokio::spawn(keep_answering(book.clone(), to_rank));
        Self { book, jobs }
    }

    /// After a fault of the store, any of them may have been stored. Sending them again is safe.
    pub async fn submit(&self, results: Vec<Incoming>) -> Result<Answers, Fault> {
        self.submit_holding(results, ()).await
    }

    /// Keeps `held` for as long as the results are in memory, which may be long after the caller has given up.
    pub async fn submit_holding(
        &self,
        results: Vec<Incoming>,
        held: impl Send + Sync + 'static,
    ) -> Result<Answers, Fault> {
        let room = ROOM
            .try_acquire_many(results.len() as u32)
            .map_err(|_| Fault::QueueFull)?;
        let (reply, answers) = oneshot::channel();
        self.jobs
            .send(Job {
                results,
                reply,
                _room: room,
                _held: Box::new(held),
            })
            .ok();
        let answers = timeout(ANSWER_WAIT, answers)
            .await
            .ok()
            .and_then(Result::ok);
        Ok(answers.unwrap_or_else(|| {
            Err(StoreError::Unreachable(
                "the ledger did not answer in time".into(),
            ))
        })?)
    }
}

async fn keep_writing(
    book: Arc<Book>,
    waiting: flume::Receiver<Job>,
    done: flume::Sender<Written>,
) {
    let (mut leaders, mut last_error) = (Leaders::new(), None);
    while let Ok(first) = waiting.recv_async().await {
        if book.rules.review.lead_limit_percent.is_some() {
            timeout(RANK_WAIT, find_leaders(&book, &mut leaders))
                .await
                .ok();
        }
        let (mut jobs, began) = (vec![first], Instant::now());
        match write(&book, &mut jobs, &waiting, &mut leaders).await {
            Ok(written) => {
                METRICS.commit_time.observe(began.elapsed().as_secs_f64());
                last_error = None;
                done.send_async(written).await.ok();
            }
            Err(error) => {
                if last_error.replace(error.clone()).as_ref() != Some(&error) {
                    tracing::error!(board = %book.id, "cannot store results: {error}");
                }
                jobs.into_iter()
                    .chain(waiting.drain())
                    .for_each(|job| drop(job.reply.send(Err(error.clone()))));
            }
        }
    }
}

/// A leader that cannot be read stays as it was last known.
async fn find_leaders(book: &Book, leaders: &mut Leaders) -> Result<(), StoreError> {
    let head = book.head().await?;
    leaders.retain(|id, _| head.open.get(id).is_some_and(|open| open.players > 0));
    for season in book.open_seasons(&head) {
        book.nudge(&season, &head).await?;
        let top = book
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
        leaders.extend(
            top.and_then(|(_, entry)| entry.standing(&book.rules))
                .map(|leader| (season.id, leader.score)),
        );
    }
    Ok(())
}

async fn write(
    book: &Book,
    jobs: &mut Vec<Job>,
    waiting: &flume::Receiver<Job>,
    leaders: &mut Leaders,
) -> Result<Written, StoreError> {
    let mut draft = book.draft().await?;
    // Only now, so that those that came while the ledger was busy join in.
    let mut count = jobs[0].results.len();
    while count < RESULTS_PER_COMMIT
        && let Ok(job) = waiting.try_recv()
    {
        count += job.results.len();
        jobs.push(job);
    }
    jobs.retain(|job| !job.reply.is_closed());
    let identities: Vec<_> = jobs
        .iter()
        .flat_map(|job| &job.results)
        .map(Incoming::identity)
        .collect();
    draft.prepare(identities.into_iter()).await?;

    let (mut answers, mut seasons) = (Vec::with_capacity(count), HashMap::new());
    for job in jobs.iter_mut() {
        for incoming in &mut job.results {
            answers.push(match draft.admit(incoming, Some(leaders)).await {
                Err(Fault::Store(error)) => return Err(error),
                Err(fault) => Err(fault),
                Ok((receipt, season)) => {
                    if !seasons.contains_key(&season.id) {
                        seasons.insert(season.id.clone(), season);
                    }
                    Ok(receipt)
                }
            });
        }
    }
    let commit = if draft.session.has_writes() {
        Some(draft.commit().await?)
    } else {
        None
    };
    Ok(Written {
        jobs: std::mem::take(jobs),
        answers,
        seasons,
        commit,
    })
}

async fn keep_answering(book: Arc<Book>, commits: flume::Receiver<Written>) {
    while let Ok(mut written) = commits.recv_async().await {
        // The results are safe whatever happens here, and publishers mend the ranking.
        timeout(RANK_WAIT, rank(&book, &mut written)).await.ok();
        let mut answers = written.answers.into_iter();
        for job in written.jobs {
            job.reply
                .send(Ok(answers.by_ref().take(job.results.len()).collect()))
                .ok();
        }
    }
}

async fn rank(
    book: &Book,
    Written {
        jobs,
        answers,
        seasons,
        commit,
    }: &mut Written,
) -> Result<(), StoreError> {
    if let Some((commit, head)) = commit {
        book.spread(commit, head).await?;
    }
    for season in seasons.values() {
        let receipts = jobs
            .iter()
            .flat_map(|job| &job.results)
            .zip(answers.iter_mut());
        let (players, receipts): (Vec<&str>, Vec<&mut Receipt>) = receipts
            .filter_map(|(incoming, answer)| {
                Some((incoming.player_id.as_str(), answer.as_mut().ok()?))
            })
            .filter(|(_, receipt)| receipt.season == season.id && receipt.best_score.is_some())
            .unzip();
        for (found, receipt) in book
            .ask(season, Question::Players(&players))
            .await?
            .found
            .into_iter()
            .zip(receipts)
        {
            receipt.rank = found.map(|(index, _)| index + 1);
        }
    }
    Ok(())
}
