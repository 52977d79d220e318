//! What a query would do, and what it did.

use std::fmt;
use std::time::Duration;

use crate::render::Count;
use crate::{Error, SetBy};

/// What a retrieval reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RetrievalKind {
    /// Aggregates of a cube's facts.
    Facts,
    /// Aggregates of a measure table.
    Table,
    /// A call such as `parent` or `shift`, or the rows of several parts of a combined cube together.
    Derived,
    /// A part of a combined cube, repeated over the members of the hierarchies that it lacks.
    Replicated,
}

impl fmt::Display for RetrievalKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Facts => "facts",
            Self::Table => "table",
            Self::Derived => "derived",
            Self::Replicated => "replicated",
        })
    }
}

/// A level that a retrieval groups by.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LevelSize {
    /// The level's name, as in a result.
    pub name: String,
    /// How many of its members the stored facts reach, whatever the filter. `None` for a key that DataFusion groups by.
    ///
    /// In the error of a query node, only those of the node that refused, or else those that the nodes sent.
    pub members: Option<u64>,
}

impl fmt::Display for LevelSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.members.map_or(Ok(()), |members| write!(f, " ({})", Count(members).of("member")))
    }
}

/// The counts of a query that ran.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The point locations of all retrievals together: what the transient limit counts.
    pub locations: u64,
    /// Each retrieval, in the order of the plan.
    pub retrievals: Vec<RetrievalStats>,
    /// Rows in the blocks that could not be skipped. `None` under a role, since hidden facts are among them.
    pub rows_scanned: Option<u64>,
    /// On a query node, what each data node did. Empty under a role.
    pub nodes: Vec<NodeStats>,
}

/// One data node's part in a query.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeStats {
    /// The node.
    pub url: String,
    /// The locations that it sent.
    pub locations: u64,
    /// The size of its answers.
    pub bytes: u64,
    /// The time that it spent on them.
    pub elapsed: Duration,
}

impl Stats {
    /// Adds the counts of another part of the same statement.
    pub(crate) fn add(&mut self, other: Self) {
        self.locations += other.locations;
        self.retrievals.extend(other.retrievals);
        self.rows_scanned = [self.rows_scanned, other.rows_scanned].into_iter().flatten().reduce(|a, b| a + b);
    }
}

/// The counts of one retrieval that ran.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RetrievalStats {
    /// What it read.
    pub kind: RetrievalKind,
    /// The levels that it grouped by.
    pub levels: Vec<String>,
    /// Its point locations: what the intermediate limit counts.
    pub locations: u64,
    /// Whether a rollup served it.
    pub rollup: bool,
}

/// A query's plan: the retrievals that the limits count.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Explanation {
    /// The cube.
    pub cube: String,
    /// The retrievals.
    pub retrievals: Vec<PlannedRetrieval>,
    /// The intermediate limit in force, if any.
    pub intermediate_limit: Option<(u64, SetBy)>,
    /// The transient limit in force, if any.
    pub transient_limit: Option<(u64, SetBy)>,
    /// How the run ended, if the query was run.
    pub run: Option<Run>,
}

/// How a query that was run for its plan ended.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Run {
    /// Its wall time.
    pub elapsed: Duration,
    /// The number of rows in its result, or what stopped it.
    pub rows: Result<usize, Error>,
    /// On a query node, what each data node did.
    pub nodes: Vec<NodeStats>,
}

/// One step of a plan.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PlannedRetrieval {
    /// What it reads.
    pub kind: RetrievalKind,
    /// The levels that it groups by.
    pub levels: Vec<LevelSize>,
    /// The conditions that its facts pass.
    pub conditions: Vec<String>,
    /// What it computes, such as `sum(price)`.
    pub computes: Vec<String>,
    /// The query's measures that need it.
    pub measures: Vec<String>,
    /// The retrievals that it is made from, by their place in the plan.
    pub reads: Vec<usize>,
    /// An upper bound on its locations.
    pub at_most: u64,
    /// Whether a rollup serves it.
    pub rollup: bool,
    /// What became of it.
    pub outcome: Outcome,
}

/// What became of a planned retrieval.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The query was not run, or stopped before this.
    NotRun,
    /// It ran to its end.
    Done {
        /// Its point locations.
        locations: u64,
        /// Its wall time.
        elapsed: Duration,
    },
    /// The query stopped here.
    Stopped,
}
