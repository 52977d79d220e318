//! What an engine tells of itself: its commits, its metrics and its spans.

use std::sync::Arc;
use std::sync::Mutex;

use ashlar_cube::{Change, Engine};
use serde_json::json;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Metadata, Subscriber};

use crate::check::{by, total};
use crate::limits::limited;
use crate::live::{Live, commit};
use crate::probe::{Probe, eventually, numbers};

#[test]
fn a_subscriber_hears_of_each_later_commit_and_the_tables_that_it_changed() {
    let shop = Live::shop("");
    let (mut session, delete) = (shop.engine().session(), |table| json!({"delete": table, "where": "store = 2"}));
    commit(&mut session, &json!([{"append": "notes", "rows": [{}]}]));
    let commits = shop.engine().subscribe();
    commit(&mut session, &json!([delete("stores"), delete("orders")]));
    commit(&mut session, &json!([delete("stores")]));
    session.what_if([Change::delete("orders", "true")]).unwrap();
    shop.engine().compact().unwrap();
    session.sync().unwrap();
    shop.write("stores.csv", "store,country,city\n3,ES,Vigo\n");
    session.sync().unwrap();
    let heard: Vec<_> = commits.try_iter().map(|commit| (commit.version, commit.tables.join(" "))).collect();
    assert_eq!(heard, [(3, "orders stores".into()), (4, String::new()), (5, "stores".into())]);
}

#[test]
fn metrics_count_running_queries_and_errors_by_kind() {
    let probe = Probe::blocking();
    let engine = probe.attach(numbers(100)).open().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| engine.session().execute(&total(["sum(probe(amount)) as n"])).unwrap());
        eventually(|| probe.is_reached());
        let running = engine.metrics().running_queries;
        probe.release();
        assert_eq!(running, 1);
    });
    let session = engine.session();
    session.execute(&by(["nowhere"])).unwrap_err();
    session.commit([Change::delete("nowhere", "true")]).unwrap_err();
    session.execute(&limited(&by(["id"]), 1, 1)).unwrap_err();
    let metrics = engine.metrics();
    assert_eq!(metrics.errors, [("query", 2), ("result_size", 1)].into());
    assert_eq!((metrics.version, metrics.running_queries, metrics.query_bytes), (1, 0, 0));
}

#[test]
fn removed_rows_are_reclaimed_and_small_segments_merged_unasked() {
    let engine = numbers(20_000).open().unwrap();
    let (session, loaded) = (engine.session(), engine.metrics());
    session.commit([Change::delete("numbers", "id >= 2000")]).unwrap();
    for id in 0..20 {
        session.commit([Change::update("numbers", [("amount", "0")], format!("id = {id}"))]).unwrap();
    }
    let is_tidy = |engine: &Engine| matches!(engine.metrics(), now if (now.segments, now.removed_rows) == (1, 0));
    eventually(|| is_tidy(&engine));
    assert!(engine.metrics().table_bytes < loaded.table_bytes / 4);
    assert_eq!(engine.metrics().version, 22);
}

#[test]
fn each_query_has_a_span_and_each_retrieval_one_inside_it() {
    let session = numbers(100).open().unwrap().session();
    let spans = Arc::new(Spans::default());
    // With a single dispatcher, `tracing` would let another test's thread decide that these spans are of no interest.
    let _second = Dispatch::new(Spans::default());
    tracing::subscriber::with_default(spans.clone(), || {
        session.execute(&by(["digit"]).with_subtotals()).unwrap();
        session.commit([Change::delete("numbers", "id = 1")]).unwrap();
    });
    assert_eq!(*spans.log.lock().unwrap(), "query(retrieval()retrieval())commit()");
}

/// Writes down each span's name, and in brackets what happens inside it.
#[derive(Default)]
struct Spans {
    log: Mutex<String>,
}

impl Subscriber for Spans {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("ashlar")
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        self.log.lock().unwrap().push_str(span.metadata().name());
        Id::from_u64(1)
    }

    fn enter(&self, _: &Id) {
        self.log.lock().unwrap().push('(');
    }

    fn exit(&self, _: &Id) {
        self.log.lock().unwrap().push(')');
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, _: &Event<'_>) {}
}
