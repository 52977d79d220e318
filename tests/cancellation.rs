//! A query that is cancelled or out of time stops whole, and touches no other.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ashlar_cube::{Engine, Error, GetAggregatesQuery, QueriesTimeLimit, SetBy, Value};
use futures::FutureExt;
use futures::executor::block_on;

use crate::check::{Setting, by, total};
use crate::probe::{Probe, eventually, numbers};

const FACTS: usize = 70_000;

/// An engine for each strategy, with a probe that holds up [`probed`] until released.
fn held_engines(turn: usize) -> impl Iterator<Item = (Engine, Arc<Probe>)> {
    Setting::each_strategy(turn, &[None, Some(10_000)]).into_iter().map(|setting| {
        println!("under {setting:?}");
        let probe = Probe::blocking();
        (setting.open(probe.attach(numbers(FACTS))), probe)
    })
}

fn probed() -> GetAggregatesQuery {
    by(["digit"]).measures(["max(probe(amount)) as most"])
}

#[track_caller]
fn assert_answers(engine: &Engine) {
    let cells = engine.session().execute(&total(["max(amount) as most"])).unwrap();
    assert_eq!(cells.get(&[], "most"), Some(Value::Int(FACTS as i64 - 1)));
}

#[test]
fn cancel_stops_the_running_query_and_not_the_next() {
    for (engine, probe) in held_engines(0) {
        let session = engine.session();
        let canceller = session.canceller();
        assert!(!canceller.cancel(), "nothing runs yet");
        let running = thread::spawn(move || (session.execute(&probed()), session));
        eventually(|| probe.is_reached());
        assert_answers(&engine);

        assert!(canceller.cancel());
        probe.release();
        let (outcome, session) = running.join().unwrap();
        assert_eq!(outcome.unwrap_err().kind(), "cancelled");
        assert!(probe.rows() < FACTS, "the scan went on to the end");

        assert!(!canceller.cancel(), "nothing runs any more");
        assert_eq!(session.execute(&probed()).unwrap().row_count(), 10);
    }
}

#[test]
fn cancel_stops_all_of_its_sessions_queries_and_no_others() {
    let probe = Probe::blocking();
    let engine = probe.attach(numbers(FACTS)).open().unwrap();
    let (ours, theirs) = (engine.session(), engine.session());
    let mut futures = [&ours, &ours, &theirs].map(|session| Box::pin(session.execute_async(&probed())));
    assert!(futures.iter_mut().all(|future| future.now_or_never().is_none()));
    eventually(|| probe.is_reached());

    assert!(ours.canceller().cancel());
    probe.release();
    let outcomes = futures.map(|future| block_on(future).map(|cells| cells.row_count()).map_err(|error| error.kind()));
    assert_eq!(outcomes, [Err("cancelled"), Err("cancelled"), Ok(10)]);
}

#[test]
fn dropping_the_future_cancels_its_query() {
    for (engine, probe) in held_engines(1) {
        let mut future = Box::pin(engine.session().execute_async(&probed()));
        assert!((&mut future).now_or_never().is_none(), "polling must not wait for the query");
        eventually(|| probe.is_reached());
        drop(future);
        probe.release();
        assert_answers(&engine);

        // The query has ended once nothing but this test holds the function's state.
        drop(engine);
        eventually(|| Arc::strong_count(&probe) == 1);
        assert!(probe.rows() < FACTS, "the scan went on to the end");
    }
}

#[test]
fn a_query_that_outlasts_its_time_limit_stops() {
    let limit = Duration::from_millis(100);
    for (engine, probe) in held_engines(2) {
        let mut session = engine.session();
        session.context_mut().set(QueriesTimeLimit::with_limit(limit));
        let running = thread::spawn(move || session.execute(&probed()));
        eventually(|| probe.is_reached() || running.is_finished());
        thread::sleep(2 * limit);
        probe.release();

        let error = running.join().unwrap().unwrap_err();
        assert!(matches!(error, Error::TimeLimit { max, set_by: SetBy::Session, .. } if max == limit), "{error}");
        assert!(probe.rows() < FACTS, "the scan went on to the end");
        assert_answers(&engine);
    }
}
