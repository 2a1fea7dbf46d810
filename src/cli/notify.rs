//! `onset notify --test`: do messages reach the receivers that a config names?

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use futures_util::future::join_all;

use super::serve::DEFAULT_LISTEN;
use super::text::counted;
use crate::config::Config;
use crate::notify::{Counters, Notifier};

#[derive(clap::Args)]
pub struct Args {
    /// Send a trial message to each receiver, whatever its filters
    #[arg(long, required = true)]
    test: bool,
    /// The server's config
    #[arg(long, env = "ONSET_CONFIG", value_name = "FILE")]
    config: PathBuf,
}

/// Outside a server, with links to where one listens by default.
pub fn notifiers(config: &Config) -> Result<Vec<Notifier>> {
    Notifier::all(config, &format!("http://{DEFAULT_LISTEN}"), &Counters::default())
}

pub fn run(args: Args) -> Result<()> {
    let config = Config::read(&args.config)?;
    ensure!(!config.receivers.is_empty(), "{} has no [[notify]]", args.config.display());
    let notifiers = notifiers(&config)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcomes = runtime.block_on(join_all(notifiers.iter().map(Notifier::test)));
    for (notifier, outcome) in notifiers.iter().zip(&outcomes) {
        match outcome {
            Ok(()) => writeln!(io::stdout(), "{}: sent", notifier.name())?,
            Err(error) => writeln!(io::stdout(), "{}: failed: {error:#}", notifier.name())?,
        }
    }
    let failures = outcomes.iter().filter(|outcome| outcome.is_err()).count();
    ensure!(failures == 0, "{} did not take the message", counted(failures as u64, "receiver"));
    Ok(())
}
