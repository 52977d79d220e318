//! `GET /metrics`: the engine's and the server's figures, in Prometheus's text format.

use std::fmt::Write;
use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

use super::{Refusal, guard};
use crate::account::Rights;
use crate::server::{Shared, Traffic};

/// Labels, as they are written, and a value.
type Samples = Vec<(String, u64)>;

pub async fn report(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Result<Response, Refusal> {
    if let Rights::Role(_) = guard::sign_in(&shared, &headers).await?.rights {
        return Err(Refusal::forbidden("metrics are about all of the data, so a user with a role may not read them"));
    }
    let mut text = String::new();
    for (name, help, samples) in families(&shared) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        // Writing to a string can't fail.
        let _ = writeln!(text, "# HELP ashlar_{name} {help}\n# TYPE ashlar_{name} {kind}");
        text.extend(samples.iter().map(|(labels, value)| format!("ashlar_{name}{labels} {value}\n")));
    }
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

fn families(shared: &Shared) -> Vec<(&'static str, &'static str, Samples)> {
    let engine = shared.engine.metrics();
    let one = |value| vec![(String::new(), value)];
    let errors = engine.errors.iter().map(|(kind, count)| (format!("{{kind=\"{kind}\"}}"), *count)).collect();
    let by_port = |figure: fn(&Traffic) -> u64| {
        let ports = [("http", &shared.http), ("postgres", &shared.postgres)];
        ports.map(|(port, traffic)| (format!("{{port=\"{port}\"}}"), figure(traffic))).to_vec()
    };
    vec![
        ("version", "The latest commit.", one(engine.version)),
        ("running_queries", "Queries that are running.", one(engine.running_queries as u64)),
        ("query_bytes", "Working memory that running queries hold.", one(engine.query_bytes)),
        ("table_bytes", "Memory of the tables' encoded columns.", one(engine.table_bytes)),
        ("segments", "Segments that the tables are in.", one(engine.segments as u64)),
        ("removed_rows", "Removed rows that are not reclaimed yet.", one(engine.removed_rows)),
        ("errors_total", "Queries and commits that failed.", errors),
        ("connections", "Open connections.", by_port(|port| port.connections.len() as u64)),
        ("requests_total", "Requests and SQL queries of users.", by_port(|port| port.requests.get())),
        ("failed_sign_ins_total", "Wrong passwords and tokens.", by_port(|port| port.failed_sign_ins.get())),
    ]
}
