//! Snapshots. A network pauses while its detector is encoded, and carries on while that is written and the log trimmed.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::fold::Fold;
use super::offload::in_turn;
use super::request::Fault;
use crate::store::{self, Log, Written};

/// With many networks the time allowed for a replay gives way, so that snapshots take no more than a sixth of the work.
const WORK_PER_SNAPSHOT: u32 = 5;
/// A log may grow to this, or to the size of a snapshot, however cheap it is to replay.
const LOG_BYTES: usize = 64 << 20;
/// Other networks' commits wait behind one chunk at most.
const CHUNK_BYTES: usize = 512 << 10;

/// One network's.
#[derive(Default)]
pub struct Snapshots {
    /// The newest that is known to be good.
    base: Base,
    stage: Stage,
}

/// The default is the empty state, before the first commit.
#[derive(Clone, Copy, Default)]
struct Base {
    position: u64,
    bytes: usize,
    cost: Duration,
}

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    /// With the snapshot's bytes. The task also gives the time that it took.
    Writing(AbortOnDropHandle<store::Result<(Written, Duration)>>, usize),
    Trimming(AbortOnDropHandle<store::Result<()>>),
}

/// The memory for chunks that wait to be written, which all networks share.
pub struct Spool {
    chunks: Arc<Semaphore>,
    largest_share: usize,
}

impl Spool {
    pub fn new(bytes: usize) -> Self {
        let largest_share = (bytes / 2 / CHUNK_BYTES).clamp(1, 1 << 20);
        Self { chunks: Arc::new(Semaphore::new(2 * largest_share)), largest_share }
    }

    pub fn try_share(&self, fold: &Fold) -> Option<OwnedSemaphorePermit> {
        self.chunks.clone().try_acquire_many_owned(self.chunks_for(fold)).ok()
    }

    pub async fn share(&self, fold: &Fold) -> OwnedSemaphorePermit {
        self.chunks.clone().acquire_many_owned(self.chunks_for(fold)).await.expect("it is never closed")
    }

    fn chunks_for(&self, fold: &Fold) -> u32 {
        (fold.bytes() / CHUNK_BYTES + 1).min(self.largest_share) as u32
    }
}

impl Snapshots {
    /// Loads the newest one that can be read into the fold.
    pub async fn load(log: &dyn Log, name: &str, mut fold: Fold) -> Result<(Self, Fold), Fault> {
        for position in log.snapshots().await? {
            let (started, loaded) = (Instant::now(), log.snapshot(position).await);
            let bytes;
            (bytes, fold) =
                in_turn(move || (loaded.and_then(|bytes| fold.load(&bytes).map(|()| bytes.len())), fold)).await?;
            match bytes {
                Ok(bytes) => {
                    let base = Base { position, bytes, cost: started.elapsed() };
                    return Ok((Self { base, stage: Stage::Idle }, fold));
                }
                Err(store::Error::Damaged(cause) | store::Error::Unreadable(cause)) => {
                    tracing::warn!(network = name, position, cause, "a snapshot is damaged: replaying from before it");
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok((Self::default(), fold))
    }

    /// Of the newest.
    pub fn position(&self) -> u64 {
        self.base.position
    }

    /// `networks` share the time that a restart may take.
    pub fn is_due(&self, fold: &Fold, log: &dyn Log, replay_time: Duration, networks: usize) -> bool {
        let share = replay_time / networks.max(1) as u32;
        let allowed = share.max(WORK_PER_SNAPSHOT * self.base.cost).min(replay_time.max(self.base.cost));
        let is_long =
            fold.replay_time + log.fetch_time() > allowed || fold.replay_bytes > LOG_BYTES.max(self.base.bytes);
        matches!(self.stage, Stage::Idle) && (is_long || fold.is_converted())
    }

    /// Gives the fold back once it is encoded. That waits for the store only if it outgrows its `share` of the spool.
    pub async fn begin(&mut self, mut fold: Fold, log: &dyn Log, share: OwnedSemaphorePermit) -> Result<Fold, Fault> {
        // A damaged snapshot is not written over: a crash would leave a mixture of the two.
        let position = log.position();
        if fold.detector.is_none() || position == self.base.position || log.snapshots().await?.contains(&position) {
            return Ok(fold);
        }
        let (started, (sender, mut chunks)) = (Instant::now(), mpsc::channel(share.num_permits()));
        let write =
            log.begin_snapshot(stream::poll_fn(move |context| chunks.poll_recv(context)).boxed(), fold.bytes()).await?;
        let writing = AbortOnDropHandle::new(tokio::spawn(async move {
            let _share = share;
            Ok((write.await?, started.elapsed()))
        }));
        let encode = move || {
            let mut chunks = Chunks { sender, bytes: 0 };
            let encoded = fold.save(BufWriter::with_capacity(CHUNK_BYTES, &mut chunks));
            (fold, encoded.map(|()| chunks.bytes))
        };
        match in_turn(encode).await? {
            (fold, Ok(bytes)) => {
                self.stage = Stage::Writing(writing, bytes);
                Ok(fold)
            }
            (_, Err(error)) => {
                // If the store stopped taking chunks, it has the better reason.
                writing.await??;
                Err(store::Error::Unavailable(format!("cannot encode a snapshot: {error}")).into())
            }
        }
    }

    /// Whether [`advance`](Self::advance) has something to do, and need not wait.
    pub fn can_advance(&self) -> bool {
        match &self.stage {
            Stage::Idle => false,
            Stage::Writing(task, _) => task.is_finished(),
            Stage::Trimming(task) => task.is_finished(),
        }
    }

    pub async fn advance(&mut self, log: &mut dyn Log) -> Result<(), Fault> {
        match std::mem::take(&mut self.stage) {
            Stage::Idle => {}
            Stage::Writing(task, bytes) => {
                let (written, cost) = task.await??;
                let base = Base { position: written.position, bytes, cost };
                let trim = log.finish_snapshot(written, self.base.position).await?;
                *self = Self { base, stage: Stage::Trimming(AbortOnDropHandle::new(tokio::spawn(trim))) };
            }
            Stage::Trimming(task) => task.await??,
        }
        Ok(())
    }

    pub async fn finish(&mut self, log: &mut dyn Log) -> Result<(), Fault> {
        while !matches!(self.stage, Stage::Idle) {
            self.advance(log).await?;
        }
        Ok(())
    }
}

struct Chunks {
    sender: mpsc::Sender<Vec<u8>>,
    bytes: usize,
}

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        self.sender.blocking_send(chunk.into()).map_err(|_| io::ErrorKind::BrokenPipe)?;
        self.bytes += chunk.len();
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
