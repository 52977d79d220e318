//! Holds DataFusion's operators to a budget: their memory counts against it, and they stop when it does.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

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
use futures::StreamExt;
use parking_lot::Mutex;

use crate::Error;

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
    pub fn watch(self: &Arc<Self>, plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let watched = |input| {
            Ok(Transformed::yes(Arc::new(Watched { input: self.watch_join(input)?, meter: self.clone() }) as _))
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

impl MemoryPool for Meter {
    fn name(&self) -> &str {
        "ashlar"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        // A refusal has stopped the budget, and the next check says so.
        if self.take(bytes).is_err() {
            self.held.lock().0 += bytes;
        }
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.shrink_by(bytes);
    }

    fn try_grow(&self, _: &MemoryReservation, bytes: usize) -> Result<()> {
        Ok(self.take(bytes)?)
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
        Ok(Arc::new(Self { input: inputs.swap_remove(0), meter: self.meter.clone() }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (mut batches, meter) = (make_cooperative(self.input.execute(partition, context)?), self.meter.clone());
        let checked = futures::stream::poll_fn(move |task| match meter.check() {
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
