//! Groups with a slot for every possible key, on each thread. Nothing is looked up, and the slots are in key order.

mod lookout;
mod readout;
mod scatter;
mod slot;
mod tally;

use std::ops::Range;

use super::runs::Runs;
use super::{Grouped, Job};
use crate::accumulator::{MomentSums, TURN_ROWS};
use crate::block::BLOCK_ROWS;
use crate::feed::Fed;
use crate::flags::pack_flags;
use crate::selection::Selection;
use crate::simd::vectorised;
use crate::{Accumulator, Aggregate, Part, Reservation, Stop};
use lookout::Lookout;
use scatter::Slots;
pub(super) use slot::Slot;
use tally::Tally;

/// The keys that one task turns into locations.
const PIECE_KEYS: usize = 1 << 15;
/// With no more keys than this, rows would queue for the same slot. So each key has one for each turn.
const FEW_KEYS: usize = 32;
const TURNS: usize = 4;

pub(super) fn run(job: &Job, slot: &Slot) -> Result<Grouped, Stop> {
    let lookout = Lookout::of(job)?;
    let mut workers = job.budget.pool().fold(
        job.morsels.len(),
        || Worker::new(job, slot, lookout.as_ref()),
        |worker, index| {
            let morsel = &job.morsels[index];
            let scanned = morsel.for_each_block(job.budget, |selection| worker.add(morsel.part, selection));
            scanned.map(|rows| worker.rows_scanned += rows)
        },
    )?;
    workers.iter_mut().for_each(|worker| worker.slots.full.sort_unstable());
    let pieces = job.budget.pool().map_each(ranges(job), |keys| readout::piece(job, slot, &workers, keys))?;
    Ok((pieces, workers.iter().map(|worker| worker.rows_scanned).sum()))
}

/// All keys, in ranges that are worked on at once.
fn ranges(job: &Job) -> impl Iterator<Item = Range<usize>> {
    let keys = job.layout.space() as usize;
    (0..keys).step_by(PIECE_KEYS).map(move |first| first..keys.min(first + PIECE_KEYS))
}

struct Worker<'a> {
    job: &'a Job<'a>,
    slot: &'a Slot,
    /// The neighbouring slots of each key.
    copies: usize,
    slots: Slots,
    moments: Vec<MomentSums>,
    lookout: Option<&'a Lookout<'a>>,
    rows_passed: u64,
    /// How many of them the lookout knows of.
    rows_reported: u64,
    rows_scanned: u64,
    _reservation: Reservation,
    // The rest are buffers for one block.
    keys: Vec<u32>,
    runs: Runs,
    fed: Fed,
    tally: Tally,
}

impl<'a> Worker<'a> {
    fn new(job: &'a Job<'a>, slot: &'a Slot, lookout: Option<&'a Lookout<'a>>) -> Result<Self, Stop> {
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
            lookout,
            rows_passed: 0,
            rows_reported: 0,
            rows_scanned: 0,
            _reservation,
            keys: Vec::new(),
            // A single row costs less here than in a table.
            runs: Runs::longer_than(24),
            fed: Fed::default(),
            tally: Tally::new(slot),
        })
    }

    fn add(&mut self, part: &Part, selection: Selection) -> Result<(), Stop> {
        self.runs.read(&self.job.layout, &part.keys, selection, std::slice::from_mut(&mut self.keys));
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
        self.rows_passed += selection.len as u64;
        let Some(lookout) = self.lookout.filter(|it| it.is_due(self.rows_reported, self.rows_passed)) else {
            return Ok(());
        };
        self.rows_reported = self.rows_passed;
        lookout.note(ranges(self.job).flat_map(|keys| self.reached(keys)))
    }

    /// A bit for each of `keys`, set if a row has reached it.
    fn reached(&self, keys: Range<usize>) -> Vec<u64> {
        let (width, mut reached) = (self.slot.shape.width(), vec![false; keys.len()]);
        for copy in 0..self.copies {
            let words = &self.slots.words[(keys.start * self.copies + copy) * width..];
            vectorised! {
                match width * self.copies {
                    1 => reached.iter_mut().zip(words).for_each(|(reached, &count)| *reached |= count != 0),
                    step => reached.iter_mut().zip(words.chunks(step)).for_each(|(reached, slot)| *reached |= slot[0] != 0),
                }
            }
        }
        reached.chunks(64).map(pack_flags).collect()
    }
}
