//! Samples of many series, as observations.

use foldhash::HashMap;

use crate::observation::{Batch, NameId, Time};

/// The NaN that says that a series has ended.
pub const STALE_MARKER: u64 = 0x7ff0_0000_0000_0002;

pub struct Sample {
    pub time: Time,
    pub name: NameId,
    pub value: f64,
}

/// Order holds only within a series, and the detector wants it across them.
pub fn gather(batch: &mut Batch, mut samples: Vec<Sample>) {
    samples.sort_by_key(|sample| sample.time);
    batch.ended = ended(batch, &samples);
    samples.retain(|sample| sample.value.to_bits() != STALE_MARKER);
    for together in samples.chunk_by(|a, b| a.time == b.time) {
        for sample in together {
            // Infinity is an ordinary value to Prometheus, so it must not fail the request.
            batch.push(sample.name, if sample.value.is_finite() { sample.value } else { f64::NAN });
        }
        batch.finish(together[0].time.into());
    }
}

/// The series whose last sample is a marker. One series can appear many times in a request, under different ids.
fn ended(batch: &Batch, samples: &[Sample]) -> Vec<(NameId, Time)> {
    let mut ended = HashMap::default();
    for sample in samples {
        if sample.value.to_bits() == STALE_MARKER {
            ended.insert(batch.name(sample.name), (sample.name, sample.time));
        } else if !ended.is_empty() {
            ended.remove(batch.name(sample.name));
        }
    }
    let mut ended: Vec<_> = ended.into_values().collect();
    ended.sort_unstable_by_key(|(name, _)| name.0);
    ended
}
