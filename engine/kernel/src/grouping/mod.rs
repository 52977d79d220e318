//! Chooses how to group, and holds what the ways have in common.
//!
//! The choice may depend on limits, threads and memory. The locations, and so the verdict of a limit, never do.

mod census;
mod numbering;
mod partitioned;
mod runs;
mod states;
mod table;

use crate::key::Layout;
use crate::scan::Morsel;
use crate::{Accumulator, Aggregated, Budget, Scan, Stop};
use census::Census;

/// A way to find the group of each row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    /// Each thread has an array with a slot for every possible key, which holds its states or else their number.
    Array,
    /// Each thread looks keys up in a hash table.
    Hash,
    /// Rows are dealt out by key range, and each range is then grouped on its own, in the cache.
    Partitioned,
}

/// How a thread finds the states of a key.
#[derive(Clone, Copy, PartialEq)]
enum Lookup {
    /// The key is their place. The aggregate with this number sees every row, and so knows which keys were reached.
    Direct(usize),
    Array,
    Hash,
}

/// The most slots of an array: 16 MB for each thread.
const ARRAY_SLOTS: u64 = 1 << 22;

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
    let (pieces, rows_scanned) = match scan.strategy.filter(|&forced| job.can_run(forced)) {
        Some(Strategy::Partitioned) => partitioned::run(&job)?,
        Some(strategy) => table::run(&job, if strategy == Strategy::Array { job.array() } else { Lookup::Hash })?,
        None if job.suits_array() => table::run(&job, job.array())?,
        None if job.may_partition() => table::try_run(&job)?.map_or_else(|| partitioned::run(&job), Ok)?,
        None => table::run(&job, Lookup::Hash)?,
    };
    Aggregated::new(job.layout, pieces, rows_scanned).with_grand_total(&scan.digits, scan.max_locations, budget)
}

impl Job<'_> {
    fn can_run(&self, strategy: Strategy) -> bool {
        match strategy {
            Strategy::Array => self.layout.space() <= ARRAY_SLOTS,
            Strategy::Hash => true,
            Strategy::Partitioned => self.layout.words() == 1,
        }
    }

    /// An array wins unless clearing it costs more than the scan, or its size is out of all proportion to the limit.
    fn suits_array(&self) -> bool {
        let slots = self.layout.space();
        self.can_run(Strategy::Array)
            && slots <= (8 * self.rows).max(1024)
            && slots <= self.scan.max_locations.saturating_mul(16).max(1 << 20)
            && self.budget.affords(slots as usize * 4 * self.budget.pool().threads())
    }

    /// States for every key save a pass over the rows, which pays if they are small and the rows far outnumber them.
    fn array(&self) -> Lookup {
        let slots = self.layout.space();
        let pays = slots <= (self.rows / 8).max(256) && slots <= self.scan.max_locations.saturating_mul(4).max(1 << 18);
        let fits = |bytes: usize| self.budget.affords(bytes * slots as usize * self.budget.pool().threads());
        match self.scan.witness {
            Some(witness) if pays && self.state_bytes().is_some_and(fits) => Lookup::Direct(witness),
            _ => Lookup::Array,
        }
    }

    fn state_bytes(&self) -> Option<usize> {
        self.scan.aggregates.iter().map(|(aggregate, _)| aggregate.state_bytes()).sum()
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
