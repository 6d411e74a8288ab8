//! The lines of an export.

use std::{collections::BTreeMap, io::BufRead};

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    board::{BoardId, SeasonId},
    certificate::Certificate,
    leaderboard::rules::{
        listed_result::ListedResult, ruling::LoggedRuling, submission::parse_json,
    },
};

pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    /// The first line, with the format's version.
    GrandstandLedger(u32),
    /// The lines up to the next board belong to this one.
    Board {
        id: BoardId,
        finished: BTreeMap<SeasonId, Timestamp>,
        frozen_at: Option<Timestamp>,
        #[serde(default)]
        delay_s: u32,
    },
    /// These come before all results.
    Player {
        player_id: String,
        banned: bool,
        name: Option<String>,
    },
    Result(Box<ListedResult>),
    Ruling(Box<LoggedRuling>),
    Certificate(Box<Certificate>),
    /// The last line, with the number of those before it.
    End(u64),
}

/// Returns each line with its number. It ends with an error if the file is not whole.
pub fn lines(file: impl BufRead) -> impl Iterator<Item = anyhow::Result<(u64, Line)>> {
    let (mut texts, mut number) = (
        file.lines()
            .filter(|line| !line.as_ref().is_ok_and(|line| line.trim().is_empty())),
        0,
    );
    let mut next = move || {
        let text = texts
            .next()
            .context("it has no last line, so it was cut short")??;
        let line = parse_json(text.trim_start_matches('\u{FEFF}').as_bytes());
        number += 1;
        match (number, line) {
            (1, Ok(Line::GrandstandLedger(format))) if format > FORMAT => {
                bail!("it has format {format}; import it with a newer release")
            }
            (1, Ok(line @ Line::GrandstandLedger(_))) => Ok(Some((number, line))),
            (1, _) => {
                bail!(
                    "it is not what `grandstand export` writes; for a file of results, use `grandstand submit`"
                )
            }
            (_, Ok(Line::End(count))) => {
                ensure!(
                    count + 1 == number && texts.next().is_none(),
                    "its last line counts {count} before it, so lines were lost or added"
                );
                Ok(None)
            }
            (_, line) => Ok(Some((
                number,
                line.with_context(|| format!("line {number}"))?,
            ))),
        }
    };
    std::iter::from_fn(move || next().transpose())
}
