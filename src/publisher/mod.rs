//! The tick: snapshot a board and append the difference to the frame log.
//!
//! Any number of publishers may run a board, with no leader. An append succeeds only onto the head that the
//! publisher read, and only within the tick in which it read it, so one entry a tick wins and none is old.

mod retention;
mod season_logs;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use retention::Retention;
pub use season_logs::publish;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use crate::{
    board::{BoardId, Season},
    frame::{Head, Header, Position, Redactions, TOP, Tick, WHOLE_EVERY},
    metrics::METRICS,
    source::Source,
    store::{
        StoreError,
        frame_log::{Append, FrameLog},
    },
};

const LATE_TICKS_TO_WARN: u32 = 3;
/// JavaScript must read versions exactly.
const LARGEST_VERSION: u64 = 1 << 52;
const LONGEST_RETRY: Duration = Duration::from_millis(500);

pub struct Publisher {
    source: Source,
    /// `None` follows the rollover.
    season: Option<Season>,
    log_id: BoardId,
    log: Arc<dyn FrameLog>,
    tick: Duration,
    /// The log's newest entry, if it could be read.
    head: Option<Head>,
    /// The highest position ever seen, which outlives a flush of the log.
    floor_ms: u64,
    /// Whether the newest entry is ours.
    wrote_newest_entry: bool,
    /// Ticks in a row that were over before their entry reached the store.
    late_ticks: u32,
    retention: Retention,
    /// Those that have a metric.
    reported_regions: BTreeSet<String>,
    /// When the store's clock was last read, and what it said.
    store_time: watch::Sender<Option<(Instant, u64)>>,
}

impl Publisher {
    pub fn new(source: Source, log: Arc<dyn FrameLog>, tick: Duration) -> Self {
        Self {
            season: None,
            log_id: source.id.clone(),
            source,
            log,
            tick,
            head: None,
            floor_ms: 0,
            wrote_newest_entry: false,
            late_ticks: 0,
            retention: Retention::default(),
            reported_regions: BTreeSet::new(),
            store_time: watch::Sender::new(None),
        }
    }

    /// Keeps to one season, in that season's lane.
    fn for_season(self, season: Season) -> Self {
        Self {
            log_id: self.source.id.season_log(&season.id),
            season: Some(season),
            ..self
        }
    }

    pub async fn run(mut self) {
        let mut refusal = None;
        loop {
            let wake_at = match self.publish().await {
                Ok(next_tick) => {
                    if refusal.take().is_some() {
                        tracing::info!(board = %self.log_id, "publishing again");
                    }
                    // Coming a little later, the spare finds the tick done and leaves the ranking alone.
                    if self.wrote_newest_entry {
                        next_tick
                    } else {
                        next_tick + self.tick / 40
                    }
                }
                Err(error) => {
                    METRICS.publisher_errors.inc();
                    if let StoreError::Refused(cause) = error
                        && refusal
                            .replace(cause.clone())
                            .is_none_or(|earlier| earlier != cause)
                    {
                        tracing::error!(board = %self.log_id, "cannot publish: {cause}");
                    }
                    Instant::now() + (self.tick / 2).min(LONGEST_RETRY)
                }
            };
            self.report_regions();
            sleep_until(wake_at).await;
        }
    }

    /// It goes by the log's newest entry, so both publishers report what viewers are told.
    fn report_regions(&mut self) {
        let Some(Header {
            regions,
            stale_regions,
            ..
        }) = self.head.as_ref().map(|head| &*head.snapshot.header)
        else {
            return;
        };
        // A region that is itself merged passes on the names of its own stale regions.
        let named = regions.iter().chain(stale_regions).cloned();
        self.reported_regions.extend(named);
        for region in &self.reported_regions {
            // The metrics library does not escape a label's value.
            let labels = [
                ("board", self.log_id.to_string()),
                (
                    "region",
                    region.replace(|c: char| c.is_control() || c == '"' || c == '\\', "_"),
                ),
            ];
            METRICS
                .region_stale
                .get_or_create(&labels)
                .set(stale_regions.contains(region).into());
        }
    }

