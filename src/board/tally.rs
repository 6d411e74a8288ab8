//! How a player's results add up to a standing. The sum is the same in whatever order they are added.

use std::{cmp::Ordering, iter::once};

use serde::{Deserialize, Serialize};

use super::{Keep, Meta, Rules, Standing, units};

/// What a result says of a match.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub score: i64,
    pub subscores: Vec<i64>,
    pub ended_at_ms: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Its time and the match below are those that break ties.
    pub outcome: Outcome,
    pub match_id: String,
    /// Whether any result was more than zeros.
    has_scored: bool,
    /// Each is that of the last match that gave one, with that match's end.
    name: Option<(i64, String)>,
    meta: Option<(i64, Meta)>,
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

    /// A name that no result replaces.
    pub fn rename(&mut self, name: &str) {
        self.name = Some((i64::MAX, name.to_owned()));
    }

    pub fn plus(self, other: Self, rules: &Rules) -> Self {
        let is_later = (self.outcome.ended_at_ms, &self.match_id)
            > (other.outcome.ended_at_ms, &other.match_id);
        let stays = match rules.keep {
            Keep::Best => self
                .merit(&other, rules)
                .then(if is_later {
                    Ordering::Less
                } else {
                    Ordering::Greater
                })
                .is_gt(),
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

    /// Whether a board shows both the same, and in the same place.
    pub fn looks_like(&self, other: &Self) -> bool {
        fn value<T>(dated: &Option<(i64, T)>) -> Option<&T> {
            dated.as_ref().map(|(_, value)| value)
        }
        (&self.outcome, &self.match_id) == (&other.outcome, &other.match_id)
            && (value(&self.name), value(&self.meta)) == (value(&other.name), value(&other.meta))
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

    /// By score and subscores alone.
    pub fn beats(&self, other: &Self, rules: &Rules) -> bool {
        self.merit(other, rules).is_gt()
    }

    fn merit(&self, other: &Self, rules: &Rules) -> Ordering {
        let (own, other) = (&self.outcome, &other.outcome);
        let subscores = rules
            .subscores
            .iter()
            .zip(own.subscores.iter().zip(&other.subscores));
        let leads = subscores.map(|(order, (&own, &other))| order.lead(own, other));
        once(rules.order.lead(own.score, other.score))
            .chain(leads)
            .find(|&lead| lead != 0)
            .unwrap_or(0)
            .cmp(&0)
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
