//! Prometheus remote write, 1.0 and 2.0.
//!
//! A series is the sensor `instance/metric{label="value",…}`. Samples with the same time make one observation.

mod reader;
#[cfg(test)]
pub(super) mod tests;

use reader::Reader;

use super::Error;
use crate::observation::Batch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V1,
    V2,
}

impl Version {
    /// `None` for a type that is not remote write. The body cannot tell: 2.0 decodes as an empty 1.0 message.
    pub fn from_content_type(content_type: &str) -> Option<Self> {
        let mut parts = content_type.split(';').map(str::trim);
        parts.next().filter(|media| media.is_empty() || media.eq_ignore_ascii_case("application/x-protobuf"))?;
        let proto = parts.filter_map(|part| part.split_once('=')).find(|(key, _)| key.eq_ignore_ascii_case("proto"));
        match proto.map(|(_, message)| message.trim_matches('"')) {
            None | Some("prometheus.WriteRequest") => Some(Self::V1),
            Some("io.prometheus.write.v2.Request") => Some(Self::V2),
            Some(_) => None,
        }
    }
}

#[derive(Debug)]
pub struct Write {
    pub batch: Batch,
    /// For `X-Prometheus-Remote-Write-Samples-Written`. It counts buckets and end markers, so that the sender does
    /// not report them lost. Native histograms and exemplars are never written.
    pub samples: usize,
}

/// `body` is in snappy's block format, and may hold up to `max_bytes`.
pub fn parse(body: &[u8], version: Version, max_bytes: usize) -> Result<Write, Error> {
    Reader::read_request(&decompress(body, max_bytes)?, version)
}

/// As the body's first bytes claim. Decompressing holds it to that.
pub fn decompressed_bytes(body: &[u8]) -> Result<usize, Error> {
    snap::raw::decompress_len(body).map_err(not_snappy)
}

fn not_snappy(error: snap::Error) -> Error {
    Error::Malformed(format!("the body must be in snappy's block format ({error})"))
}

fn decompress(body: &[u8], max_bytes: usize) -> Result<Vec<u8>, Error> {
    match decompressed_bytes(body)? {
        bytes if bytes > max_bytes => {
            Err(Error::TooLarge(format!("the body holds {bytes} bytes when decompressed; the limit is {max_bytes}")))
        }
        _ => snap::raw::Decoder::new().decompress_vec(body).map_err(not_snappy),
    }
}
