//! Keeps long work off the threads that answer requests and renew leases.
//!
//! Each thread keeps megabytes of the allocator's, so there must be few. Tokio's pool starts one whenever the others
//! have not woken yet, which in a burst of small jobs is hundreds. A fixed pool would let slow networks hold up the rest.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use super::request::{Error, Fault, Result};

/// Up to this, decoding takes less time than handing it to another thread.
pub const INLINE_BYTES: usize = 8 << 10;
/// Work that takes longer goes on, but gives its turn to the next, which gets another thread.
const TURN: Duration = Duration::from_millis(10);
/// Only if more jobs than this are slow at once must others wait for one to end.
const SLOW_JOBS: usize = 64;
/// The allocator keeps what a thread has freed for that thread. One that is idle for this long gives it back.
const IDLE: Duration = Duration::from_secs(1);

static POOL: LazyLock<Pool> = LazyLock::new(|| {
    let turns = 2 * thread::available_parallelism().map_or(1, usize::from);
    Pool { turns: Semaphore::new(turns), threads: Semaphore::new(turns + SLOW_JOBS), idle: Mutex::default() }
});

struct Pool {
    turns: Semaphore,
    threads: Semaphore,
    /// The last to finish is the first to be used.
    idle: Mutex<Vec<Worker>>,
}

type Job = Box<dyn FnOnce() + Send>;
type Worker = mpsc::Sender<Job>;

impl Pool {
    fn idle(&self) -> MutexGuard<'_, Vec<Worker>> {
        self.idle.lock().expect("nothing panics with it held")
    }
}

fn serve(jobs: &mpsc::Receiver<Job>) {
    let rest = |_| {
        mimalloc::collect(true);
        jobs.recv()
    };
    while let Ok(job) = jobs.recv_timeout(IDLE).or_else(rest) {
        job();
    }
}

/// Runs work on this many `bytes`.
pub async fn offload<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    if bytes <= INLINE_BYTES {
        return Ok(work());
    }
    in_turn(work).await.map_err(|_| Error::Failed("working on the request failed: see the server's log".into()))
}

/// Runs work on another thread.
pub(super) async fn in_turn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Fault> {
    let (turn, thread) = (POOL.turns.acquire().await, POOL.threads.acquire().await);
    let idle = POOL.idle().pop();
    let worker = idle.unwrap_or_else(|| {
        let (worker, jobs): (Worker, _) = mpsc::channel();
        thread::spawn(move || serve(&jobs));
        worker
    });
    let (reply, mut answer) = oneshot::channel();
    let _ = worker.clone().send(Box::new(move || {
        let outcome = catch_unwind(AssertUnwindSafe(work));
        POOL.idle().push(worker);
        drop(thread);
        let _ = outcome.map(|value| reply.send(value));
    }));
    let quick = timeout(TURN, &mut answer).await;
    drop(turn);
    match quick {
        Ok(outcome) => outcome,
        Err(_) => answer.await,
    }
    .map_err(|_| Fault::Panic)
}
