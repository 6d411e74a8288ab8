//! `grandstand submit`: sends a file of results. All of it is read and checked before any is sent.

mod sender;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::{Timestamp, tz::TimeZone};
use sender::Sender;
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};
use url::Url;

use super::config::Settings;
use crate::{
    board::Kind,
    board::{BoardId, Definition},
    frame::printable,
    ingest::{
        Action, MAX_BATCH, MAX_BATCH_BYTES, Ruling, SIGNATURE_HEADER, SigningKey, Submission,
        sheet::{Mark, Reading, Row},
    },
};

const REFUSALS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Options {
    /// The file with the board and signing_keys [default: grandstand.toml, if there is one]
    #[arg(long, value_name = "FILE", env = "GRANDSTAND_CONFIG")]
    config: Option<PathBuf>,
    #[arg(long, value_name = "GAME/MODE")]
    board: BoardId,
    /// Where results are taken [default: the file's listen]
    #[arg(long)]
    url: Option<Url>,
    /// The id of the signing key [default: the last that the board allows]
    #[arg(long, value_name = "ID")]
    key: Option<String>,
    /// Send each result when its match ends, at this many times the real speed
    #[arg(long, value_name = "N", conflicts_with = "replace")]
    speed: Option<f64>,
    /// Make the board equal to the file: correct what differs, and void what it lacks. Needs admin_token.
    #[arg(long)]
    replace: bool,
    /// The season that --replace makes equal to it [default: those of the rows' times]
    #[arg(long, value_name = "ID", requires = "replace")]
    season: Option<String>,
    /// Count rows that have no match_id apart from equal ones in other files; --replace then voids only this round's
    #[arg(long, value_name = "NAME")]
    round: Option<String>,
    /// Where --replace finds /admin [default: the file's admin_listen]
    #[arg(long, value_name = "URL", requires = "replace")]
    admin_url: Option<Url>,
    /// Only check the file; with --replace, also say what would change
    #[arg(long)]
    dry_run: bool,
    /// What comes before a score's decimals, point or comma, where the file leaves it open
    #[arg(long, value_name = "MARK")]
    decimal_mark: Option<Mark>,
    /// The zone of times that have no offset, such as UTC or Asia/Seoul
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get)]
    timezone: Option<TimeZone>,
    /// CSV with the columns player_id and score, or JSON Lines
    #[arg(value_name = "RESULTS")]
    file: PathBuf,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let (settings, id) = (Settings::read(options.config.clone())?, &options.board);
    let board = match settings.file.board.iter().find(|board| board.id == *id) {
        Some(board) => Definition::new(board.clone())?,
        None if settings.file.board.is_empty() || id.game() == "demo" => {
            Definition::with_defaults(id.clone())
        }
        None => bail!("the settings have no board {id}"),
    };
    let Kind::Results(result_rules) = board.kind() else {
        bail!("board {id} is attached to a sorted set or merged from others, and takes no results");
    };
    ensure!(
        options.speed.is_none_or(|speed| speed >= 0.01),
        "--speed must be 0.01 or more"
    );

    let reading = Reading {
        rules: &board.rules(),
        mark: options.decimal_mark,
        zone: options.timezone.clone(),
        round: options.round.clone(),
    };
    let name = options.file.display().to_string();
    let (rows, unused) = reading
        .read(&std::fs::read(&options.file).with_context(|| format!("cannot read {name}"))?)
        .context(name.clone())?;
    unused
        .iter()
        .for_each(|column| eprintln!("The column {column:?} is not used."));
    if options.replace {
        return replace(&options, &settings, rows).await;
    }
    if options.dry_run {
        println!("{name} has {} results, and no fault.", rows.len());
        return Ok(());
    }

    let allowed = |key: &SigningKey| match (&options.key, &result_rules.signing_keys) {
        (Some(chosen), _) => *chosen == key.id,
        (None, Some(allowed)) => allowed.contains(&key.id),
        (None, None) => true,
    };
    let key = settings
        .signing_keys()?
        .into_iter()
        .rfind(allowed)
        .context("no such key is in signing_keys or GRANDSTAND_SIGNING_KEYS")?;
    let sender = Sender::new(
        options.url.clone(),
        settings
            .file
            .listen
            .first()
            .copied()
            .or(Some(([127, 0, 0, 1], 8080).into())),
        "--url",
    )?;
    send(&sender, &key, id, schedule(rows, options.speed)?).await
}

/// Each row with the time from the start at which it is due.
fn schedule(mut rows: Vec<Row>, speed: Option<f64>) -> anyhow::Result<Vec<(Duration, Row)>> {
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

async fn send(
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
    let (bar, began) = (
        ProgressBar::new(rows.len() as u64).with_style(style),
        Instant::now(),
    );
    let (mut left, mut counts, mut refused) = (&rows[..], BTreeMap::<String, usize>::new(), 0);
    let mut repeats = Vec::new();
    while let Some((due, _)) = left.first() {
        sleep_until(began + *due).await;
        let mut bytes = 0;
        let fits = |(due, row): &&(Duration, Row)| {
            bytes += serde_json::to_vec(&row.result).map_or(0, |json| json.len()) + 64;
            *due <= began.elapsed() && bytes < MAX_BATCH_BYTES / 2
        };
        let batch = left
            .split_off(..left.iter().take(MAX_BATCH).take_while(fits).count().max(1))
            .expect("it is within the rows");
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

#[derive(Deserialize)]
struct Outcome {
    added: usize,
    changed: usize,
    voided: usize,
    #[serde(default)]
    changes: Vec<Change>,
}

#[derive(Deserialize)]
struct Change {
    player_id: String,
    before: Option<serde_json::Number>,
    after: Option<serde_json::Number>,
}

async fn replace(options: &Options, settings: &Settings, rows: Vec<Row>) -> anyhow::Result<()> {
    let token = settings
        .admin_token()?
        .context("--replace needs admin_token, or GRANDSTAND_ADMIN_TOKEN")?;
    let sender = Sender::new(
        options.admin_url.clone(),
        settings.file.admin_listen.first().copied(),
        "--admin-url",
    )?;
    let results = Some(rows.into_iter().map(|row| row.result).collect());
    let body = serde_json::to_vec(&Ruling {
        results,
        season: options.season.clone(),
        round: options.round.clone(),
        dry_run: options.dry_run,
        ..Ruling::new(Action::Replace)
    })?;
    let request = || (("authorization", format!("Bearer {token}")), body.clone());
    let Outcome {
        added,
        changed,
        voided,
        changes,
    } = sender
        .post(&format!("/admin/boards/{}/rulings", options.board), request)
        .await?;
    for Change {
        player_id,
        before,
        after,
    } in changes
    {
        let [before, after] = [before, after]
            .map(|score| score.map_or("nothing".to_owned(), |score| score.to_string()));
        eprintln!("  {}: {before} -> {after}", printable(&player_id));
    }
    println!(
        "{} {added} added, {changed} corrected, {voided} voided.",
        if options.dry_run {
            "Results that would be"
        } else {
            "Results:"
        }
    );
    Ok(())
}
