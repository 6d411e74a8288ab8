//! A season whose ranking has only its best players.
//!
//! The ledger then also has every standing's sort key, in order, and a histogram of them that changes in the same commits.
//! The ranking holds those before a cut, which moves so that they are `exact_top` and at most a quarter more.

use std::{collections::BTreeMap, ops::Range};

use serde::{Deserialize, Serialize};

use super::{
    Book,
    draft::Draft,
    head::Head,
    keys::{Kind, after, last_id},
    session::{Session, damaged},
};
use crate::{
    board::{Entry, Histogram, SeasonId},
    store::{StoreError, ledger::Key, ranking::Change},
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Tier {
    pub top: usize,
    pub stage: Stage,
    /// The first sort key that is not in the ranking, and how many are before it. `None` while it has everyone.
    pub cut: Option<(Key, usize)>,
}

/// The keeper takes a season through these when it is archived, or `exact_top` is set or removed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// Only the standings before this key have their sort keys.
    Sorting(Key),
    Sorted,
    Dismantling,
}

/// A commit's changes to the sort keys of seasons.
#[derive(Default)]
pub struct Moves {
    /// Those that have not been counted yet, each with whether it came or went.
    keys: BTreeMap<SeasonId, Vec<(Key, bool)>>,
    histograms: BTreeMap<SeasonId, (Histogram, u64)>,
}

impl Head {
    pub fn is_sorted(&self, season: &SeasonId) -> bool {
        self.tiers
            .get(season)
            .is_some_and(|tier| tier.stage == Stage::Sorted)
    }

    pub fn cut(&self, season: &SeasonId) -> Option<&(Key, usize)> {
        self.tiers.get(season)?.cut.as_ref()
    }

    pub fn is_ranked(&self, season: &SeasonId, entry: &Entry) -> bool {
        self.cut(season)
            .is_none_or(|(cut, _)| entry.sort_key() < &cut[..])
    }
}

impl Book {
    /// The keys that lead to the standings of a season's ranking.
    pub(super) fn ranked_keys(&self, head: &Head, season: &SeasonId) -> Range<Key> {
        match head.cut(season) {
            Some((cut, _)) => self.keys.sorted_between(season, &[], Some(cut)),
            None => self.keys.all_of(Kind::Standing, season.as_str()),
        }
    }

    /// Takes some standings off the front of a range of them, or of their sort keys.
    pub(super) async fn next_entries(
        &self,
        session: &mut Session,
        season: &SeasonId,
        range: &mut Range<Key>,
    ) -> Result<Option<Vec<Entry>>, StoreError> {
        let Some(mut rows) = session.next_rows(range).await? else {
            return Ok(None);
        };
        if range.end[0] == Kind::Sorted as u8 {
            rows.iter_mut()
                .for_each(|(key, _)| *key = self.keys.standing(season, &last_id(key)));
            session
                .load(rows.iter().map(|(key, _)| key.clone()).collect())
                .await?;
            for (key, value) in &mut rows {
                *value = session
                    .bytes(key)
                    .await?
                    .ok_or_else(|| damaged("a sort key without its standing"))?
                    .to_vec();
            }
        }
        self.entries(rows).map(Some)
    }

    /// Before a publisher without `exact_top` announces the board: reads would take a ranking with a cut for everyone.
    pub async fn lift_cuts(&self) -> Result<(), StoreError> {
        let has_cut = |tier: &Tier| self.rules.exact_top.is_none() && tier.cut.is_some();
        if self.head().await?.tiers.values().any(has_cut) {
            let mut draft = self.draft().await?;
            let mut lifted = Vec::new();
            for (id, tier) in draft
                .head
                .tiers
                .iter_mut()
                .filter(|(_, tier)| has_cut(tier))
            {
                (tier.stage, tier.cut) = (Stage::Dismantling, None);
                lifted.push(id.clone());
            }
            lifted.iter().for_each(|id| draft.rebuild_ranking(id));
            let (commit, head) = draft.commit().await?;
            self.spread(&commit, &head).await?;
        }
        Ok(())
    }

