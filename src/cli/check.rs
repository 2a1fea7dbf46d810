//! `onset check`: is this file a network or a config that a server would take, and does it say what was meant?

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::input::read_network;
use super::notify::notifiers;
use super::text::counted;
use crate::config::Config;
use crate::detector::{Detector, Limits};
use crate::network::{Definition, Printable};

#[derive(clap::Args)]
pub struct Args {
    /// Network files, TOML or JSON, and server configs
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    args.files.iter().try_for_each(|path| if Config::is_at(path) { check_config(path) } else { check_network(path) })
}

fn check_config(path: &Path) -> Result<()> {
    let config = Config::read(path)?;
    notifiers(&config).with_context(|| path.display().to_string())?;
    let Config { tokens, receivers, feeds, .. } = config;
    let parts = [(tokens.len(), "token"), (receivers.len(), "receiver"), (feeds.len(), "MQTT subscription")];
    let counts = parts.map(|(count, noun)| counted(count as u64, noun));
    Ok(writeln!(io::stdout(), "{}: the config is valid ({})", path.display(), counts.join(", "))?)
}

fn check_network(path: &Path) -> Result<()> {
    let network = read_network(path)?;
    let (description, doubts) = (describe(&network), doubts(&network));
    // Only building it shows whether its inference is possible, and within the limits.
    Detector::new(network, Limits::default(), 0).with_context(|| path.display().to_string())?;
    doubts.iter().for_each(|doubt| eprintln!("note: {}: {}", path.display(), Printable(doubt)));
    Ok(writeln!(io::stdout(), "{}: {description}", path.display())?)
}

fn describe(network: &Definition) -> String {
    let learned = network.sensors.values().filter(|sensor| sensor.is_learned()).count();
    let parts = [
        (network.nodes.len(), "node"),
        (learned, "learned sensor"),
        (network.sensors.len() - learned, "known sensor"),
        (network.dependencies().count(), "dependency link"),
        (network.groups.len(), "group"),
        (network.rules.len(), "rule"),
        (network.mutes.len(), "scheduled mute"),
    ];
    let counts = parts.into_iter().filter(|&(count, _)| count > 0).map(|(count, noun)| counted(count as u64, noun));
    let parts: Vec<_> = counts.chain(network.discovers().then(|| "discovers sensors".to_owned())).collect();
    format!("network {} is valid ({})", network.name, if parts.is_empty() { "empty".into() } else { parts.join(", ") })
}

/// What is allowed, but is more often a slip.
fn doubts(network: &Definition) -> Vec<String> {
    let mut doubts = Vec::new();
    let linked: BTreeSet<_> = network.dependencies().flat_map(<[_; 2]>::from).collect();
    if let Some(first) = network.nodes.keys().find(|node| !linked.is_empty() && !linked.contains(node.as_str())) {
        let count = counted((network.nodes.len() - linked.len()) as u64, "node");
        doubts.push(format!("depends_on leaves out {count}, such as `{first}`, whose alarms may join any incident"));
    }
    if network.discovers() {
        return doubts;
    }
    if network.rules.iter().any(|rule| !rule.ignore) {
        doubts.push("rules shape discovered sensors, so without discover = true they can only ignore".to_owned());
    }
    let inferred = network.transition.iter().flat_map(|transition| &transition.nodes);
    let watched: BTreeSet<_> = network.sensors.values().flat_map(|sensor| &sensor.nodes).chain(inferred).collect();
    if let Some(first) = network.nodes.keys().find(|node| !watched.contains(node)) {
        let count = counted((network.nodes.len() - watched.len()) as u64, "node");
        doubts.push(format!("no sensor watches {count}, such as `{first}`"));
    }
    doubts
}
