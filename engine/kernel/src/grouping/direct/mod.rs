//! Groups with a slot for every possible key, on each thread. Nothing is looked up, and the slots are in key order.

mod readout;
mod scatter;
mod slot;
mod tally;

use super::census::Census;
use super::runs::Runs;
use super::{Grouped, Job};
use crate::accumulator::{MomentSums, TURN_ROWS};
use crate::block::BLOCK_ROWS;
use crate::feed::Fed;
use crate::selection::Selection;
use crate::simd::vectorised;
use crate::{Accumulator, Aggregate, Part, Reservation, Stop};
use scatter::Slots;
pub(super) use slot::Slot;
use tally::Tally;

/// The keys that one task turns into locations.
const PIECE_KEYS: usize = 1 << 15;
/// With no more keys than this, rows would queue for the same slot. So each key has one for each turn.
const FEW_KEYS: usize = 32;
const TURNS: usize = 4;

pub(super) fn run(job: &Job, slot: &Slot) -> Result<Grouped, Stop> {
    let (census, keys) = (job.census()?, job.layout.space() as usize);
    let mut workers = job.budget.pool().fold(
        job.morsels.len(),
        || Worker::new(job, slot, census.as_ref()),
        |worker, index| {
            let morsel = &job.morsels[index];
            let scanned = morsel.for_each_block(job.budget, |selection| worker.add(morsel.part, selection));
            scanned.map(|rows| worker.rows_scanned += rows)
        },
    )?;
    workers.iter_mut().for_each(|worker| worker.slots.full.sort_unstable());
    let piece = |index| readout::piece(job, slot, &workers, index * PIECE_KEYS..keys.min((index + 1) * PIECE_KEYS));
    let pieces = job.budget.map(keys.div_ceil(PIECE_KEYS), piece)?;
    Ok((pieces, workers.iter().map(|worker| worker.rows_scanned).sum()))
}

struct Worker<'a> {
    job: &'a Job<'a>,
    slot: &'a Slot,
    /// The neighbouring slots of each key.
    copies: usize,
    slots: Slots,
    moments: Vec<MomentSums>,
    lookout: Option<Lookout<'a>>,
    rows_scanned: u64,
    _reservation: Reservation,
    // The rest are buffers for one block.
    keys: Vec<u32>,
    runs: Runs,
    fed: Fed,
    tally: Tally,
}

impl<'a> Worker<'a> {
    fn new(job: &'a Job<'a>, slot: &'a Slot, census: Option<&'a Census<'a>>) -> Result<Self, Stop> {
        let keys = job.layout.space() as usize;
        let copies = if keys <= FEW_KEYS { TURNS } else { 1 };
        let _reservation = job.budget.reserve(keys * copies * slot.bytes())?;
        let moments = job.scan.aggregates.iter().filter_map(|(aggregate, _)| match *aggregate {
            Aggregate::Moments { floats } => Some(MomentSums::new(floats, keys * copies)),
            _ => None,
        });
        Ok(Self {
            job,
            slot,
            copies,
            slots: Slots::new(slot.shape, keys * copies),
            moments: moments.collect(),
            lookout: census.map(|census| Lookout {
                census,
                seen: vec![0; keys.div_ceil(64)],
                noted: 0,
                new: Vec::new(),
            }),
            rows_scanned: 0,
            _reservation,
            keys: Vec::new(),
            runs: Runs::default(),
            fed: Fed::default(),
            tally: Tally::new(slot),
        })
    }

    fn add(&mut self, part: &Part, selection: Selection) -> Result<(), Stop> {
        self.runs.read(&self.job.layout, &part.keys, selection, std::slice::from_mut(&mut self.keys));
        if let Some(lookout) = &mut self.lookout {
            lookout.see(&self.keys)?;
        }
        if self.copies == TURNS {
            let turn = |row: u32| (row + row / TURN_ROWS as u32) % TURNS as u32;
            vectorised!(
                self.keys
                    .iter_mut()
                    .zip(0..BLOCK_ROWS as u32)
                    .for_each(|(key, row)| *key = *key * TURNS as u32 + turn(row))
            );
        }
        self.slots.aim(&self.keys);
        let groups = self.runs.groups(&self.keys);
        self.tally.begin(self.slot, groups);
        for (feed, entries) in part.feeds.iter().zip(&self.slot.entries) {
            if entries.are_in_slot() {
                self.tally.add(entries, groups, &feed.read_encoded(selection, &mut self.fed)?, &self.slots);
            }
            for &number in &entries.moments {
                feed.read(selection, &mut self.fed)?;
                let (groups, lanes) = self.fed.counted(groups);
                self.moments[number].update(groups, lanes)?;
            }
        }
        self.slots.add(&self.tally.addends, &self.tally.is_idle);
        Ok(())
    }
}

/// Tells the census of the keys that are new to a thread.
struct Lookout<'a> {
    census: &'a Census<'a>,
    seen: Vec<u64>,
    /// How many it has told of, and those that it hasn't.
    noted: usize,
    new: Vec<u64>,
}

impl Lookout<'_> {
    fn see(&mut self, keys: &[u32]) -> Result<(), Stop> {
        let (seen, mut new, mut len) = (&mut self.seen[..], [0; BLOCK_ROWS], 0);
        vectorised! {
            for &key in keys {
                let word = &mut seen[key as usize / 64];
                new[len % BLOCK_ROWS] = key;
                len += (!*word >> (key % 64) & 1) as usize;
                *word |= 1 << (key % 64);
            }
        }
        self.new.extend(new[..len].iter().map(|&key| u64::from(key)));
        let locations = self.noted + self.new.len();
        self.census.keep_up(&mut self.noted, locations, |_| std::mem::take(&mut self.new))
    }
}
