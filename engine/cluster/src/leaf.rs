//! The one plan that a data node runs: a leaf that gives a request to the engine, and yields the reply.
//!
//! Dropping the leaf's stream drops the engine's future, which is how a query node's cancellation gets there.

use std::sync::{Arc, LazyLock, Weak};
use std::{fmt, mem};

use ashlar_cube::Session;
use ashlar_cube::datafusion::common::tree_node::TreeNodeRecursion;
use ashlar_cube::datafusion::common::{Result, exec_datafusion_err, plan_err};
use ashlar_cube::datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use ashlar_cube::datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use ashlar_cube::datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use ashlar_cube::datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use ashlar_cube::datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use ashlar_cube::datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    DistributedConfig, DistributedExt, Worker, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse,
    WorkerQueryContext,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::{FutureExt, future, stream};
use parking_lot::Mutex;
use uuid::Uuid;

use crate::reply::{Reply, SCHEMA};

const ONLY_LEAVES: &str = "a data node runs no plan but Ashlar's own";

#[derive(Debug)]
pub struct Leaf {
    /// Running takes it out, since a worker's cache holds on to finished plans for a while.
    request: Mutex<Vec<u8>>,
}

/// The data node, as a leaf finds it in its context.
struct Host {
    /// Weak for the same reason: the engine and its state folder must close when the node stops.
    session: Weak<Session>,
    id: u64,
}

#[derive(Debug)]
struct Codec;

/// The settings of both sides. The engine has its own figures, and compression would slow every small answer.
pub fn config() -> SessionConfig {
    let mut lean = DistributedConfig::default();
    (lean.collect_metrics, lean.compression) = (false, "none".into());
    SessionConfig::new().with_distributed_option_extension(lean).with_distributed_user_codec(Codec)
}

/// A worker that answers leaves from `session`, and refuses every other plan.
pub fn worker(session: &Arc<Session>) -> Worker {
    let host = Host { session: Arc::downgrade(session), id: Uuid::new_v4().as_u64_pair().0 };
    let config = config().with_extension(Arc::new(host)).with_distributed_worker_plan_rewrite_handler(admit);
    // It has no functions and no tables, and so costs little to copy for each call.
    let state = SessionStateBuilder::new().with_config(config).build();
    Worker::from_session_builder(move |_: WorkerQueryContext| future::ready(Ok(state.clone())))
}

/// Left to itself, a worker would run whatever it is sent, such as a scan of any file.
fn admit(event: WorkerPlanRewriteEvent) -> Result<WorkerPlanRewriteEventResponse> {
    if event.plan.is::<Leaf>() {
        Ok(WorkerPlanRewriteEventResponse::new(event.plan))
    } else {
        plan_err!("{ONLY_LEAVES}")
    }
}

impl Leaf {
    pub fn plan(request: Vec<u8>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self { request: Mutex::new(request) })
    }
}

impl ExecutionPlan for Leaf {
    fn execute(&self, _partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let host = context.session_config().get_extension::<Host>();
        let found = host.and_then(|host| Some((host.session.upgrade()?, host.id)));
        let (session, sender) = found.ok_or_else(|| exec_datafusion_err!("the data node has stopped"))?;
        let answer = session.answer_query_node(mem::take(&mut *self.request.lock()));
        let batches = answer.map(move |outcome| stream::iter(Reply { sender, outcome }.into_batches()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(SCHEMA.clone(), batches.flatten_stream())))
    }

    fn name(&self) -> &str {
        "AshlarLeaf"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        static PROPERTIES: LazyLock<Arc<PlanProperties>> = LazyLock::new(|| {
            let (columns, one) = (EquivalenceProperties::new(SCHEMA.clone()), Partitioning::UnknownPartitioning(1));
            Arc::new(PlanProperties::new(columns, one, EmissionType::Final, Boundedness::Bounded))
        });
        &PROPERTIES
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}

impl DisplayAs for Leaf {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(leaf) = plan.downcast_ref::<Leaf>() else { return plan_err!("{ONLY_LEAVES}") };
        bytes.extend_from_slice(&leaf.request.lock());
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if inputs.is_empty() { Ok(Leaf::plan(bytes.into())) } else { plan_err!("{ONLY_LEAVES}") }
    }
}
