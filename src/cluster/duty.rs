//! Work that one instance at a time must do.

use std::sync::Arc;

use super::Cluster;
use super::board::Work;
use super::tenure::Tenure;

impl Cluster {
    /// Runs `work` whenever this instance has the duty, which goes to the first to find it free.
    /// It is dropped when the lease lapses, before another instance can begin.
    pub async fn alone<F: Future>(&self, duty: &str, work: impl Fn() -> F) -> ! {
        let board = &self.instance.board;
        let attempt = async |tenure: Arc<Tenure>| {
            let claim = board.roster().duty(duty);
            if claim.holder == Some(tenure.term) {
                tracing::info!(duty, "this instance has the duty");
                let _ = tenure.while_trusted(work()).await;
            } else if claim.holder.is_none_or(|holder| board.roster().has_ended(holder)) {
                let _ = tenure.while_trusted(board.assign(Work::Duty(duty.into()), claim, Some(tenure.term))).await;
            }
        };
        let mut changes = board.roster.subscribe();
        loop {
            if let Ok(tenure) = self.tenure() {
                attempt(tenure).await;
            }
            let _ = changes.changed().await;
        }
    }

    /// Runs `work` whenever this instance owns the network, which has an owner even before it is defined.
    pub async fn while_owning<F: Future>(&self, network: &str, work: impl Fn() -> F) -> ! {
        self.instance.wanted().insert(network.into());
        let mut changes = self.instance.board.roster.subscribe();
        loop {
            if let Ok(tenure) = self.tenure()
                && tenure.holder(network, true).await.is_ok()
                && let Some(holding) = tenure.take(network)
            {
                let _ = tenure.while_trusted(holding.closed.run_until_cancelled(work())).await;
            }
            let _ = changes.changed().await;
        }
    }
}
