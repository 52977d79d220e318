//! Chooses how to group, and holds what the ways have in common.
//!
//! The choice may depend on limits, threads and memory. The locations, and so the verdict of a limit, never do.

mod census;
mod direct;
mod numbering;
mod partitioned;
mod runs;
mod states;
mod table;

use crate::aggregated::Piece;
use crate::key::Layout;
use crate::scan::Morsel;
use crate::{Accumulator, Aggregated, Budget, Scan, Stop};
use census::Census;
use direct::Slot;

/// A way to find the group of each row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    /// Each thread has an array over every possible key, of their states or else of those states' numbers.
    Array,
    /// Each thread looks keys up in a hash table.
    Hash,
    /// Rows are dealt out by key range, and each range is then grouped on its own, in the cache.
    Partitioned,
}

/// The pieces of a result, and the rows scanned.
type Grouped = (Vec<Piece>, u64);

/// The most keys of an array: 16 MB for each thread.
const ARRAY_KEYS: u64 = 1 << 22;

/// The most memory for one thread's slots. Their words are numbered in 32 bits.
const MAX_SLOT_BYTES: u64 = 1 << 32;

/// A scan, with what is known before it starts.
struct Job<'a> {
    scan: &'a Scan<'a>,
    budget: &'a Budget,
    layout: Layout,
    morsels: Vec<Morsel<'a>>,
    /// An upper bound on the rows that pass.
    rows: u64,
    /// An accumulator without groups for each aggregate.
    blanks: Vec<Box<dyn Accumulator>>,
}

pub(crate) fn run(scan: &Scan, budget: &Budget) -> Result<Aggregated, Stop> {
    budget.check()?;
    let (layout, morsels) = (Layout::new(&scan.digits), scan.morsels());
    let rows: u64 = morsels.iter().map(|morsel| morsel.rows.len() as u64).sum();
    let groups = layout.space().min(rows);
    let blanks = scan.aggregates.iter().map(|(aggregate, _)| aggregate.accumulator(groups, rows, budget)).collect();
    let job = Job { scan, budget, layout, morsels, rows, blanks };
    let forced = scan.strategy.filter(|&forced| job.can_run(forced));
    let (pieces, rows_scanned) = match forced {
        None | Some(Strategy::Array) if let Some(slot) = job.direct_slot()? => direct::run(&job, &slot)?,
        Some(Strategy::Partitioned) => partitioned::run(&job)?,
        Some(strategy) => table::run(&job, strategy)?,
        None if job.suits_array() => table::run(&job, Strategy::Array)?,
        None if job.may_partition() => table::try_run(&job)?.map_or_else(|| partitioned::run(&job), Ok)?,
        None => table::run(&job, Strategy::Hash)?,
    };
    Aggregated::new(job.layout, pieces, rows_scanned).with_grand_total(&scan.digits, scan.max_locations, budget)
}

impl Job<'_> {
    fn can_run(&self, strategy: Strategy) -> bool {
        match strategy {
            Strategy::Array => self.layout.space() <= ARRAY_KEYS,
            Strategy::Hash => true,
            Strategy::Partitioned => self.layout.words() == 1,
        }
    }

    /// An array wins unless clearing it costs more than the scan, or its size is out of all proportion to the limit.
    fn suits_array(&self) -> bool {
        let keys = self.layout.space();
        self.can_run(Strategy::Array)
            && keys <= (8 * self.rows).max(1024)
            && keys <= self.scan.max_locations.saturating_mul(16).max(1 << 20)
            && self.budget.affords(keys as usize * 4 * self.budget.pool().threads())
    }

    /// The slot to keep for every key, if the keys are in proportion to the limit, and all threads' slots take at most 16
    /// bytes for each row that passes.
    fn direct_slot(&self) -> Result<Option<Slot>, Stop> {
        let keys = self.layout.space();
        let most = self.scan.max_locations.saturating_mul(4).max(1 << 18);
        let Some(slot) = Slot::of(self.scan).filter(|slot| keys <= most.min(MAX_SLOT_BYTES / slot.bytes() as u64))
        else {
            return Ok(None);
        };
        let threads = self.budget.pool().threads().min(self.morsels.len()).max(2);
        let bytes = (keys as usize).saturating_mul(slot.bytes() * threads);
        let least_rows = bytes as u64 / 16;
        let pays =
            keys <= 256 || least_rows <= self.rows / 32 || (least_rows <= self.rows && least_rows <= self.passing()?);
        // The locations get their ordinary states while the slots are still held.
        let readout = keys.min(self.rows) as usize * (8 + 2 * slot.bytes());
        Ok((pays && self.budget.affords(bytes.saturating_add(readout))).then_some(slot))
    }

    /// About how many rows pass.
    fn passing(&self) -> Result<u64, Stop> {
        let sample = || self.morsels.iter().step_by(self.morsels.len() / 16 + 1);
        let shares = sample().map(|morsel| morsel.sample(self.budget)).sum::<Result<f64, _>>()?;
        Ok((shares / sample().count() as f64 * self.rows as f64) as u64)
    }

    /// Partitioning holds every row, so under a limit that may be reached it needs the rows to be of the limit's order.
    fn may_partition(&self) -> bool {
        let lanes: usize =
            self.scan.parts.first().map_or(0, |part| part.feeds.iter().map(|feed| feed.inputs.len()).sum());
        self.can_run(Strategy::Partitioned)
            && (self.fits_limit() || self.rows / 4 <= self.scan.max_locations)
            && self.budget.affords(self.rows as usize * 8 * (1 + lanes))
    }

    fn fits_limit(&self) -> bool {
        self.layout.space().min(self.rows) <= self.scan.max_locations
    }

    /// A count of the keys that all threads have seen, unless the limit can't be reached.
    fn census(&self) -> Result<Option<Census<'_>>, Stop> {
        (!self.fits_limit()).then(|| Census::new(self.layout.space(), self.scan.max_locations, self.budget)).transpose()
    }
}
