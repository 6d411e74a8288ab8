//! Which results a person should look at before they count.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::order::Order;

/// Why a result is not public. It counts once it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    /// It is better than `score_limit`.
    Score,
    /// It has more points a minute than `per_minute_limit`, or does not say how long the match took.
    Pace,
    /// It would pass the leader by more than `lead_limit_percent`.
    Lead,
    /// Its season had closed.
    Late,
    /// The board is frozen.
    Freeze,
    /// The board's delay has not passed.
    Delay,
}

impl Hold {
    pub fn needs_review(self) -> bool {
        !matches!(self, Self::Freeze | Self::Delay)
    }
}

/// Scores are in the board's units.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Review {
    pub score_limit: Option<i64>,
    pub per_minute_limit: Option<i64>,
    pub lead_limit_percent: Option<u32>,
    /// When a hold for the lead lapses.
    pub release_after: Option<Duration>,
}

impl Review {
    /// The holds that a result earns on its own.
    pub fn holds(&self, order: Order, score: i64, duration_s: Option<f64>) -> Vec<Hold> {
        let is_too_good = self
            .score_limit
            .is_some_and(|limit| order.lead(score, limit) > 0);
        let is_too_fast = self.per_minute_limit.is_some_and(|limit| {
            duration_s.is_none_or(|seconds| score as f64 * 60.0 > limit as f64 * seconds)
        });
        [
            is_too_good.then_some(Hold::Score),
            is_too_fast.then_some(Hold::Pace),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// A leader with no points holds nobody, since any score would be infinitely many percent ahead.
    pub fn leads_by_too_much(&self, order: Order, score: i64, leader: i64) -> bool {
        let allowed = |percent| i128::from(leader).abs() * i128::from(percent);
        leader != 0
            && self
                .lead_limit_percent
                .is_some_and(|percent| order.lead(score, leader) * 100 > allowed(percent))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_allows_its_own_value_in_both_orders() {
        let review = Review {
            score_limit: Some(600),
            lead_limit_percent: Some(10),
            ..Review::default()
        };
        for (order, passes, held) in [(Order::Desc, 600, 601), (Order::Asc, 600, 599)] {
            assert_eq!(
                [passes, held].map(|score| review.holds(order, score, None)),
                [vec![], vec![Hold::Score]]
            );
        }
        for (order, leader, passes, held) in [
            (Order::Desc, 100, 110, 111),
            (Order::Asc, 100, 90, 89),
            (Order::Desc, -100, -90, -89),
        ] {
            assert_eq!(
                [passes, held].map(|score| review.leads_by_too_much(order, score, leader)),
                [false, true]
            );
        }
        let review = Review {
            per_minute_limit: Some(100),
            ..Review::default()
        };
        let holds = [Some(90.0), Some(89.9), Some(0.0), None]
            .map(|seconds| review.holds(Order::Desc, 150, seconds).len());
        assert_eq!(holds, [0, 1, 1, 1]);
    }
}