    /// Tries to give this tick an entry, and returns when to come again.
    async fn publish(&mut self) -> Result<Instant, StoreError> {
        let (now_ms, after) = self.catch_up().await?;
        self.store_time.send_replace(Some((Instant::now(), now_ms)));
        let tick = Tick::new(now_ms, self.tick);
        let next_tick = Instant::now() + Duration::from_millis(tick.span().end - now_ms);
        if self
            .head
            .as_ref()
            .is_some_and(|head| tick.span().contains(&head.tick.now_ms))
        {
            return Ok(next_tick);
        }

        let after_ms = after.map_or(0, |position| position.ms);
        if after_ms >= LARGEST_VERSION {
            return Err(StoreError::Refused(
                "its frame log ends with an entry that is not ours; delete that key".into(),
            ));
        }

        let season = self
            .season
            .clone()
            .unwrap_or_else(|| self.source.rules.calendar.current(now_ms));
        if !self.source.ranking.stale_regions(&season).is_empty() {
            // The other publisher may still hear them, and then it should win.
            tokio::time::sleep(self.tick / 4).await;
        }
        let stale_regions = self.source.ranking.stale_regions(&season);
        let state = self.source.ranking.prepare(&season).await?;
        // These are read before the rows, so that the rows already show them.
        // A failure here must not cost the tick, and the next one asks for the same again.
        let redacted = self.head.as_ref().map_or(0, |head| head.redactions.up_to);
        let redactions = self
            .source
            .ranking
            .redactions(redacted)
            .await
            .unwrap_or(Redactions::none_after(redacted));
        let rows = self.source.page(&season, 0, TOP).await?.rows;
        if stale_regions != self.source.ranking.stale_regions(&season) {
            // A region came or went between the reads, so they may disagree.
            return Ok(Instant::now());
        }
        let header = Arc::new(Header {
            state,
            stale_regions,
            ..Header::new(self.source.id.clone(), season.id, &self.source.rules)
        });
        let (head, record) = Head::write_redacting(
            self.head.as_ref(),
            &header,
            rows,
            tick,
            self.floor_ms.max(after_ms),
            redactions,
        );
        let keep = self.retention.keep(&record, tick);
        let append = Append {
            after,
            during_ms: tick.span(),
            record: record.clone(),
            keep,
        };
        self.wrote_newest_entry = self.log.append(&self.log_id, append).await?;
        if self.wrote_newest_entry {
            METRICS.publisher_wins.inc();
            self.retention.record_size(&record);
            self.floor_ms = head.position.ms;
            self.head = Some(head);
        }
        self.late_ticks = if !self.wrote_newest_entry && Instant::now() >= next_tick {
            self.late_ticks.saturating_add(1)
        } else {
            0
        };
        if self.late_ticks == LATE_TICKS_TO_WARN {
            tracing::warn!(board = %self.log_id, "publishing takes longer than a tick; lengthen tick, or publish fewer boards here");
        }
        Ok(next_tick)
    }

    /// Reads up to the log's newest entry. Returns the store's clock and that entry's position.
    async fn catch_up(&mut self) -> Result<(u64, Option<Position>), StoreError> {
        let mut reading = (0, None);
        // Two entries reach back to ours even after a lost race; the longer read is for a start or a pause.
        for count in [2, WHOLE_EVERY] {
            let tail = self.log.tail(&self.log_id, count).await?;
            let newest = tail.records.last().map(|record| record.position);
            reading = (tail.now_ms, newest);

            let known = self.head.as_ref().map(|head| head.position);
            if known == newest {
                return Ok(reading);
            }
            self.wrote_newest_entry = false;
            let unseen = tail
                .records
                .rsplit(|record| Some(record.position) == known)
                .next()
                .unwrap_or_default();
            let head = Head::replay(self.head.clone(), unseen)
                .last()
                .filter(|head| Some(head.position) == newest);
            if let Some(Head { position, .. }) = &head {
                self.floor_ms = self.floor_ms.max(position.ms);
                unseen
                    .iter()
                    .for_each(|record| self.retention.record_size(record));
                self.head = head;
                return Ok(reading);
            }
        }
        // The log is empty or damaged. The next entry is a whole board, which mends it.
        self.head = None;
        Ok(reading)
    }
}

#[cfg(test)]
mod tests;
