//! What one body may cost.

use super::Error;
use crate::observation::Batch;

/// Real payloads nest four or five deep.
pub(super) const MAX_NESTING: usize = 32;

/// Names repeat their series' key, so a batch can outgrow its body. Real ones do so up to 20 times.
const MAX_EXPANSION: usize = 64;
const ALWAYS_ALLOWED_BYTES: usize = 4 << 20;
const MAX_BATCH_BYTES: usize = 256 << 20;

/// The memory that the batch made of one body may take.
#[derive(Clone, Copy)]
pub(super) struct Budget(usize);

impl Budget {
    pub fn for_body(bytes: usize) -> Self {
        Self(bytes.saturating_mul(MAX_EXPANSION).clamp(ALWAYS_ALLOWED_BYTES, MAX_BATCH_BYTES))
    }

    #[inline]
    pub fn check(self, batch: &Batch) -> Result<(), Error> {
        if batch.bytes() <= self.0 { Ok(()) } else { Err(self.exceeded(batch)) }
    }

    #[cold]
    fn exceeded(self, batch: &Batch) -> Error {
        match batch.rejected.first() {
            Some(first) if batch.rejected.len() > batch.readings().len() => {
                Error::Malformed(format!("too much is wrong to list; the first fault is: {}", first.reason))
            }
            _ => Error::TooLarge(format!("the readings and their names take over {} MiB; send fewer", self.0 >> 20)),
        }
    }
}
