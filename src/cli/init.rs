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
    let month = jiff::Timestamp::now().strftime("%Y-%m").to_string();
    let mut text = include_str!("grandstand.toml")
        .replace("{month}", &month)
        .replace("{key}", &crate::certificate::Key::generate()?);
    // Each placeholder gets a different secret.
    while text.contains("{secret}") {
        text = text.replacen("{secret}", &random_text()?, 1);
    }
    Ok(text)
}

#[derive(clap::Args)]
pub struct Options {
    /// The file to create.
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
}

/// Creates a file that only its owner can read. It fails if the file exists.
pub fn create_private(file: &Path) -> anyhow::Result<File> {
    let name = file.display();
    let mut options = OpenOptions::new();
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
    let name = file.display();
    let settings = fresh_settings()?;
    create_private(file)?
        .write_all(settings.as_bytes())
        .context(format!("cannot write {name}"))?;
    println!("Wrote {name}. Describe your board in it, then run: grandstand serve --config {name}");
    Ok(())
}
