//! A question to a cube.

use indexmap::IndexMap;

use crate::{Context, ContextValue, Filter, Value, strings};

/// Asks a cube for measures at the locations that its facts reach.
///
/// The steps only collect. Names and types are checked together when the query runs, before any row is read.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct GetAggregatesQuery {
    /// The cube. The default query has none, and asks the engine's only cube.
    pub cube: Option<String>,
    /// Levels or columns to group by.
    pub by: Vec<String>,
    /// Measure names, or `expression as name`.
    pub measures: Vec<String>,
    /// Which facts count.
    pub filter: Option<Filter>,
    /// Values for `$name` in any expression.
    pub params: IndexMap<String, Value>,
    /// Whether to add every combination of shorter paths.
    pub subtotals: bool,
    /// Which rows to keep, by their measures.
    pub having: Option<String>,
    /// Result columns, each with an optional `asc` or `desc`.
    pub order_by: Vec<String>,
    /// How many rows to skip.
    pub offset: usize,
    /// How many rows to keep after that.
    pub top: Option<usize>,
    /// This query's own limits.
    pub context: Context,
}

impl GetAggregatesQuery {
    /// Starts a query of `cube`.
    pub fn new(cube: impl Into<String>) -> Self {
        Self { cube: Some(cube.into()), ..Self::default() }
    }

    /// Groups by these levels, and so by the levels above them. A column acts as a hierarchy of one level.
    pub fn by(mut self, levels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.by.extend(strings(levels));
        self
    }

    /// Shows these measures: names, or `expression as name`. With none, the result lists the members.
    pub fn measures(mut self, measures: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.measures.extend(strings(measures));
        self
    }

    /// Counts only the facts that pass `filter`, and any filter given before.
    pub fn filter(mut self, filter: impl Into<Filter>) -> Self {
        self.filter = Some(match self.filter {
            Some(earlier) => earlier.and(filter),
            None => filter.into(),
        });
        self
    }

    /// Gives `$name` a value.
    pub fn param(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.params.insert(name.into(), value.into());
        self
    }

    /// Also returns every combination of shorter paths, down to the grand total.
    pub fn with_subtotals(self) -> Self {
        Self { subtotals: true, ..self }
    }

    /// Keeps the rows whose measures pass `condition`. No value changes.
    pub fn having(self, condition: impl Into<String>) -> Self {
        Self { having: Some(condition.into()), ..self }
    }

    /// Orders the rows by result columns, as in `["revenue desc"]`. Nulls come last, and ties keep member order.
    pub fn order_by(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.order_by.extend(strings(columns));
        self
    }

    /// Skips the first `rows` rows.
    pub fn offset(self, rows: usize) -> Self {
        Self { offset: rows, ..self }
    }

    /// Keeps at most `rows` rows. The limits count the locations before this cut.
    pub fn top(self, rows: usize) -> Self {
        Self { top: Some(rows), ..self }
    }

    /// Sets a limit for this query alone.
    pub fn with_context_value(mut self, value: impl ContextValue) -> Self {
        self.context.set(value);
        self
    }
}
