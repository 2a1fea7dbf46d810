//! `onset backup` and `onset restore`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::nats;
use super::serve::DEFAULT_DATA;
use crate::store::sqlite::{self, DATABASE, Directory, Sqlite};
use crate::{cluster, mqtt};

#[derive(clap::Args)]
pub struct Args {
    /// The backup
    file: PathBuf,
    /// The server's data directory
    #[arg(long, env = "ONSET_DATA", default_value = DEFAULT_DATA, value_name = "DIR")]
    data: PathBuf,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    #[command(flatten)]
    files: Args,
    #[command(flatten)]
    nats: nats::Args,
}

pub fn backup(Args { file, data }: Args) -> Result<()> {
    sqlite::backup(&data, &file)?;
    eprintln!("copied the store in {} to {}", data.display(), file.display());
    Ok(())
}

pub fn restore(RestoreArgs { files: Args { file, data }, nats }: RestoreArgs) -> Result<()> {
    let Some(store) = nats.store()? else {
        restore_into(&data, &file)?;
        eprintln!("restored {} into {}", file.display(), data.display());
        return Ok(());
    };
    // By way of a directory, which checks the backup and leaves it as it is.
    let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
    let directory = restore_into(scratch.path(), &file)?;
    let backup = Sqlite::open(&directory.join(DATABASE))?;
    let is_cursor = |bookmark: &str| !mqtt::is_client_id(bookmark);
    tokio::runtime::Runtime::new()?.block_on(cluster::restore(&backup, store, is_cursor))?;
    eprintln!("restored {} into the cluster", file.display());
    Ok(())
}

fn restore_into(data: &Path, file: &Path) -> Result<Directory> {
    let directory = Directory::lock(data).with_context(|| format!("cannot use {}", data.display()))?;
    sqlite::restore(file, &directory).map(|()| directory)
}
