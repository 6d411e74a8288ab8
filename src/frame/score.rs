//! A score as viewers get it: a JSON number that JavaScript reads exactly, or `null` for an infinite one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::board::Format;

const LARGEST_EXACT_INTEGER: f64 = (1u64 << 53) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(from = "Option<f64>")]
#[schemars(
    with = "Option<f64>",
    description = "In display units, such as 12.34; null if infinite."
)]
pub struct Score(f64);

// Every value that is not finite is stored as +inf, so there is no NaN.
impl Eq for Score {}

impl std::hash::Hash for Score {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        self.0.to_bits().hash(hasher);
    }
}

impl Score {
    pub fn new(value: f64) -> Self {
        // Adding zero turns -0 into 0: JSON would not keep them apart.
        Self(if value.is_finite() {
            value + 0.0
        } else {
            f64::INFINITY
        })
    }

    /// Converts a count of the board's smallest unit. For example, 1234 with two decimals is 12.34.
    pub fn from_units(units: i64, decimals: u8) -> Self {
        Self::new(units as f64 / 10f64.powi(decimals.into()))
    }

    /// Does the reverse of `from_units`.
    pub fn units(self, decimals: u8) -> i64 {
        (self.0 * 10f64.powi(decimals.into())).round() as i64
    }

    pub fn finite(self) -> Option<f64> {
        self.0.is_finite().then_some(self.0)
    }

    /// Returns a whole number that sorts as a finite score does, for scores whose decimals are not known. Both
    /// infinities give the lowest, since the caller puts those in their places.
    pub fn as_ordered_integer(self) -> i64 {
        let Some(score) = self.finite() else {
            return i64::MIN;
        };
        // The bits of a double that is not negative rise with its value.
        let magnitude = score.abs().to_bits().cast_signed();
        if score < 0.0 { -magnitude } else { magnitude }
    }

    /// Returns how far apart two scores are, without the rounding error of binary subtraction, or `None` if either is
    /// infinite.
    pub fn distance(self, other: Self) -> Option<Self> {
        let a = self.finite()?;
        let b = other.finite()?;
        let exact_decimals = (15.0 - a.abs().max(b.abs()).log10().ceil()).clamp(0.0, 20.0) as usize;
        format!("{:.exact_decimals$}", (a - b).abs())
            .parse()
            .ok()
            .map(Self::new)
    }

    /// Formats the score for people. It has at least `decimals` decimals, and is never rounded to them.
    pub fn display(self, format: Format, decimals: u8) -> String {
        let Some(value) = self.finite() else {
            return "∞".to_owned();
        };
        let sign = if value < 0.0 { "-" } else { "" };
        match format {
            Format::Number => format!("{sign}{}", grouped(value.abs(), decimals.into())),
            Format::Duration => format!("{sign}{}", clock_time(value.abs().round() as u64)),
        }
    }
}

fn grouped(value: f64, decimals: usize) -> String {
    let shortest = value.to_string();
    let (whole, fraction) = shortest.split_once('.').unwrap_or((&shortest, ""));
    let mut text = String::new();
    for (index, digit) in whole.chars().enumerate() {
        if index > 0 && (whole.len() - index) % 3 == 0 {
            text.push(',');
        }
        text.push(digit);
    }
    if decimals == 0 && fraction.is_empty() {
        text
    } else {
        format!("{text}.{fraction:0<decimals$}")
    }
}

fn clock_time(ms: u64) -> String {
    let hours = ms / 3_600_000;
    let minutes = ms / 60_000 % 60;
    let seconds = ms / 1000 % 60;
    let ms = ms % 1000;
    if hours > 0 {
        format!("{hours}:{minutes:02}:{seconds:02}.{ms:03}")
    } else {
        format!("{minutes}:{seconds:02}.{ms:03}")
    }
}

impl From<Option<f64>> for Score {
    fn from(value: Option<f64>) -> Self {
        Self::new(value.unwrap_or(f64::INFINITY))
    }
}

impl Serialize for Score {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.finite() {
            None => serializer.serialize_none(),
            Some(value) if value.fract() == 0.0 && value.abs() <= LARGEST_EXACT_INTEGER => {
                serializer.serialize_i64(value as i64)
            }
            Some(value) => serializer.serialize_f64(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn json(score: Score) -> String {
        serde_json::to_string(&score).unwrap()
    }

    #[test]
    fn scores_keep_every_digit() {
        assert_eq!(
            json(Score::from_units((1 << 53) - 1, 0)),
            "9007199254740991"
        );
        assert_eq!(
            json(Score::from_units((1 << 53) - 2, 0)),
            "9007199254740990"
        );
        assert_eq!(json(Score::from_units(1234, 2)), "12.34");
        assert_eq!(
            json(Score::from_units(-999_999_999_999_999, 3)),
            "-999999999999.999"
        );
        assert_eq!(json(Score::new(-0.0)), "0");
        assert_eq!(json(Score::new(f64::NEG_INFINITY)), "null");
    }

    #[test]
    fn scores_read_as_people_write_them() {
        assert_eq!(
            Score::new(-1_234_567.0).display(Format::Number, 0),
            "-1,234,567"
        );
        assert_eq!(Score::new(999.5).display(Format::Number, 2), "999.50");
        assert_eq!(Score::new(0.125).display(Format::Number, 0), "0.125");
        assert_eq!(
            Score::new(83_456.0).display(Format::Duration, 0),
            "1:23.456"
        );
        assert_eq!(
            Score::new(3_600_005.0).display(Format::Duration, 0),
            "1:00:00.005"
        );
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn the_distance_of_decimals_is_exact(a in -99_999_999_999_999..99_999_999_999_999i64, b in -9999..9999i64, decimals in 0..=14u8) {
            let [a_score, b_score, distance] = [a, a / 7 + b, (a - a / 7 - b).abs()].map(|units| Score::from_units(units, decimals));
            prop_assert_eq!(a_score.distance(b_score), Some(distance));
        }

        #[test]
        fn any_score_survives_json(bits: u64) {
            let score = Score::new(f64::from_bits(bits));
            prop_assert_eq!(serde_json::from_str::<Score>(&json(score)).unwrap(), score);
        }
    }

    #[test]
    fn ordered_integers_compare_as_their_scores_do() {
        let scores = [
            f64::MIN,
            -1.5,
            -0.1,
            -0.0,
            0.0,
            5e-324,
            0.1,
            0.3,
            0.1 + 0.2,
            f64::MAX,
        ];
        for a in scores {
            for b in scores {
                let [x, y] = [a, b].map(|score| Score::new(score).as_ordered_integer());
                assert_eq!(Some(x.cmp(&y)), a.partial_cmp(&b), "{a} and {b}");
            }
        }
    }
}
