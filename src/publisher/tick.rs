//! One publisher of one frame log: once a tick it reads the top of the ranking and tries to append an entry.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use super::retention::Retention;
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
    /// `None` follows the current season across rollovers.
    season: Option<Season>,
    log_id: BoardId,
    log: Arc<dyn FrameLog>,
    tick: Duration,
    /// The log's newest entry, if it could be read.
    head: Option<Head>,
    /// The highest position ever seen. It keeps versions rising even after the log has been flushed.
    floor_ms: u64,
    wrote_newest_entry: bool,
    /// How many ticks in a row were over before their entry reached the store.
    late_ticks: u32,
    retention: Retention,
    /// The regions that already have a metric.
    reported_regions: BTreeSet<String>,
    /// When the store's clock was last read, and what it said.
    pub(super) store_time: watch::Sender<Option<(Instant, u64)>>,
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

    /// Makes it publish one season, in that season's log.
    pub(super) fn for_season(self, season: Season) -> Self {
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
                    // A publisher that lost comes a little later next time. It then finds the tick done, and need not
                    // read the ranking.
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

    /// Updates the metric of stale regions from the log's newest entry, so that both publishers report what viewers are
    /// told.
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
            // The other publisher may still be connected to those regions, and then its entry should win.
            tokio::time::sleep(self.tick / 4).await;
        }
        let stale_regions = self.source.ranking.stale_regions(&season);
        let state = self.source.ranking.prepare(&season).await?;
        // Redactions are read before the rows, so that the rows already reflect them. A failure here must not cost the
        // tick, and the next tick asks for the same ones again.
        let redacted = self.head.as_ref().map_or(0, |head| head.redactions.up_to);
        let redactions = self
            .source
            .ranking
            .redactions(redacted)
            .await
            .unwrap_or(Redactions::none_after(redacted));
        let rows = self.source.page(&season, 0, TOP).await?.rows;
        if stale_regions != self.source.ranking.stale_regions(&season) {
            // A region was lost or came back between the reads, so the rows and the list of stale regions may disagree.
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
        // Two entries reach back to the last known one, even after a lost race. The longer read is for a start or after
        // a pause.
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
        // The log is empty or damaged. The next entry will be a whole board, which repairs it.
        self.head = None;
        Ok(reading)
    }
}
