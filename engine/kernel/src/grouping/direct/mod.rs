//! Groups with a slot for every possible key, on each thread. Nothing is looked up, and the slots are in key order.

mod readout;
mod slot;
mod tally;

use super::census::Census;
use super::runs::Runs;
use super::{Grouped, Job};
use crate::accumulator::MomentSums;
use crate::feed::Fed;
use crate::selection::Selection;
use crate::{Accumulator, Aggregate, Part, Reservation, Stop};
pub(super) use slot::Slot;
use tally::Tally;

/// The keys that one task turns into locations.
const PIECE_KEYS: usize = 1 << 15;

pub(super) fn run(job: &Job, slot: &Slot) -> Result<Grouped, Stop> {
    let (census, keys) = (job.census()?, job.layout.space() as usize);
    let mut workers = job.budget.pool().fold(
        job.morsels.len(),
        || Worker::new(job, slot),
        |worker, index| {
            let morsel = &job.morsels[index];
            let scanned = morsel.for_each_block(job.budget, |rows| worker.add(morsel.part, rows, census.as_ref()));
            scanned.map(|rows| worker.rows_scanned += rows)
        },
    )?;
    workers.iter_mut().for_each(|worker| worker.tally.full.sort_unstable());
    let piece = |index| readout::piece(job, slot, &workers, index * PIECE_KEYS..keys.min((index + 1) * PIECE_KEYS));
    let pieces = job.budget.map(keys.div_ceil(PIECE_KEYS), piece)?;
    Ok((pieces, workers.iter().map(|worker| worker.rows_scanned).sum()))
}

struct Worker<'a> {
    job: &'a Job<'a>,
    slot: &'a Slot,
    tally: Tally<'a>,
    moments: Vec<MomentSums>,
    /// Under a limit that may be reached: how many keys the census has been told of, and those that it hasn't.
    noted: usize,
    unnoted: Vec<u32>,
    rows_scanned: u64,
    _reservation: Reservation,
    // The rest are buffers for one block.
    keys: Vec<u32>,
    runs: Runs,
    fed: Fed,
}

impl<'a> Worker<'a> {
    fn new(job: &'a Job<'a>, slot: &'a Slot) -> Result<Self, Stop> {
        let keys = job.layout.space() as usize;
        let _reservation = job.budget.reserve(keys * slot.bytes())?;
        let moments = job.scan.aggregates.iter().filter_map(|(aggregate, _)| match *aggregate {
            Aggregate::Moments { floats } => Some(MomentSums::new(floats, keys)),
            _ => None,
        });
        Ok(Self {
            job,
            slot,
            tally: Tally::new(slot, keys),
            moments: moments.collect(),
            noted: 0,
            unnoted: Vec::new(),
            rows_scanned: 0,
            _reservation,
            keys: Vec::new(),
            runs: Runs::default(),
            fed: Fed::default(),
        })
    }

    fn add(&mut self, part: &Part, selection: Selection, census: Option<&Census>) -> Result<(), Stop> {
        self.runs.read(&self.job.layout, &part.keys, selection, std::slice::from_mut(&mut self.keys));
        let groups = self.runs.groups(&self.keys);
        self.tally.begin(groups);
        for (feed, entries) in part.feeds.iter().zip(&self.slot.entries) {
            if entries.are_in_slot() {
                self.tally.add(entries, groups, &feed.read_encoded(selection, &mut self.fed)?, selection.len);
            }
            for &number in &entries.moments {
                feed.read(selection, &mut self.fed)?;
                let (groups, lanes) = self.fed.counted(groups);
                self.moments[number].update(groups, lanes)?;
            }
        }
        self.tally.end(&self.keys, census.map(|_| &mut self.unnoted));
        let Some(census) = census else { return Ok(()) };
        let locations = self.noted + self.unnoted.len();
        census.keep_up(&mut self.noted, locations, |_| self.unnoted.drain(..).map(u64::from).collect())
    }
}
