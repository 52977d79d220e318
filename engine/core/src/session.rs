//! A session: one user's context values, and the queries that they run.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use ashlar_dsl::{Context, Filter, GetAggregatesQuery};
use ashlar_kernel::{Budget, Halt};

use crate::access::{Access, Grant};
use crate::canceller::{CancelOnDrop, Canceller};
use crate::commit::{Draft, SILENT};
use crate::cube::{CubeModel, Space, View};
use crate::engine::Core;
use crate::exec::{Contexts, Execution, Limits};
use crate::expr::without_samples;
use crate::plan::{BoundQuery, Plan};
use crate::store::Snapshot;
use crate::{
    Cells, Change, Decider, Description, Engine, Error, Explanation, Result, Run, SetBy, description, names, runtime,
};

/// Runs queries under its own context values. Calls block, and are safe inside or outside a Tokio runtime.
pub struct Session {
    engine: Engine,
    context: Context,
    canceller: Canceller,
    reads: Reads,
    access: Access,
}

/// A clone has the same context values, snapshot and restrictions, and a canceller of its own.
impl Clone for Session {
    fn clone(&self) -> Self {
        Self { canceller: Canceller::default(), ..self.alias() }
    }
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

impl Session {
    pub(crate) fn new(engine: Engine) -> Self {
        Self {
            engine,
            context: Context::default(),
            canceller: Canceller::default(),
            reads: Reads::Latest,
            access: Access::default(),
        }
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

    /// Holds this session to one of the model's roles from now on: its cubes, its facts and its ceilings.
    pub fn assume_role(&mut self, name: &str) -> Result<()> {
        let roles = &self.engine.core.roles;
        let (_, grant) = &roles[names::find("role", name, roles.iter().map(|(name, _)| name.as_str()))?];
        self.access.grant(grant.clone());
        Ok(())
    }

    /// Hides from now on the facts that fail `filter`, as a role would, and makes the session's limits ceilings.
    ///
    /// Calls accumulate. A cube that the filter can't be applied to is forbidden.
    pub fn restrict(&mut self, filter: impl Into<Filter>) {
        self.access.grant(Arc::new(Grant::Filter(filter.into())));
        self.access.ceilings.push((self.context, SetBy::Session));
    }

    /// Sets ceilings, which neither the session's context values nor a query's can pass from now on.
    pub fn cap(&mut self, ceilings: Context) {
        self.access.ceilings.push((ceilings, SetBy::Role));
    }

    /// Refuses from now on whatever would change something. The session still reads all that it could.
    pub fn forbid_changes(&mut self) {
        self.access.is_read_only = true;
    }

    /// The tables and cubes that this session may read, with their counts.
    pub fn describe(&self) -> Result<Description> {
        let (core, access) = (self.core(), &self.access);
        self.catching_up(|| self.guarded(|| description::of(&self.snapshot(), &core.jobs, access, &core.unlimited())))
    }

    /// A handle that stops this session's running queries.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Runs a query.
    pub fn execute(&self, query: &GetAggregatesQuery) -> Result<Cells> {
        self.execute_until(query, &self.admit())
    }

    /// Runs a query without blocking, on any executor. Dropping the future cancels it.
    pub fn execute_async(&self, query: &GetAggregatesQuery) -> impl Future<Output = Result<Cells>> + Send + use<> {
        let query = query.clone();
        self.in_background(move |session, halt| session.execute_until(&query, halt))
    }

    /// Does `work` on another thread, and raises its flag if the future is dropped.
    pub(crate) fn in_background<T: Send + 'static, W: FnOnce(&Self, &Halt) -> Result<T> + Send + 'static>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T>> + Send + use<T, W> {
        let (session, guard) = (self.alias(), CancelOnDrop(self.admit()));
        async move {
            let guard = guard;
            let halt = guard.0.clone();
            runtime::blocking(move || work(&session, &halt)).await
        }
    }

    /// The retrievals that a query would make, each with an upper bound on its size. No limit applies.
    pub fn explain(&self, query: &GetAggregatesQuery) -> Result<Explanation> {
        self.catching_up(|| self.plan(query, &self.admit(), Limits::unenforced, |execution| execution.explain()))
    }

    /// Runs a query for its plan. If it fails while running, that is in [`Explanation::run`], and the retrieval where
    /// it stopped is marked.
    pub fn explain_analyze(&self, query: &GetAggregatesQuery) -> Result<Explanation> {
        let start = Instant::now();
        let halt = self.admit();
        self.catching_up(|| {
            self.plan(query, &halt, Limits::enforced, |execution| {
                let cells = execution.run();
                let nodes = cells.as_ref().map_or_else(|_| execution.traffic(), |cells| cells.stats.nodes.clone());
                let run = Some(Run { elapsed: start.elapsed(), rows: cells.map(|cells| cells.row_count()), nodes });
                Ok(Explanation { run, ..execution.explain()? })
            })
        })
    }

    /// A decision table, to call directly. It keeps the rules that this session sees now.
    pub fn decider(&self, decision: &str) -> Result<Decider> {
        self.access.check_unrestricted("call a decision table")?;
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
    ///
    /// Applying them is held to the session's [ceilings](Self::cap) on time and memory, and to no other limit.
    pub fn what_if(&self, changes: impl IntoIterator<Item = Change>) -> Result<Self> {
        self.access.check_unrestricted("use `what_if`")?;
        self.check_has_tables("use `what_if`")?;
        let (core, halt) = (&self.engine.core, self.admit());
        let limits = Limits::of_ceilings(&self.access.ceilings);
        let budget = limits.enforced(core, Halt::clone(&halt));
        let mut draft = Draft::new(core, &self.snapshot(), &budget);
        let applied = runtime::with_deep_stack(|| draft.apply(changes).and_then(|()| draft.check()));
        core.counters.note(applied.map_err(|error| limits.blame(error, &budget, core)))?;
        Ok(Self { reads: Reads::Supposed(Arc::new(draft.snapshot)), ..self.alias() })
    }

    fn write(&self, edit: impl FnOnce(&mut Draft) -> Result<()>) -> Result<u64> {
        self.check_may("commit or sync")?;
        let (core, halt) = (&self.engine.core, self.admit());
        let _span = tracing::debug_span!("commit").entered();
        let version =
            core.counters.note(core.commit(&Budget::unlimited(core.pool.clone(), Halt::clone(&halt)), SILENT, edit))?;
        self.engine.merger.wake(core);
        Ok(version)
    }

    /// Fails for a session that can change nothing, and so not do what is `asked`.
    pub(crate) fn check_may(&self, asked: &str) -> Result<()> {
        self.access.check_writable(asked)?;
        self.check_has_tables(asked)?;
        match self.reads {
            Reads::Supposed(_) => Err(Error::Query(format!("a `what_if` session can't {asked}"))),
            _ => Ok(()),
        }
    }

    /// A copy whose queries this session's canceller stops.
    pub(crate) fn alias(&self) -> Self {
        let (engine, reads, access) = (self.engine.clone(), self.reads.clone(), self.access.clone());
        Self { engine, context: self.context, canceller: self.canceller(), reads, access }
    }

    fn check_has_tables(&self, asked: &str) -> Result<()> {
        let refusal = || Error::Query(format!("a query node has no tables, so it can't {asked}"));
        if self.core().cluster.is_some() { Err(refusal()) } else { Ok(()) }
    }

    pub(crate) fn core(&self) -> &Core {
        &self.engine.core
    }

    pub(crate) fn access(&self) -> &Access {
        &self.access
    }

    /// Does `work` under a role, which ends with it.
    pub(crate) fn as_role<T>(&mut self, name: &str, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.access.clone();
        let outcome = self.assume_role(name).and_then(|()| work(self));
        self.access = before;
        outcome
    }

    /// The flag of a new query.
    pub(crate) fn admit(&self) -> Arc<Halt> {
        self.canceller.admit()
    }

    /// The limits of a query that has `context` for its own, and reads `cubes`.
    pub(crate) fn limits<'a>(&self, context: &Context, cubes: impl IntoIterator<Item = &'a CubeModel>) -> Limits {
        let own = self
            .access
            .ceilings
            .iter()
            .any(|(_, set_by)| *set_by == SetBy::Session)
            .then_some((&self.context, SetBy::Session));
        Limits::resolve(&Contexts {
            query: context,
            session: &self.context,
            cubes: cubes.into_iter().map(|cube| &cube.definition.context).collect(),
            ceilings: self.access.ceilings.iter().map(|(context, set_by)| (context, *set_by)).chain(own).collect(),
        })
    }

    /// Does `work`, and once more if it failed because the data nodes' model or rules had changed.
    pub(crate) fn catching_up<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        self.core().cluster.as_ref().map_or_else(&work, |cluster| cluster.catching_up(&self.core().unlimited(), &work))
    }

