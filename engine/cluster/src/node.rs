//! A data node: its port, its threads and its end.

use std::net::{self, SocketAddr};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, mem};

use ashlar_cube::Session;
use futures::FutureExt;
use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tokio::sync::oneshot;
use tokio::time::sleep;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::{Router, TcpIncoming};
use tonic::transport::{Server, ServerTlsConfig};

use crate::wire::{
    CHUNK_BYTES, CONNECT_TIME, ENVELOPE_BYTES, FRAME_BYTES, MAX_REQUEST_BYTES, PING_INTERVAL, PING_PATIENCE, root_cause,
};
use crate::{Credentials, SetupError, leaf};

/// How long a node that is stopping lets calls finish. It is within the ten seconds that `docker stop` allows.
const TIME_TO_FINISH: Duration = Duration::from_secs(5);
/// A node that has stalled finds the calls that were cancelled meanwhile. Past this many, it drops the connection.
const MAX_CANCELLED_UNSEEN: usize = 1_024;

/// Serves an engine's cubes to query nodes, until it is [stopped](Self::stop) or dropped.
#[derive(Debug)]
pub struct DataNode {
    url: String,
    /// Dropping the sender starts the end.
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    _session: Arc<Session>,
}

impl DataNode {
    /// Serves what `session` may read, on threads of its own. The session's context values are ceilings for every query.
    ///
    /// Port 0 picks a free one. Any address but loopback needs [a certificate](Credentials::with_certificate).
    pub fn start(mut session: Session, address: SocketAddr, credentials: &Credentials) -> Result<Self, SetupError> {
        let mut server = Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_PATIENCE))
            .http2_max_pending_accept_reset_streams(Some(MAX_CANCELLED_UNSEEN))
            .max_frame_size(FRAME_BYTES);
        let scheme = match credentials.identity()? {
            Some((identity, key)) => {
                let secured = server.tls_config(ServerTlsConfig::new().identity(identity).timeout(CONNECT_TIME));
                server = secured.map_err(|error| SetupError::Tls { file: key.into(), reason: root_cause(&error) })?;
                "https"
            }
            None if address.ip().to_canonical().is_loopback() => "http",
            None => return Err(SetupError::NeedsTls(address.to_string())),
        };

        let ceilings = mem::take(session.context_mut());
        session.cap(ceilings);
        let session = Arc::new(session);
        let worker = leaf::worker(&session)
            .into_worker_server()
            .max_decoding_message_size(MAX_REQUEST_BYTES + ENVELOPE_BYTES)
            .max_encoding_message_size(CHUNK_BYTES + ENVELOPE_BYTES);
        let router = server.add_service(InterceptedService::new(worker, credentials.gate()));

        let (alive, dropped) = oneshot::channel();
        let (bound, thread) =
            spawn(router, address, dropped).map_err(|source| SetupError::Listen { address, source })?;
        Ok(Self { url: format!("{scheme}://{bound}"), running: Some((alive, thread)), _session: session })
    }

    /// Where it listens, such as `http://127.0.0.1:7702`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Takes no more calls, gives those that are running five seconds to finish, and cancels the rest.
    pub fn stop(self) {}
}

impl Drop for DataNode {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.running.take() {
            drop(alive);
            // A panic there has been reported already.
            let _ = thread.join();
        }
    }
}

/// Opens the port, and serves it until `dropped` is ready. Also gives the port's address.
fn spawn(
    router: Router,
    address: SocketAddr,
    dropped: oneshot::Receiver<()>,
) -> io::Result<(SocketAddr, JoinHandle<()>)> {
    let port = net::TcpListener::bind(address)?;
    port.set_nonblocking(true)?;
    let bound = port.local_addr()?;
    let (report, started) = std::sync::mpsc::channel();
    // The runtime lives on this thread, since Tokio won't drop one inside another, where the caller may be.
    let thread = thread::Builder::new().name("ashlar-node".into()).spawn(move || {
        let served = Builder::new_multi_thread().thread_name("ashlar-node").enable_all().build().and_then(|runtime| {
            runtime.block_on(async {
                let port = TcpListener::from_std(port)?;
                let _ = report.send(Ok(()));
                serve(router, port, dropped).await;
                Ok(())
            })
        });
        let _ = report.send(served);
    })?;
    started.recv().map_err(io::Error::other)??;
    Ok((bound, thread))
}

async fn serve(router: Router, port: TcpListener, dropped: oneshot::Receiver<()>) {
    let (connections, closing) = (TcpIncoming::from(port).with_nodelay(Some(true)), dropped.map(drop).shared());
    tokio::select! {
        // It fails only if a connection's service can't be made, and this one is just cloned.
        _ = router.serve_with_incoming_shutdown(connections, closing.clone()) => {}
        () = closing.then(|()| sleep(TIME_TO_FINISH)) => {}
    }
}
