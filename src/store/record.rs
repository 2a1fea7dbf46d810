//! The envelope of every stored record, and the stored form of commits and events.
//!
//! An envelope is a checksum and the format of the onset that wrote it. What it holds has a version of its own, or is
//! JSON, so most changes to a payload need no new format.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Error, Result, Subject, format1};
use crate::detector::{Alarm, Incident};

/// Raise this when an earlier onset could no longer use the store. It then refuses to, and changes nothing.
pub const FORMAT: u32 = 2;
/// Encoding this many takes less time than handing them to another thread.
const FEW_EVENTS: usize = 32;

/// What an envelope holds.
#[derive(Clone, Copy)]
pub struct Unsealed<'a> {
    pub format: u32,
    pub bytes: &'a [u8],
}

/// Inputs, and what they caused.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Commit {
    /// Log entries, encoded end to end.
    pub entries: Vec<u8>,
    /// Of that encoding.
    pub version: u32,
    pub events: Vec<Subject>,
    /// Alarm ids, each with the JSON of its finished excerpt.
    pub excerpts: Vec<(String, String)>,
}

/// Follows the entries in a record, so that sealing a large commit copies nothing.
#[derive(Serialize, Deserialize)]
struct Outcome<Events, Excerpts> {
    events: Events,
    excerpts: Excerpts,
}

impl Commit {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.events.is_empty() && self.excerpts.is_empty()
    }

    pub fn alarms(&self) -> Vec<Alarm> {
        self.events.iter().filter_map(Subject::alarm).cloned().collect()
    }

    pub fn incidents(&self) -> Vec<Incident> {
        self.events.iter().filter_map(Subject::incident).cloned().collect()
    }

    /// Moves the entries into a record, and gives that with the rest. A storm's events are encoded on another thread.
    pub(super) async fn into_record(mut self) -> Result<(Vec<u8>, Self)> {
        if self.events.len() + self.excerpts.len() <= FEW_EVENTS {
            return Ok((self.take_record(), self));
        }
        Ok(tokio::task::spawn_blocking(move || (self.take_record(), self)).await.map_err(std::io::Error::from)?)
    }

    /// Entries, the outcome as JSON, the outcome's length and the entries' version, sealed.
    fn take_record(&mut self) -> Vec<u8> {
        let mut record = std::mem::take(&mut self.entries);
        let start = record.len();
        if !self.is_empty() {
            let outcome = Outcome { events: &self.events, excerpts: &self.excerpts };
            serde_json::to_writer(&mut record, &outcome).expect("events are plain data");
        }
        let length = (record.len() - start) as u32;
        record.extend([length, self.version].map(u32::to_le_bytes).as_flattened());
        seal(record)
    }

    pub fn from_record(record: &[u8]) -> Result<Self> {
        match unseal(record)? {
            Unsealed { format: format1::FORMAT, bytes } => Self::decode::<format1::Alarm>(bytes, format1::FORMAT),
            Unsealed { bytes, .. } => {
                split_number(bytes).and_then(|(body, version)| Self::decode::<Subject>(body, version))
            }
        }
    }

    fn decode<S: DeserializeOwned + Into<Subject>>(body: &[u8], version: u32) -> Result<Self> {
        let (body, length) = split_number(body)?;
        let start = body.len().checked_sub(length as usize).ok_or_else(cut_short)?;
        let (entries, outcome) = (body[..start].to_vec(), &body[start..]);
        if outcome.is_empty() {
            return Ok(Self { entries, version, ..Self::default() });
        }
        let Outcome::<Vec<S>, _> { events, excerpts } = from_json(outcome)?;
        Ok(Self { entries, version, events: events.into_iter().map(S::into).collect(), excerpts })
    }
}

impl Subject {
    pub(super) fn to_record(&self) -> Vec<u8> {
        seal(serde_json::to_vec(self).expect("events are plain data"))
    }

    pub(super) fn from_record(record: &[u8]) -> Result<Self> {
        match unseal(record)? {
            Unsealed { format: format1::FORMAT, bytes } => from_json::<format1::Alarm>(bytes).map(Self::from),
            Unsealed { bytes, .. } => from_json(bytes),
        }
    }
}

/// Appends the format and a checksum.
pub fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(FORMAT.to_le_bytes());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

pub fn unseal(sealed: &[u8]) -> Result<Unsealed<'_>> {
    let (checked, checksum) = split_number(sealed)?;
    if crc32fast::hash(checked) != checksum {
        return Err(Error::Damaged("a record does not match its checksum".into()));
    }
    match split_number(checked)? {
        (bytes, format @ ..=FORMAT) => Ok(Unsealed { format, bytes }),
        (_, format) => Err(Error::Newer(format)),
    }
}

pub(super) fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| Error::Unreadable(format!("an event: {error}")))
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
    use crate::observation::Time;

    fn commit() -> Commit {
        let events = vec![Subject::Incident(Incident::new("a", 1, Time(0)))];
        Commit { entries: vec![1, 2, 3], version: 7, events, excerpts: vec![("a-1".into(), "{}".into())] }
    }

    #[test]
    fn a_commit_round_trips() {
        assert_eq!(Commit::from_record(&commit().take_record()).unwrap(), commit());
    }

    #[test]
    fn any_flipped_byte_or_cut_is_noticed() {
        let record = commit().take_record();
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

    #[test]
    fn an_event_may_have_more_fields_or_lack_optional_ones() {
        let subject = commit().events.remove(0);
        let mut json = serde_json::to_value(&subject).unwrap();
        json["incident"]["added_later"] = true.into();
        json["incident"].as_object_mut().unwrap().remove("ended_at").unwrap();
        assert_eq!(Subject::from_record(&seal(json.to_string().into())).unwrap(), subject);
    }
}
