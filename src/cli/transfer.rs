//! `grandstand export` and `grandstand import`.

use std::{
    fs::File,
    io::{BufReader, BufWriter},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, ensure};

use super::{
    config::{LedgerFlags, LedgerPlace, Settings},
    init::create_private,
    leaderboards::{LEDGER_FILE, open_ledger, open_ledger_to_read},
};
use crate::{
    board::Definition,
    board::{BoardId, SeasonId},
    leaderboard::{
        Leaderboard,
        files::{self, OneSeason},
    },
    store::ranking::MemoryRankings,
};

#[derive(clap::Args)]
pub struct Options {
    /// The configuration file [default: grandstand.toml, if there is one]
    #[arg(long, value_name = "FILE", env = "GRANDSTAND_CONFIG")]
    config: Option<PathBuf>,
    #[command(flatten)]
    ledger: LedgerFlags,
    /// The ledger as JSON Lines
    file: PathBuf,
}

#[derive(clap::Args)]
pub struct ExportOptions {
    #[command(flatten)]
    options: Options,
    /// With --season: the board
    #[arg(long, value_name = "GAME/MODE", requires = "season")]
    board: Option<BoardId>,
    /// Write only this closed season, in a form that can be published
    #[arg(long, value_name = "ID", requires = "board")]
    season: Option<SeasonId>,
}

#[derive(clap::Args)]
pub struct ImportOptions {
    #[command(flatten)]
    options: Options,
    /// Take only this board; may be repeated [default: all in the file]
    #[arg(long, value_name = "GAME/MODE")]
    board: Vec<BoardId>,
}

pub async fn export(
    ExportOptions {
        options: Options {
            config,
            ledger,
            file,
        },
        board,
        season,
    }: ExportOptions,
) -> anyhow::Result<()> {
    let settings = Settings::read(config)?;
    let find = |(id, season): (BoardId, SeasonId)| {
        let board = settings
            .file
            .board
            .iter()
            .find(|board| board.id == id)
            .with_context(|| format!("the settings have no board {id}"))?;
        let rules = Definition::new(board.clone())?.rules();
        let season = rules
            .find_season(&season)
            .with_context(|| format!("board {id} has no season {season}"))?;
        anyhow::Ok(OneSeason {
            board: id,
            rules,
            season,
        })
    };
    let only = board.zip(season).map(find).transpose()?;
    let place = ledger.place(&settings.file, &settings.folder)?;
    if let LedgerPlace::Folder(folder) = &place {
        ensure!(
            folder.join(LEDGER_FILE).exists(),
            "there is no ledger in {}; name it with --config, --data or --postgres",
            folder.display()
        );
    }
    // The system's own temporary folder may be too small for a copy of the ledger.
    let beside_the_file = file.parent().unwrap_or(Path::new("."));
    let scratch = tempfile::Builder::new()
        .prefix(".grandstand-export")
        .tempdir_in(beside_the_file);
    let scratch = scratch.with_context(|| format!("cannot write {}", file.display()))?;
    let ledger = open_ledger_to_read(&place, scratch.path()).await?;
    let out = create_private(&file)?;
    let written = async {
        let counts = files::export(&ledger, only.as_ref(), BufWriter::new(&out)).await?;
        ensure!(
            only.is_none() || !counts.is_empty(),
            "that board has no results"
        );
        out.sync_all()?;
        anyhow::Ok(counts)
    };
    let counts = written
        .await
        .inspect_err(|_| drop(std::fs::remove_file(&file)))
        .with_context(|| format!("cannot write {}", file.display()))?;
    counts
        .iter()
        .for_each(|(board, results)| println!("{board}: {results} results"));
    println!("Wrote {}.", file.display());
    Ok(())
}

pub async fn import(
    ImportOptions {
        options: Options {
            config,
            ledger,
            file,
        },
        board: only,
    }: ImportOptions,
) -> anyhow::Result<()> {
    let (settings, name) = (Settings::read(config)?, file.display().to_string());
    let read = || {
        File::open(&file)
            .map(BufReader::new)
            .with_context(|| format!("cannot read {name}"))
    };
    let (first_reading, ledger) = (
        read()?,
        open_ledger(&ledger.place(&settings.file, &settings.folder)?).await?,
    );
    let boards = settings.file.board.iter().cloned().map(Definition::new);
    let mut boards: Vec<_> = boards.collect::<Result<_, _>>()?;
    boards.retain(|board| board.has_ledger() && (only.is_empty() || only.contains(&board.id)));
    // Publishers build the real rankings.
    let leaderboard = |board: &Definition| {
        let rankings = Arc::new(MemoryRankings::default());
        Arc::new(Leaderboard::new(
            board.id.clone(),
            board.rules(),
            ledger.clone(),
            rankings,
        ))
    };
    let leaderboards: Vec<_> = boards.iter().map(leaderboard).collect();

    let (known, unknown) = files::check_import(first_reading, &leaderboards)
        .await
        .context(name.clone())?;
    if let Some(id) = if only.is_empty() {
        unknown.first()
    } else {
        only.iter().find(|id| !known.contains(id))
    } {
        anyhow::bail!(
            "board {id} must be both in {name} and, with no zset, in the settings; --board picks some boards only"
        );
    }
    let report = |board: &BoardId,
                  files::Imported {
                      results,
                      in_no_season,
                  }| {
        println!("{board}: {results} results");
        if in_no_season > 0 {
            println!("  {in_no_season} of them are in none of its seasons, and so on no board.");
        }
    };
    files::import(read()?, &leaderboards, report)
        .await
        .context(name)
}
