//! Runs jobs: takes a job's turn, computes on a snapshot, and commits the output with the cursor, or records the failure.
//!
//! A job's turn is taken before those of the tables that it reads, and never the other way round.

use std::sync::Arc;

use ashlar_dsl::DerivedTable;
use ashlar_kernel::{Budget, Halt};

use super::{Cursor, Job, Planned, RunFailure, RunRecord, Window, Work, Write};
use crate::calculated::{self, Calculation};
use crate::commit::{Draft, SILENT};
use crate::engine::Core;
use crate::exec::Limits;
use crate::store::{Stamp, wait_for};
use crate::{Error, Result, Session, recurring, runtime};

impl Session {
    /// Brings a calculated table up to date, and before it those that it reads. Returns their runs, upstream first.
    ///
    /// A run that fails changes nothing, and no later one is made.
    pub fn refresh(&self, table: &str) -> Result<Vec<RunRecord>> {
        let runner = Runner::new(self)?;
        runner.refresh([runner.core.jobs.find("calculated table", table, Job::is_calculated)?.table])
    }

    /// [Refreshes](Self::refresh) every calculated table.
    pub fn refresh_all(&self) -> Result<Vec<RunRecord>> {
        let runner = Runner::new(self)?;
        runner.refresh(runner.core.jobs.all.iter().map(|job| job.table))
    }

    /// Runs the analytics and calculated tables that are due by the engine's clock. Returns their runs, in model order.
    ///
    /// A run that fails has its [`error`](RunRecord::error), stays due, and holds up no other.
    pub fn run_due(&self) -> Result<Vec<RunRecord>> {
        let runner = Runner::new(self)?;
        runner.core.jobs.all.iter().filter_map(|job| runner.run_if_due(job).transpose()).collect()
    }

    /// The last 1,000 runs of an analytic or a calculated table, oldest first.
    pub fn history(&self, name: &str) -> Result<Vec<RunRecord>> {
        self.access().check_unrestricted("read the history of runs")?;
        let core = &self.engine().core;
        core.jobs.find("analytic or calculated table", name, |_| true)?.history(&self.snapshot(), &core.unlimited())
    }
}

/// One call of a session.
pub(super) struct Runner<'a> {
    session: &'a Session,
    core: &'a Arc<Core>,
    /// Raised if the call is cancelled, even between two runs. Each run has a flag of its own, which memory raises too.
    halt: Arc<Halt>,
}

impl<'a> Runner<'a> {
    pub fn new(session: &'a Session) -> Result<Self> {
        session.check_may("refresh or run anything")?;
        Ok(Self { session, core: &session.engine().core, halt: session.admit() })
    }

    /// Refreshes the calculated tables among `tables`, and what they read.
    fn refresh(&self, tables: impl IntoIterator<Item = usize>) -> Result<Vec<RunRecord>> {
        let refresh = |job: &Job| {
            self.with_turn(job, |planned, budget| {
                let (run, outcome) = self.attempt(job, planned, None, budget);
                outcome.map(|()| run).map_err(|error| error.within(format_args!("refreshing `{}`", job.name())))
            })
        };
        self.core.jobs.calculated_among(tables).into_iter().map(refresh).collect()
    }

    pub fn due(&self, job: &Job) -> Result<Option<Window>> {
        if job.schedule.is_none() {
            return Ok(None);
        }
        Ok(job.due(&job.cursor(&self.core.head.snapshot(), &self.core.unlimited())?, self.core.clock.now()))
    }

    pub fn run_if_due(&self, job: &Job) -> Result<Option<RunRecord>> {
        if self.due(job)?.is_none() {
            return Ok(None);
        }
        self.with_turn(job, |planned, budget| {
            // Whoever had the turn may have run this very window.
            match self.due(job)?.map(|window| self.attempt(job, planned, Some(window), budget)) {
                Some((_, Err(Error::Cancelled))) => Err(Error::Cancelled),
                ended => Ok(ended.map(|(run, _)| run)),
            }
        })
    }

    fn with_turn<T>(&self, job: &Job, run: impl FnOnce(&mut Planned, &Budget) -> Result<T>) -> Result<T> {
        let (Core { pool, memory, .. }, halt) = (&**self.core, self.session.admit());
        Budget::unlimited(pool.clone(), Halt::clone(&self.halt)).check()?;
        let budget = Budget::new(pool.clone(), memory.clone(), usize::MAX, None, Halt::clone(&halt));
        run(&mut *wait_for(&job.turn, &budget)?, &budget)
    }

