//! Exact distinct counts of values that are too far apart for bitmaps.
//!
//! One set of all pairs of group and value would miss the cache for each row. So the pairs are dealt into buckets by
//! their value, and each bucket is made distinct on its own. Buckets are shared, so a merge only renumbers groups.

use std::hash::BuildHasher;
use std::sync::Arc;

use super::{Accumulator, Groups, NO_GROUP};
use crate::rank::{SPREAD, bits_of};
use crate::{Budget, Stop};

/// The rows of a bucket, if values are spread evenly. Their set fits a second-level cache.
const BUCKET_ROWS: u64 = 8192;
const MAX_BUCKET_BITS: u32 = 10;
/// A bucket isn't searched for repeats before it has this many pairs.
const FIRST_ROOM: usize = 256;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Pair {
    value: i64,
    group: u32,
}

#[derive(Clone, Default)]
struct Bucket {
    pairs: Vec<Pair>,
    /// At this many, the repeats are taken out.
    room: usize,
}

pub(crate) struct Pairs {
    bucket_bits: u32,
    /// How many times its distinct pairs a bucket may grow to.
    slack: usize,
    groups: usize,
    open: Vec<Bucket>,
    /// Buckets that were sealed, here or elsewhere, each set with the group here of each of its own.
    sealed: Vec<(Arc<Vec<Bucket>>, Vec<u32>)>,
}

impl Pairs {
    pub(crate) fn new(rows: u64, budget: &Budget) -> Self {
        let slack = if budget.affords(rows as usize * 2 * size_of::<Pair>()) { 64 } else { 2 };
        let bucket_bits = bits_of(rows / BUCKET_ROWS).min(MAX_BUCKET_BITS);
        Self { bucket_bits, slack, groups: 0, open: Vec::new(), sealed: Vec::new() }
    }

    /// Each group with each of its values.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (u32, i64)> {
        (0..1 << self.bucket_bits).flat_map(|bucket| {
            let mut pairs = Vec::new();
            self.sift(bucket, &mut Seen::default(), |Pair { group, value }, is_new| {
                pairs.extend(is_new.then_some((group, value)))
            });
            pairs
        })
    }

    pub(crate) fn counts(&self, budget: &Budget) -> Result<Vec<i64>, Stop> {
        let start = || Ok((budget.reserve(8 * self.groups)?, vec![0; self.groups], Seen::default()));
        let counted = budget.pool().fold(1 << self.bucket_bits, start, |(memory, counts, seen), bucket| {
            budget.check().and_then(|()| {
                memory.resize(8 * self.groups + Seen::slots_for(self.len(bucket)) * size_of::<Pair>())
            })?;
            self.sift(bucket, seen, |pair, is_new| counts[pair.group as usize] += i64::from(is_new));
            Ok(())
        })?;
        Ok((0..self.groups).map(|group| counted.iter().map(|(_, counts, _)| counts[group]).sum()).collect())
    }

    fn len(&self, bucket: usize) -> usize {
        self.sealed.iter().map(|(buckets, _)| buckets[bucket].pairs.len()).sum()
    }

    /// Calls `visit` with each sealed pair of a bucket, and whether it is the first like it.
    #[inline(always)]
    fn sift(&self, bucket: usize, seen: &mut Seen, mut visit: impl FnMut(Pair, bool)) {
        seen.reset(self.len(bucket));
        for (buckets, groups) in &self.sealed {
            for pair in &buckets[bucket].pairs {
                let pair = Pair { group: groups[pair.group as usize], ..*pair };
                visit(pair, seen.insert(pair));
            }
        }
    }
}

impl Bucket {
    #[cold]
    fn make_room(&mut self, slack: usize) {
        let mut seen = Seen::default();
        seen.reset(self.pairs.len());
        self.pairs.retain(|&pair| seen.insert(pair));
        self.room = FIRST_ROOM.max(slack * self.pairs.len());
    }
}

/// A set that knows its size beforehand. It is so sparse that the first slot tried nearly always settles the matter,
/// without a branch on whether the pair is new.
#[derive(Default)]
struct Seen {
    slots: Vec<Pair>,
    /// Random, so that no input can be made to collide.
    hasher: hashbrown::DefaultHashBuilder,
}

impl Seen {
    fn slots_for(pairs: usize) -> usize {
        (2 * pairs).next_power_of_two()
    }

    fn reset(&mut self, pairs: usize) {
        self.slots.clear();
        self.slots.resize(Self::slots_for(pairs), Pair { value: 0, group: NO_GROUP });
    }

    #[inline(always)]
    fn insert(&mut self, pair: Pair) -> bool {
        let (mut at, mask) = (self.hasher.hash_one((pair.value, pair.group)) as usize, self.slots.len() - 1);
        loop {
            let slot = &mut self.slots[at & mask];
            let is_new = slot.group == NO_GROUP;
            let difference = (slot.value ^ pair.value) as u64 | u64::from(slot.group ^ pair.group);
            if std::hint::select_unpredictable(is_new, 0, difference) == 0 {
                *slot = pair;
                return is_new;
            }
            at = at.wrapping_add(1);
        }
    }
}

impl Accumulator for Pairs {
    fn empty(&self) -> Box<dyn Accumulator> {
        Box::new(Self { groups: 0, open: Vec::new(), sealed: Vec::new(), ..*self })
    }

    fn grow(&mut self, groups: usize) {
        self.groups = groups;
    }

    fn update(&mut self, groups: Groups, lanes: &[Vec<i64>]) -> Result<(), Stop> {
        self.open.resize(1 << self.bucket_bits, Bucket::default());
        let (buckets, values, shift) = (&mut self.open[..], &lanes[0][..], 32 - self.bucket_bits);
        groups.for_each(|group, row| {
            let value = values[row];
            let bucket = &mut buckets[(((value ^ value >> 32) as u64).wrapping_mul(SPREAD) >> 32 >> shift) as usize];
            if bucket.pairs.len() >= bucket.room {
                bucket.make_room(self.slack);
            }
            bucket.pairs.push(Pair { value, group: group as u32 });
        });
        Ok(())
    }

    fn seal(&mut self) -> Result<(), Stop> {
        if !self.open.is_empty() {
            self.sealed.push((std::mem::take(&mut self.open).into(), (0..self.groups as u32).collect()));
        }
        Ok(())
    }

    fn merge(&mut self, other: &dyn Accumulator, to: &[u32]) -> Result<(), Stop> {
        for (buckets, groups) in &other.cast::<Self>().sealed {
            self.sealed.push((buckets.clone(), groups.iter().map(|&group| to[group as usize]).collect()));
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        let bytes =
            |buckets: &[Bucket]| buckets.iter().map(|it| it.pairs.capacity() * size_of::<Pair>()).sum::<usize>();
        bytes(&self.open) + self.sealed.iter().map(|(buckets, groups)| bytes(buckets) + 4 * groups.len()).sum::<usize>()
    }
}
