//! Follows one board in the frame log, once for all of its viewers, and keeps its timeline.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, time::timeout};

use super::{
    clock::{self, Millis},
    timeline::{Moment, Timeline},
};
use crate::{
    board::BoardId,
    frame::{DatedBoard, Head, Position, Record, Redaction, Snapshot, WHOLE_EVERY},
    store::{StoreError, frame_log::FrameLog},
};

/// How long a request waits for a board that nobody has published yet.
const FIRST_ENTRY_WAIT: Duration = Duration::from_secs(3);
const LONGEST_RETRY: Duration = Duration::from_millis(500);
const TICK_UNTIL_KNOWN_MS: u64 = 500;

/// A handle to a board's timeline. The task that reads the log stops when the last clone is dropped.
#[derive(Clone)]
pub struct Feed(watch::Receiver<Timeline>);

impl Feed {
    pub fn start(log: Arc<dyn FrameLog>, board: BoardId) -> Self {
        let (timeline, receiver) = watch::channel(Timeline::default());
        tokio::spawn(async move {
            let reader = Reader {
                log,
                board,
                timeline,
            };
            tokio::select! {
                () = reader.run() => {}
                () = reader.timeline.closed() => {}
            }
        });
        Self(receiver)
    }

    /// Returns the board as it was `delay` ago. It waits briefly if the feed has only just started.
    pub async fn moment(&self, delay: Duration) -> Option<Moment> {
        let delayed = || self.0.borrow().at(clock::now() - clock::millis(delay));
        if let Some(moment) = delayed() {
            return Some(moment);
        }
        let mut receiver = self.0.clone();
        let first_entry = receiver.wait_for(|timeline| timeline.head().is_some());
        // This rare wait is boxed, so that it does not make the task of every view and request larger.
        Box::pin(timeout(FIRST_ENTRY_WAIT, first_entry))
            .await
            .ok()?
            .ok()?;
        delayed()
    }

    pub fn history(&self, newest: &Arc<Snapshot>, delay: Duration) -> Vec<Arc<Snapshot>> {
        self.0
            .borrow()
            .history(newest, clock::now() - clock::millis(delay))
    }

    /// Returns the time by the store's clock, which dates versions, or `None` until an entry has been read.
    pub fn store_time(&self) -> Option<u64> {
        self.0.borrow().store_time_at(clock::now())
    }

    /// Returns how long ago the last entry was published, and how long ago the board last changed. Before any entry,
    /// both are the age of the process.
    pub fn ages(&self) -> [Millis; 2] {
        let now = clock::now();
        self.0.borrow().ages(now).unwrap_or([now; 2])
    }

    /// Returns the redactions that came after the entry at `position`, and moves that to the newest entry.
    pub fn redactions_since(&self, position: &mut Option<Position>) -> Vec<Redaction> {
        let timeline = self.0.borrow();
        let since = std::mem::replace(position, timeline.head().map(|head| head.position));
        since
            .map(|since| timeline.redactions_after(since))
            .unwrap_or_default()
    }

    /// Returns every board that a delayed viewer can still be shown, the oldest first.
    pub fn boards(&self) -> Vec<DatedBoard> {
        self.0.borrow().boards()
    }

    pub fn tick(&self) -> Duration {
        tick_of(self.0.borrow().head())
    }

    /// Returns when the timeline has grown since this clone last waited.
    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

fn tick_of(head: Option<&Head>) -> Duration {
    Duration::from_millis(head.map_or(TICK_UNTIL_KNOWN_MS, |head| head.tick.length_ms))
}

struct Reader {
    log: Arc<dyn FrameLog>,
    board: BoardId,
    timeline: watch::Sender<Timeline>,
}

impl Reader {
    async fn run(&self) {
        let mut is_failing = false;
        loop {
            match self.reread().await {
                Ok(after) => {
                    is_failing = false;
                    self.follow(self.log.follow(&self.board, after)).await;
                }
                Err(error) => {
                    if matches!(error, StoreError::Refused(_))
                        && !std::mem::replace(&mut is_failing, true)
                    {
                        tracing::warn!(board = %self.board, "cannot read the frame log: {error}");
                    }
                    tokio::time::sleep(self.tick().min(LONGEST_RETRY)).await;
                }
            }
        }
    }

    fn head(&self) -> Option<Head> {
        self.timeline.borrow().head().cloned()
    }

    fn tick(&self) -> Duration {
        tick_of(self.timeline.borrow().head())
    }

    /// Brings the timeline up to the log's newest entry, and returns that entry's position.
    async fn reread(&self) -> Result<Option<Position>, StoreError> {
        let count = match self.head() {
            None => usize::MAX,
            Some(head) => {
                let tail = self.log.tail(&self.board, 1).await?;
                let newest = tail.records.last().map(|record| record.position);
                if newest.is_none_or(|position| position == head.position) {
                    return Ok(newest);
                }
                let missed = tail.now_ms.saturating_sub(head.tick.now_ms) / head.tick.length_ms;
                missed as usize + WHOLE_EVERY
            }
        };
        let tail = self.log.tail(&self.board, count).await?;
        let now = clock::now();
        let heads = Head::replay(None, &tail.records).collect();
        self.timeline
            .send_modify(|timeline| timeline.merge(heads, tail.now_ms, now));
        Ok(tail.records.last().map(|record| record.position))
    }

    /// Applies entries as they come, until one does not follow from the last, or none comes for two ticks.
    async fn follow(&self, records: flume::Receiver<Record>) {
        while let Ok(Ok(record)) = timeout(2 * self.tick(), records.recv_async()).await {
            match Head::read(self.head().as_ref(), &record) {
                Ok(head) => self
                    .timeline
                    .send_modify(|timeline| timeline.push(head, clock::now())),
                Err(error) => {
                    return tracing::info!(board = %self.board, "rereading the frame log: {error}");
                }
            }
        }
    }
}