    /// Takes one step toward the tiers that the settings ask for. Says whether there was one to take.
    pub(super) async fn sort_a_little(&self, head: &Head) -> Result<bool, StoreError> {
        let wanted = |head: &Head, id: &SeasonId| {
            self.rules.exact_top.filter(|_| head.open.contains_key(id))
        };
        let has = |id: &SeasonId| head.tiers.get(id).map(|tier| (tier.top, &tier.stage));
        let is_amiss =
            |id: &&SeasonId| has(id) != wanted(head, id).map(|top| (top, &Stage::Sorted));
        let Some(id) = head.open.keys().chain(head.tiers.keys()).find(is_amiss) else {
            return Ok(false);
        };
        let mut draft = self.draft().await?;
        draft.sort_a_little(id, wanted(&draft.head, id)).await?;
        let (commit, head) = draft.commit().await?;
        self.spread(&commit, &head).await.map(|()| true)
    }
}

impl Draft<'_> {
    /// Notes a change of one standing, and returns what the ranking has to be told.
    pub fn shift(
        &mut self,
        season: &SeasonId,
        player_id: &str,
        old: impl FnOnce() -> Option<Entry>,
        new: Option<Entry>,
    ) -> Option<Change> {
        let (keys, removal) = (&self.book.keys, || Change::Remove(player_id.to_owned()));
        let is_covered = |tier: &&mut Tier| match &tier.stage {
            Stage::Sorting(next) => keys.standing(season, player_id) < *next,
            stage => *stage == Stage::Sorted,
        };
        let Some(Tier { cut, .. }) = self.head.tiers.get_mut(season).filter(is_covered) else {
            return Some(new.map_or_else(removal, Change::Put));
        };
        let (mut change, moves) = (None, self.moves.keys.entry(season.clone()).or_default());
        for (entry, comes) in [(old(), false), (new, true)]
            .into_iter()
            .filter_map(|(entry, comes)| Some((entry?, comes)))
        {
            self.session
                .set(keys.sorted(season, entry.sort_key()), comes.then(Vec::new));
            moves.push((entry.sort_key().into(), comes));
            match cut {
                Some((cut, _)) if entry.sort_key() >= &cut[..] => continue,
                Some((_, ranked)) => *ranked = if comes { *ranked + 1 } else { *ranked - 1 },
                None => {}
            }
            change = Some(if comes { Change::Put(entry) } else { removal() });
        }
        change
    }

    /// A commit does it too. One that has many does it on the way, to save memory.
    pub async fn count_moves(&mut self) -> Result<(), StoreError> {
        for (season, moves) in std::mem::take(&mut self.moves.keys) {
            if !self.moves.histograms.contains_key(&season) {
                let stored = self
                    .book
                    .histogram(&mut self.session, Kind::Histogram, &season)
                    .await?;
                self.moves.histograms.insert(season.clone(), stored);
            }
            let (histogram, _) = self
                .moves
                .histograms
                .get_mut(&season)
                .expect("it has been read");
            for (key, comes) in moves {
                let bucket = histogram.bucket_of(&key);
                let count = histogram.counts[bucket].checked_add_signed(if comes { 1 } else { -1 });
                histogram.counts[bucket] = count.ok_or_else(|| damaged("a histogram"))?;
            }
        }
        Ok(())
    }

    /// Splits the buckets that have grown too large, and moves each cut to where it belongs.
    pub async fn tend_tiers(&mut self) -> Result<(), StoreError> {
        self.count_moves().await?;
        for (season, (mut histogram, edition)) in std::mem::take(&mut self.moves.histograms) {
            let top = self.head.tiers[&season].top;
            let crowded = histogram.crowded(top);
            let edition = crowded.is_empty().then_some(edition);
            for mut redraw in crowded {
                let (start, end) = histogram.span(&redraw);
                let (mut range, prefix) = (
                    self.book.keys.sorted_between(&season, start, end),
                    self.book.keys.sorted(&season, &[]).len(),
                );
                while let Some(rows) = self.session.next_rows(&mut range).await? {
                    rows.iter().for_each(|(key, _)| redraw.push(&key[prefix..]));
                }
                if !histogram.replace(redraw) {
                    return Err(damaged("a histogram"));
                }
            }
            if edition.is_none() {
                histogram.thin(top);
            }
            self.book.set_histogram(
                &mut self.session,
                Kind::Histogram,
                &season,
                &histogram,
                edition,
            );
            if self.head.is_sorted(&season) {
                self.move_cut(&season, &histogram, top).await?;
            }
        }
        Ok(())
    }

    async fn move_cut(
        &mut self,
        season: &SeasonId,
        histogram: &Histogram,
        top: usize,
    ) -> Result<(), StoreError> {
        let (old, players) = (self.head.cut(season).cloned(), histogram.players());
        let ranked =
            |cut: &Option<(Key, usize)>| cut.as_ref().map_or(players, |(_, ranked)| *ranked);
        if (top.min(players)..=top + top / 4).contains(&ranked(&old)) {
            return Ok(());
        }
        let new = histogram
            .fence_after(top + top / 16)
            .map(|(fence, ranked)| (Key::from(fence), ranked));
        self.head.tiers.get_mut(season).expect("it is sorted").cut = new.clone();
        if self.starts_afresh
            || ranked(&old).abs_diff(ranked(&new)) > self.book.thresholds.moved_by_cut
        {
            self.rebuild_ranking(season);
            return Ok(());
        }
        let grows = ranked(&new) > ranked(&old);
        let (Some((start, _)), end) = (if grows { (&old, &new) } else { (&new, &old) }) else {
            return Ok(());
        };
        let mut range =
            self.book
                .keys
                .sorted_between(season, start, end.as_ref().map(|(end, _)| &end[..]));
        while let Some(entries) = self
            .book
            .next_entries(&mut self.session, season, &mut range)
            .await?
        {
            let change = |entry: Entry| {
                if grows {
                    Change::Put(entry)
                } else {
                    Change::Remove(String::from_utf8_lossy(entry.player_id()).into())
                }
            };
            entries
                .into_iter()
                .for_each(|entry| self.change_ranking(season, change(entry)));
        }
        Ok(())
    }

    async fn sort_a_little(
        &mut self,
        season: &SeasonId,
        wanted: Option<usize>,
    ) -> Result<(), StoreError> {
        let (keys, stage) = (
            &self.book.keys,
            self.head.tiers.get(season).map(|tier| tier.stage.clone()),
        );
        let standings = keys.all_of(Kind::Standing, season.as_str());
        let (top, next) = match (wanted, stage) {
            (Some(top), None) => (top, Some(standings.start.clone())),
            (Some(top), Some(Stage::Sorting(next))) => (top, Some(next)),
            (Some(top), Some(Stage::Sorted)) => (top, None),
            _ => return self.dismantle_a_little(season).await,
        };
        let rows = match next {
            Some(next) => {
                self.session
                    .scan(
                        next..standings.end.clone(),
                        self.book.thresholds.sort_keys_per_step,
                    )
                    .await?
            }
            None => Vec::new(),
        };
        let stage = rows
            .get(self.book.thresholds.sort_keys_per_step - 1)
            .map_or(Stage::Sorted, |(last, _)| {
                Stage::Sorting(after(last, &standings).start)
            });
        let cut = self.head.cut(season).cloned();
        self.head
            .tiers
            .insert(season.clone(), Tier { top, stage, cut });
        let moves = self.moves.keys.entry(season.clone()).or_default();
        for entry in self.book.entries(rows)? {
            self.session
                .set(keys.sorted(season, entry.sort_key()), Some(Vec::new()));
            moves.push((entry.sort_key().into(), true));
        }
        Ok(())
    }

    async fn dismantle_a_little(&mut self, season: &SeasonId) -> Result<(), StoreError> {
        let Some(tier) = self.head.tiers.get_mut(season) else {
            return Ok(());
        };
        tier.stage = Stage::Dismantling;
        if tier.cut.take().is_some() {
            self.rebuild_ranking(season);
        }
        let all = self.book.keys.all_of(Kind::Sorted, season.as_str());
        match self
            .session
            .scan(all.clone(), self.book.thresholds.sort_keys_per_step)
            .await?
            .pop()
        {
            Some((last, _)) => {
                self.session
                    .flush(vec![all.start.clone()..after(&last, &all).start])
                    .await
            }
            None => {
                self.head.tiers.remove(season);
                self.session
                    .flush(vec![
                        self.book.keys.all_of(Kind::Histogram, season.as_str()),
                    ])
                    .await
            }
        }
    }
}
