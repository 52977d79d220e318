//! A session: one user's context values, and the queries that they run.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Instant;

use ashlar_dsl::{Context, GetAggregatesQuery};
use ashlar_kernel::{Budget, Halt, Stop};
use parking_lot::Mutex;

use crate::commit::{Draft, SILENT};
use crate::cube::{Space, View};
use crate::exec::{Execution, Limits};
use crate::plan::Plan;
use crate::store::Snapshot;
use crate::{Cells, Change, Decider, Engine, Error, Explanation, Result, Run, runtime};

/// Runs queries under its own context values. Calls block, and are safe inside or outside a Tokio runtime.
pub struct Session {
    engine: Engine,
    context: Context,
    canceller: Canceller,
    reads: Reads,
}

/// The snapshot that a session's queries read.
#[derive(Clone)]
enum Reads {
    Latest,
    Pinned(Arc<Snapshot>),
    /// One that was never published.
    Supposed(Arc<Snapshot>),
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("engine", &self.engine).field("context", &self.context).finish_non_exhaustive()
    }
}

/// Stops the queries of one session, from any thread.
#[derive(Debug, Clone, Default)]
pub struct Canceller {
    running: Arc<Mutex<Vec<Weak<Halt>>>>,
}

impl Canceller {
    /// Stops the queries that are running now, and says whether there were any.
    pub fn cancel(&self) -> bool {
        let running: Vec<_> = self.running.lock().iter().filter_map(Weak::upgrade).collect();
        running.iter().for_each(|halt| drop(halt.raise(Stop::Cancelled)));
        !running.is_empty()
    }

    /// The flag of a new query, which counts as running until this is dropped.
    fn admit(&self) -> Arc<Halt> {
        let (halt, mut running) = (Arc::default(), self.running.lock());
        running.retain(|other| other.strong_count() > 0);
        running.push(Arc::downgrade(&halt));
        halt
    }
}

/// Cancels a query when the future that waits for it is dropped.
struct CancelOnDrop(Arc<Halt>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.raise(Stop::Cancelled);
    }
}

impl Session {
    pub(crate) fn new(engine: Engine) -> Self {
        Self { engine, context: Context::default(), canceller: Canceller::default(), reads: Reads::Latest }
    }

    /// The engine.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The session's context values. They override a cube's, and a query's override them.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The same, to change.
    pub fn context_mut(&mut self) -> &mut Context {
        &mut self.context
    }

    /// A handle that stops this session's running queries.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Runs a query.
    pub fn execute(&self, query: &GetAggregatesQuery) -> Result<Cells> {
        self.execute_until(query, &self.canceller.admit())
    }

    /// Runs a query without blocking, on any executor. Dropping the future cancels it.
    pub fn execute_async(&self, query: &GetAggregatesQuery) -> impl Future<Output = Result<Cells>> + Send + use<> {
        let session = self.reading(self.reads.clone());
        let (query, guard) = (query.clone(), CancelOnDrop(self.canceller.admit()));
        async move {
            let guard = guard;
            let halt = guard.0.clone();
            let ended = runtime::handle().spawn_blocking(move || session.execute_until(&query, &halt)).await;
            ended.unwrap_or_else(|failure| match failure.try_into_panic() {
                Ok(panic) => std::panic::resume_unwind(panic),
                Err(_) => Err(Error::Cancelled),
            })
        }
    }

    /// The retrievals that a query would make, each with an upper bound on its size. No limit applies.
    pub fn explain(&self, query: &GetAggregatesQuery) -> Result<Explanation> {
        self.plan(query, &self.canceller.admit(), Limits::unenforced, |execution| execution.explain())
    }

    /// Runs a query for its plan. If it fails while running, that is in [`Explanation::run`], and the retrieval where
    /// it stopped is marked.
    pub fn explain_analyze(&self, query: &GetAggregatesQuery) -> Result<Explanation> {
        let start = Instant::now();
        self.plan(query, &self.canceller.admit(), Limits::enforced, |execution| {
            let rows = execution.run().map(|cells| cells.row_count());
            let run = Some(Run { elapsed: start.elapsed(), rows });
            Ok(Explanation { run, ..execution.explain()? })
        })
    }

