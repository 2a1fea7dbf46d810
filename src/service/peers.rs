//! What a service needs of a cluster, and what a cluster needs of it. A single server uses none of this.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Reply, Request, Result, Service};
use crate::observation::Time;

/// The instances that share the networks, this one among them.
#[async_trait]
pub trait Peers: Send + Sync {
    /// Has the network's owner [`submit`](Service::submit) the request.
    async fn call(&self, network: &str, request: Request) -> Result<Reply>;

    async fn summaries(&self) -> Result<Vec<(String, String)>>;

    /// Since when this instance has been able to serve without a break. An error while it cannot.
    fn serving_since(&self) -> Result<Time>;
}

impl Service {
    pub fn join(&self, peers: Arc<dyn Peers>) {
        self.peers.get_or_init(|| peers);
    }

    /// Whether the network is owned here. One that turns out not to be defined is let go.
    pub fn has(&self, network: &str) -> bool {
        self.handles().contains_key(network)
    }

    /// Owns the network from now on. The future ends once it has been loaded, or has failed to be.
    pub fn take_on(self: &Arc<Self>, network: &str) -> impl Future<Output = ()> + use<> {
        let handle = self.adopt(network, usize::MAX).ok().and_then(|()| self.handles().get(network).cloned());
        let service = self.clone();
        async move {
            if let Some(handle) = handle {
                service.refresh_summary(&handle).await;
            }
        }
    }

    /// Lets the network finish its commit and write a snapshot, and forgets it. Says whether it was here.
    pub async fn release(&self, network: &str) -> bool {
        let Some(handle) = self.handles().get(network).cloned() else { return false };
        handle.stop.cancel();
        handle.forgotten.cancelled().await;
        true
    }

    /// Makes the process exit.
    pub fn fail(&self, cause: String) {
        self.fatal.send_replace(Some(cause));
    }

    pub(super) fn serving_since(&self) -> Result<Time> {
        self.peers.get().map_or(Ok(Time::MIN), |peers| peers.serving_since())
    }
}
