//! A series's labels as one sensor's name, which [`Naming::Prometheus`](crate::observation::Naming) reads back.

use crate::formats::Error;
use crate::formats::scan::first_of;
use crate::network::{MAX_NAME_BYTES, check_longer_name, check_name};

/// No real series has this many labels, and they could not fit in a name.
const MAX_LABELS: usize = MAX_NAME_BYTES / 4;
/// The bytes that one turn of the vector loop takes.
const LANES: usize = 32;

/// The labels of one series after another.
#[derive(Default)]
pub(in crate::formats) struct Labels<'a> {
    metric: &'a [u8],
    instance: &'a [u8],
    /// Follows the metric in the name, as `_count` does.
    pub suffix: &'static str,
    /// A further label that tells replicas apart.
    pub replica_label: &'a [u8],
    /// Which of several servers that scrape the same targets this comes from. It is no part of the name.
    pub replica: &'a [u8],
    /// The others, as keys and values.
    others: Vec<[&'a [u8]; 2]>,
    /// Of all the keys and values.
    bytes: usize,
    /// Where the name is spelled.
    room: Vec<u8>,
}

impl<'a> Labels<'a> {
    pub fn clear(&mut self) {
        (self.metric, self.instance, self.replica, self.bytes) = (&[], &[], &[], 0);
        self.others.clear();
    }

    #[inline(always)]
    pub fn add(&mut self, key: &'a [u8], value: &'a [u8]) -> Result<(), Error> {
        match key {
            // To Prometheus, an empty label is no label.
            _ if value.is_empty() => {}
            _ if key == b"__name__" => self.metric = value,
            _ if key == b"instance" => self.instance = value,
            _ if key == b"__replica__" || key == b"prometheus_replica" || key == self.replica_label => {
                self.replica = value
            }
            _ => return self.add_plain(key, value),
        }
        self.bytes += key.len() + value.len();
        Ok(())
    }

    /// Adds a label whose key has no special meaning.
    #[inline(always)]
    pub fn add_plain(&mut self, key: &'a [u8], value: &'a [u8]) -> Result<(), Error> {
        if self.others.len() == MAX_LABELS {
            return Err(Error::Malformed(format!("a series may have {MAX_LABELS} labels at most")));
        }
        self.bytes += key.len() + value.len();
        self.others.push([key, value]);
        Ok(())
    }

    pub fn metric(&self) -> &'a [u8] {
        self.metric
    }

    #[inline(always)]
    pub fn name(&mut self) -> Result<&str, String> {
        if self.metric.is_empty() {
            return Err("a series has no __name__ label".into());
        }
        // Before anything is compared or copied: one long symbol can stand in every label.
        if self.bytes > MAX_NAME_BYTES {
            let start = String::from_utf8_lossy(&self.metric[..self.metric.len().min(MAX_NAME_BYTES)]);
            check_longer_name(&start, self.bytes.saturating_sub(start.len()))?;
        }
        // Senders sort them, so the first bytes nearly always settle it.
        if self.others.len() > 1 && !self.others.is_sorted_by(|[a, _], [b, _]| a.first() < b.first() || a <= b) {
            self.others.sort_unstable_by_key(|[key, _]| *key);
        }
        // Each byte may be escaped, each label has four more, and the last lanes are padded.
        let needed = 2 * self.bytes + 4 * self.others.len() + self.suffix.len() + LANES;
        if self.room.len() < needed {
            self.room.resize(needed, 0);
        }
        // Escapes are rare, and counting the punctuation once is cheaper than searching each part.
        let mut length = self.join::<false>();
        let between_parts = 3 * self.others.len() + usize::from(!self.others.is_empty());
        if self.count_punctuation(length) != between_parts || first_of(self.metric, *b"/") < self.metric.len() {
            length = self.join::<true>();
        }
        let name = str::from_utf8(&self.room[..length]).map_err(|_| "a series has a label that is not UTF-8")?;
        check_name(name).map(|()| name)
    }

    /// Returns the name's length.
    #[inline(always)]
    fn join<const ESCAPES: bool>(&mut self) -> usize {
        let mut name = Name::<ESCAPES> { room: &mut self.room, length: 0 };
        if !self.instance.is_empty() {
            name.part(self.instance, b"{");
            name.put(b"/");
        }
        name.part(self.metric, b"{/");
        if !self.suffix.is_empty() {
            name.put(self.suffix.as_bytes());
        }
        for (i, [key, value]) in self.others.iter().enumerate() {
            name.put(&[if i == 0 { b'{' } else { b',' }]);
            name.part(key, b"=");
            name.put(b"=\"");
            name.part(value, b"\"");
            name.put(b"\"");
        }
        if !self.others.is_empty() {
            name.put(b"}");
        }
        name.length
    }

    #[inline(always)]
    fn count_punctuation(&mut self, length: usize) -> usize {
        self.room[length..][..LANES].fill(0);
        let mut count = 0;
        for lanes in &self.room.as_chunks::<LANES>().0[..length.div_ceil(LANES)] {
            let mut found = 0;
            for &byte in lanes {
                found += u8::from((byte == b'{') | (byte == b'=') | (byte == b'"') | (byte == b'\\'));
            }
            count += usize::from(found);
        }
        count
    }
}

/// Unlike a `Vec`'s, its length stays in a register from one short part to the next.
struct Name<'a, const ESCAPES: bool> {
    room: &'a mut [u8],
    length: usize,
}

impl<const ESCAPES: bool> Name<'_, ESCAPES> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.room[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
    }

    /// `ends` are the bytes that would end this part.
    #[inline(always)]
    fn part(&mut self, text: &[u8], ends: &[u8]) {
        if !ESCAPES {
            return self.put(text);
        }
        for &byte in text {
            if byte == b'\\' || ends.contains(&byte) {
                self.put(b"\\");
            }
            self.put(&[byte]);
        }
    }
}
