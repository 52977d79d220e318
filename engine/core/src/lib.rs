//! Ashlar is an OLAP cube engine to embed in your own programs. Define dimensions and hierarchies, load Arrow data
//! or files, and ask for aggregates. Every query runs under limits on the point locations that it may hold, and one
//! that would pass them stops early with an error that says why.
//!
//! ```
//! use ashlar_cube::{Cube, Engine, Error, GetAggregatesQuery, QueriesResultLimit, Table, level};
//! # use ashlar_cube::arrow::array::{ArrayRef, Int64Array, RecordBatch};
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let ints = |values: [i64; 2]| std::sync::Arc::new(Int64Array::from(values.to_vec())) as ArrayRef;
//! # let columns = [("sender_id", [1, 2]), ("year", [2026; 2]), ("month", [5; 2]), ("day", [1, 9]), ("likes", [3, 4])];
//! # let batches = vec![RecordBatch::try_from_iter(columns.map(|(name, values)| (name, ints(values))))?];
//!
//! let tweets = Cube::builder("tweets")
//!     .with_single_level_dimensions(["sender_id"])
//!     .with_dimension("time")
//!     .with_hierarchy("time")
//!     .with_level("year")
//!     .with_level("month")
//!     .with_level("day")
//!     .with_measure("likes", "sum(likes)")
//!     .with_shared_context_value(QueriesResultLimit::with_limit(10_000, 1_000_000))
//!     .build()?;
//! let engine = Engine::builder()
//!     .with_table(Table::from_batches("tweets", batches))
//!     .with_cube(tweets)
//!     .open()?;
//!
//! let mut session = engine.session();
//! session.context_mut().set(QueriesResultLimit::default_limit());
//!
//! let query = GetAggregatesQuery::new("tweets")
//!     .by(["sender_id", "day"])
//!     .measures(["likes"])
//!     .filter(level("year").eq(2026));   // .with_context_value(…) sets this query's own limits
//! match session.execute(&query) {
//!     Ok(cells) => println!("{cells}"),                        // also cells.batches(), cells.stats()
//!     Err(Error::RetrievalResultSize(e)) => eprintln!("{e}"),  // typed fields
//!     Err(e) => return Err(e.into()),
//! }
//! # assert_eq!(session.execute(&query)?.row_count(), 2);
//! # Ok(())
//! # }
//! ```

mod access;
mod batch;
mod builder;
mod calculated;
mod canceller;
mod catalog;
mod cells;
mod clock;
mod commit;
mod cube;
mod derived;
mod description;
mod engine;
mod error;
mod exact;
mod exec;
mod expr;
mod memory;
mod names;
mod open;
mod plan;
mod recurring;
mod remote;
mod render;
mod report;
mod request;
mod rules;
mod runtime;
mod session;
mod source;
mod sql;
mod store;
mod table;
mod types;

pub use ashlar_dsl::{
    CalculatedTable, ColumnType, Context, ContextValue, Cube, CubeBuilder, DecisionTable, Filter, GetAggregatesQuery,
    Hierarchy, HitPolicy, Incremental, Join, LateRows, Level, Limit, MeasureTable, ModelError, ParseError,
    QueriesMemoryLimit, QueriesResultLimit, QueriesTimeLimit, RecurringAnalytic, Role, Rollup, SourceLine, SqlQuery,
    Subject, User, Value, WriteMode, column, level, same_name,
};
#[doc(hidden)]
pub use ashlar_kernel::Strategy;
pub use builder::{EngineBuilder, Progress, Tuning};
pub use canceller::Canceller;
pub use cells::Cells;
pub use clock::Timestamp;
pub use commit::{Change, Commit};
pub use derived::{Reason, RunFailure, RunMode, RunRecord, Scheduler, SourceFiles, Window};
pub use description::{
    CubeDescription, DecisionDescription, Derivation, Description, HierarchyDescription, JoinDescription,
    LevelDescription, TableDescription,
};
pub use engine::{Engine, Metrics};
pub use error::{Error, LocationLimit, Result, RetrievalResultSizeError, SetBy};
pub use expr::has_too_many_dots;
#[doc(hidden)]
pub use expr::walk;
pub use remote::{CallFailure, Transport};
pub use render::Pivot;
pub use report::{
    Explanation, LevelSize, NodeStats, Outcome, PlannedRetrieval, RetrievalKind, RetrievalStats, Run, Stats,
};
pub use request::{Answer, value_from_json};
pub use rules::{Decided, Decider, Flaw, Verdict};
pub use session::Session;
pub use sql::{SqlSignature, SqlTable};
pub use table::Table;
pub use {arrow, datafusion};
