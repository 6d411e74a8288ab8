//! `grandstand init`: writes a configuration file to start from.

use std::{
    fs::OpenOptions,
    io::{ErrorKind, Write},
    path::PathBuf,
};

use anyhow::{Context, bail};

use super::config::DEFAULT_FILE;

pub const TEMPLATE: &str = include_str!("grandstand.toml");

#[derive(clap::Args)]
pub struct Options {
    /// The file to create.
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
}

pub fn run(Options { file }: &Options) -> anyhow::Result<()> {
    let name = file.display();
    let mut options = OpenOptions::new();
    // Passwords will go in it.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(file) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!("{name} already exists; name another file"),
        opened => {
            opened.and_then(|mut out| out.write_all(TEMPLATE.as_bytes())).context(format!("cannot write {name}"))?
        }
    }
    println!("Wrote {name}. Set redis and zset in it, then run: grandstand serve --config {name}");
    Ok(())
}
