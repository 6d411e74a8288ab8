//! `rows.json`, `rows.csv` and `rows.txt`: a board as a table of formatted text, always with the
//! same columns and the same number of rows.
//!
//! Broadcast graphics tools map columns by name and rows by position, and keep showing the old text
//! of any that goes missing.

use std::borrow::Cow;

use serde::{Serialize, Serializer};

use super::excerpt::entries;
use crate::{
    board::Rules,
    frame::{Header, Score, printable},
    gateway::Excerpt,
};

const FIXED_COLUMNS: [&str; 6] = ["place", "name", "score", "gap", "rank", "player_id"];
/// Without it Excel reads a CSV file in the local code page, and garbles names.
const BYTE_ORDER_MARK: &str = "\u{FEFF}";
/// A spreadsheet also starts a formula at the full-width forms.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Json,
    Csv,
    Text,
}

impl Kind {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Json => "application/json; charset=utf-8",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Text => "text/plain; charset=utf-8",
        }
    }
}

pub struct Table {
    columns: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// Returns a table of exactly `count` rows, padded with blank ones. `best` is the leader's
    /// score.
    pub fn new(rules: &Rules, excerpt: &Excerpt, best: Option<Score>, count: usize) -> Self {
        let mut columns = FIXED_COLUMNS.map(String::from).to_vec();
        columns.extend((1..=rules.subscores.len()).map(|number| format!("subscore{number}")));
        for label in &rules.labels {
            columns.push(if columns.contains(label) {
                format!("meta_{label}")
            } else {
                label.clone()
            });
        }

        let Header {
            format, decimals, ..
        } = *excerpt.header;
        let cells = entries(excerpt).into_iter().map(|entry| {
            let row = entry.row;
            let place = entry.place.unwrap_or(entry.rank);
            let gap = match best {
                Some(best) if place > 1 => best.distance(row.score),
                _ => None,
            };
            let fixed = [
                place.to_string(),
                printable(row.shown_name()),
                row.score.display(format, decimals),
                gap.map(|gap| without_zero_minutes(&gap.display(format, decimals)).to_owned())
                    .unwrap_or_default(),
                entry.rank.to_string(),
                printable(&row.player_id),
            ];
            let subscores =
                (0..rules.subscores.len()).map(|at| row.subscores.get(at).map(i64::to_string));
            let labels = rules
                .labels
                .iter()
                .map(|label| row.meta.get(label.as_str()).map(|value| printable(value)));
            fixed
                .into_iter()
                .chain(subscores.chain(labels).map(Option::unwrap_or_default))
                .collect()
        });
        let rows = cells
            .chain(std::iter::repeat(vec![String::new(); columns.len()]))
            .take(count)
            .collect();
        Self { columns, rows }
    }

    pub fn write(&self, kind: Kind) -> Vec<u8> {
        match kind {
            Kind::Json => {
                let objects: Vec<_> = self
                    .rows
                    .iter()
                    .map(|cells| Object(&self.columns, cells))
                    .collect();
                serde_json::to_vec(&objects).expect("a table has only text")
            }
            Kind::Csv => {
                let start = BYTE_ORDER_MARK.as_bytes().to_vec();
                let mut csv = csv::WriterBuilder::new()
                    .terminator(csv::Terminator::CRLF)
                    .from_writer(start);
                for cells in std::iter::once(&self.columns).chain(&self.rows) {
                    csv.write_record(cells.iter().map(|cell| escape_formulas(cell)))
                        .expect("all rows are as long");
                }
                csv.into_inner().expect("writing to a vector cannot fail")
            }
            Kind::Text => {
                let line = |cells: &Vec<String>| match &cells[..] {
                    [place, name, score, ..] if !place.is_empty() => {
                        format!("{place}. {} {score}\n", isolate_direction(name))
                    }
                    _ => "\n".to_owned(),
                };
                self.rows.iter().map(line).collect::<String>().into()
            }
        }
    }
}

struct Object<'a>(&'a [String], &'a [String]);

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().zip(self.1))
    }
}

/// A gap of `0:00.310` is written `0.310`.
fn without_zero_minutes(gap: &str) -> &str {
    gap.strip_prefix("0:0")
        .or_else(|| gap.strip_prefix("0:"))
        .unwrap_or(gap)
}

/// Puts an apostrophe before anything that a spreadsheet would run as a formula. In many locales a
/// spreadsheet splits cells at semicolons, so the text after each semicolon is checked too.
fn escape_formulas(cell: &str) -> String {
    let is_number = cell.strip_prefix('-').is_some_and(|digits| {
        digits
            .replace(',', "")
            .parse::<f64>()
            .is_ok_and(f64::is_finite)
    });
    let parts = cell.split_inclusive(';').map(|part| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let quote = if start.starts_with(FORMULA_STARTS) && !is_number {
            "'"
        } else {
            ""
        };
        format!("{quote}{part}")
    });
    parts.collect()
}

/// Wraps a right-to-left name in Unicode isolates. Otherwise it would swap places with the score
/// beside it.
fn isolate_direction(name: &str) -> Cow<'_, str> {
    let is_right_to_left = |c: char| matches!(u32::from(c), 0x590..=0x8FF | 0x200F | 0xFB1D..=0xFDFF | 0xFE70..=0xFEFC | 0x10800..=0x10FFF | 0x1E800..=0x1EFFF);
    if name.contains(is_right_to_left) {
        format!("\u{2068}{name}\u{2069}").into()
    } else {
        name.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_starts_a_formula_and_numbers_stay_numbers() {
        for (cell, expected) in [
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("＋1", "'＋1"),
            ("-2+3", "'-2+3"),
            ("-inf", "'-inf"),
            ("x;=1;\"+2", "x;'=1;'\"+2"),
            ("-0:01.500", "'-0:01.500"),
            ("-1,234.5", "-1,234.5"),
            ("a-b=c", "a-b=c"),
        ] {
            assert_eq!(escape_formulas(cell), expected);
        }
    }
}
