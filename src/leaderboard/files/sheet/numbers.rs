//! Numbers and times as people and spreadsheets write them.

use anyhow::{Context, bail, ensure};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

/// The character that comes before the decimals. The other one then groups thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl std::str::FromStr for DecimalMark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err("the decimal mark is point or comma"),
        }
    }
}

impl DecimalMark {
    /// Returns the number in plain digits, if it is well formed with this mark.
    pub fn read(self, cell: &str) -> Option<String> {
        let (decimal, grouping) = if self == Self::Point {
            ('.', ',')
        } else {
            (',', '.')
        };
        let (sign, cell) = cell
            .strip_prefix(['-', '\u{2212}'])
            .map_or(("", cell.trim_start_matches('+')), |rest| ("-", rest));
        let (whole, fraction) = cell.split_once(decimal).unwrap_or((cell, "0"));
        let groups: Vec<&str> = whole
            .split(|c: char| c == grouping || c == '\'' || c == '’' || c.is_whitespace())
            .collect();
        let is_grouped = match &groups[..] {
            [only] => !only.is_empty() || cell.len() > 1,
            // In India the groups before the last have two digits.
            [first, middle @ .., last] => {
                (1..=3).contains(&first.len())
                    && !first.starts_with('0')
                    && last.len() == 3
                    && middle.iter().all(|group| (2..=3).contains(&group.len()))
            }
            [] => false,
        };
        let digits = groups.concat();
        (is_grouped
            && !cell.is_empty()
            && digits
                .bytes()
                .chain(fraction.bytes())
                .all(|byte| byte.is_ascii_digit()))
        .then(|| format!("{sign}0{digits}.{fraction}"))
    }
}

/// Returns the marks under which all of a file's numbers are well formed. If there is none, each cell is judged alone.
pub fn possible_marks<'a>(cells: impl Iterator<Item = &'a str>) -> Vec<DecimalMark> {
    let mut marks = vec![DecimalMark::Point, DecimalMark::Comma];
    for cell in cells.filter(|cell| {
        cell.contains(['.', ','])
            && DecimalMark::Point
                .read(cell)
                .or(DecimalMark::Comma.read(cell))
                .is_some()
    }) {
        marks.retain(|mark| mark.read(cell).is_some());
    }
    if marks.is_empty() {
        vec![DecimalMark::Point, DecimalMark::Comma]
    } else {
        marks
    }
}

/// Returns the number in plain digits.
pub fn number(cell: &str, marks: &[DecimalMark]) -> anyhow::Result<String> {
    ensure!(
        !is_scientific(cell),
        "{cell:?} may have been rounded by a spreadsheet; format its column as a number and save again"
    );
    let mut readings: Vec<String> = marks.iter().filter_map(|mark| mark.read(cell)).collect();
    readings.dedup();
    ensure!(
        readings.len() < 2,
        "{cell:?} may have decimals or thousands; say whether its decimal mark is a point or a comma (--decimal-mark)"
    );
    readings
        .pop()
        .with_context(|| format!("{cell:?} is not a number"))
}

/// Returns true if the text could be a score of any kind.
pub fn is_numeric(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(char::is_alphabetic)
}

/// Returns true for a number that a spreadsheet has shortened, such as `7.65612E+16`.
pub fn is_scientific(cell: &str) -> bool {
    cell.split_once("E+").is_some_and(|(digits, power)| {
        digits.replace(',', ".").parse::<f64>().is_ok() && power.parse::<u8>().is_ok()
    })
}

/// Returns `1:23.456` or `1:02:03` in milliseconds, as a number with an exponent.
pub fn clock_time(cell: &str) -> anyhow::Result<String> {
    let (clock, fraction) = cell.split_once(['.', ',']).unwrap_or((cell, "0"));
    let parts: Option<Vec<u32>> = clock.split(':').map(|part| part.parse().ok()).collect();
    let seconds = match parts.as_deref() {
        Some(&[minutes, seconds @ ..60]) => u64::from(minutes) * 60 + u64::from(seconds),
        Some(&[hours, minutes @ ..60, seconds @ ..60]) => {
            u64::from(hours) * 3600 + u64::from(minutes * 60 + seconds)
        }
        _ => bail!("{cell:?} is not a time such as 1:23.456"),
    };
    Ok(format!("{seconds}.{fraction}e3"))
}

pub fn moment(cell: &str, zone: Option<&TimeZone>) -> anyhow::Result<Timestamp> {
    if let Ok(moment) = cell
        .strip_suffix(" UTC")
        .map_or_else(|| cell.parse(), |rest| format!("{rest}Z").parse())
    {
        return Ok(moment);
    }
    let local: DateTime = cell
        .parse()
        .ok()
        .filter(|_| cell.contains('-'))
        .with_context(|| format!("{cell:?} is not a time such as 2026-09-30T18:00:00Z"))?;
    let zone =
        zone.with_context(|| format!("{cell:?} has no offset; name its zone with --timezone"))?;
    zone.to_ambiguous_timestamp(local)
        .unambiguous()
        .ok()
        .with_context(|| format!("{cell:?} falls in a change of the clocks; give it an offset"))
}
