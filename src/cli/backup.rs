//! `onset backup` and `onset restore`.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::serve::DEFAULT_DATA;
use crate::store::sqlite::{self, Directory};

#[derive(clap::Args)]
pub struct Args {
    /// The backup
    file: PathBuf,
    /// The server's data directory
    #[arg(long, env = "ONSET_DATA", default_value = DEFAULT_DATA, value_name = "DIR")]
    data: PathBuf,
}

pub fn backup(Args { file, data }: Args) -> Result<()> {
    sqlite::backup(&data, &file)?;
    eprintln!("copied the store in {} to {}", data.display(), file.display());
    Ok(())
}

pub fn restore(Args { file, data }: Args) -> Result<()> {
    let directory = Directory::lock(&data).with_context(|| format!("cannot use {}", data.display()))?;
    sqlite::restore(&file, &directory)?;
    eprintln!("restored {} into {}", file.display(), data.display());
    Ok(())
}
