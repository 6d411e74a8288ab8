//! How a player's results add up to a standing. The sum is the same in whatever order they are added.

use serde::{Deserialize, Serialize};

use super::{
    entry::Entry,
    rules::{Keep, Rules},
    sort_key::SortKey,
    standing::{Meta, Standing},
    units,
};

/// What a result says of a match.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub score: i64,
    pub subscores: Vec<i64>,
    pub ended_at_ms: i64,
}

/// What some of a player's results add up to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tally {
    /// Its time and the match below are those that break ties.
    pub outcome: Outcome,
    pub match_id: String,
    /// Whether any result was more than zeros.
    pub has_scored: bool,
    /// Each is that of the last match that gave one, with that match's end.
    pub name: Option<(i64, String)>,
    pub meta: Option<(i64, Meta)>,
}

impl Tally {
    pub fn of_one(match_id: &str, outcome: &Outcome, name: Option<&str>, meta: &Meta) -> Self {
        Self {
            outcome: outcome.clone(),
            match_id: match_id.to_owned(),
            has_scored: outcome.score != 0
                || outcome.subscores.iter().any(|&subscore| subscore != 0),
            name: name.map(|name| (outcome.ended_at_ms, name.to_owned())),
            meta: (!meta.is_empty()).then(|| (outcome.ended_at_ms, meta.clone())),
        }
    }

    /// Gives it a name that no result replaces.
    pub fn rename(&mut self, name: &str) {
        self.name = Some((i64::MAX, name.to_owned()));
    }

    pub fn plus(self, other: Self, rules: &Rules) -> Self {
        let is_later = (self.outcome.ended_at_ms, &self.match_id)
            > (other.outcome.ended_at_ms, &other.match_id);
        let stays = match rules.keep {
            // Of two equal results, the earlier stays.
            Keep::Best if is_later => self.beats(&other, rules),
            Keep::Best => !other.beats(&self, rules),
            Keep::Latest => is_later,
            // A match without points must not cost a player the lead in a tie.
            Keep::Sum if self.has_scored != other.has_scored => self.has_scored,
            Keep::Sum => is_later == self.has_scored,
        };
        let (mut kept, added) = if stays { (self, other) } else { (other, self) };
        if rules.keep == Keep::Sum {
            // Wrapping, so that only the whole sum has to fit.
            kept.outcome.score = kept.outcome.score.wrapping_add(added.outcome.score);
            for (sum, subscore) in kept
                .outcome
                .subscores
                .iter_mut()
                .zip(added.outcome.subscores)
            {
                *sum = sum.wrapping_add(subscore);
            }
        }
        let has_scored = kept.has_scored || added.has_scored;
        Self {
            has_scored,
            name: kept.name.max(added.name),
            meta: kept.meta.max(added.meta),
            ..kept
        }
    }

    /// Adds the results of an earlier tally, if there is one.
    pub fn added_to(self, earlier: Option<Self>, rules: &Rules) -> Self {
        match earlier {
            Some(earlier) => earlier.plus(self, rules),
            None => self,
        }
    }

    /// Returns true if both have the same place on a board.
    pub fn ranks_like(&self, other: &Self) -> bool {
        self.outcome == other.outcome && self.match_id == other.match_id
    }

    /// Returns true if a board shows both the same, and in the same place.
    pub fn looks_like(&self, other: &Self) -> bool {
        fn value<T>(dated: &Option<(i64, T)>) -> Option<&T> {
            dated.as_ref().map(|(_, value)| value)
        }
        self.ranks_like(other)
            && value(&self.name) == value(&other.name)
            && value(&self.meta) == value(&other.meta)
    }

    pub fn is_exact(&self, rules: &Rules) -> bool {
        let Outcome {
            score, subscores, ..
        } = &self.outcome;
        units::is_exact(*score, rules.decimals)
            && subscores
                .iter()
                .all(|&subscore| units::is_exact(subscore, 0))
    }

    /// Compares the scores and subscores alone.
    pub fn beats(&self, other: &Self, rules: &Rules) -> bool {
        let own = SortKey::score_parts(rules, self.outcome.score, &self.outcome.subscores);
        own.lt(SortKey::score_parts(
            rules,
            other.outcome.score,
            &other.outcome.subscores,
        ))
    }

    pub fn entry(self, rules: &Rules, player_id: &str) -> Entry {
        Entry::new(rules, &self.standing(player_id))
    }

    pub fn standing(self, player_id: &str) -> Standing {
        let Outcome {
            score,
            subscores,
            ended_at_ms,
        } = self.outcome;
        let (name, meta) = (
            self.name.map(|(_, name)| name),
            self.meta.map(|(_, meta)| meta).unwrap_or_default(),
        );
        Standing {
            player_id: player_id.to_owned(),
            name,
            meta,
            score,
            subscores,
            ended_at_ms,
            match_id: self.match_id,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::board::Order;

    /// Score, subscore, end and name.
    type Played = (i64, i64, i64, Option<&'static str>);

    fn total(keep: Keep, results: &[(usize, Played)]) -> Tally {
        let rules = Rules {
            keep,
            subscores: vec![Order::Asc],
            ..Rules::default()
        };
        let tallies = results
            .iter()
            .map(|&(number, (score, subscore, ended_at_ms, name))| {
                Tally::of_one(
                    &format!("m{number}"),
                    &Outcome {
                        score,
                        subscores: vec![subscore],
                        ended_at_ms,
                    },
                    name,
                    &Meta::new(),
                )
            });
        tallies
            .reduce(|sum, tally| sum.plus(tally, &rules))
            .unwrap()
    }

    #[test]
    fn a_result_that_adds_nothing_keeps_the_place_in_a_tie_and_still_names_the_player() {
        for (keep, second_score) in [(Keep::Best, 5), (Keep::Best, -1), (Keep::Sum, 0)] {
            let standing = total(
                keep,
                &[
                    (1, (5, 0, 10, Some("old"))),
                    (2, (second_score, 0, 20, Some("new"))),
                ],
            )
            .standing("p");
            assert_eq!(
                (
                    standing.score,
                    standing.ended_at_ms,
                    standing.name.as_deref()
                ),
                (5, 10, Some("new"))
            );
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn the_order_of_arrival_does_not_matter(
            results in prop::collection::vec((-1..2i64, 0..2i64, 0..3i64, prop::sample::select(&[None, Some("a"), Some("b")])), 1..7),
            seed: u64,
        ) {
            let results: Vec<_> = results.into_iter().enumerate().collect();
            let mut shuffled = results.clone();
            fastrand::Rng::with_seed(seed).shuffle(&mut shuffled);
            for keep in [Keep::Best, Keep::Latest, Keep::Sum] {
                prop_assert_eq!(total(keep, &results), total(keep, &shuffled));
            }
        }
    }
}
