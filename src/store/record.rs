//! The stored form of commits and snapshot chunks, apart from any wire format.

use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::detector::Alarm;

/// Raise this, and migrate, whenever a log entry or the detector's state changes shape.
pub const FORMAT: u32 = 1;

/// Inputs, and what they caused.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    /// Log entries, encoded end to end.
    pub entries: Vec<u8>,
    pub events: Vec<Alarm>,
    /// Alarm ids, each with the JSON of its finished excerpt.
    pub excerpts: Vec<(String, String)>,
}

/// Follows the entries in a record, so that sealing a large commit copies nothing.
#[derive(Serialize, Deserialize)]
struct Outcome {
    events: Vec<Alarm>,
    excerpts: Vec<(String, String)>,
}

impl Commit {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.events.is_empty() && self.excerpts.is_empty()
    }

    /// Entries, the outcome as JSON, and the outcome's length, sealed.
    pub fn into_record(self) -> Vec<u8> {
        let Self { entries: mut record, events, excerpts } = self;
        let start = record.len();
        if !(events.is_empty() && excerpts.is_empty()) {
            serde_json::to_writer(&mut record, &Outcome { events, excerpts }).expect("alarms are plain data");
        }
        let length = (record.len() - start) as u32;
        record.extend(length.to_le_bytes());
        seal(record)
    }

    pub fn from_record(record: &[u8]) -> Result<Self> {
        let (body, length) = split_number(unseal(record)?)?;
        let start = body.len().checked_sub(length as usize).ok_or_else(cut_short)?;
        let (entries, outcome) = body.split_at(start);
        let entries = entries.to_vec();
        if outcome.is_empty() {
            return Ok(Self { entries, ..Self::default() });
        }
        let Outcome { events, excerpts } = serde_json::from_slice(outcome)
            .map_err(|error| Error::Damaged(format!("a commit's events cannot be read: {error}")))?;
        Ok(Self { entries, events, excerpts })
    }
}

/// Appends the format and a checksum.
pub fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(FORMAT.to_le_bytes());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

pub fn unseal(sealed: &[u8]) -> Result<&[u8]> {
    let (checked, checksum) = split_number(sealed)?;
    if crc32fast::hash(checked) != checksum {
        return Err(Error::Damaged("a record does not match its checksum".into()));
    }
    match split_number(checked)? {
        (bytes, FORMAT) => Ok(bytes),
        (_, format) => Err(Error::Newer(format)),
    }
}

fn split_number(bytes: &[u8]) -> Result<(&[u8], u32)> {
    bytes.split_last_chunk().map(|(rest, number)| (rest, u32::from_le_bytes(*number))).ok_or_else(cut_short)
}

fn cut_short() -> Error {
    Error::Damaged("a record is cut short".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record() -> Vec<u8> {
        Commit { entries: vec![1, 2, 3], events: Vec::new(), excerpts: vec![("a-1".into(), "{}".into())] }.into_record()
    }

    #[test]
    fn a_commit_round_trips() {
        let commit = Commit::from_record(&record()).unwrap();
        assert_eq!((commit.entries, commit.excerpts), (vec![1, 2, 3], vec![("a-1".into(), "{}".into())]));
    }

    #[test]
    fn any_flipped_byte_or_cut_is_noticed() {
        let record = record();
        for i in 0..record.len() {
            let mut flipped = record.clone();
            flipped[i] ^= 0x10;
            assert!(matches!(Commit::from_record(&flipped), Err(Error::Damaged(_))), "byte {i}");
            assert!(matches!(Commit::from_record(&record[..i]), Err(Error::Damaged(_))), "cut at {i}");
        }
    }

    #[test]
    fn a_newer_format_is_refused() {
        let mut bytes = (FORMAT + 1).to_le_bytes().to_vec();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        assert!(matches!(unseal(&bytes), Err(Error::Newer(format)) if format == FORMAT + 1));
    }
}
