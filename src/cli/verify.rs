//! `grandstand verify`: checks certified standings, and perhaps counts them again from an export.

use std::{fs::File, io::BufReader, path::PathBuf};

use anyhow::{Context, bail};

use crate::{
    certificate::{self, Line},
    frame::printable,
    leaderboard::files,
};

#[derive(clap::Args)]
pub struct Options {
    /// The standings, as entries_url gave them
    file: PathBuf,
    /// The organiser's public key
    #[arg(long, value_name = "PUBLIC.pem")]
    key: PathBuf,
    /// Also count the standings again from this export of the season
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
}

pub fn run(Options { file, key, results }: &Options) -> anyhow::Result<()> {
    let unreadable = |path: &PathBuf| format!("cannot read {}", path.display());
    let [bytes, key] =
        [file, key].map(|path| std::fs::read(path).with_context(|| unreadable(path)));
    let bytes = bytes?;
    let standings = certificate::verify(&bytes, &key?)
        .with_context(|| format!("{} is NOT verified", file.display()))?;
    println!(
        "The signature is good: board {}, season {}, revision {}.",
        standings.board, standings.season, standings.revision
    );
    println!(
        "{} players, up to {}. SHA-256 {}",
        standings.entries.len(),
        standings.terms.cutoff,
        certificate::sha256(&bytes)
    );
    standings
        .previous_sha256
        .iter()
        .for_each(|previous| println!("It replaces {}", printable(previous)));

    let Some(path) = results else { return Ok(()) };
    let export = BufReader::new(File::open(path).with_context(|| unreadable(path))?);
    let count_boards = files::recount(export, &standings.board, &standings.terms)
        .context(path.display().to_string())?;
    let ranks = 0..count_boards.len().max(standings.entries.len());
    if let Some(at) = ranks
        .into_iter()
        .find(|&at| count_boards.get(at) != standings.entries.get(at))
    {
        let text =
            |line: Option<&Line>| printable(&serde_json::to_string(&line).unwrap_or_default());
        bail!(
            "the results do NOT give these standings. At rank {}:\n  certified {}\n  count_boards   {}",
            at + 1,
            text(standings.entries.get(at)),
            text(count_boards.get(at))
        );
    }
    println!("The results in {} give the same standings.", path.display());
    Ok(())
}
