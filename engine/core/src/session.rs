//! A session: one user's context values, and the queries that they run.

use std::sync::{Arc, Weak};
use std::time::Instant;

use ashlar_dsl::{Context, GetAggregatesQuery};
use ashlar_kernel::{Halt, Stop};
use parking_lot::Mutex;

use crate::cube::View;
use crate::exec::{Execution, Limits};
use crate::plan::Plan;
use crate::{Cells, Engine, Error, Explanation, Result, Run, runtime};

/// Runs queries under its own context values. Calls block, and are safe inside or outside a Tokio runtime.
#[derive(Debug)]
pub struct Session {
    engine: Engine,
    context: Context,
    canceller: Canceller,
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
        Self { engine, context: Context::default(), canceller: Canceller::default() }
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
        let session = Self { engine: self.engine.clone(), canceller: self.canceller(), ..*self };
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

    fn execute_until(&self, query: &GetAggregatesQuery, halt: &Halt) -> Result<Cells> {
        self.plan(query, halt, Limits::enforced, |execution| execution.run())
    }

    /// Binds and plans a query, and hands it to `then`.
    fn plan<T>(
        &self,
        query: &GetAggregatesQuery,
        halt: &Halt,
        budget: impl Fn(&Limits, &Engine, Halt) -> ashlar_kernel::Budget,
        then: impl FnOnce(&mut Execution) -> Result<T>,
    ) -> Result<T> {
        let shared = &self.engine.0;
        let cube = shared.cube(query.cube.as_deref())?;
        let limits = Limits::resolve(&query.context, &self.context, &cube.definition.context);
        let budget = budget(&limits, &self.engine, halt.clone());
        let view = View::new(cube, &shared.snapshot, &budget);
        let outcome = runtime::with_deep_stack(|| {
            let plan = Plan::new(query, &view, &shared.language)?;
            then(&mut Execution::new(&plan, &view, &limits, &self.engine))
        });
        outcome.map_err(|error| limits.blame(error, &budget, &self.engine))
    }
}
