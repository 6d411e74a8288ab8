//! Reads a file of results: JSON Lines, or CSV as spreadsheets save it. An error names the line.

mod numbers;

use std::collections::HashMap;

use anyhow::{Context, anyhow, bail, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use csv::StringRecord;
use jiff::{Timestamp, tz::TimeZone};
use serde_json::value::RawValue;

use crate::{
    board::{Format, Meta, Rules, units},
    frame::printable,
    leaderboard::rules::submission::{Number, Submission, parse_json},
};
pub use numbers::DecimalMark;

const DELIMITERS: [u8; 4] = *b",;\t|";
const LINES_ABOVE_HEADER: usize = 100;
const TOTALS: [&str; 6] = ["total", "totals", "grandtotal", "sum", "summe", "gesamt"];
const COLUMNS: [&str; 7] = [
    "player_id",
    "score",
    "match_id",
    "name",
    "ended_at",
    "match_duration_s",
    "server_id",
];

pub struct Row {
    /// Where the row is in its file, such as "line 7".
    pub place: String,
    pub result: Submission,
    /// It has neither a match nor a time, so another sheet may have the same row by chance.
    pub is_bare: bool,
}

pub struct SheetReader<'a> {
    pub rules: &'a Rules,
    pub mark: Option<DecimalMark>,
    pub zone: Option<TimeZone>,
    /// Derived match ids start with it and a slash, which tells the rows from equal ones in other sheets.
    pub round: Option<String>,
}

/// Returns a header as a field's name: `Player ID` becomes `player_id`.
fn plain(name: &str) -> String {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All);
    builder.from_reader(text.as_bytes()).into_records()
}

