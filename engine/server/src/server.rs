//! A running server: its threads, its two ports and its end.
//!
//! It ends in two steps. First it is *closing*: it takes no new connection or request, and what is running may finish.
//! Then it is *stopping*: what still runs is cancelled, and its client is told so.

use std::io;
use std::net::{self, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ashlar_cube::Engine;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Builder;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::tls::Tls;
use crate::upkeep::Upkeep;
use crate::users::Users;
use crate::work::Work;
use crate::{http, postgres};

/// How long a client may take to shake hands and say who it is.
pub const GREETING_TIME: Duration = Duration::from_secs(30);
/// How long the server is closing, at most. With the next, it is within the ten seconds that `docker stop` allows.
const TIME_TO_FINISH: Duration = Duration::from_secs(5);
/// How long it then waits for clients to take their last message.
const TIME_TO_LEAVE: Duration = Duration::from_secs(2);
/// More requests than this wait their turn. On busy cores Tokio starts threads until it has its most, and the allocator
/// keeps pages for each: with the default of 512, memory in the `serve` benchmark only grows.
const MAX_JOBS: usize = 96;
/// Parsing and planning recurse. Only the pages that a thread touches take memory.
const STACK_BYTES: usize = 32 << 20;

/// Serves until it is [stopped](Self::stop) or dropped.
#[derive(Debug)]
pub struct Server {
    url: Option<String>,
    postgres: Option<SocketAddr>,
    closing: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

/// What every connection needs.
pub(crate) struct Shared {
    pub engine: Engine,
    pub users: Users,
    pub tls: Option<Tls>,
    /// The names, besides loopback's, that plain HTTP answers to.
    pub hosts: Vec<String>,
    pub http: Traffic,
    pub postgres: Traffic,
    pub cancel_keys: postgres::CancelKeys,
    pub closing: CancellationToken,
    pub work: Work,
}

/// What one port has seen.
#[derive(Default)]
pub(crate) struct Traffic {
    pub connections: TaskTracker,
    pub requests: Counter,
    pub failed_sign_ins: Counter,
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Server {
    /// Where the explorer and the API are, such as `http://127.0.0.1:7700`.
    pub fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }

    /// Where the PostgreSQL port is.
    pub fn postgres_address(&self) -> Option<SocketAddr> {
        self.postgres
    }

    /// Takes no more requests, gives those that are running five seconds to finish, and cancels the rest. Returns once
    /// nothing runs.
    pub fn stop(self) {}

    pub(crate) fn start(
        shared: Shared,
        http: Option<net::TcpListener>,
        postgres: Option<net::TcpListener>,
        upkeep: Upkeep,
    ) -> io::Result<Self> {
        let address = |port: &Option<net::TcpListener>| port.as_ref().map(net::TcpListener::local_addr).transpose();
        let scheme = if shared.tls.is_some() { "https" } else { "http" };
        let url = address(&http)?.map(|address| format!("{scheme}://{address}"));
        let mut server = Self { url, postgres: address(&postgres)?, closing: shared.closing.clone(), thread: None };

        let runtime = Builder::new_multi_thread()
            .thread_name("ashlar-server")
            .thread_stack_size(STACK_BYTES)
            .max_blocking_threads(MAX_JOBS)
            .enable_all()
            .build()?;
        let adopt = |port| {
            let _inside = runtime.enter();
            TcpListener::from_std(port)
        };
        let (http, postgres) = (http.map(adopt).transpose()?, postgres.map(adopt).transpose()?);
        // The runtime ends on this thread, since Tokio won't drop one inside another, where the caller may be.
        server.thread = Some(thread::Builder::new().spawn(move || {
            runtime.block_on(serve(Arc::new(shared), http, postgres, upkeep));
        })?);
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.closing.cancel();
        // A panic there has been reported already.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Shared {
    pub fn new(engine: Engine, users: Users, tls: Option<Tls>, hosts: Vec<String>) -> Self {
        let (http, postgres, cancel_keys, closing, work) = Default::default();
        Self { engine, users, tls, hosts, http, postgres, cancel_keys, closing, work }
    }
}

impl Counter {
    pub fn add_one(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

async fn serve(shared: Arc<Shared>, http: Option<TcpListener>, postgres: Option<TcpListener>, upkeep: Upkeep) {
    let routes = http::routes(shared.clone());
    let running = async {
        tokio::join!(
            accept(http, &shared.http, &shared, |stream| http::serve(stream, routes.clone(), shared.clone())),
            accept(postgres, &shared.postgres, &shared, |stream| postgres::serve(stream, shared.clone())),
            upkeep.run(&shared),
        );
    };
    let deadlines = async {
        shared.closing.cancelled().await;
        sleep(TIME_TO_FINISH).await;
        shared.work.cancel();
        sleep(TIME_TO_LEAVE).await;
    };
    tokio::select! { () = running => {}, () = deadlines => {} }
    shared.work.end().await;
}

/// Serves each connection to `port` in a task of its own until the server is closing, and then waits for them.
async fn accept<F>(port: Option<TcpListener>, traffic: &Traffic, shared: &Shared, serve: impl Fn(TcpStream) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let Some(port) = port else { return };
    while let Some(accepted) = shared.closing.run_until_cancelled(port.accept()).await {
        match accepted.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
            Ok(stream) => drop(traffic.connections.spawn(serve(stream))),
            // Most likely the process is out of file descriptors, and trying again at once would only spin.
            Err(error) => {
                tracing::warn!("can't accept a connection: {error}");
                sleep(Duration::from_millis(50)).await;
            }
        }
    }
    drop(port);
    traffic.connections.close();
    traffic.connections.wait().await;
}
