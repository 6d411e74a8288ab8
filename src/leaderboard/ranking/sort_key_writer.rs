//! Stores a transaction's changes to sort keys, and keeps each season's histogram and cut right in the same commit.

use std::collections::{BTreeMap, btree_map::Entry};

use super::{
    entries,
    histograms::{BoundsCache, StoredHistogram},
};
use crate::{
    board::{RankingChange, SeasonId},
    leaderboard::rules::{
        effects::SortKeyChanges,
        sorting::{self, PassedByCut},
        update::BoardUpdate,
    },
    store::{
        StoreError,
        ledger::{
            Transaction, damaged,
            tables::sort_keys::{self, SortKeyScan},
        },
    },
};

/// It holds the histograms of the seasons whose sort keys have changed.
#[derive(Default)]
pub struct SortKeyWriter(BTreeMap<SeasonId, StoredHistogram>);

impl SortKeyWriter {
    pub async fn store(
        &mut self,
        ledger: &mut Transaction,
        cache: &BoundsCache,
        all: BTreeMap<SeasonId, SortKeyChanges>,
    ) -> Result<(), StoreError> {
        for (season, changes) in all {
            let StoredHistogram { histogram, .. } = match self.0.entry(season.clone()) {
                Entry::Occupied(loaded) => loaded.into_mut(),
                Entry::Vacant(free) => free.insert(cache.load(ledger, &season).await?),
            };
            let mut added = Vec::new();
            let mut removed = Vec::new();
            for (sort_key, change) in changes {
                let bucket = histogram.bucket_of(&sort_key);
                let count = histogram.counts[bucket].checked_add_signed(if change.is_added {
                    1
                } else {
                    -1
                });
                histogram.counts[bucket] = count.ok_or_else(|| damaged("a histogram"))?;
                if change.is_added {
                    &mut added
                } else {
                    &mut removed
                }
                .push((sort_key, change.player_id));
            }
            sort_keys::delete(ledger, &season, removed);
            sort_keys::insert(ledger, &season, added);
        }
        Ok(())
    }

    pub async fn finish(
        self,
        ledger: &mut Transaction,
        cache: &BoundsCache,
        update: &mut BoardUpdate,
    ) -> Result<(), StoreError> {
        for (season, mut stored) in self.0 {
            split_crowded_buckets(ledger, update, &season, &mut stored).await?;
            cache.save(ledger, &season, &stored);
            if let Some(passed) = sorting::move_cut(update, &season, &stored.histogram) {
                change_ranking(ledger, update, &season, passed).await?;
            }
        }
        Ok(())
    }
}

async fn split_crowded_buckets(
    ledger: &mut Transaction,
    update: &BoardUpdate,
    season: &SeasonId,
    stored: &mut StoredHistogram,
) -> Result<(), StoreError> {
    let histogram = &mut stored.histogram;
    let resolution = sorting::resolution(update, season);
    let splits = histogram.crowded(resolution);
    if splits.is_empty() {
        return Ok(());
    }
    for mut split in splits {
        let mut scan = SortKeyScan::new(
            season,
            histogram.span(&split),
            update.thresholds.rows_per_scan,
        );
        while let Some(players) = scan.next(ledger).await? {
            players
                .iter()
                .for_each(|(sort_key, _)| split.push(sort_key));
        }
        if !histogram.replace(split) {
            return Err(damaged("a histogram"));
        }
    }
    histogram.join_small_buckets(resolution);
    stored.bounds_version = None;
    Ok(())
}

async fn change_ranking(
    ledger: &mut Transaction,
    update: &mut BoardUpdate,
    season: &SeasonId,
    passed: PassedByCut,
) -> Result<(), StoreError> {
    let mut scan = SortKeyScan::new(
        season,
        (&passed.start, passed.end.as_deref()),
        update.thresholds.rows_per_scan,
    );
    while let Some(players) = scan.next(ledger).await? {
        if passed.are_joining {
            for entry in entries::of_sort_keys(ledger, &update.rules, season, players).await? {
                update.change_ranking(season, RankingChange::Put(entry));
            }
        } else {
            for (_, player_id) in players {
                update.change_ranking(season, RankingChange::Remove(player_id));
            }
        }
    }
    Ok(())
}
