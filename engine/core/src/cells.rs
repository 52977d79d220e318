//! The result of a query.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::kernels::cmp::not_distinct;
use arrow::datatypes::SchemaRef;
use ashlar_dsl::{ColumnType, Value, same_name};

use crate::cube::Members;
use crate::store::Snapshot;
use crate::store::ranks;
use crate::types::{arrow_type, normal_type, scalar, value_at};
use crate::{Result, Stats};

/// The rows of a query's result, as Arrow. Displaying it prints a table.
///
/// The columns are the levels, then the measures, then with subtotals `_grouping`, which equals SQL's `GROUPING` over
/// the levels. A level of text is a dictionary array with `Int32` keys.
#[derive(Debug, Clone)]
pub struct Cells {
    pub(crate) batch: RecordBatch,
    /// The level columns of each hierarchy. Together they are the first columns.
    pub(crate) hierarchies: Vec<Range<usize>>,
    /// For each hierarchy, its order if a level has `sort_by`. Otherwise the values show it.
    pub(crate) member_orders: Vec<Option<MemberOrder>>,
    /// The columns that `order_by` named.
    pub(crate) sorted_by: Vec<usize>,
    pub(crate) subtotals: bool,
    pub(crate) total_rows: usize,
    pub(crate) version: u64,
    pub(crate) stats: Stats,
}

/// Where the rows of a result stand among the members of one hierarchy.
#[derive(Clone)]
pub(crate) struct MemberOrder {
    /// The members of each level that the result has, from the top.
    pub levels: Vec<Arc<Members>>,
    /// Each row's member of the last of them. A total has the first beneath it.
    pub codes: ScalarBuffer<u32>,
}

impl fmt::Debug for MemberOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemberOrder").finish_non_exhaustive()
    }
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
    /// a level out asks for the subtotal over it, and [`Value::Null`] for its null member. Text names a date or a
    /// timestamp, and a number any number of equal value. Each call scans the result.
    pub fn get(&self, location: &[(&str, Value)], measure: &str) -> Option<Value> {
        let (fields, levels) = (self.batch.schema_ref().fields(), self.level_count());
        let find = |mut columns: Range<usize>, name| columns.find(|&column| same_name(fields[column].name(), name));
        let measure = find(levels..fields.len(), measure)?;

        let mut rows = BooleanBuffer::new_set(self.row_count());
        let mut left_out = vec![true; levels];
        for (name, member) in location {
            let level = find(0..levels, name)?;
            rows &= &rows_holding(self.batch.column(level), member)?;
            left_out[level] = false;
        }
        if self.subtotals {
            // A total and the null member look alike in a level's column.
            let grouping = left_out.iter().fold(0, |bits, &total| bits << 1 | i64::from(total));
            rows &= &rows_holding(self.batch.columns().last()?, &Value::Int(grouping))?;
        } else if left_out.contains(&true) {
            return None;
        }
        rows.set_indices().next().map(|row| value_at(self.batch.column(measure), row))
    }

    /// Rows that no cube gave, and so have no levels.
    pub(crate) fn of_rows(batch: RecordBatch, version: u64) -> Self {
        let (hierarchies, member_orders, sorted_by, subtotals, stats) = Default::default();
        Self { total_rows: batch.num_rows(), batch, hierarchies, member_orders, sorted_by, subtotals, version, stats }
    }

    /// On a query node, adds what the data nodes read and did. A role, which has no count of rows, gets none of theirs.
    pub(crate) fn with_nodes(mut self, snapshot: &Snapshot) -> Self {
        if let Some(link) = &snapshot.link {
            (self.version, self.stats.nodes) = (link.version(), link.take_traffic());
            self.stats.nodes.retain(|_| self.stats.rows_scanned.is_some());
        }
        self
    }

    /// For each row, the rank of its member's `sort_by` value in a level column. Empty if the level has none.
    pub(crate) fn sort_ranks(&self, level: usize) -> Result<Vec<u32>> {
        let hierarchy = self.hierarchies.partition_point(|columns| columns.end <= level);
        let Some(MemberOrder { levels, codes }) = &self.member_orders[hierarchy] else { return Ok(Vec::new()) };
        let depth = level - self.hierarchies[hierarchy].start;
        let Some(keys) = &levels[depth].sort_keys else { return Ok(Vec::new()) };
        let ranks = ranks(keys)?;
        // The total of an empty cube has no member beneath it.
        let rank = |&code: &u32| {
            let climb = |code: u32, below: &Arc<Members>| below.parents.get(code as usize).copied();
            ranks.get(levels[depth + 1..].iter().rev().try_fold(code, climb)? as usize).copied()
        };
        Ok(codes.iter().map(|code| rank(code).unwrap_or(0)).collect())
    }

    /// How many of the first columns are levels.
    pub(crate) fn level_count(&self) -> usize {
        self.hierarchies.last().map_or(0, |columns| columns.end)
    }
}

/// The rows of `column` that hold `member`. `None` if its type has no such value.
fn rows_holding(column: &ArrayRef, member: &Value) -> Option<BooleanBuffer> {
    let (mut given, wanted) = (scalar(member), normal_type(column.data_type()));
    if matches!(member, Value::Text(_)) && wanted.is_temporal() {
        given = given.cast_to(&arrow_type(ColumnType::Timestamp)).ok()?;
    }
    let own = given.data_type();
    let converted = given.cast_to(&wanted).ok()?;
    // A cast may round 1.5 to 1, or noon to its day. Only a value that survives the way back is the same value.
    let akin = (own.is_numeric() && wanted.is_numeric()) || (own.is_temporal() && wanted.is_temporal());
    let same = given.is_null() || own == wanted || (akin && converted.cast_to(&own).ok()? == given);
    let rows = not_distinct(column, &converted.to_scalar().ok().filter(|_| same)?).ok()?;
    Some(rows.into_parts().0)
}
