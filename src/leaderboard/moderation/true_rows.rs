//! The top of a board as it would be if nothing were kept back, and the copy of it that consoles share.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use schemars::JsonSchema;
use serde::Serialize;

use crate::{board::SeasonId, frame::Row};

/// Rows that took no longer than this to work out are not kept.
const CHEAP: Duration = Duration::from_millis(100);

#[derive(Clone, Serialize, JsonSchema)]
pub struct TrueRow {
    #[serde(flatten)]
    pub row: Arc<Row>,
    /// Null for a player whom the public does not see.
    pub public_rank: Option<usize>,
    /// How many of the player's results are kept back.
    pub withheld: usize,
}

struct Kept {
    season: SeasonId,
    good_until: Instant,
    rows: Vec<TrueRow>,
}

#[derive(Default)]
pub struct TrueRowsCache(tokio::sync::Mutex<Option<Kept>>);

impl TrueRowsCache {
    /// Consoles take turns, and rows that took long are shown again for five times as long, unless `is_cheap`.
    pub async fn get<E>(
        &self,
        season: &SeasonId,
        is_cheap: bool,
        work_out: impl Future<Output = Result<Vec<TrueRow>, E>>,
    ) -> Result<Vec<TrueRow>, E> {
        let mut kept = self.0.lock().await;
        if let Some(kept) = &*kept
            && !is_cheap
            && kept.season == *season
            && Instant::now() < kept.good_until
        {
            return Ok(kept.rows.clone());
        }
        let began = Instant::now();
        let rows = work_out.await?;
        let good_until = began + began.elapsed().saturating_sub(CHEAP) * 5;
        Ok(kept
            .insert(Kept {
                season: season.clone(),
                good_until,
                rows,
            })
            .rows
            .clone())
    }
}