    /// Does work that binds users' expressions, and keeps hidden values out of its errors.
    pub(crate) fn guarded<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        runtime::with_deep_stack(work).map_err(|it| if self.access.is_restricted() { without_samples(it) } else { it })
    }

    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        match &self.reads {
            Reads::Latest => {
                self.core().cluster.as_ref().map_or_else(|| self.core().head.snapshot(), |it| it.snapshot().into())
            }
            Reads::Pinned(snapshot) | Reads::Supposed(snapshot) => snapshot.clone(),
        }
    }

    fn execute_until(&self, query: &GetAggregatesQuery, halt: &Halt) -> Result<Cells> {
        self.engine
            .core
            .counters
            .query(|| self.catching_up(|| self.plan(query, halt, Limits::enforced, |execution| execution.run())))
    }

    /// Binds and plans a query, and hands it to `then`.
    fn plan<T>(
        &self,
        query: &GetAggregatesQuery,
        halt: &Halt,
        budget: impl Fn(&Limits, &Core, Halt) -> Budget,
        then: impl FnOnce(&mut Execution) -> Result<T>,
    ) -> Result<T> {
        let (core, snapshot) = (self.core(), self.snapshot());
        let cubes = &snapshot.catalog.cubes;
        let cube = &*cubes[self.access.cube_among(cubes, query.cube.as_deref())?];
        let _span = tracing::debug_span!("query", cube = cube.name(), version = snapshot.version).entered();
        let limits = self.limits(&query.context, [cube]);
        let budget = budget(&limits, core, halt.clone());
        let outcome = self.guarded(|| {
            let (view, mut space) = (View::new(cube, &snapshot, &budget).under(&self.access)?, Space::default());
            let plan = Plan::new(BoundQuery::bind(query, &view)?, &view, &mut space)?;
            then(&mut Execution::new(&plan, &view, space, &limits, core)?)
        });
        outcome.map_err(|error| limits.blame(error, &budget, core))
    }
}
