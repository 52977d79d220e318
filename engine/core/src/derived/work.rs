//! What a run computes with: one snapshot, in which any table can be narrowed to some of its rows, and one budget.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use ashlar_kernel::{Budget, Predicate, Reservation};
use datafusion::logical_expr::LogicalPlan;
use parking_lot::Mutex;

use crate::commit::Replaced;
use crate::engine::Core;
use crate::store::{Snapshot, TableState};
use crate::{Result, batch, sql};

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

    /// The part and the place of every live row.
    pub fn all_rows(&self, table: &TableState) -> Result<Vec<(u32, u32)>> {
        table.select(self.budget, |_| Ok(Predicate::ALWAYS))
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
        self.hold(batch::bytes(&batches))?;
        batches.iter().map(|rows| batch::retyped(rows, schema)).collect()
    }
}
