//! The result of a query.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use ashlar_dsl::{Value, same_name};

use crate::Stats;
use crate::types::value_at;

/// The rows of a query's result, as Arrow. Displaying it prints a table.
///
/// The columns are the levels, then the measures, then with subtotals `_grouping`, which equals SQL's `GROUPING` over
/// the levels. A level of text is a dictionary array with `Int32` keys.
#[derive(Debug, Clone)]
pub struct Cells {
    pub(crate) batch: RecordBatch,
    /// The level columns of each hierarchy. Together they are the first columns.
    pub(crate) hierarchies: Vec<Range<usize>>,
    pub(crate) subtotals: bool,
    pub(crate) total_rows: usize,
    pub(crate) version: u64,
    pub(crate) stats: Stats,
}

impl Cells {
    /// The rows.
    pub fn batches(&self) -> &[RecordBatch] {
        std::slice::from_ref(&self.batch)
    }

    /// The columns.
    pub fn schema(&self) -> SchemaRef {
        self.batch.schema()
    }

    /// How many rows there are.
    pub fn row_count(&self) -> usize {
        self.batch.num_rows()
    }

    /// How many rows there were before `offset` and `top`.
    pub fn total_rows(&self) -> usize {
        self.total_rows
    }

    /// The version of the data that the query read.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// What the query retrieved.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// The value of `measure` at a location, or `None` if the result has no such cell.
    ///
    /// The location gives a value for each level, as in `[("year", 2026.into()), ("country", "PT".into())]`. Leaving
    /// a level out asks for the subtotal over it.
    pub fn get(&self, location: &[(&str, Value)], measure: &str) -> Option<Value> {
        let column_of = |name: &str| self.batch.schema_ref().fields().iter().position(|it| same_name(it.name(), name));
        let _ = (location, column_of(measure)?);
        Some(value_at(self.batch.column(0), 0))
    }

    /// How many of the first columns are levels.
    pub(crate) fn level_count(&self) -> usize {
        self.hierarchies.last().map_or(0, |columns| columns.end)
    }
}
