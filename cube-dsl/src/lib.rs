//! What can be said to Ashlar: tables, cubes, decision tables, queries and context values.
//!
//! These are plain values, made by builders or read from a model file. They hold no data, and the names and
//! expressions in them are checked only when an engine opens them. Programs depend on `ashlar-cube`, which
//! re-exports this crate.

mod context;
mod cube;
mod cube_builder;
mod decision;
mod derived;
mod error;
mod filter;
mod model;
mod query;
mod role;
mod shorthand;
mod sql;
mod table;
mod user;
mod value;

pub use context::{Context, ContextValue, Limit, QueriesMemoryLimit, QueriesResultLimit, QueriesTimeLimit};
pub use cube::{Cube, DatePart, Hierarchy, Join, Level, MeasureTable, Rollup};
pub use cube_builder::CubeBuilder;
pub use decision::{DecisionTable, HitPolicy};
pub use derived::{CalculatedTable, DerivedTable, Incremental, LateRows, RecurringAnalytic, WriteMode};
pub use error::{ModelError, ParseError, SourceLine};
pub use filter::{Filter, Subject, column, level};
pub use model::Model;
pub use query::GetAggregatesQuery;
pub use role::Role;
pub use sql::SqlQuery;
pub use table::{ColumnType, TableDefinition};
pub use user::User;
pub use value::Value;

/// Whether two names are the same name. Letter case never matters.
pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

fn strings(items: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}
