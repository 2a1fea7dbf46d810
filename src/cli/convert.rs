//! `onset convert`: shows what was understood of a file.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use super::console::Console;
use super::input::{FileFlags, Recording};
use super::outcomes::Outcomes;
use super::past::PastFlags;
use crate::formats::json;

#[derive(clap::Args)]
pub struct Args {
    /// CSV, .xlsx, Parquet, JSON, line protocol or OpenMetrics; - is standard input
    #[arg(required_unless_present = "prometheus", value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    flags: FileFlags,
    #[command(flatten)]
    past: PastFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let console = Console::new(!io::stdout().is_terminal());
    let recording = Recording::open(&args.files, args.past, args.flags.options(None), &console)?;
    let (mut outcomes, mut text) = (Outcomes::new(&recording.names, &console), Vec::new());
    for chunk in recording.chunks {
        let chunk = chunk?;
        outcomes.accepted += chunk.batch.readings().len() as u64;
        outcomes.reject(&chunk, &chunk.batch.rejected);
        text.clear();
        json::write(&chunk.batch, &mut text)?;
        io::stdout().write_all(&text)?;
    }
    outcomes.finish()
}
