//! The engine: a model, its tables and its threads.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::Receiver;

use ashlar_dsl::User;
use ashlar_kernel::{Budget, Halt, MemoryPool, Pool};
use parking_lot::Mutex;

use crate::access::Grant;
use crate::clock::Clock;
use crate::commit::{Effort, Head, Merger};
use crate::derived::Jobs;
use crate::remote::{Cluster, Leases};
use crate::{Commit, Description, EngineBuilder, Result, Session, Tuning};

/// Holds tables and cubes. It is cheap to clone, and safe to share between threads.
#[derive(Clone)]
pub struct Engine {
    pub(crate) core: Arc<Core>,
    /// Its thread holds the core too, and is stopped when the last engine goes.
    pub(crate) merger: Arc<Merger>,
}

pub(crate) struct Core {
    pub pool: Arc<Pool>,
    pub memory: Arc<MemoryPool>,
    pub tuning: Tuning,
    pub roles: Vec<(String, Arc<Grant>)>,
    pub users: Vec<User>,
    pub head: Head,
    pub jobs: Jobs,
    pub clock: Clock,
    /// What makes it a query node, and what it keeps as a data node.
    pub cluster: Option<Cluster>,
    pub leases: Arc<Leases>,
    pub counters: Counters,
}

#[derive(Default)]
pub(crate) struct Counters {
    running_queries: AtomicUsize,
    errors: Mutex<BTreeMap<&'static str, u64>>,
}

/// An engine's state at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// The latest version.
    pub version: u64,
    /// The working memory that running queries hold.
    pub query_bytes: u64,
    /// The memory of the tables' encoded columns.
    pub table_bytes: u64,
    /// How many segments the tables are in.
    pub segments: usize,
    /// How many removed rows have not been reclaimed yet.
    pub removed_rows: u64,
    /// How many queries are running.
    pub running_queries: usize,
    /// How many queries and commits have failed, by [`Error::kind`](crate::Error::kind).
    pub errors: BTreeMap<&'static str, u64>,
}

impl Engine {
    /// Starts collecting an engine's tables, cubes and settings.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// A session, to query and commit in.
    pub fn session(&self) -> Session {
        Session::new(self.clone())
    }

    /// The tables and cubes, with their counts.
    pub fn describe(&self) -> Result<Description> {
        self.session().describe()
    }

    /// The model's users. They matter only to a server.
    pub fn users(&self) -> &[User] {
        &self.core.users
    }

    /// Yields each commit from now on, in order. They wait until they are read, so drop the receiver when done.
    pub fn subscribe(&self) -> Receiver<Commit> {
        self.core.head.subscribe()
    }

    /// The memory in use, the running queries and the errors so far.
    pub fn metrics(&self) -> Metrics {
        let snapshot = self.core.head.snapshot();
        let parts = || snapshot.all().flat_map(|table| &table.parts);
        Metrics {
            version: snapshot.version,
            query_bytes: self.core.memory.used() as u64,
            table_bytes: parts().map(|part| part.segment.bytes() as u64).sum(),
            segments: parts().count(),
            removed_rows: parts().map(|part| part.removed.count() as u64).sum(),
            running_queries: self.core.counters.running_queries.load(Ordering::Relaxed),
            errors: self.core.counters.errors.lock().clone(),
        }
    }

    /// Makes now the merges that the background would make once commits pause.
    pub fn compact(&self) -> Result<()> {
        while crate::runtime::with_deep_stack(|| self.core.merge(Effort::Idle, &self.core.unlimited()))? {}
        Ok(())
    }
}

impl Core {
    /// A budget for work that nothing stops.
    pub fn unlimited(&self) -> Budget {
        Budget::unlimited(self.pool.clone(), Halt::default())
    }
}

impl Counters {
    /// Runs a query, and counts it.
    pub fn query<T>(&self, run: impl FnOnce() -> Result<T>) -> Result<T> {
        struct Running<'a>(&'a AtomicUsize);
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }
        self.running_queries.fetch_add(1, Ordering::Relaxed);
        let _running = Running(&self.running_queries);
        self.note(run())
    }

    /// Counts `outcome` if it is an error.
    pub fn note<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| *self.errors.lock().entry(error.kind()).or_default() += 1)
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let snapshot = self.core.head.snapshot();
        let cubes: Vec<_> = snapshot.catalog.cubes.iter().map(|cube| cube.name()).collect();
        f.debug_struct("Engine").field("cubes", &cubes).finish_non_exhaustive()
    }
}
