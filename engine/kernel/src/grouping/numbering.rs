//! Gives each key a group number, in the order in which one thread meets them.
//!
//! States are indexed by these numbers, so their memory follows the locations that rows reach, however many the key
//! could make.

use hashbrown::HashMap;

use crate::key::Layout;

/// An index for each word of the key. Each after the first pairs its word with the number from the one before.
pub(super) struct Numbering {
    indexes: Vec<Index>,
    pairs: Vec<u64>,
}

struct Index {
    lookup: Lookup,
    /// The key of each number.
    keys: Vec<u64>,
}

enum Lookup {
    /// Each key's number plus one, so that untouched pages of zeros cost nothing.
    Array(Vec<u32>),
    Hash(HashMap<u64, u32>),
}

impl Numbering {
    pub(super) fn new(layout: &Layout, array: bool) -> Self {
        let lookup =
            || if array { Lookup::Array(vec![0; layout.space() as usize]) } else { Lookup::Hash(HashMap::new()) };
        let indexes = (0..layout.words()).map(|_| Index { lookup: lookup(), keys: Vec::new() }).collect();
        Self { indexes, pairs: Vec::new() }
    }

    /// How many keys there have been.
    pub(super) fn len(&self) -> usize {
        self.indexes[self.indexes.len() - 1].keys.len()
    }

    /// Writes the number of each key to `groups`.
    pub(super) fn number(&mut self, words: &[Vec<u64>], groups: &mut Vec<u32>) {
        groups.resize(words[0].len(), 0);
        self.indexes[0].number(&words[0], groups);
        for (index, word) in self.indexes.iter_mut().zip(words).skip(1) {
            self.pairs.clear();
            self.pairs.extend(groups.iter().zip(word).map(|(&number, &low)| u64::from(number) << 32 | low));
            index.number(&self.pairs, groups);
        }
    }

    /// The words of the keys from the number `first` on.
    pub(super) fn words(&self, first: usize) -> Vec<Vec<u64>> {
        let (last, earlier) = self.indexes.split_last().expect("a key has a word");
        let mut words = vec![last.keys[first..].to_vec()];
        for index in earlier.iter().rev() {
            let before = words[0].iter().map(|pair| index.keys[(pair >> 32) as usize]).collect();
            words[0].iter_mut().for_each(|pair| *pair &= 0xffff_ffff);
            words.insert(0, before);
        }
        words
    }

    pub(super) fn bytes(&self) -> usize {
        let bytes = |index: &Index| match &index.lookup {
            Lookup::Array(slots) => slots.len() * 4,
            Lookup::Hash(table) => table.allocation_size(),
        };
        self.indexes.iter().map(|index| bytes(index) + index.keys.capacity() * 8).sum()
    }
}

impl Index {
    fn number(&mut self, keys: &[u64], groups: &mut [u32]) {
        let known = &mut self.keys;
        let mut admit = |key| {
            known.push(key);
            known.len() as u32
        };
        match &mut self.lookup {
            Lookup::Array(slots) => {
                let slots = &mut slots[..];
                for (group, &key) in groups.iter_mut().zip(keys) {
                    let slot = &mut slots[key as usize];
                    if *slot == 0 {
                        std::hint::cold_path();
                        *slot = admit(key);
                    }
                    *group = *slot - 1;
                }
            }
            Lookup::Hash(table) => {
                for (group, &key) in groups.iter_mut().zip(keys) {
                    *group = *table.entry(key).or_insert_with(|| admit(key) - 1);
                }
            }
        }
    }
}
