//! Sends a file's results in signed batches, and reports what became of them.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};

use super::sender::{self, Sender};
use crate::{
    board::BoardId,
    frame::printable,
    leaderboard::{
        MAX_BATCH, MAX_BATCH_BYTES, Submission,
        files::sheet::Row,
        submit::{SIGNATURE_HEADER, SigningKey},
    },
};

const REFUSALS_SHOWN: usize = 20;

/// Returns each row with how long after the start it is due.
pub fn schedule(mut rows: Vec<Row>, speed: Option<f64>) -> anyhow::Result<Vec<(Duration, Row)>> {
    let Some(speed) = speed else {
        return Ok(rows.into_iter().map(|row| (Duration::ZERO, row)).collect());
    };
    rows.sort_by_key(|row| row.result.ended_at);
    let start = rows[0]
        .result
        .ended_at
        .with_context(|| format!("--speed needs ended_at, which {} lacks", rows[0].place))?;
    let due = |row: &Row| {
        row.result
            .ended_at
            .unwrap_or(start)
            .duration_since(start)
            .unsigned_abs()
            .div_f64(speed)
    };
    Ok(rows.into_iter().map(|row| (due(&row), row)).collect())
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Answer {
    Stored {
        status: String,
        #[serde(default)]
        repeated: bool,
    },
    Refused {
        error: sender::Problem,
    },
}

pub async fn send(
    sender: &Sender,
    key: &SigningKey,
    board: &BoardId,
    rows: Vec<(Duration, Row)>,
) -> anyhow::Result<()> {
    let path = format!(
        "/v2/games/{}/modes/{}/scores/batch",
        board.game(),
        board.mode()
    );
    let style = ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} results")?;
    let bar = ProgressBar::new(rows.len() as u64).with_style(style);
    let began = Instant::now();
    let mut left = &rows[..];
    let mut counts = BTreeMap::<String, usize>::new();
    let mut refused = 0;
    let mut repeats = Vec::new();
    while let Some((due, _)) = left.first() {
        sleep_until(began + *due).await;
        let (batch, rest) = left.split_at(next_batch_length(left, began.elapsed()));
        left = rest;
        let signed = || {
            let signed_at = Some(Timestamp::now());
            let results: Vec<_> = batch
                .iter()
                .map(|(_, row)| Submission {
                    signed_at,
                    ..row.result.clone()
                })
                .collect();
            let body = serde_json::to_vec(&results).expect("a result has only string keys");
            ((SIGNATURE_HEADER, key.sign(&path, &body)), body)
        };
        let sent = || {
            format!(
                "stopped after {} of {} results; sending the file again is safe",
                bar.position(),
                rows.len()
            )
        };
        let answers: Vec<Answer> = sender
            .post(
                &format!("{path}?repeats=mark&later_rows={}", left.len()),
                signed,
            )
            .await
            .inspect_err(|_| bar.abandon())
            .with_context(sent)?;
        ensure!(
            answers.len() == batch.len(),
            "the server did not answer for each result"
        );
        for (answer, (_, row)) in answers.into_iter().zip(batch) {
            match answer {
                Answer::Stored { status, repeated } => {
                    repeats.extend(repeated.then_some(row));
                    *counts
                        .entry(printable(&status).to_lowercase().replace('_', " "))
                        .or_default() += 1
                }
                Answer::Refused { error } => {
                    refused += 1;
                    if refused <= REFUSALS_SHOWN {
                        bar.suspend(|| eprintln!("{}: {}", row.place, printable(&error.detail)));
                    }
                }
            }
        }
        bar.inc(batch.len() as u64);
    }
    bar.finish_and_clear();
    let counts: Vec<_> = counts
        .iter()
        .rev()
        .map(|(status, count)| format!(", {count} {status}"))
        .collect();
    println!(
        "{} results are stored{}.",
        rows.len() - refused,
        counts.concat()
    );
    report_repeats(&repeats);
    ensure!(
        refused == 0,
        "{refused} results were refused; to correct stored ones from this file, use --replace"
    );
    Ok(())
}

/// Returns how many rows are due and fit in one request, which is at least one.
fn next_batch_length(rows: &[(Duration, Row)], elapsed: Duration) -> usize {
    /// Signing adds `signed_at` to each result.
    const SIGNING_BYTES: usize = 64;
    let mut bytes = 0;
    let fits = |(due, row): &&(Duration, Row)| {
        bytes += serde_json::to_vec(&row.result).map_or(0, |json| json.len()) + SIGNING_BYTES;
        *due <= elapsed && bytes < MAX_BATCH_BYTES / 2
    };
    rows.iter().take(MAX_BATCH).take_while(fits).count().max(1)
}

fn report_repeats(repeats: &[&Row]) {
    if !repeats.is_empty() {
        println!(
            "{} of them had been stored before, and count once.",
            repeats.len()
        );
    }
    let bare: Vec<&str> = repeats
        .iter()
        .filter(|row| row.is_bare)
        .map(|row| &*row.place)
        .take(REFUSALS_SHOWN + 1)
        .collect();
    if !bare.is_empty() {
        let (shown, more) = bare.split_at(bare.len().min(REFUSALS_SHOWN));
        println!(
            "An earlier file had the same player and score as {}{}. If those are new results, send only them again, with --round NAME.",
            shown.join(", "),
            if more.is_empty() { "" } else { " and more" }
        );
    }
}
