//! Rankings that have only the top of a board: a snapshot, and the newest snapshot in the frame
//! log.

use std::sync::Arc;

use async_trait::async_trait;

use super::ranking::Ranking;
use crate::{
    board::{BoardId, Season},
    frame::{Head, Row, Rows, Snapshot, WHOLE_EVERY},
    store::{StoreError, frame_log::FrameLog},
};

/// Returns some of the rows with `tied` cleared, because that flag depends on which row is shown
/// above.
pub fn slice_without_ties(rows: &[Arc<Row>], offset: usize, count: usize) -> Rows {
    let plain = |row: &Arc<Row>| {
        if row.tied {
            Arc::new(Row {
                tied: false,
                ..Row::clone(row)
            })
        } else {
            row.clone()
        }
    };
    rows.iter().skip(offset).take(count).map(plain).collect()
}

#[async_trait]
impl Ranking for Snapshot {
    async fn rows(&self, _: &Season, offset: usize, count: usize) -> Result<Rows, StoreError> {
        Ok(slice_without_ties(&self.rows, offset, count))
    }
}

/// A board as its publishers last wrote it to the frame log.
pub struct PublishedRanking {
    pub(super) log: Arc<dyn FrameLog>,
    pub(super) board: BoardId,
}

impl PublishedRanking {
    pub fn new(board: BoardId, log: Arc<dyn FrameLog>) -> Self {
        Self { log, board }
    }

    pub async fn snapshot(&self, season: &Season) -> Result<Option<Arc<Snapshot>>, StoreError> {
        let head = Head::replay(
            None,
            &self.log.tail(&self.board, WHOLE_EVERY).await?.records,
        )
        .last();
        Ok(head
            .map(|head| head.snapshot)
            .filter(|snapshot| snapshot.header.season == season.id))
    }
}

#[async_trait]
impl Ranking for PublishedRanking {
    async fn rows(&self, season: &Season, offset: usize, count: usize) -> Result<Rows, StoreError> {
        Ok(self
            .snapshot(season)
            .await?
            .map(|snapshot| slice_without_ties(&snapshot.rows, offset, count))
            .unwrap_or_default())
    }
}
