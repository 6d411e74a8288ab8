//! Scores as whole numbers of a board's smallest unit, read from and written as decimal text with no rounding.

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Inexact {
    #[error("is not a number")]
    NotANumber,
    #[error("has more decimals than this board's {0}")]
    TooFine(u8),
    #[error("is beyond ±{}, the most that stays exact on this board", text(largest(*.0), *.0))]
    TooLarge(u8),
}

/// Returns the most that JavaScript reads right: 2^53 - 1, or 15 digits if some are decimals.
pub fn largest(decimals: u8) -> i64 {
    if decimals == 0 {
        (1 << 53) - 1
    } else {
        10i64.pow(15) - 1
    }
}

pub fn is_exact(units: i64, decimals: u8) -> bool {
    (-largest(decimals)..=largest(decimals)).contains(&units)
}

/// Reads a number as JSON writes it.
pub fn parse(text: &str, decimals: u8) -> Result<i64, Inexact> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let exponent: i32 = exponent.parse().map_err(|_| Inexact::NotANumber)?;
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Inexact::NotANumber);
    }
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Ok(0);
    }
    let zeros =
        whole.len() as i64 - significant.len() as i64 + i64::from(exponent) + i64::from(decimals);
    let zeros = u32::try_from(zeros).map_err(|_| Inexact::TooFine(decimals))?;
    let units = significant
        .parse::<i64>()
        .ok()
        .and_then(|number| number.checked_mul(10i64.checked_pow(zeros)?));
    units
        .filter(|&units| is_exact(units, decimals))
        .map(|units| sign * units)
        .ok_or(Inexact::TooLarge(decimals))
}

/// Returns the shortest text that gives these units.
pub fn text(units: i64, decimals: u8) -> String {
    let digits = format!(
        "{:0width$}",
        units.unsigned_abs(),
        width = usize::from(decimals) + 1
    );
    let (whole, fraction) = digits.split_at(digits.len() - usize::from(decimals));
    let fraction = fraction.trim_end_matches('0');
    [
        if units < 0 { "-" } else { "" },
        whole,
        if fraction.is_empty() { "" } else { "." },
        fraction,
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::frame::Score;

    #[test]
    fn a_number_is_exact_or_refused() {
        for (text, decimals, expected) in [
            ("12.34", 2, Ok(1234)),
            ("-0.50", 1, Ok(-5)),
            ("1.5e3", 0, Ok(1500)),
            ("1500E-2", 0, Ok(15)),
            ("-0e999", 0, Ok(0)),
            ("9007199254740991", 0, Ok((1 << 53) - 1)),
            ("9007199254740992", 0, Err(Inexact::TooLarge(0))),
            ("10000000000000", 2, Err(Inexact::TooLarge(2))),
            ("1e400", 0, Err(Inexact::TooLarge(0))),
            ("1.0000000000000001", 0, Err(Inexact::TooFine(0))),
            ("0.30000000000000004", 2, Err(Inexact::TooFine(2))),
            ("\"5\"", 0, Err(Inexact::NotANumber)),
            ("-", 0, Err(Inexact::NotANumber)),
        ] {
            assert_eq!(parse(text, decimals), expected, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn units_survive_their_own_text_and_a_viewers_json(units: i64, shift in 0..64, decimals in 0..=15u8) {
            let units = (units >> shift) % (largest(decimals) + 1);
            prop_assert_eq!(parse(&text(units, decimals), decimals), Ok(units));
            let json = serde_json::to_string(&Score::from_units(units, decimals)).unwrap();
            prop_assert_eq!(parse(&json, decimals), Ok(units));
        }
    }
}
