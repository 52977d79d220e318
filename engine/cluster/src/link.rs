//! A query node's connection to one data node, and one call on it.
//!
//! Calls share a connection for as long as each of them gets its reply. After any other end the next call makes a new
//! one. Tonic would reconnect by itself, but one call at a time, and it hands an attempt that a cancelled call has
//! left to the next, which then fails although the node is back.

use std::sync::Arc;

use ashlar_cube::datafusion::common::{DataFusionError, Result};
use ashlar_cube::datafusion::execution::TaskContext;
use ashlar_cube::datafusion::physical_plan::ExecutionPlan;
use async_trait::async_trait;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, DistributedExec, DistributedExt, NetworkBoundary, NetworkCoalesceExec, RouteTasksEvent,
    RouteTasksEventResponse, Stage, WorkerChannel,
};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};
use url::Url;
use uuid::Uuid;

use crate::leaf::{self, Leaf};
use crate::reply::Reply;
use crate::wire::{MAX_REQUEST_BYTES, causes, root_cause};

/// A context whose plans run on the node, once it is connected.
type Connection = Shared<BoxFuture<'static, Result<Arc<TaskContext>, String>>>;

pub struct Link {
    url: Url,
    endpoint: Endpoint,
    headers: MetadataMap,
    connection: Mutex<Option<Connection>>,
}

/// Makes the next call connect again, unless the link is taken out first.
struct DisconnectOnDrop<'a>(Option<&'a Link>);

/// Where every task of a connection's context goes.
struct OneChannel(Channel);

impl Link {
    pub fn new(url: Url, endpoint: Endpoint, headers: MetadataMap) -> Self {
        Self { url, endpoint, headers, connection: Mutex::default() }
    }

    /// The node's reply, or why there is none. Dropping the future cancels the node's work.
    pub async fn call(&self, request: Vec<u8>) -> Result<Reply, String> {
        if request.len() > MAX_REQUEST_BYTES {
            return Err(format!("a request to a data node can have at most {} MiB", MAX_REQUEST_BYTES >> 20));
        }
        let connection = self.connection.lock().get_or_insert_with(|| self.connect()).clone();
        let mut doubt = DisconnectOnDrop(Some(self));
        let reply = run_remotely(request, connection.await?).await.map_err(|error| describe(&error))?;
        doubt.0.take();
        Ok(reply)
    }

    fn connect(&self) -> Connection {
        let (url, endpoint, headers) = (self.url.clone(), self.endpoint.clone(), self.headers.clone());
        let connection = async move {
            let channel = endpoint.connect().await.map_err(|error| format!("can't connect: {}", root_cause(&error)))?;
            let route = move |_: RouteTasksEvent| Some(Ok(RouteTasksEventResponse::new(vec![url.clone()])));
            let config = leaf::config()
                .with_distributed_channel_resolver(OneChannel(channel))
                .with_distributed_route_tasks_handler(route)
                .with_distributed_passthrough_headers(headers.into_headers())
                .map_err(|error| describe(&error))?;
            Ok(Arc::new(TaskContext::default().with_session_config(config)))
        };
        connection.boxed().shared()
    }
}

/// Each node gets a plan of its own, so that a failure is known to be that node's. The plan is put together by hand:
/// the distributed planner would run a stage of one task here, and there is nothing for it to optimise.
async fn run_remotely(request: Vec<u8>, context: Arc<TaskContext>) -> Result<Reply> {
    let boundary = NetworkCoalesceExec::try_new(Leaf::plan(request), 1, 1)?;
    let mut stage = boundary.input_stage().clone();
    if let Stage::Local(stage) = &mut stage {
        stage.query_id = Uuid::new_v4();
    }
    let batches = DistributedExec::new(boundary.with_input_stage(stage)?).execute(0, context)?;
    Reply::read(batches).await
}

fn describe(error: &DataFusionError) -> String {
    match causes(error).find_map(|cause| cause.downcast_ref::<Status>()) {
        Some(status) if status.code() == Code::Unauthenticated => "it refuses this node's token".into(),
        Some(status) => format!("the connection failed: {}", root_cause(status)),
        None => error.find_root().message().into(),
    }
}

impl Drop for DisconnectOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(link) = self.0 {
            link.connection.lock().take();
        }
    }
}

#[async_trait]
impl ChannelResolver for OneChannel {
    async fn get_worker_client_for_url(&self, _: &Url) -> Result<Box<dyn WorkerChannel>> {
        Ok(create_worker_client(BoxCloneSyncChannel::new(self.0.clone())))
    }
}
