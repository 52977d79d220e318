//! What a run computes with: one snapshot, in which any table can be narrowed to some of its rows, and one budget.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{DataType, SchemaRef};
use ashlar_kernel::{Budget, Reservation};
use datafusion::logical_expr::LogicalPlan;
use parking_lot::Mutex;

use crate::commit::Replaced;
use crate::engine::Core;
use crate::expr::exact_cast;
use crate::store::{Snapshot, TableState};
use crate::{Result, sql};

pub(crate) struct Work<'a> {
    pub core: &'a Core,
    pub snapshot: Arc<Snapshot>,
    pub budget: &'a Budget,
    /// The copies and results that the run has made. They count until it ends.
    held: Mutex<Reservation>,
}

/// What a run does to one table.
pub(crate) struct Write {
    pub table: usize,
    pub replaced: Replaced,
    pub rows: Vec<RecordBatch>,
}

impl<'a> Work<'a> {
    pub(super) fn new(core: &'a Core, snapshot: Arc<Snapshot>, budget: &'a Budget) -> Result<Self> {
        Ok(Self { core, snapshot, budget, held: Mutex::new(budget.reserve(0)?) })
    }

    pub fn table(&self, table: usize) -> &Arc<TableState> {
        self.snapshot.table(table)
    }

    pub fn hold(&self, bytes: usize) -> Result<()> {
        Ok(self.held.lock().grow(bytes)?)
    }

    /// A state with only `rows` of `table`, which are live and in order.
    pub fn only(&self, table: &TableState, rows: &[(u32, u32)]) -> Result<Arc<TableState>> {
        table.only(rows, self.budget, |bytes| self.hold(bytes)).map(Arc::new)
    }

    /// The snapshot, with other states in place of some tables.
    pub fn with<'t>(&self, tables: impl IntoIterator<Item = (usize, &'t Arc<TableState>)>) -> Arc<Snapshot> {
        let mut snapshot = Snapshot::clone(&self.snapshot);
        tables.into_iter().for_each(|(table, state)| snapshot.tables[table] = state.clone());
        Arc::new(snapshot)
    }

    /// The result of `plan` over `snapshot`, in the columns of `schema`.
    pub fn run(&self, plan: LogicalPlan, snapshot: &Arc<Snapshot>, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        let batches = sql::run(plan, self.core, snapshot, self.budget)?;
        // Batches are often slices of one array, which each of them would report whole.
        let bytes = |column: &ArrayRef| column.to_data().get_slice_memory_size().unwrap_or(0);
        self.hold(batches.iter().flat_map(RecordBatch::columns).map(bytes).sum())?;
        batches.iter().map(|batch| Self::typed(schema, batch.columns().to_vec(), batch.num_rows())).collect()
    }

    /// A batch of `columns`, cast to the types of `schema`.
    pub fn typed(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        let columns = columns.into_iter().zip(schema.fields()).map(|(values, field)| match field.data_type() {
            DataType::Null => Ok(new_null_array(&DataType::Null, rows)),
            wanted => exact_cast(values, wanted),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &options)?)
    }
}

pub(crate) fn row_total(batches: &[RecordBatch]) -> usize {
    batches.iter().map(RecordBatch::num_rows).sum()
}
