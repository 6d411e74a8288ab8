//! Parses and formats the numbers of options and reports.

/// Parses a percentage such as `5%` into a share from 0 to 1.
pub fn parse_share(text: &str) -> Result<f64, String> {
    let percent = text
        .strip_suffix('%')
        .and_then(|number| number.trim().parse::<f64>().ok());
    let share = percent
        .filter(|percent| (0.0..=100.0).contains(percent))
        .map(|percent| percent / 100.0);
    share.ok_or_else(|| "expected a share from 0% to 100%, with its % sign".to_owned())
}

/// Formats a number with commas, as in `1,000,000`.
pub fn grouped(number: impl TryInto<u64>) -> String {
    let score = grandstand::frame::Score::new(number.try_into().unwrap_or(u64::MAX) as f64);
    score.display(grandstand::board::Format::Number, 0)
}
