//! Reads and writes a season's histogram. Its bounds are large and seldom change, so each process keeps them.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::{
    board::{BucketBounds, Histogram, SeasonId},
    store::{
        StoreError,
        ledger::{Transaction, damaged, tables::histograms},
    },
};

const SEASONS_KEPT: usize = 8;

/// A histogram as the ledger has it.
pub struct StoredHistogram {
    pub histogram: Histogram,
    /// A random number that changes with the bounds. It is `None` while they have not been stored.
    pub bounds_version: Option<u64>,
}

#[derive(Default)]
pub struct BoundsCache(Mutex<HashMap<SeasonId, (u64, BucketBounds)>>);

impl BoundsCache {
    /// A season that has no histogram has an empty one.
    pub async fn load(
        &self,
        ledger: &mut Transaction,
        season: &SeasonId,
    ) -> Result<StoredHistogram, StoreError> {
        let Some((version, counts)) = histograms::counts(ledger, season).await? else {
            return Ok(StoredHistogram {
                histogram: Histogram::default(),
                bounds_version: None,
            });
        };
        let kept = self.0.lock().get(season).cloned();
        let bounds = match kept {
            Some((kept_version, bounds)) if kept_version == version => bounds,
            _ => {
                let bounds = histograms::bounds(ledger, season).await?;
                self.keep(season, version, &bounds);
                bounds
            }
        };
        if bounds.len() + 1 != counts.len() {
            return Err(damaged("a histogram"));
        }
        Ok(StoredHistogram {
            histogram: Histogram { bounds, counts },
            bounds_version: Some(version),
        })
    }

    pub fn save(&self, ledger: &mut Transaction, season: &SeasonId, stored: &StoredHistogram) {
        let Histogram { bounds, counts } = &stored.histogram;
        let version = stored.bounds_version.unwrap_or_else(|| {
            let version = fastrand::u64(..);
            histograms::save_bounds(ledger, season, bounds);
            self.keep(season, version, bounds);
            version
        });
        histograms::save_counts(ledger, season, version, counts);
    }

    fn keep(&self, season: &SeasonId, version: u64, bounds: &BucketBounds) {
        let mut kept = self.0.lock();
        if kept.len() >= SEASONS_KEPT && !kept.contains_key(season) {
            kept.clear();
        }
        kept.insert(season.clone(), (version, bounds.clone()));
    }
}
