//! Notices early that the threads together have seen more keys than the limit allows.
//!
//! Every key sets a bit in one shared bitmap. Equal keys set the same bit, so the set bits are a lower bound on the
//! locations, and a scan that this stops would surely have failed. Keys that collide, and bits lost to a race, only
//! make it notice a little later. The exact verdict is given when the threads' keys are merged.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::rank::SPREAD;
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

    /// Is told that a thread has so many `locations`, of which the first are `noted`. `keys_from` gives the others.
    ///
    /// Each thread keeps keys to itself for as long as they couldn't together pass the limit. Noting them in bulk spares
    /// the threads from fighting over the bitmap.
    pub(super) fn keep_up(
        &self,
        noted: &mut usize,
        locations: usize,
        keys_from: impl FnOnce(usize) -> Vec<u64>,
    ) -> Result<(), Stop> {
        let slack = self.max_locations.saturating_sub(self.tally.load(Relaxed)) / self.budget.pool().threads() as u64;
        if (locations - *noted) as u64 <= slack {
            Ok(())
        } else if locations as u64 > self.max_locations {
            Err(self.budget.stop(Stop::Locations))
        } else {
            self.note(&keys_from(std::mem::replace(noted, locations)))
        }
    }

    /// Notes some keys, and stops the query if there are now too many.
    pub(super) fn note(&self, keys: &[u64]) -> Result<(), Stop> {
        if self.overflows_with(keys.iter().copied()) { Err(self.budget.stop(Stop::Locations)) } else { Ok(()) }
    }

    fn overflows_with(&self, keys: impl Iterator<Item = u64>) -> bool {
        let fresh = match self.shift {
            Some(shift) => self.mark(keys.map(|key| (key ^ key >> 29).wrapping_mul(SPREAD) >> shift)),
            None => self.mark(keys),
        };
        if fresh == 0 || self.tally.fetch_add(fresh, Relaxed) + fresh <= self.max_locations {
            return false;
        }
        // A race may have tallied a bit twice, so only the bits themselves can convict.
        let set = self.words.iter().map(|word| u64::from(word.load(Relaxed).count_ones())).sum();
        self.tally.store(set, Relaxed);
        set > self.max_locations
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

/// A census of one key in 64. It proves nothing, but tells at a fraction of the cost when a whole one is worth taking.
pub(super) struct Poll<'a> {
    sample: Census<'a>,
    alarmed: AtomicBool,
}

impl<'a> Poll<'a> {
    /// From this limit on, a sample is within 1% or so.
    pub(super) const LEAST_LIMIT: u64 = 1 << 20;

    pub(super) fn new(max_locations: u64, budget: &'a Budget) -> Result<Self, Stop> {
        Ok(Self { sample: Census::new(u64::MAX, max_locations / 64, budget)?, alarmed: AtomicBool::new(false) })
    }

    pub(super) fn note(&self, keys: &[u64]) {
        const OTHER_SPREAD: u64 = 0xbf58_476d_1ce4_e5b9;
        if self.sample.overflows_with(keys.iter().copied().filter(|key| key.wrapping_mul(OTHER_SPREAD) >> 58 == 0)) {
            self.alarmed.store(true, Relaxed);
        }
    }

    /// Whether the limit has probably been passed.
    pub(super) fn is_alarmed(&self) -> bool {
        self.alarmed.load(Relaxed)
    }
}