impl SheetReader<'_> {
    /// Returns the rows, and the columns that are not used.
    pub fn read(&self, bytes: &[u8]) -> anyhow::Result<(Vec<Row>, Vec<String>)> {
        let text = str::from_utf8(bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()]
                .split(|&byte| byte == b'\n')
                .count();
            anyhow!("line {line} is not UTF-8 text; save the file as \"CSV UTF-8\"")
        })?;
        let text = &text
            .trim_start_matches('\u{FEFF}')
            .replace("\r\n", "\n")
            .replace('\r', "\n");
        ensure!(
            self.round.as_ref().is_none_or(|round| (1..=64).contains(&round.len()) && !round.contains(['/', '\n'])),
            "a round's name has 1 to 64 bytes, and no slash"
        );
        let mut unused = Vec::new();
        let rows = if text.trim_start().starts_with('{') {
            json_lines(text)?
        } else {
            self.table(text, &mut unused)?
        };
        let last = rows.last().context("it has no results")?;
        let is_a_total = rows.len() > 1 && TOTALS.contains(&&*plain(&last.result.player_id));
        ensure!(
            !is_a_total,
            "{} looks like a total; remove it, or if that is a player, move it up",
            last.place
        );
        Ok((self.identify_and_check(rows)?, unused))
    }

    fn table(&self, text: &str, unused: &mut Vec<String>) -> anyhow::Result<Vec<Row>> {
        let is_header = |record: &StringRecord| {
            ["playerid", "score"]
                .iter()
                .all(|name| record.iter().any(|cell| plain(cell) == *name))
        };
        let header_at = |delimiter| {
            Some((
                delimiter,
                records(text, delimiter)
                    .take(LINES_ABOVE_HEADER)
                    .position(|record| record.is_ok_and(|record| is_header(&record)))?,
            ))
        };
        let (delimiter, above) = DELIMITERS
            .into_iter()
            .find_map(header_at)
            .context("no line names the columns player_id and score")?;
        let mut records: Vec<StringRecord> = records(text, delimiter)
            .skip(above)
            .collect::<Result<_, _>>()?;
        let header = records.remove(0);
        // Sheets that were pasted together repeat the header.
        records.retain(|record| {
            record.iter().any(|cell| !cell.is_empty()) && !record.iter().eq(&header)
        });

        let subscores: Vec<String> = (1..=self.rules.subscores.len())
            .map(|number| format!("subscore{number}"))
            .collect();
        let known = COLUMNS.into_iter().chain(
            subscores
                .iter()
                .chain(&self.rules.labels)
                .map(String::as_str),
        );
        let mut columns: HashMap<&str, usize> = HashMap::new();
        for (at, cell) in header.iter().enumerate() {
            match known.clone().find(|name| plain(name) == plain(cell)) {
                Some(name) => ensure!(
                    columns.insert(name, at).is_none(),
                    "two columns are named {name}"
                ),
                None if plain(cell).starts_with("subscore") => {
                    bail!(
                        "it has the column {cell:?}, but the board has {} subscores",
                        subscores.len()
                    )
                }
                None if !cell.is_empty() => unused.push(cell.to_owned()),
                None => {}
            }
        }
        let numeric = subscores
            .iter()
            .map(String::as_str)
            .chain(["score", "match_duration_s"])
            .filter_map(|name| columns.get(name));
        let cells = numeric.flat_map(|&at| records.iter().filter_map(move |record| record.get(at)));
        let mut marks = self
            .mark
            .map_or_else(|| numbers::possible_marks(cells), |mark| vec![mark]);
        // A spreadsheet that writes decimal commas does not separate its cells with commas.
        if delimiter == b',' {
            marks.truncate(1);
        }

        let width = header
            .iter()
            .enumerate()
            .filter(|(_, name)| !name.is_empty())
            .last()
            .map_or(0, |(at, _)| at + 1);
        let row = |record: &StringRecord| {
            // A record's position is before any empty lines above it.
            let line = |at: &csv::Position| {
                at.line()
                    + text[at.byte() as usize..]
                        .bytes()
                        .take_while(|&byte| byte == b'\n')
                        .count() as u64
            };
            let place = format!("line {}", record.position().map_or(0, line));
            let result = || {
                ensure!(
                    record.iter().skip(width).all(str::is_empty),
                    "it has more cells than the header; put quotes around a cell that holds {:?}",
                    char::from(delimiter)
                );
                ensure!(
                    !columns
                        .values()
                        .filter_map(|&at| record.get(at))
                        .any(|cell| cell.contains('\n')),
                    "a cell runs over several lines; is a quote not closed?"
                );
                // In any column, a quote that is not closed swallows the rows after it.
                let is_a_row = |line: &str| {
                    line.split(char::from(delimiter))
                        .nth(columns["score"])
                        .is_some_and(|cell| numbers::is_numeric(cell.trim()))
                };
                ensure!(
                    !record
                        .iter()
                        .flat_map(|cell| cell.lines().skip(1))
                        .any(is_a_row),
                    "a cell has rows in it; is a quote not closed?"
                );
                self.result(
                    |name| {
                        record
                            .get(*columns.get(name)?)
                            .filter(|cell| !cell.is_empty())
                    },
                    &subscores,
                    &marks,
                )
            };
            Ok(Row {
                result: result().context(place.clone())?,
                place,
                is_bare: false,
            })
        };
        records.iter().map(row).collect()
    }

    fn result<'c>(
        &self,
        cell: impl Fn(&str) -> Option<&'c str>,
        subscores: &[String],
        marks: &[DecimalMark],
    ) -> anyhow::Result<Submission> {
        let required = |name: &str| cell(name).with_context(|| format!("it has no {name}"));
        let id = |name: &str, id: &str| {
            ensure!(
                !numbers::is_scientific(id),
                "{name} {id:?} has been rounded by a spreadsheet; format its column as text"
            );
            Ok(id.to_owned())
        };
        let exact = |name: &str, decimals| {
            let (text, is_time) = (
                required(name)?,
                name == "score" && self.rules.format == Format::Duration,
            );
            let digits = if is_time && text.contains(':') {
                numbers::clock_time(text)
            } else {
                numbers::number(text, marks)
            };
            let hint = if is_time {
                "; write a time as 1:23.456, or in milliseconds"
            } else {
                ""
            };
            let units = units::parse(&digits.context(name.to_owned())?, decimals)
                .map_err(|inexact| anyhow!("{name} {text:?} {inexact}{hint}"))?;
            anyhow::Ok(Number::of_units(units, decimals))
        };
        let duration =
            cell("match_duration_s").map(|text| anyhow::Ok(numbers::number(text, marks)?.parse()?));
        Ok(Submission {
            match_id: id("match_id", cell("match_id").unwrap_or_default())?,
            player_id: id("player_id", required("player_id")?)?,
            score: exact("score", self.rules.decimals)?,
            subscores: subscores
                .iter()
                .map(|name| exact(name, 0))
                .collect::<Result<_, _>>()?,
            ended_at: cell("ended_at")
                .map(|text| numbers::moment(text, self.zone.as_ref()))
                .transpose()
                .context("ended_at")?,
            signed_at: None,
            name: cell("name").map(str::to_owned),
            meta: self
                .rules
                .labels
                .iter()
                .filter_map(|label| Some((label.clone(), cell(label)?.to_owned())))
                .collect::<Meta>(),
            match_duration_s: duration.transpose().context("match_duration_s")?,
            server_id: cell("server_id").map(str::to_owned),
        })
    }

    /// A missing `match_id` comes from what the row says, and from how many rows before it said the same. So it
    /// survives sorting the sheet, adding rows to it, and saving it another way.
    fn identify_and_check(&self, rows: Vec<Row>) -> anyhow::Result<Vec<Row>> {
        let (mut repeats, mut seen) = (HashMap::<String, usize>::new(), HashMap::new());
        let now_ms = Timestamp::now().as_millisecond();
        let mut distinct = Vec::with_capacity(rows.len());
        for Row {
            place, mut result, ..
        } in rows
        {
            let is_unnamed = result.match_id.is_empty();
            let probe = Submission {
                match_id: if is_unnamed {
                    "-".into()
                } else {
                    result.match_id.clone()
                },
                ..result.clone()
            };
            let claim = probe
                .check(self.rules, now_ms, 0)
                .map_err(|fault| anyhow!("{place}: {}", printable(&fault.to_string())))?
                .canonical_text();
            if is_unnamed {
                let text = format!("{}\n{claim}", result.player_id);
                let round = self
                    .round
                    .as_ref()
                    .map(|round| format!("{round}/"))
                    .unwrap_or_default();
                let hash =
                    data_encoding::HEXLOWER.encode(&digest(&SHA256, text.as_bytes()).as_ref()[..8]);
                result.match_id = format!(
                    "{round}row-{hash}-{}",
                    repeats
                        .entry(text)
                        .and_modify(|count| *count += 1)
                        .or_insert(1)
                );
            } else if let Some((first, earlier)) = seen.insert(
                (result.player_id.clone(), result.match_id.clone()),
                (place.clone(), claim.clone()),
            ) {
                ensure!(
                    earlier == claim,
                    "{first} and {place} give player {:?} different results in match {:?}",
                    result.player_id,
                    result.match_id
                );
                continue;
            }
            distinct.push(Row {
                place,
                is_bare: is_unnamed && result.ended_at.is_none(),
                result,
            });
        }
        Ok(distinct)
    }
}

