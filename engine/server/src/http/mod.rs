//! The HTTP port: requests in JSON, the explorer page, health and metrics.
//!
//! Only the page's own files and `/healthz` come without a password, and they hold no data.

mod explorer;
mod guard;
mod metrics;
mod refusal;
mod request;

use std::pin::pin;
use std::sync::Arc;

use ashlar_cube::Error;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Router, middleware};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::server::{GREETING_TIME, Shared};
use refusal::Refusal;

pub fn routes(shared: Arc<Shared>) -> Router {
    let refuse =
        |status, advice: &'static str| move || async move { Refusal::new(status, Error::Query(advice.into())) };
    explorer::routes()
        .route("/v1/request", post(request::answer))
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/metrics", get(metrics::report))
        .fallback(refuse(StatusCode::NOT_FOUND, "the paths are /, /v1/request, /healthz and /metrics"))
        .method_not_allowed_fallback(refuse(StatusCode::METHOD_NOT_ALLOWED, "POST to /v1/request, and GET the rest"))
        .layer(middleware::from_fn_with_state(shared.clone(), guard::keep_other_sites_out))
        .with_state(shared)
}

pub async fn serve(stream: TcpStream, routes: Router, shared: Arc<Shared>) {
    let Some(tls) = &shared.tls else { return converse(stream, routes, &shared).await };
    let handshake = timeout(GREETING_TIME, tls.http.accept(stream));
    if let Some(Ok(Ok(stream))) = shared.closing.run_until_cancelled(handshake).await {
        converse(stream, routes, &shared).await;
    }
}

/// When the client leaves, hyper drops the future of its request, which cancels the query.
async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, routes: Router, shared: &Shared) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(GREETING_TIME)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    let mut connection = pin!(connection);
    if shared.closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        // A connection that fails has nobody left to tell.
        let _ = connection.await;
    }
}
