//! `grandstand submit --replace`: makes a board equal to a file, through the admin listener.

use anyhow::Context;
use serde::Deserialize;

use super::{options::Options, sender::Sender};
use crate::{
    cli::config::Settings,
    frame::printable,
    leaderboard::{Action, Ruling, files::sheet::Row},
};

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

pub async fn replace(options: &Options, settings: &Settings, rows: Vec<Row>) -> anyhow::Result<()> {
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
