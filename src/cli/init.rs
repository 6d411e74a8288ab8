//! `grandstand init`: writes a configuration file to start from.

use std::{
    fs::{File, OpenOptions},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};

use super::config::DEFAULT_FILE;

pub fn random_text() -> anyhow::Result<String> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes)
        .ok()
        .context("the system gives no random numbers")?;
    Ok(data_encoding::HEXLOWER.encode(&bytes))
}

pub fn fresh_settings() -> anyhow::Result<String> {
    let template = include_str!("grandstand.toml").replace(
        "{month}",
        &jiff::Timestamp::now().strftime("%Y-%m").to_string(),
    );
    (0..3).try_fold(
        template.replace("{key}", &crate::certificate::Key::generate()?),
        |text, _| Ok(text.replacen("{secret}", &random_text()?, 1)),
    )
}

#[derive(clap::Args)]
pub struct Options {
    /// The file to create.
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
}

/// For a file that holds secrets. It never replaces one.
pub fn create_private(file: &Path) -> anyhow::Result<File> {
    let (name, mut options) = (file.display(), OpenOptions::new());
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(file) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{name} already exists; name another file")
        }
        opened => opened.context(format!("cannot write {name}")),
    }
}

pub fn run(Options { file }: &Options) -> anyhow::Result<()> {
    let (name, settings) = (file.display(), fresh_settings()?);
    create_private(file)?
        .write_all(settings.as_bytes())
        .context(format!("cannot write {name}"))?;
    println!("Wrote {name}. Describe your board in it, then run: grandstand serve --config {name}");
    Ok(())
}
