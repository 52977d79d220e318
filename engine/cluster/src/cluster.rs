//! A query node's side: calls its data nodes all at once, and gives every answer or none.

use std::fmt;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ashlar_cube::{CallFailure, Transport};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use crate::link::Link;
use crate::reply::Reply;
use crate::{Credentials, SetupError, endpoint};

/// How often a call that waits looks whether its query has stopped.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// It is never dropped and never blocked on, so callers may be inside another runtime.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().thread_name("ashlar-cluster").enable_all().build();
    runtime.expect("the process can start threads")
});

/// The data nodes of a query node, to give to [`with_transport`](ashlar_cube::EngineBuilder::with_transport).
///
/// It connects when a node is first called, and again after a failure, so a node that comes back is used again.
pub struct Cluster {
    urls: Vec<String>,
    links: Vec<Arc<Link>>,
}

impl Cluster {
    /// The nodes at these URLs. Each is `https://HOST:PORT`, or on loopback `http://HOST:PORT`.
    pub fn new(urls: impl IntoIterator<Item = impl AsRef<str>>, credentials: &Credentials) -> Result<Self, SetupError> {
        let (authority, mut cluster) = (credentials.authority()?, Self { urls: Vec::new(), links: Vec::new() });
        for text in urls {
            let (url, endpoint) = endpoint::parse(text.as_ref(), authority.as_ref())?;
            cluster.urls.push(url.origin().ascii_serialization());
            cluster.links.push(Arc::new(Link::new(url, endpoint, credentials.headers())));
        }
        Ok(cluster)
    }
}

impl Transport for Cluster {
    fn urls(&self) -> &[String] {
        &self.urls
    }

    fn call(
        &self,
        requests: Vec<(usize, Vec<u8>)>,
        is_stopped: &(dyn Fn() -> bool + Sync),
    ) -> Result<Vec<Vec<u8>>, CallFailure> {
        let nodes: Vec<_> = requests.iter().map(|request| request.0).collect();
        // Dropping the set cancels the calls that are still under way.
        let (mut calls, (sender, replies)) = (JoinSet::new(), channel());
        for (place, (node, request)) in requests.into_iter().enumerate() {
            let (link, sender) = (self.links[node].clone(), sender.clone());
            calls.spawn_on(async move { drop(sender.send((place, link.call(request).await))) }, RUNTIME.handle());
        }
        drop(sender);

        let (mut answers, mut heard) = (vec![None; nodes.len()], Vec::new());
        while let Some(awaited) = answers.iter().position(Option::is_none) {
            if is_stopped() {
                return Err(CallFailure::Stopped);
            }
            let (place, reply) = match replies.recv_timeout(POLL_INTERVAL) {
                Ok(replied) => replied,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => (awaited, Err("the call to it panicked".into())),
            };
            let node = nodes[place];
            let Reply { sender, outcome } = reply.map_err(|cause| CallFailure::Unreachable { node, cause })?;
            if let Some(&(twin, _)) = heard.iter().find(|&&(other, id)| id == sender && other != node) {
                let cause = format!("it is the same node as {}, so its facts would count twice", self.urls[twin]);
                return Err(CallFailure::Unreachable { node, cause });
            }
            heard.push((node, sender));
            answers[place] = Some(outcome.map_err(|refusal| CallFailure::Refused { node, refusal })?);
        }
        Ok(answers.into_iter().flatten().collect())
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cluster").field(&self.urls).finish()
    }
}
