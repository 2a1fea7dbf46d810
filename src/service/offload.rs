//! Keeps long work off the threads that answer requests and renew leases.

use super::{Error, Result};

/// Up to this, decoding takes less time than handing it to another thread.
pub const INLINE_BYTES: usize = 8 << 10;

/// Runs work on this many `bytes`.
pub async fn offload<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    if bytes <= INLINE_BYTES {
        return Ok(work());
    }
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|_| Error::Failed("working on the request failed: see the server's log".into()))
}
