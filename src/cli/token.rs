//! `grandstand token`: prints a token for a player or an overlay.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;

use super::config;
use crate::{
    gateway::clock,
    token::{Holder, Role, issue},
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("holder").required(true).args(["player", "overlay"]))]
pub struct Options {
    /// The file with token_secret, unless GRANDSTAND_TOKEN_SECRET is set [default: grandstand.toml]
    #[arg(long, value_name = "FILE", env = "GRANDSTAND_CONFIG")]
    config: Option<PathBuf>,
    /// For this player, whose own rank and "around me" are then never shed
    #[arg(long, value_name = "ID")]
    player: Option<String>,
    /// For a stream overlay, which is never shed and is sent to first
    #[arg(long)]
    overlay: bool,
    /// How long it lasts [default: 1day for a player, 30days for an overlay]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    expires: Option<Duration>,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    let secret = config::Settings::read(options.config)?.token_secret()?;
    let secret = secret.context(
        "token_secret is not set; give --config a file that has it, as `grandstand init` writes",
    )?;
    let (holder, days) = match options.player {
        Some(subject) => (
            Holder {
                role: Role::Player,
                subject,
            },
            1,
        ),
        None => (Holder::new_overlay(), 30),
    };
    let lifetime = options.expires.unwrap_or(Duration::from_hours(24 * days));
    println!(
        "{}",
        issue(
            &secret,
            holder,
            lifetime.as_secs().saturating_add(clock::unix_ms() / 1000)
        )?
    );
    Ok(())
}
