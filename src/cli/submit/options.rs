//! The flags of `grandstand submit`. Their comments are the text of `--help`.

use std::path::PathBuf;

use jiff::tz::TimeZone;
use url::Url;

use crate::{board::BoardId, leaderboard::files::sheet::DecimalMark};

#[derive(clap::Args)]
pub struct Options {
    /// The file with the board and signing_keys [default: grandstand.toml, if there is one]
    #[arg(long, value_name = "FILE", env = "GRANDSTAND_CONFIG")]
    pub(super) config: Option<PathBuf>,
    #[arg(long, value_name = "GAME/MODE")]
    pub(super) board: BoardId,
    /// Where results are taken [default: the file's listen]
    #[arg(long)]
    pub(super) url: Option<Url>,
    /// The id of the signing key [default: the last that the board allows]
    #[arg(long, value_name = "ID")]
    pub(super) key: Option<String>,
    /// Send each result when its match ends, at this many times the real speed
    #[arg(long, value_name = "N", conflicts_with = "replace")]
    pub(super) speed: Option<f64>,
    /// Make the board equal to the file: correct what differs, and void what it lacks. Needs admin_token.
    #[arg(long)]
    pub(super) replace: bool,
    /// The season that --replace makes equal to it [default: those of the rows' times]
    #[arg(long, value_name = "ID", requires = "replace")]
    pub(super) season: Option<String>,
    /// Count rows that have no match_id apart from equal ones in other files; --replace then voids only this round's
    #[arg(long, value_name = "NAME")]
    pub(super) round: Option<String>,
    /// Where --replace finds /admin [default: the file's admin_listen]
    #[arg(long, value_name = "URL", requires = "replace")]
    pub(super) admin_url: Option<Url>,
    /// Only check the file; with --replace, also say what would change
    #[arg(long)]
    pub(super) dry_run: bool,
    /// What comes before a score's decimals, point or comma, where the file leaves it open
    #[arg(long, value_name = "MARK")]
    pub(super) decimal_mark: Option<DecimalMark>,
    /// The zone of times that have no offset, such as UTC or Asia/Seoul
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get)]
    pub(super) timezone: Option<TimeZone>,
    /// CSV with the columns player_id and score, or JSON Lines
    #[arg(value_name = "RESULTS")]
    pub(super) file: PathBuf,
}
