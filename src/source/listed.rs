//! Boards of which only the top is known: one that is at hand, and one as the frame log has it.

use std::sync::Arc;

use async_trait::async_trait;

use super::Ranking;
use crate::{
    board::{BoardId, Season},
    frame::{Head, Row, Rows, Snapshot, WHOLE_EVERY},
    store::{StoreError, frame_log::FrameLog},
};

/// Without `tied`, which depends on what is shown above a row.
pub fn window(rows: &[Arc<Row>], offset: usize, count: usize) -> Rows {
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
        Ok(window(&self.rows, offset, count))
    }
}

pub struct Published {
    pub log: Arc<dyn FrameLog>,
    pub board: BoardId,
}

impl Published {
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
impl Ranking for Published {
    async fn rows(&self, season: &Season, offset: usize, count: usize) -> Result<Rows, StoreError> {
        Ok(self
            .snapshot(season)
            .await?
            .map(|snapshot| window(&snapshot.rows, offset, count))
            .unwrap_or_default())
    }
}
