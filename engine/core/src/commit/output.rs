//! Writes to the tables that only the engine writes: the output of runs, and internal ones.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use ashlar_kernel::{PAGE_ROWS, Zone};

use super::{Clash, Draft, Removal};
use crate::Result;
use crate::store::Encoded;

/// The stored rows that a write takes the place of.
pub(crate) enum Replaced {
    Nothing,
    /// Those with these ids.
    Ids(Vec<Zone>),
    SameKeys,
    /// No log hears of these, since whoever read them has nothing left to repair.
    Everything,
}

impl Draft<'_> {
    /// Encodes batches that have a table's columns.
    pub fn encode(&self, table: usize, batches: &[RecordBatch]) -> Result<Vec<Encoded>> {
        // Each piece gets dictionaries of its own, which must be united again, so small batches are joined first.
        let mut rows = 0;
        let pieces = batches.split_inclusive(|batch| {
            rows = if rows >= PAGE_ROWS { batch.num_rows() } else { rows + batch.num_rows() };
            rows >= PAGE_ROWS
        });
        self.load(table, |loader| {
            self.budget.pool().map_each(pieces, |batches| {
                self.budget.check()?;
                loader.encode(&concat_batches(&loader.schema.columns, batches)?)
            })
        })
    }

    pub fn write(&mut self, table: usize, replaced: Replaced, rows: Vec<Encoded>) -> Result<()> {
        let clash = if matches!(replaced, Replaced::SameKeys) { Clash::Replace } else { Clash::Refuse };
        match replaced {
            Replaced::Ids(ids) => {
                self.remove(table, &self.table(table).rows_with_ids(ids, self.budget)?, Removal::Change)?
            }
            Replaced::Everything => self.clear(table),
            Replaced::Nothing | Replaced::SameKeys => {}
        }
        self.add(table, rows, clash, false)
    }
}
