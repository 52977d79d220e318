//! What calculated tables and recurring analytics share. Each is a **job**: a statement with a cursor into its sources.
//!
//! Rows get their ids in order of arrival, so those that are new to a job are the ones from its cursor's id on. A run
//! computes on a snapshot, outside the writers' lock, and then makes one commit of its output and its cursor. All that
//! a job remembers is in internal tables, which are committed, merged and saved like any other.

mod bind;
mod fingerprint;
mod journal;
mod log;
mod record;
mod runner;
mod schedule;
mod scheduler;
mod work;

use std::sync::Arc;

use ashlar_dsl::DerivedTable;
use parking_lot::Mutex;

pub(crate) use self::fingerprint::Fingerprint;
pub(crate) use self::journal::{Cursor, Extent, Place, Waiting};
use self::log::Log;
pub use self::record::{Reason, RunFailure, RunMode, RunRecord, Window};
pub(crate) use self::schedule::Schedule;
pub use self::scheduler::{Scheduler, SourceFiles};
pub(crate) use self::work::{Work, Write};
use crate::calculated::Calculation;
use crate::store::Stamp;
use crate::{Derivation, Result, Timestamp, names};

#[derive(Default)]
pub(crate) struct Jobs {
    /// In model order. In a snapshot, a job's table comes after those that it reads.
    all: Vec<Job>,
    logs: Vec<Log>,
}

/// Tables go by their places in a snapshot.
pub(crate) struct Job {
    pub definition: DerivedTable,
    pub derivation: Derivation,
    pub sources: Vec<usize>,
    pub table: usize,
    /// For each grouping of a calculated table, the internal table of its states.
    pub groups: Vec<usize>,
    journal: usize,
    schedule: Option<Schedule>,
    /// The end of the window that an analytic is running. No commit may be stamped earlier.
    closing: Mutex<Option<Timestamp>>,
    /// Held throughout a run.
    turn: Mutex<Planned>,
}

/// A calculated table's last plan, and the catalog that it was made in.
type Planned = Option<(Stamp, Arc<Calculation>)>;

impl Job {
    pub fn name(&self) -> &str {
        self.definition.name()
    }

    pub fn is_calculated(&self) -> bool {
        matches!(self.definition, DerivedTable::Calculated(_))
    }

    /// The window that is due at `now`, if one is.
    fn due(&self, cursor: &Cursor, now: Timestamp) -> Option<Window> {
        let (start, end) = (cursor.scheduled, self.schedule.as_ref()?.latest(now)?);
        (start < Some(end)).then_some(Window { start, end })
    }
}

impl Jobs {
    /// The job that writes `table`.
    pub fn of_table(&self, table: usize) -> Option<&Job> {
        self.all.iter().find(|job| job.table == table)
    }

    pub fn has_analytic_of(&self, source: usize) -> bool {
        self.all.iter().any(|job| !job.is_calculated() && job.sources[0] == source)
    }

    /// The end of the latest window that is being run.
    pub fn closing(&self) -> Option<Timestamp> {
        self.all.iter().filter_map(|job| *job.closing.lock()).max()
    }

    /// The one called `name` among the jobs that `accepts`, which are `kind`s.
    fn find(&self, kind: &str, name: &str, accepts: fn(&Job) -> bool) -> Result<&Job> {
        let jobs: Vec<_> = self.all.iter().filter(|job| accepts(job)).collect();
        Ok(jobs[names::find(kind, name, jobs.iter().map(|job| job.name()))?])
    }

    /// The calculated tables among `tables`, and those that they read in turn, upstream first.
    fn calculated_among(&self, tables: impl IntoIterator<Item = usize>) -> Vec<&Job> {
        let (mut left, mut found) = (std::collections::BTreeSet::from_iter(tables), Vec::new());
        while let Some(table) = left.pop_last() {
            if let Some(job) = self.of_table(table).filter(|job| job.is_calculated()) {
                left.extend(&job.sources);
                found.push(job);
            }
        }
        found.reverse();
        found
    }
}
