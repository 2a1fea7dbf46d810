//! What is remembered of series between requests, in bounded memory.

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::quality::RandomState;

/// As many as a network has sensors by default.
const GENERATION: usize = 1_000_000;

/// A map that keeps only hashes of its keys, and forgets what has not been written for a generation.
pub(super) struct Recent<V> {
    hasher: RandomState,
    new: HashMap<u64, V>,
    old: HashMap<u64, V>,
}

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Self { hasher: RandomState::default(), new: HashMap::default(), old: HashMap::default() }
    }
}

impl<V: Copy> Recent<V> {
    pub fn hash(&self, key: impl Hash) -> u64 {
        self.hasher.hash_one(key)
    }

    pub fn is_empty(&self) -> bool {
        self.new.is_empty()
    }

    pub fn get(&self, hash: u64) -> Option<V> {
        self.new.get(&hash).or_else(|| self.old.get(&hash)).copied()
    }

    pub fn insert(&mut self, hash: u64, value: V) {
        if self.new.len() == GENERATION && !self.new.contains_key(&hash) {
            self.old = std::mem::take(&mut self.new);
        }
        self.new.insert(hash, value);
    }
}
