//! Makes the weights of onset's learned sensor, from a simulator and any folders of labelled recordings.

mod boost;
mod descent;
mod examples;
mod fit;
mod labels;
mod recordings;
mod replay;
mod score;
mod simulate;
mod train;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Parser};

use crate::recordings::Set;
use crate::train::Effort;

const BUILT_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../src/sensor/learned/weights.bin");
const FOLDS: usize = 3;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Train the networks and the forest, and replace the weights that onset builds in
    Train {
        #[command(flatten)]
        data: Data,
        #[command(flatten)]
        effort: Effort,
        /// Write the weights here instead
        #[arg(long, default_value = BUILT_IN, hide_default_value = true)]
        out: PathBuf,
    },
    /// Run onset's detector, with the weights that it was built with, and score its pages against the labels
    Score(Data),
}

#[derive(Args)]
struct Data {
    /// Folders of labelled recordings, one for each source
    sets: Vec<PathBuf>,
    /// For cross-validation: `train` leaves out every third recording from this one on, and `score` takes only those
    #[arg(long, value_parser = clap::value_parser!(u8).range(..FOLDS as i64))]
    fold: Option<u8>,
}

impl Data {
    fn read(&self, held_out: bool) -> Result<Vec<Set>> {
        let is_taken = |index: usize| self.fold.is_none_or(|fold| (index % FOLDS == usize::from(fold)) == held_out);
        self.sets.iter().map(|folder| Set::read(folder, is_taken)).collect()
    }
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Train { data, effort, out } => {
            let judge = train::train(&data.read(false)?, &effort)?;
            std::fs::write(&out, judge.to_bytes()?).with_context(|| format!("cannot write {}", out.display()))
        }
        Command::Score(data) => score::print(&data.read(true)?),
    }
}