    /// A decision table, to call directly. It keeps the rules that this session sees now.
    pub fn decider(&self, decision: &str) -> Result<Decider> {
        let snapshot = self.snapshot();
        let rules = &snapshot.catalog.rules;
        let decision = rules.decisions[rules.find(decision)?].clone();
        Ok(Decider { decision, pool: self.engine.core.pool.clone(), version: snapshot.version })
    }

    /// Holds the snapshot that queries read now, so that later commits don't show in this session. Returns its version.
    pub fn pin(&mut self) -> u64 {
        if let Reads::Latest = self.reads {
            self.reads = Reads::Pinned(self.snapshot());
        }
        self.snapshot().version
    }

    /// Reads the latest commit again.
    pub fn unpin(&mut self) {
        self.reads = Reads::Latest;
    }

    /// Applies `changes` in order, all or none, to the latest version. Returns the new version.
    pub fn commit(&self, changes: impl IntoIterator<Item = Change>) -> Result<u64> {
        self.write(|draft| draft.apply(changes))
    }

    /// Makes one commit of what has changed in the source and rules files, if anything has. Returns the latest version.
    pub fn sync(&self) -> Result<u64> {
        self.write(|draft| draft.sync())
    }

    /// A session that sees what this one does with `changes` applied. No other sees them, and it can't commit.
    pub fn what_if(&self, changes: impl IntoIterator<Item = Change>) -> Result<Self> {
        let (core, halt) = (&self.engine.core, self.canceller.admit());
        let budget = Budget::unlimited(core.pool.clone(), Halt::clone(&halt));
        let mut draft = Draft::new(core, &self.snapshot(), &budget);
        core.counters.note(runtime::with_deep_stack(|| draft.apply(changes).and_then(|()| draft.check())))?;
        Ok(self.reading(Reads::Supposed(Arc::new(draft.snapshot))))
    }

    fn write(&self, edit: impl FnOnce(&mut Draft) -> Result<()>) -> Result<u64> {
        if let Reads::Supposed(_) = self.reads {
            return Err(Error::Query("a `what_if` session can't commit".into()));
        }
        let (core, halt) = (&self.engine.core, self.canceller.admit());
        let _span = tracing::debug_span!("commit").entered();
        let version =
            core.counters.note(core.commit(&Budget::unlimited(core.pool.clone(), Halt::clone(&halt)), SILENT, edit))?;
        self.engine.merger.wake(core);
        Ok(version)
    }

    fn reading(&self, reads: Reads) -> Self {
        Self { engine: self.engine.clone(), context: self.context, canceller: self.canceller(), reads }
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        match &self.reads {
            Reads::Latest => self.engine.core.head.snapshot(),
            Reads::Pinned(snapshot) | Reads::Supposed(snapshot) => snapshot.clone(),
        }
    }

    fn execute_until(&self, query: &GetAggregatesQuery, halt: &Halt) -> Result<Cells> {
        self.engine.core.counters.query(|| self.plan(query, halt, Limits::enforced, |execution| execution.run()))
    }

    /// Binds and plans a query, and hands it to `then`.
    fn plan<T>(
        &self,
        query: &GetAggregatesQuery,
        halt: &Halt,
        budget: impl Fn(&Limits, &Engine, Halt) -> Budget,
        then: impl FnOnce(&mut Execution) -> Result<T>,
    ) -> Result<T> {
        let snapshot = self.snapshot();
        let cube = snapshot.catalog.cube(query.cube.as_deref())?;
        let _span = tracing::debug_span!("query", cube = cube.name(), version = snapshot.version).entered();
        let limits = Limits::resolve(&query.context, &self.context, &cube.definition.context);
        let budget = budget(&limits, &self.engine, halt.clone());
        let view = View::new(cube, &snapshot, &budget);
        let outcome = runtime::with_deep_stack(|| {
            let mut space = Space::default();
            let plan = Plan::new(query, &view, &mut space, &snapshot.catalog.language)?;
            then(&mut Execution::new(&plan, &view, space, &limits, &self.engine)?)
        });
        outcome.map_err(|error| limits.blame(error, &budget, &self.engine))
    }
}
