//! Collects the state of every process and every board, for an admin.

use futures_util::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;

use super::report::Report;
use crate::{
    board::BoardId,
    frame::{Head, State as BoardState, WHOLE_EVERY},
    source::Source,
    store::{StoreError, control::ControlStore, frame_log::FrameLog},
};

/// Measuring a board takes a read of the frame log, so boards after this many are listed without
/// their age and state.
const BOARDS_MEASURED: usize = 50;
const READS_AT_ONCE: usize = 8;

#[derive(Serialize, JsonSchema)]
pub struct Fleet {
    /// The processes that have reported in the last 5 minutes, sorted by name.
    processes: Vec<Process>,
    boards: Vec<BoardHealth>,
    /// The shed level that an admin has set.
    admin_level: Option<u8>,
    /// Where viewers are served, as far as this process knows.
    site: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Process {
    #[serde(flatten)]
    report: Report,
    /// The time since its last report.
    age_ms: u64,
}

#[derive(Serialize, JsonSchema)]
struct BoardHealth {
    id: BoardId,
    title: String,
    /// The time since it was last published. Null if it never was, and for boards after the first
    /// 50.
    age_ms: Option<u64>,
    state: Option<BoardState>,
    stale_regions: Vec<String>,
}

impl Fleet {
    pub async fn read(
        log: &dyn FrameLog,
        control: &dyn ControlStore,
        boards: Vec<Source>,
        site: Option<String>,
    ) -> Result<Self, StoreError> {
        let mut processes = Vec::new();
        for (age_ms, text) in control.reports().await? {
            if let Ok(report) = serde_json::from_slice(&text) {
                processes.push(Process { report, age_ms });
            }
        }
        processes.sort_by(|a, b| a.report.name.cmp(&b.report.name));

        let mut boards: Vec<_> = boards.into_iter().map(BoardHealth::unmeasured).collect();
        let reads: Vec<_> = boards
            .iter_mut()
            .take(BOARDS_MEASURED)
            .map(|board| board.measure(log))
            .collect();
        stream::iter(reads)
            .buffered(READS_AT_ONCE)
            .try_collect::<()>()
            .await?;
        Ok(Self {
            processes,
            boards,
            admin_level: control.admin_level().await?,
            site,
        })
    }
}

impl BoardHealth {
    fn unmeasured(source: Source) -> Self {
        Self {
            id: source.id,
            title: source.rules.title,
            age_ms: None,
            state: None,
            stale_regions: Vec::new(),
        }
    }

    async fn measure(&mut self, log: &dyn FrameLog) -> Result<(), StoreError> {
        let tail = log.tail(&self.id, WHOLE_EVERY).await?;
        self.state = Some(BoardState::Stale);
        if let Some(head) = Head::replay(None, &tail.records).last() {
            self.age_ms = Some(tail.now_ms.saturating_sub(head.tick.now_ms));
            self.stale_regions = head.snapshot.header.stale_regions.clone();
            if tail.now_ms < head.tick.stale_at_ms() {
                self.state = Some(head.snapshot.header.state);
            }
        }
        Ok(())
    }
}
