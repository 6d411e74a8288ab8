//! Histograms in the ledger: of a tier's players, and of an archive's pages.
//!
//! Counts change often and are read each time. Fences are larger and seldom change, so each process keeps them.

use std::collections::HashMap;

use super::{
    Book,
    keys::Kind,
    session::{Session, damaged, encode},
};
use crate::{
    board::{Fences, Histogram, SeasonId},
    store::{StoreError, ledger::Key},
};

const MOST_KEPT: usize = 8;

/// By their key, each with its edition: a random number that the counts name too.
pub type KnownFences = HashMap<Key, (u64, Fences)>;

impl Book {
    /// With the edition of its fences.
    pub(super) async fn histogram(
        &self,
        session: &mut Session,
        kind: Kind,
        season: &SeasonId,
    ) -> Result<(Histogram, u64), StoreError> {
        let [counts_key, fences_key] = self.keys.histogram(kind, season);
        let Some((edition, counts)) = session.get::<(u64, Vec<usize>)>(&counts_key).await? else {
            return Ok(Default::default());
        };
        let known = self
            .fences
            .lock()
            .get(&fences_key)
            .filter(|(known, _)| *known == edition)
            .map(|(_, fences)| fences.clone());
        let fences = match known {
            Some(fences) => fences,
            None => Fences::new(session.get(&fences_key).await?.unwrap_or_default()),
        };
        self.keep_fences(fences_key, edition, &fences);
        if fences.len() + 1 == counts.len() {
            Ok((Histogram { fences, counts }, edition))
        } else {
            Err(damaged("a histogram"))
        }
    }

    /// With no `edition`, the fences are new.
    pub(super) fn set_histogram(
        &self,
        session: &mut Session,
        kind: Kind,
        season: &SeasonId,
        histogram: &Histogram,
        edition: Option<u64>,
    ) {
        let [counts_key, fences_key] = self.keys.histogram(kind, season);
        let edition = edition.unwrap_or_else(|| {
            let edition = fastrand::u64(1..);
            session.set(fences_key.clone(), Some(encode(&*histogram.fences)));
            self.keep_fences(fences_key, edition, &histogram.fences);
            edition
        });
        session.set(counts_key, Some(encode(&(edition, &histogram.counts))));
    }

    fn keep_fences(&self, key: Key, edition: u64, fences: &Fences) {
        let mut known = self.fences.lock();
        if known.len() >= MOST_KEPT && !known.contains_key(&key) {
            known.clear();
        }
        known.insert(key, (edition, fences.clone()));
    }
}
