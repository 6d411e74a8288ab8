//! How the number that a game stores in its sorted set becomes the score that viewers see.

use serde::{Deserialize, Serialize};

use crate::board::order::Order;

/// A double stores this many digits exactly. Any more are rounding error, as in 30.299999999999997.
const EXACT_DIGITS: usize = 15;

/// How a game packs a tie-breaker, which is less than the divisor, into a score.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TieBreaker {
    #[default]
    Added,
    Subtracted,
}

/// The steps apply in the order of the fields. None of them changes the order of two scores, except
/// that a negative scale reverses it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scoring {
    pub divisor: Option<u64>,
    pub tie_breaker: TieBreaker,
    pub scale: Option<f64>,
    /// With 0, which is also the default, nothing is rounded.
    pub decimals: u8,
}

impl Scoring {
    pub fn shown(&self, stored: f64) -> f64 {
        if !stored.is_finite() {
            return stored * self.scale.unwrap_or(1.0);
        }
        let mut score = match (self.divisor, self.tie_breaker) {
            (None, _) => stored,
            (Some(divisor), TieBreaker::Added) => quotient_rounded_down(stored, divisor as f64),
            (Some(divisor), TieBreaker::Subtracted) => {
                -quotient_rounded_down(-stored, divisor as f64)
            }
        };
        if let Some(scale) = self.scale {
            score = without_noise(score * scale);
        }
        if self.decimals > 0 {
            let per_point = 10f64.powi(self.decimals.into());
            let units = without_noise(score * per_point);
            if has_exact_fraction(units) {
                score = units.round() / per_point;
            }
        }
        score
    }

    /// Returns the order of the stored numbers, on a board that shows its scores in `order`.
    pub fn stored_order(&self, order: Order) -> Order {
        let is_reversed = self.scale.is_some_and(f64::is_sign_negative);
        if is_reversed == (order == Order::Desc) {
            Order::Asc
        } else {
            Order::Desc
        }
    }

    /// Returns the worst stored number that is shown as better than `score`, which must be finite.
    /// Many stored numbers can be shown as the same score, so this is a binary search over all
    /// doubles.
    pub fn worst_that_beats(&self, score: f64, order: Order) -> f64 {
        let sign = if self.stored_order(order) == Order::Desc {
            1.0
        } else {
            -1.0
        };
        // This maps integers to doubles, in order from the worst to the best.
        let stored =
            |place: i64| sign * f64::from_bits(place.unsigned_abs()).copysign(place as f64);
        let beats = |shown: f64| {
            if order == Order::Desc {
                shown > score
            } else {
                shown < score
            }
        };
        let infinity = f64::INFINITY.to_bits().cast_signed();
        let mut not_better = -infinity;
        let mut better = infinity;
        while not_better + 1 < better {
            let middle = not_better.midpoint(better);
            if beats(self.shown(stored(middle))) {
                better = middle
            } else {
                not_better = middle
            }
        }
        stored(better)
    }
}

/// Dividing first would carry a tie-breaker of all nines into the score.
fn quotient_rounded_down(number: f64, divisor: f64) -> f64 {
    ((number - number.rem_euclid(divisor)) / divisor).round()
}

fn has_exact_fraction(number: f64) -> bool {
    number.abs() < 10f64.powi(EXACT_DIGITS as i32)
}

fn without_noise(number: f64) -> f64 {
    if !has_exact_fraction(number) || number.fract() == 0.0 {
        return number;
    }
    format!("{number:.*e}", EXACT_DIGITS - 1)
        .parse()
        .expect("it is a number")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn each_way_of_storing_a_score_gives_the_score() {
        let plain = Scoring::default();
        let packed = |divisor, tie_breaker| Scoring {
            divisor: Some(divisor),
            tie_breaker,
            ..plain
        };
        for (scoring, stored, shown) in [
            (
                Scoring {
                    decimals: 1,
                    ..plain
                },
                10.1 + 10.1 + 10.1,
                30.3,
            ),
            (
                Scoring {
                    decimals: 2,
                    ..plain
                },
                1.005,
                1.01,
            ),
            (
                Scoring {
                    decimals: 3,
                    ..plain
                },
                9_007_199_254_740_991.0,
                9_007_199_254_740_991.0,
            ),
            (
                Scoring {
                    scale: Some(1000.0),
                    ..plain
                },
                83.456,
                83_456.0,
            ),
            (
                Scoring {
                    scale: Some(-1.0),
                    ..plain
                },
                -83_456.0,
                83_456.0,
            ),
            (
                Scoring {
                    scale: Some(0.01),
                    ..plain
                },
                12_345.0,
                123.45,
            ),
            (
                packed(10_000_000, TieBreaker::Added),
                9_009_999_999.0,
                900.0,
            ),
            (
                packed(10, TieBreaker::Added),
                f64::NEG_INFINITY,
                f64::NEG_INFINITY,
            ),
            (packed(10_000_000, TieBreaker::Added), -49_999_999.0, -5.0),
            (
                packed(10_000_000_000, TieBreaker::Subtracted),
                1500e10 - 1_790_000_000.0,
                1500.0,
            ),
            (
                packed(10_000_000_000, TieBreaker::Subtracted),
                1500e10,
                1500.0,
            ),
        ] {
            assert_eq!(scoring.shown(stored), shown, "{scoring:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn a_packed_score_shows_its_score_part(
            score in prop_oneof![-9..9i64, -900_000_000..900_000_000i64],
            packed in prop_oneof![Just(0), Just(9_999_999), 0..10_000_000i64],
        ) {
            for (tie_breaker, sign) in [(TieBreaker::Added, 1), (TieBreaker::Subtracted, -1)] {
                let scoring = Scoring { divisor: Some(10_000_000), tie_breaker, ..Scoring::default() };
                prop_assert_eq!(scoring.shown((score * 10_000_000 + sign * packed) as f64), score as f64);
            }
        }

        #[test]
        fn the_limit_parts_the_numbers_that_are_shown_as_better_from_the_rest(
            divisor in prop::option::of(1..50u64),
            tie_breaker in prop::sample::select(&[TieBreaker::Added, TieBreaker::Subtracted]),
            scale in prop::option::of(prop::sample::select(&[1000.0, -1.0, 0.01, -0.1])),
            decimals in 0..3u8,
            order in prop::sample::select(&[Order::Desc, Order::Asc]),
            tenths in [-300..300, -300..300],
        ) {
            let scoring = Scoring { divisor, tie_breaker, scale, decimals };
            let [own, other] = tenths.map(|tenths| f64::from(tenths) * 0.1);
            let limit = scoring.worst_that_beats(scoring.shown(own), order);
            let is_counted = if scoring.stored_order(order) == Order::Desc { other >= limit } else { other <= limit };
            let lead = scoring.shown(other) - scoring.shown(own);
            prop_assert_eq!(is_counted, if order == Order::Desc { lead > 0.0 } else { lead < 0.0 });
        }
    }
}
