//! Making a single server's store the store of a new cluster.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::board::{Board, Work};
use super::lease::still_running;
use super::roster::NOBODY;
use crate::store::Store;
use crate::store::jetstream::JetStream;
use crate::store::sqlite::Sqlite;

/// If it is cut short, instances refuse to start until it has been run again.
pub async fn restore(from: &Sqlite, to: Arc<JetStream>, is_cursor: fn(&str) -> bool) -> Result<()> {
    let board = Board::new(to);
    board.connect().await?;
    if let Some(instance) = still_running(&board, |_| true).await? {
        bail!("the instance {instance:?} is running: stop every instance first");
    }
    board.read_claims().await?;
    let has_networks = board.roster().network_count() > 0;
    board.store.begin_import(has_networks).await?;
    board.store.import(from, is_cursor).await?;

    // An attempt that was cut short may have been of another backup.
    let leftovers: Vec<_> = board.roster().networks().map(|(name, _)| (name.clone(), None)).collect();
    let restored = from.networks().await?.into_iter().map(|name| (name, Some(NOBODY)));
    for (network, holder) in leftovers.into_iter().chain(restored) {
        let claim = board.roster().network(&network);
        board.assign(Work::Network(network), claim, holder).await?;
    }
    Ok(board.store.finish_import().await?)
}
