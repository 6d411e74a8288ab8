//! `grandstand init`: writes a configuration file to start from.

use std::{
    fs::OpenOptions,
    io::{ErrorKind, Write},
    path::PathBuf,
};

use anyhow::{Context, bail};

use super::config::DEFAULT_FILE;

pub fn random_text() -> anyhow::Result<String> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).ok().context("the system gives no random numbers")?;
    Ok(data_encoding::HEXLOWER.encode(&bytes))
}

pub fn fresh_settings() -> anyhow::Result<String> {
    let template = include_str!("grandstand.toml");
    Ok(template.replacen("{secret}", &random_text()?, 1).replacen("{secret}", &random_text()?, 1))
}

#[derive(clap::Args)]
pub struct Options {
    /// The file to create.
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
}

pub fn run(Options { file }: &Options) -> anyhow::Result<()> {
    let (name, settings) = (file.display(), fresh_settings()?);
    let mut options = OpenOptions::new();
    // It holds secrets.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(file) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!("{name} already exists; name another file"),
        opened => {
            opened.and_then(|mut out| out.write_all(settings.as_bytes())).context(format!("cannot write {name}"))?
        }
    }
    println!("Wrote {name}. Set redis and zset in it, then run: grandstand serve --config {name}");
    Ok(())
}
