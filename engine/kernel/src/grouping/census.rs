//! Notices early that the threads together have seen more keys than the limit allows.
//!
//! Every key sets a bit in one shared bitmap. Equal keys set the same bit, so the set bits are a lower bound on the
//! locations, and a scan that this stops would surely have failed. Keys that collide, and bits lost to a race, only
//! make it notice a little later. The exact verdict is given when the threads' keys are merged.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{Budget, Reservation, Stop};

pub(super) struct Census<'a> {
    budget: &'a Budget,
    max_locations: u64,
    words: Vec<AtomicU64>,
    /// What a key's hash is shifted by to give its bit. `None` if every key has a bit of its own.
    shift: Option<u32>,
    /// About the number of set bits.
    tally: AtomicU64,
    _reservation: Reservation,
}

/// With this many bits for each allowed location, under 2% of keys collide.
const BITS_PER_LOCATION: u64 = 32;

/// 2⁶⁴ over the golden ratio, which spreads neighbouring keys over the top bits.
pub(super) const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

impl<'a> Census<'a> {
    pub(super) fn new(space: u64, max_locations: u64, budget: &'a Budget) -> Result<Self, Stop> {
        let hashed = (BITS_PER_LOCATION * max_locations.max(2)).next_power_of_two();
        let len = space.min(hashed).div_ceil(64) as usize;
        Ok(Self {
            _reservation: budget.reserve(len * 8)?,
            budget,
            max_locations,
            words: (0..len).map(|_| AtomicU64::new(0)).collect(),
            shift: (space > hashed).then(|| 64 - hashed.ilog2()),
            tally: AtomicU64::new(0),
        })
    }

    /// Notes some keys, and stops the query if there are now too many.
    pub(super) fn note(&self, keys: &[u64]) -> Result<(), Stop> {
        let fresh = match self.shift {
            Some(shift) => self.mark(keys.iter().map(|key| (key ^ key >> 29).wrapping_mul(SPREAD) >> shift)),
            None => self.mark(keys.iter().copied()),
        };
        if fresh > 0 && self.tally.fetch_add(fresh, Relaxed) + fresh > self.max_locations {
            // A race may have tallied a bit twice, so only the bits themselves can convict.
            let set = self.words.iter().map(|word| u64::from(word.load(Relaxed).count_ones())).sum();
            if set > self.max_locations {
                return Err(self.budget.stop(Stop::Locations));
            }
            self.tally.store(set, Relaxed);
        }
        Ok(())
    }

    #[inline(always)]
    fn mark(&self, bits: impl Iterator<Item = u64>) -> u64 {
        bits.fold(0, |fresh, bit| {
            let word = &self.words[(bit / 64) as usize];
            let before = word.load(Relaxed);
            word.store(before | 1 << (bit % 64), Relaxed);
            fresh + (!before >> (bit % 64) & 1)
        })
    }
}