fn json_lines(text: &str) -> anyhow::Result<Vec<Row>> {
    let row = |(line, number): (&str, usize)| {
        let place = format!("line {number}");
        let parse = || {
            let mut fields: HashMap<String, Box<RawValue>> = parse_json(line.as_bytes())?;
            fields
                .entry("match_id".into())
                .or_insert(RawValue::from_string("\"\"".into())?);
            anyhow::Ok(parse_json(&serde_json::to_vec(&fields)?)?)
        };
        // The parser sees one line at a time, so its own "at line 1" would mislead.
        let cause = |error: anyhow::Error| {
            printable(
                error
                    .to_string()
                    .split(" at line 1 column")
                    .next()
                    .unwrap_or_default(),
            )
        };
        Ok(Row {
            result: parse().map_err(|error| anyhow!("{place}: {}", cause(error)))?,
            place,
            is_bare: false,
        })
    };
    text.lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty())
        .map(row)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::board::Order;

    fn read_as(rules: &Rules, text: &str) -> Result<String, String> {
        let (rows, _) = SheetReader {
            rules,
            mark: None,
            zone: None,
            round: None,
        }
        .read(text.as_bytes())
        .map_err(|error| format!("{error:#}"))?;
        Ok(rows
            .iter()
            .map(|row| serde_json::to_string(&row.result).unwrap() + "\n")
            .collect())
    }

    fn read(text: &str) -> Result<String, String> {
        read_as(
            &Rules {
                decimals: 2,
                labels: vec!["team".into()],
                ..Rules::default()
            },
            text,
        )
    }

    #[test]
    fn a_sheet_reads_the_same_however_it_was_saved() {
        let clean = read(
            "player_id,name,score,team\np1,\"Örn, Jr.\",1234.5,Blue\np2,Kite,-7,\np2,Kite,-7,\n",
        )
        .unwrap();
        assert!(
            clean.contains(
                r#"-1","player_id":"p1","score":1234.5,"name":"Örn, Jr.","meta":{"team":"Blue"}}"#
            ),
            "{clean}"
        );
        assert!(
            clean.contains(r#"-2","player_id":"p2","score":-7,"#),
            "{clean}"
        );
        for saved in [
            "\u{FEFF}player_id,name,score,team\r\np1,\"Örn, Jr.\",\"1,234.50\",Blue\r\np2,Kite,-7.00\r\np2,Kite,-7,,\r\n,,,\r\n",
            "sep=;\nWorld Final;;;\n\nPlayer ID;NAME; Score ;Team;Notes\np1;Örn, Jr.;1.234,5;Blue;\"two\nlines\"\n;;;\np2;Kite;−7\np2;Kite;-7",
            "score\tteam\tplayerId\tname\r1\u{A0}234,50\tBlue\tp1\tÖrn, Jr.\r-7\t\tp2\tKite\r-7\t\tp2\tKite",
            r#"{"player_id":"p1","name":"Örn, Jr.","score":1234.5,"meta":{"team":"Blue"}}

               {"player_id":"p2","name":"Kite","score":-7}
               {"player_id":"p2","name":"Kite","score":-7}"#,
        ] {
            assert_eq!(read(saved).as_ref(), Ok(&clean), "{saved}");
        }
    }

    #[test]
    fn lap_times_and_subscores_are_exact() {
        let rules = Rules {
            format: Format::Duration,
            subscores: vec![Order::Asc],
            ..Rules::default()
        };
        for (time, ms) in [
            ("1:23.456", 83_456),
            ("01:02:03,5", 3_723_500),
            ("83456", 83_456),
        ] {
            let result =
                read_as(&rules, &format!("player_id;score;Subscore 1\np;{time};2")).unwrap();
            assert!(
                result.contains(&format!(r#""score":{ms},"subscores":[2]"#)),
                "{result}"
            );
        }
        assert!(
            read_as(&rules, "player_id,score,subscore1\np,83.456,2")
                .unwrap_err()
                .contains("write a time as 1:23.456")
        );
    }

    #[test]
    fn what_is_wrong_or_ambiguous_is_named_with_its_line() {
        for (text, cause) in [
            ("id,points\np,1", "no line names the columns"),
            ("player_id,score\n", "no results"),
            (
                "player_id,score\r\np,1\r\n\r\nq,DNF",
                "line 4: score: \"DNF\" is not a number",
            ),
            ("player_id,score\rp,1\r,2", "line 3: it has no player_id"),
            (
                "player_id;score\np;1.234",
                "line 2: score: \"1.234\" may have decimals or thousands",
            ),
            (
                "player_id,score\np,1.234",
                "line 2: score \"1.234\" has more decimals",
            ),
            ("player_id,score\np,12,5", "line 2: it has more cells"),
            ("player_id,score\np,1.23E+11", "rounded by a spreadsheet"),
            (
                "player_id,score\n7.65612E+16,1",
                "format its column as text",
            ),
            (
                "player_id,score,name\np,1,\"Orca\nq,2,Kite",
                "is a quote not closed",
            ),
            (
                "player_id,score,notes\np,1,\"great game\nq,2,\nr,3,fine",
                "line 2: a cell has rows in it",
            ),
            (
                "player_id,score\np,1\nq,2\nTotal:,3",
                "line 4 looks like a total",
            ),
            ("player_id,score,Score\np,1,2", "two columns"),
            ("player_id,score,subscore1\np,1,2", "has 0 subscores"),
            (
                "player_id,score,ended_at\np,1,01/02/2026",
                "line 2: ended_at: \"01/02/2026\" is not a time",
            ),
            (
                "player_id,score,ended_at\np,1,2026-01-02 10:00",
                "--timezone",
            ),
            (
                "player_id,score,ended_at\np,1,2999-01-02T10:00Z",
                "line 2: ended_at 2999-01-02T10:00:00Z is in the future",
            ),
            (
                "match_id,player_id,score\nm,p,1\nm,p,2",
                "line 2 and line 3 give player \"p\" different results",
            ),
            (
                "{\"player_id\":\"p\",\"score\":1}\n{\"player_id\":7,\"score\":1}",
                "line 2: player_id: invalid type",
            ),
        ] {
            let error = read(text).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
