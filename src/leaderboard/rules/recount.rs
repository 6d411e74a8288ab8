//! Works standings out again from all of their players' results, after a change that cannot simply be added.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use foldhash::HashMap;

use super::{
    fault::Fault,
    standings::{check_exact, set_standing},
    update::BoardUpdate,
};
use crate::board::{
    MatchResult, ResultId, ResultState, Season, SeasonId, StandingId, StoredResult, Tally,
};

struct SeasonRecount {
    season: Arc<Season>,
    /// What each player's results have added up to so far.
    tallies: HashMap<String, Option<Tally>>,
}

#[derive(Default)]
pub struct Recount(BTreeMap<SeasonId, SeasonRecount>);

impl Recount {
    /// Includes the player's standings in the seasons of this time.
    pub fn include(&mut self, update: &mut BoardUpdate, player_id: &str, ended_at_ms: i64) {
        for season in update.seasons_at(ended_at_ms) {
            let new = || SeasonRecount {
                season: season.clone(),
                tallies: HashMap::default(),
            };
            let tallies = &mut self.0.entry(season.id.clone()).or_insert_with(new).tallies;
            if !tallies.contains_key(player_id) {
                tallies.insert(player_id.to_owned(), None);
            }
        }
    }

    pub fn seasons(&self) -> Vec<SeasonId> {
        self.0.keys().cloned().collect()
    }

    pub fn standings(&self) -> Vec<StandingId> {
        let of_season = |(season, recount): (&SeasonId, &SeasonRecount)| {
            let id = |player_id: &String| StandingId {
                season: season.clone(),
                player_id: player_id.clone(),
            };
            recount.tallies.keys().map(id).collect::<Vec<_>>()
        };
        self.0.iter().flat_map(of_season).collect()
    }

    pub fn players(&self) -> Vec<String> {
        let players: BTreeSet<&String> = self
            .0
            .values()
            .flat_map(|recount| recount.tallies.keys())
            .collect();
        players.into_iter().cloned().collect()
    }

    /// Returns spans that have all the results of the recount's seasons, and do not overlap.
    pub fn spans_ms(&self, update: &BoardUpdate) -> Vec<Range<i64>> {
        let seasons = &update.state.seasons;
        let mut spans: Vec<_> = self
            .0
            .values()
            .map(|recount| seasons.span_ms(&recount.season))
            .collect();
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup_by(|later, earlier| {
            let overlaps = later.start <= earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
        spans
    }

    /// Takes results as the ledger has them. Those that the update has changed are added by [`Self::finish`].
    pub fn add_stored(&mut self, update: &mut BoardUpdate, results: &[StoredResult]) {
        for stored in results {
            if stored.state == ResultState::Counted && !update.rows.is_changed(&stored.id) {
                self.add(update, &stored.id, &stored.result);
            }
        }
    }

    fn add(&mut self, update: &mut BoardUpdate, id: &ResultId, result: &MatchResult) {
        for season in update.seasons_at(result.outcome.ended_at_ms) {
            if let Some(sum) = self
                .0
                .get_mut(&season.id)
                .and_then(|recount| recount.tallies.get_mut(&id.player_id))
            {
                let tally = result.tally(&id.match_id, &update.rows.player(&id.player_id));
                *sum = Some(tally.added_to(sum.take(), &update.rules));
            }
        }
    }

    pub fn finish(mut self, update: &mut BoardUpdate) -> Result<(), Fault> {
        let changed: Vec<_> = update
            .rows
            .changed_counted_results()
            .map(|(id, result)| (id.clone(), result.clone()))
            .collect();
        for (id, result) in changed {
            self.add(update, &id, &result);
        }
        for SeasonRecount { season, tallies } in self.0.into_values() {
            for (player_id, tally) in tallies {
                if let Some(tally) = &tally {
                    check_exact(&update.rules, &season.id, &player_id, tally)?;
                }
                set_standing(update, &season, &player_id, tally);
            }
        }
        Ok(())
    }
}
