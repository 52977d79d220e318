//! Holds DataFusion's operators to a budget: their memory counts against it, and they stop when it does.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use ashlar_kernel::{Budget, Reservation};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, NestedLoopJoinExecBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use crate::Error;
use crate::batch::column_bytes;
use crate::source::slices;

/// A batch may be this large without anyone asking the budget.
const BATCH_BYTES: usize = 4 << 20;

pub(super) struct Meter {
    budget: Budget,
    /// The bytes that the operators say that they hold, and the reservation that covers them.
    held: Mutex<(usize, Reservation)>,
    is_closed: AtomicBool,
}

impl Meter {
    pub fn new(budget: &Budget) -> crate::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            budget: budget.clone(),
            held: Mutex::new((0, budget.reserve(0)?)),
            is_closed: false.into(),
        }))
    }

    /// Returns the memory now, and stops any task that DataFusion has yet to drop.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        self.shrink_by(0);
    }

    /// Puts a check above every operator. One batch of input can make a join give millions, so the leaves are too few.
    ///
    /// Batches are cut so short that an operator can afford to give each row a constant of `row_bytes`.
    pub fn watch(self: &Arc<Self>, plan: Arc<dyn ExecutionPlan>, row_bytes: usize) -> Result<Arc<dyn ExecutionPlan>> {
        let max_rows = (4 * BATCH_BYTES).checked_div(row_bytes).map_or(usize::MAX, |rows| rows.max(1));
        let watched = |input| {
            Ok(Transformed::yes(
                Arc::new(Watched { input: self.watch_join(input)?, meter: self.clone(), max_rows }) as _
            ))
        };
        Ok(plan.transform_up(watched)?.data)
    }

    /// A join whose filter lets nothing through tries millions of pairs without reading or giving a batch.
    fn watch_join(self: &Arc<Self>, step: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let watched = |filter: Option<&JoinFilter>| filter.map(|filter| self.watch_filter(filter)).transpose();
        if let Some(join) = step.downcast_ref::<NestedLoopJoinExec>() {
            return Ok(Arc::new(NestedLoopJoinExecBuilder::from(join).with_filter(watched(join.filter())?).build()?));
        }
        match step.downcast_ref::<HashJoinExec>().filter(|join| join.filter().is_some()) {
            Some(join) => Ok(Arc::new(join.builder().with_filter(watched(join.filter())?).build()?)),
            None => Ok(step),
        }
    }

    fn watch_filter(self: &Arc<Self>, filter: &JoinFilter) -> Result<JoinFilter> {
        let meter = self.clone();
        let pass_on = move |verdict: &[ColumnarValue]| Ok(meter.check().map(|()| verdict[0].clone())?);
        let check =
            create_udf("watched", vec![DataType::Boolean], DataType::Boolean, Volatility::Volatile, Arc::new(pass_on));
        let test = ScalarFunctionExpr::try_new(
            check.into(),
            vec![filter.expression().clone()],
            filter.schema(),
            Arc::default(),
        )?;
        Ok(JoinFilter::new(Arc::new(test), filter.column_indices().into(), filter.schema().clone()))
    }

    pub fn take(&self, bytes: usize) -> crate::Result<()> {
        let (used, reservation) = &mut *self.held.lock();
        self.check()?;
        reservation.resize(used.saturating_add(bytes))?;
        *used += bytes;
        Ok(())
    }

    /// Fails if the budget has no room for a batch of large values. Operators only report the batches that they keep.
    fn weigh(&self, batch: &RecordBatch) -> crate::Result<()> {
        // A dictionary is the table's, and shared by all batches.
        let own = batch.columns().iter().filter(|it| !matches!(it.data_type(), DataType::Dictionary(..)));
        let large = own.filter(|it| !it.data_type().is_primitive() && it.get_buffer_memory_size() > BATCH_BYTES);
        match large.map(column_bytes).sum::<usize>() {
            ..=BATCH_BYTES => Ok(()),
            bytes => Ok(self.budget.reserve(bytes).map(drop)?),
        }
    }

    fn shrink_by(&self, bytes: usize) {
        let (used, reservation) = &mut *self.held.lock();
        *used = used.saturating_sub(bytes);
        // If this has to grow, and can't, the budget has been stopped.
        let _ = reservation.resize(if self.is_closed.load(Ordering::Relaxed) { 0 } else { *used });
    }

    fn check(&self) -> crate::Result<()> {
        if self.is_closed.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(self.budget.check()?) }
    }
}

/// A grouping doubles its tables first and says so afterwards, so it is charged for the next doubling too.
fn charge(holder: &MemoryReservation, bytes: usize) -> usize {
    if holder.consumer().name().contains("Aggregate") { bytes.saturating_mul(2) } else { bytes }
}

impl MemoryPool for Meter {
    fn name(&self) -> &str {
        "ashlar"
    }

    fn grow(&self, holder: &MemoryReservation, bytes: usize) {
        let bytes = charge(holder, bytes);
        // A refusal has stopped the budget, and the next check says so.
        if self.take(bytes).is_err() {
            self.held.lock().0 += bytes;
        }
    }

    fn shrink(&self, holder: &MemoryReservation, bytes: usize) {
        self.shrink_by(charge(holder, bytes));
    }

    fn try_grow(&self, holder: &MemoryReservation, bytes: usize) -> Result<()> {
        Ok(self.take(charge(holder, bytes))?)
    }

    fn reserved(&self) -> usize {
        self.held.lock().0
    }
}

impl fmt::Debug for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Debug)]
struct Watched {
    input: Arc<dyn ExecutionPlan>,
    meter: Arc<Meter>,
    max_rows: usize,
}

impl ExecutionPlan for Watched {
    fn name(&self) -> &str {
        "Watched"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: inputs.swap_remove(0), meter: self.meter.clone(), max_rows: self.max_rows }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (scales, meter, max_rows) = (self.meter.clone(), self.meter.clone(), self.max_rows);
        let cut = move |batch: Result<RecordBatch>| match batch.and_then(|it| Ok(scales.weigh(&it).map(|()| it)?)) {
            Ok(batch) if batch.num_rows() > max_rows => stream::iter(slices(&batch, max_rows).map(Ok)).left_stream(),
            other => stream::iter([other]).right_stream(),
        };
        let mut batches = make_cooperative(self.input.execute(partition, context)?).flat_map(cut);
        let checked = stream::poll_fn(move |task| match meter.check() {
            Ok(()) => batches.poll_next_unpin(task),
            Err(stop) => Some(Err(stop.into())).into(),
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), checked)))
    }
}

impl DisplayAs for Watched {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
