//! `grandstand submit`: sends a file of results. All of it is read and checked before any is sent.

mod options;
mod replace;
mod send;
mod sender;

use anyhow::{Context, bail, ensure};
pub use options::Options;
use replace::replace;
use send::{schedule, send};
use sender::Sender;

use super::config::Settings;
use crate::{
    board::{Definition, Kind},
    leaderboard::{files::sheet::SheetReader, submit::SigningKey},
};

pub async fn run(options: Options) -> anyhow::Result<()> {
    let settings = Settings::read(options.config.clone())?;
    let id = &options.board;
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

    let reading = SheetReader {
        rules: &board.rules(),
        mark: options.decimal_mark,
        zone: options.timezone.clone(),
        round: options.round.clone(),
    };
    let name = options.file.display().to_string();
    let bytes = std::fs::read(&options.file).with_context(|| format!("cannot read {name}"))?;
    let (rows, unused) = reading.read(&bytes).context(name.clone())?;
    for column in unused {
        eprintln!("The column {column:?} is not used.");
    }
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
