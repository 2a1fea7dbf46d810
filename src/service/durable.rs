//! A fold together with its log: recovery, commits and snapshots.

use std::io::{self, BufWriter, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::task::{JoinError, spawn_blocking};

use super::fold::Fold;
use crate::detector::{Detector, Limits};
use crate::store::{self, Log, Store};

/// With many networks the time allowed for a replay gives way, so that snapshots take no more than a sixth of the work.
const WORK_PER_SNAPSHOT: u32 = 5;
/// A log may grow to this, or to the size of a snapshot, however cheap it is to replay.
const LOG_BYTES: usize = 64 << 20;
/// Other networks' commits wait behind one chunk at most.
const CHUNK_BYTES: usize = 512 << 10;

/// Why a network's state in memory can no longer be trusted.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Store(#[from] store::Error),
    /// The log has the panic's own message.
    #[error("its detector failed")]
    Panic,
}

impl From<JoinError> for Fault {
    fn from(_: JoinError) -> Self {
        Self::Panic
    }
}

/// Each step takes it by value, so that a fault drops it and the next request reloads from the store.
pub struct Durable {
    pub fold: Fold,
    pub log: Box<dyn Log>,
    /// The newest snapshot that is known to be good.
    base: Base,
}

/// The default is the empty state, before the first commit.
#[derive(Clone, Copy, Default)]
struct Base {
    position: u64,
    bytes: usize,
    cost: Duration,
}

impl Durable {
    pub async fn load(store: &dyn Store, name: &str, limits: Limits) -> Result<Box<Self>, Fault> {
        let log = store.open(name).await?;
        let (detector, base) = newest_good_snapshot(&*log, name).await?;
        let fold = Fold::new(name, detector, limits, log.alarms_before());
        let (mut this, mut position) = (Box::new(Self { fold, log, base }), base.position);
        loop {
            let commits = this.log.commits(position).await?;
            let Some(&(last, _)) = commits.last() else { break };
            let replayed;
            (this, replayed) = this.work(move |fold| commits.iter().try_for_each(|(_, c)| fold.replay(c))).await?;
            replayed?;
            position = last;
        }
        this.fold.resume(store::now());
        Ok(this)
    }

    /// Runs the detector away from the threads that answer requests.
    pub async fn work<T: Send + 'static>(
        mut self: Box<Self>,
        work: impl FnOnce(&mut Fold) -> T + Send + 'static,
    ) -> Result<(Box<Self>, T), Fault> {
        let done = spawn_blocking(move || {
            let value = work(&mut self.fold);
            (self, value)
        });
        Ok(done.await?)
    }

    /// As [`work`](Self::work), on this thread, for what takes less time than handing it to another.
    pub fn work_here<T>(mut self: Box<Self>, work: impl FnOnce(&mut Fold) -> T) -> Result<(Box<Self>, T), Fault> {
        let value = catch_unwind(AssertUnwindSafe(|| work(&mut self.fold))).map_err(|_| Fault::Panic)?;
        Ok((self, value))
    }

    /// `networks` share the time that a restart may take.
    pub fn snapshot_is_due(&self, replay_time: Duration, networks: usize) -> bool {
        let share = replay_time / networks.max(1) as u32;
        let allowed = share.max(WORK_PER_SNAPSHOT * self.base.cost).min(replay_time.max(self.base.cost));
        self.fold.replay_time + self.log.fetch_time() > allowed
            || self.fold.replay_bytes > LOG_BYTES.max(self.base.bytes)
    }

    /// Streams the detector into the store, holding only a few chunks of it at a time.
    pub async fn snapshot(self: Box<Self>) -> Result<Box<Self>, Fault> {
        let Self { mut fold, mut log, base } = *self;
        // A damaged snapshot is not written over: a crash would leave a mixture of the two.
        let position = log.position();
        if fold.detector.is_none() || position == base.position || log.snapshots().await?.contains(&position) {
            return Ok(Box::new(Self { fold, log, base }));
        }
        let (started, (sender, mut chunks)) = (Instant::now(), mpsc::channel(2));
        let encoding = spawn_blocking(move || {
            let writer = BufWriter::with_capacity(CHUNK_BYTES, Chunks(sender));
            let encoded = postcard::to_io(fold.detector.as_ref().expect("checked above"), writer).map(drop);
            (fold.replay_time, fold.replay_bytes) = (Duration::ZERO, 0);
            (fold, encoded)
        });
        let (mut count, mut bytes) = (0, 0);
        while let Some(chunk) = chunks.recv().await {
            bytes += chunk.len();
            log.write_chunk(count, chunk).await?;
            count += 1;
        }
        let (fold, encoded) = encoding.await?;
        encoded.map_err(|error| store::Error::Unavailable(format!("cannot encode a snapshot: {error}")))?;
        log.finish_snapshot(count, base.position).await?;
        let base = Base { position, bytes, cost: started.elapsed() };
        Ok(Box::new(Self { fold, log, base }))
    }
}

async fn newest_good_snapshot(log: &dyn Log, name: &str) -> Result<(Option<Detector>, Base), Fault> {
    for position in log.snapshots().await? {
        let started = Instant::now();
        let cause = match log.snapshot(position).await {
            Ok(snapshot) => {
                let bytes = snapshot.len();
                match spawn_blocking(move || postcard::from_bytes(&snapshot)).await? {
                    Ok(detector) => return Ok((Some(detector), Base { position, bytes, cost: started.elapsed() })),
                    Err(error) => error.to_string(),
                }
            }
            Err(store::Error::Damaged(cause)) => cause,
            Err(error) => return Err(error.into()),
        };
        tracing::warn!(network = name, position, cause, "a snapshot is damaged: replaying from before it");
    }
    Ok((None, Base::default()))
}

struct Chunks(mpsc::Sender<Vec<u8>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        self.0.blocking_send(chunk.into()).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
