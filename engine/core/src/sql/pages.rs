//! The one leaf of Ashlar's physical plans: numbered batches, dealt out to the partitions in turn.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};

type Read = dyn Fn(usize) -> BoxFuture<'static, crate::Result<RecordBatch>> + Send + Sync;

pub(super) struct Pages {
    name: &'static str,
    count: usize,
    /// About how many rows they have, for DataFusion to choose a join's smaller side.
    rows: Option<usize>,
    read: Arc<Read>,
    properties: Arc<PlanProperties>,
}

impl Pages {
    pub fn plan(
        name: &'static str,
        schema: SchemaRef,
        (count, partitions): (usize, usize),
        rows: Option<usize>,
        read: impl Fn(usize) -> BoxFuture<'static, crate::Result<RecordBatch>> + Send + Sync + 'static,
    ) -> Arc<dyn ExecutionPlan> {
        let partitioning = Partitioning::UnknownPartitioning(partitions.min(count).max(1));
        let columns = EquivalenceProperties::new(schema);
        let properties = PlanProperties::new(columns, partitioning, EmissionType::Incremental, Boundedness::Bounded);
        Arc::new(Self { name, count, rows, read: Arc::new(read), properties: Arc::new(properties) })
    }
}

impl ExecutionPlan for Pages {
    fn name(&self) -> &str {
        self.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (own, read) =
            ((partition..self.count).step_by(self.properties.partitioning.partition_count()), self.read.clone());
        let batches = stream::iter(own).then(move |page| read(page)).map_err(Into::into);
        let batches = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let share = args.partition().map_or(1, |_| self.properties.partitioning.partition_count());
        let rows = self.rows.map_or(Precision::Absent, |rows| Precision::Inexact(rows.div_ceil(share)));
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }
}

impl DisplayAs for Pages {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl fmt::Debug for Pages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