    /// Makes one run, which is in the journal afterwards however it ends.
    fn attempt(
        &self,
        job: &Job,
        planned: &mut Planned,
        window: Option<Window>,
        budget: &Budget,
    ) -> (RunRecord, Result<()>) {
        let _span = tracing::debug_span!("run", name = job.name()).entered();
        let mut run = RunRecord::new(job.name(), self.core.clock.now(), window);
        let outcome = runtime::with_deep_stack(|| self.perform(job, planned, &mut run, budget));
        *job.closing.lock() = None;
        let outcome =
            self.core.counters.note(outcome.map_err(|error| Limits::default().blame(error, budget, self.core)));
        if let Err(error) = &outcome {
            run.error = Some(RunFailure { kind: error.kind().into(), message: error.to_string() });
            let budget = self.core.unlimited();
            let record = |draft: &mut Draft| job.record(draft, &run, &job.cursor(&draft.snapshot, &budget)?);
            if let Err(error) = self.core.commit(&budget, SILENT, record) {
                tracing::warn!(%error, "a failed run was not recorded");
            }
        }
        self.session.engine().merger.wake(self.core);
        (run, outcome)
    }

    fn perform(&self, job: &Job, planned: &mut Planned, run: &mut RunRecord, budget: &Budget) -> Result<()> {
        let core = &**self.core;
        let closed = run.window.map(|window| window.end).filter(|_| !job.is_calculated());
        if run.window.is_some() {
            // From here on, every row that is stamped within the window is in the snapshot, and so in what is refreshed.
            core.between_commits(budget, |_| *job.closing.lock() = closed)?;
            self.refresh(job.sources.iter().copied())?;
        }
        let logs = || job.sources.iter().filter_map(|&source| core.jobs.log_of(source)).filter(|_| job.is_calculated());
        let snapshot = core.between_commits(budget, |snapshot| {
            logs().for_each(|log| log.watch(snapshot.table(log.source).next_id));
            snapshot
        })?;
        let (before, work) = (job.cursor(&snapshot, budget)?, Work::new(core, snapshot, budget)?);
        let (writes, mut cursor) = compute(job, planned, &before, &work, run)?;
        cursor.scheduled = run.window.map(|window| window.end).or(before.scheduled);

        let unmetered = budget.unmetered();
        let scratch = Draft::new(core, &work.snapshot, &unmetered);
        let encode = |Write { table, replaced, rows }| Ok((table, replaced, scratch.encode(table, &rows)?));
        let writes = writes.into_iter().map(encode).collect::<Result<Vec<_>>>()?;
        budget.check()?;
        core.commit(&unmetered, SILENT, |draft| {
            writes.into_iter().try_for_each(|(table, replaced, rows)| draft.write(table, replaced, rows))?;
            draft.is_commit = !draft.changed_tables().is_empty();
            draft.snapshot.least_stamp = draft.snapshot.least_stamp.max(closed);
            cursor.written = job.extents(&draft.snapshot);
            job.record(draft, run, &cursor)?;
            logs().try_for_each(|log| core.jobs.trim(log, draft, &unmetered))
        })?;
        Ok(())
    }
}

fn compute(
    job: &Job,
    planned: &mut Planned,
    before: &Cursor,
    work: &Work,
    run: &mut RunRecord,
) -> Result<(Vec<Write>, Cursor)> {
    let catalog = &work.snapshot.catalog;
    match &job.definition {
        DerivedTable::Recurring(analytic) => recurring::run(job, analytic, before, work, run),
        DerivedTable::Calculated(table) => {
            // A plan has its constants folded, `now()` among them.
            let is_good = |(made_in, plan): &(Stamp, Arc<Calculation>)| {
                *made_in == Stamp::from(catalog) && plan.statement.changing.is_none()
            };
            let plan = match planned.take().filter(is_good) {
                Some((_, plan)) => plan,
                None => Arc::new(Calculation::plan(table, &catalog.language, &work.snapshot.schemas())?),
            };
            *planned = Some((catalog.into(), plan.clone()));
            calculated::refresh(job, table.incremental, &plan, before, work, run)
        }
    }
}
