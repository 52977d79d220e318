//! Collects what an engine is opened with.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use ashlar_dsl::{CalculatedTable, Cube, DecisionTable, DerivedTable, RecurringAnalytic, Role, User};
use ashlar_kernel::Strategy;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};

use crate::clock::Clock;
use crate::source::Wanted;
use crate::store::folder::Disk;
use crate::{Engine, Result, Table, Transport};

/// Collects the tables, cubes and settings of an [`Engine`].
#[derive(Default)]
#[must_use]
pub struct EngineBuilder {
    pub(crate) files: Vec<PathBuf>,
    pub(crate) wanted: Option<Wanted>,
    pub(crate) tables: Vec<Table>,
    pub(crate) cubes: Vec<Cube>,
    pub(crate) decisions: Vec<DecisionTable>,
    pub(crate) roles: Vec<Role>,
    pub(crate) users: Vec<User>,
    pub(crate) derived: Vec<DerivedTable>,
    pub(crate) clock: Clock,
    pub(crate) transport: Option<Arc<dyn Transport>>,
    pub(crate) threads: Option<usize>,
    pub(crate) memory_pool_bytes: Option<u64>,
    pub(crate) scalar_functions: Vec<Arc<ScalarUDF>>,
    pub(crate) aggregate_functions: Vec<Arc<AggregateUDF>>,
    pub(crate) progress: Option<Box<dyn Fn(Progress) + Send + Sync>>,
    pub(crate) tuning: Tuning,
    pub(crate) state: Option<PathBuf>,
    pub(crate) disk: Disk,
}

impl EngineBuilder {
    /// Adds all that is in a model file, which ends in `.toml`. Any other file is taken as a table and a cube,
    /// both named after it.
    pub fn with_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.files.push(path.into());
        self
    }

    /// Lets it leave out the columns of a data file whose names aren't `wanted`, which opens a wide file far sooner.
    /// `sync` may then not follow the file. Models, and an engine with a state folder, keep all their columns.
    pub fn with_file_columns(self, wanted: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { wanted: Some(Wanted(Arc::new(wanted))), ..self }
    }

    /// Adds a table.
    pub fn with_table(mut self, table: Table) -> Self {
        self.tables.push(table);
        self
    }

    /// Adds a cube.
    pub fn with_cube(mut self, cube: Cube) -> Self {
        self.cubes.push(cube);
        self
    }

    /// Adds a decision table.
    pub fn with_decision(mut self, table: DecisionTable) -> Self {
        self.decisions.push(table);
        self
    }

    /// Adds a role, for sessions to assume.
    pub fn with_role(mut self, role: Role) -> Self {
        self.roles.push(role);
        self
    }

    /// Adds a user, for a server to let in.
    pub fn with_user(mut self, user: User) -> Self {
        self.users.push(user);
        self
    }

    /// Adds a calculated table.
    pub fn with_calculated(mut self, table: CalculatedTable) -> Self {
        self.derived.push(DerivedTable::Calculated(table));
        self
    }

    /// Adds a recurring analytic.
    pub fn with_recurring(mut self, analytic: RecurringAnalytic) -> Self {
        self.derived.push(DerivedTable::Recurring(analytic));
        self
    }

    /// Takes the time that stamps commits and makes runs due from `now`, which may jump either way.
    pub fn with_clock(self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Clock::new(now), ..self }
    }

    /// Makes it a query node, which learns its cubes from the data nodes when it opens. Its own model may then have
    /// only combined cubes and roles.
    pub fn with_transport(self, transport: Arc<dyn Transport>) -> Self {
        Self { transport: Some(transport), ..self }
    }

    /// Keeps the tables in a folder, which is made if need be. A commit that has returned then survives a crash, and
    /// opening starts from what the folder holds. One engine at a time can have it open.
    pub fn with_state(self, folder: impl Into<PathBuf>) -> Self {
        Self { state: Some(folder.into()), ..self }
    }

    /// Runs each query on this many threads, its caller's included. The default is one for each core.
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Sets the working memory that all queries share. The default is half of what the process may use.
    pub fn with_memory_pool(self, bytes: u64) -> Self {
        Self { memory_pool_bytes: Some(bytes), ..self }
    }

    /// Makes a scalar function known in every expression.
    pub fn with_scalar_function(mut self, function: ScalarUDF) -> Self {
        self.scalar_functions.push(Arc::new(function));
        self
    }

    /// Makes an aggregate function known in every measure.
    pub fn with_aggregate_function(mut self, function: AggregateUDF) -> Self {
        self.aggregate_functions.push(Arc::new(function));
        self
    }

    /// Calls `report`, from any thread, as opening goes on.
    pub fn with_progress(self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Box::new(report)), ..self }
    }

    /// Forces the paths of large data on small data, for tests.
    #[doc(hidden)]
    pub fn with_tuning(self, tuning: Tuning) -> Self {
        Self { tuning, ..self }
    }

    /// Calls `fault` before each write and sync in the state folder, and fails it with any error, for tests.
    #[doc(hidden)]
    pub fn with_disk_faults(self, fault: impl Fn() -> std::io::Result<()> + Send + Sync + 'static) -> Self {
        Self { disk: Disk::with_faults(fault), ..self }
    }

    /// Checks the model, and loads the tables.
    pub fn open(self) -> Result<Engine> {
        crate::runtime::with_deep_stack(|| crate::open::open(self))
    }
}

/// How far opening has come.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Progress {
    /// The table at hand.
    pub table: String,
    /// `reading`, `sorting` or `indexing`.
    pub step: &'static str,
    /// The rows of it read so far.
    pub rows: u64,
}

/// Choices that change speed, and never an answer or a verdict.
#[doc(hidden)]
#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    /// The most rows in a segment, which is as far as clustering reaches.
    pub segment_rows: usize,
    /// The grouping to use wherever it can run.
    pub strategy: Option<Strategy>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { segment_rows: 1 << 25, strategy: None }
    }
}
