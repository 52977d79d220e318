//! Every call works on a plain thread and inside any Tokio runtime.

use ashlar_cube::{Cells, Engine, GetAggregatesQuery, Value};
use futures::executor::block_on;
use futures::future::try_join_all;
use tokio::runtime::{Builder, Runtime};

use crate::check::{by, total};
use crate::providers::view;
use crate::rides::RIDES;

fn runtimes() -> [Runtime; 2] {
    [Builder::new_current_thread().build().unwrap(), Builder::new_multi_thread().worker_threads(2).build().unwrap()]
}

/// Opens, asks and drops an engine whose source needs a runtime of its own.
fn whole_life() -> Option<Value> {
    let engine = view("select value % 7 as site, count(*) as bees from range(50) group by 1").open().unwrap();
    engine.session().execute(&total(["sum(bees) as swarm"])).unwrap().get(&[], "swarm")
}

#[test]
fn blocking_calls_need_no_runtime() {
    assert_eq!(whole_life(), Some(Value::Int(50)));
}

#[test]
fn blocking_calls_work_inside_a_runtime() {
    for runtime in runtimes() {
        assert_eq!(runtime.block_on(async { whole_life() }), Some(Value::Int(50)));
        assert_eq!(runtime.block_on(runtime.spawn(async { whole_life() })).unwrap(), Some(Value::Int(50)));
        assert_eq!(runtime.block_on(runtime.spawn_blocking(whole_life)).unwrap(), Some(Value::Int(50)));
    }
}

fn ride(id: i64) -> GetAggregatesQuery {
    total(["ridden"]).filter("id = $id").param("id", id)
}

#[track_caller]
fn assert_each_ride(answers: Vec<Cells>) {
    let minutes: Vec<_> = answers.iter().map(|cells| cells.get(&[], "ridden")).collect();
    assert_eq!(minutes, [1, 2, 4, 8, 16, 32].map(|minutes| Some(Value::Int(minutes))));
}

#[test]
fn a_future_outlives_its_session_and_runs_on_any_executor() {
    let futures = || try_join_all((1..=6).map(|id| RIDES.engine().session().execute_async(&ride(id))));
    assert_each_ride(block_on(futures()).unwrap());
    for runtime in runtimes() {
        assert_each_ride(runtime.block_on(runtime.spawn(futures())).unwrap().unwrap());
    }
}

#[test]
fn a_future_carries_the_querys_error() {
    let error = block_on(RIDES.engine().session().execute_async(&by(["planet"]))).unwrap_err();
    assert_eq!(error.kind(), "query");
}

#[test]
fn clones_of_an_engine_serve_many_threads_at_once() {
    let ask = |engine: Engine, id| std::thread::spawn(move || engine.session().execute(&ride(id)).unwrap());
    let threads: Vec<_> = (1..=6).map(|id| ask(RIDES.engine().clone(), id)).collect();
    assert_each_ride(threads.into_iter().map(|thread| thread.join().unwrap()).collect());
}
