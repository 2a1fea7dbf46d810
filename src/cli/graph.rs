//! `onset graph`: a table of which node depends on which, as a network's definition.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::console::Console;
use super::input::{name_after, read_network};
use crate::formats::file::{Listener, read_dependencies};
use crate::network::Definition;

#[derive(clap::Args)]
pub struct Args {
    /// Two columns: a node, and one that it depends on
    #[arg(value_name = "TABLE")]
    table: PathBuf,
    /// Add the dependencies to this network. Without one, the network is named after the table
    #[arg(long, value_name = "FILE")]
    network: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let named = || Ok(Definition::named(&name_after(&args.table)));
    let mut definition = args.network.as_deref().map_or_else(named, read_network)?;
    add_dependencies(&mut definition, &args.table, Console::new(false))?;
    Ok(write!(io::stdout(), "{}", toml::to_string(&definition)?)?)
}

/// Declares the nodes that the table names, too.
pub fn add_dependencies(definition: &mut Definition, table: &Path, listener: Arc<dyn Listener>) -> Result<()> {
    for (node, depends_on) in read_dependencies(table, &listener)? {
        let listed = &mut definition.nodes.entry(node).or_default().depends_on;
        listed.extend(depends_on.clone());
        if let Some(node) = depends_on {
            definition.nodes.entry(node).or_default();
        }
    }
    for (name, node) in &mut definition.nodes {
        // Tracing shows services that call themselves.
        let mut seen = HashSet::from([name.clone()]);
        node.depends_on.retain(|other| seen.insert(other.clone()));
    }
    definition.validate().with_context(|| table.display().to_string())
}
