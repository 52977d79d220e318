//! Every statement is under the limits, whichever operator runs it and whatever an optimiser could leave out.

use std::time::Duration;

use ashlar_cube::LocationLimit::{Intermediate, Transient};
use ashlar_cube::{
    Context, Engine, Error, QueriesMemoryLimit, QueriesResultLimit, QueriesTimeLimit, Session, SetBy, SqlQuery, Value,
};

use super::{FLEET, two_sessions};
use crate::check::rows;
use crate::limits::{Verdict, verdict_on};
use crate::probe::{Probe, eventually, numbers};

fn verdict(session: &Session, statement: impl Into<SqlQuery>) -> Verdict {
    verdict_on(session.sql(statement))
}

fn limited(statement: &str, intermediate: u64, transient: u64) -> SqlQuery {
    SqlQuery::new(statement).with_context_value(QueriesResultLimit::with_limit(intermediate, transient))
}

/// The statement passes at exactly these limits, and fails at one less of either.
#[track_caller]
pub fn assert_needs(session: &Session, statement: &str, largest: u64, all: u64) {
    let at = |intermediate, transient| verdict(session, limited(statement, intermediate, transient));
    assert_eq!(at(largest, all), Ok(all), "{statement}");
    if largest > 0 {
        assert_eq!(at(largest - 1, u64::MAX), Err((Intermediate, largest - 1, SetBy::Query)), "{statement}");
        assert_eq!(at(u64::MAX, all - 1), Err((Transient, all - 1, SetBy::Query)), "{statement}");
    }
}

#[test]
fn each_grouping_set_ungrouped_aggregate_and_distinct_is_a_retrieval() {
    let cases = [
        ("select rider from cubes.rides", 0, 0),
        ("select sum(minutes) over (partition by rider) from rides", 0, 0),
        ("select count(distinct id), measure(riders) from cubes.rides", 1, 1),
        ("select count(*) from rides where false", 1, 1),
        ("select count(*) from cubes.rides group by month", 3, 3),
        ("select count(distinct id) from rides group by dock % 2", 2, 2),
        ("select distinct city, pass from cubes.rides", 5, 5),
        ("select distinct id from rides", 6, 6),
        ("select count(*) from cubes.rides group by cube(city, pass)", 5, 5 + 3 + 2 + 1),
        ("select count(*) from cubes.rides group by cube(upper(city), pass)", 5, 5 + 3 + 2 + 1),
        ("select distinct count(*) from cubes.rides group by city", 2, 2 + 1),
        ("select 1 from rides group by dock union all select 1 from cubes.rides group by year", 4, 4 + 2),
        ("select id from rides where dock in (select dock from docks)", 0, 0),
        ("select id from rides a where minutes = (select max(minutes) from rides b where b.rider = a.rider)", 1, 1),
    ];
    for session in two_sessions(&FLEET) {
        cases.iter().for_each(|&(statement, largest, all)| assert_needs(&session, statement, largest, all));
    }
}

#[test]
fn nothing_around_a_grouping_changes_its_verdict() {
    // Each has four groups. The last two run in DataFusion.
    let groupings = [
        "select dock as k, max(minutes) as m from cubes.rides group by dock",
        "select distinct dock as k, 1 as m from rides",
        "select dock + 1 as k, max(minutes) as m from rides group by dock + 1",
        "select distinct dock as k, city as m from rides join docks using (dock)",
    ];
    let surroundings = [
        "? limit 1",
        "? limit 0",
        "? order by m desc limit 1",
        "select * from (?) g where k = 2",
        "select * from (?) g where false",
        "with g as (?) select 1 from g",
        "select * from (values (1)) one where exists (?)",
        "select * from (select * from docks where false) d join (?) g on g.k = d.dock",
    ];
    let session = FLEET.engine().session();
    for grouping in groupings {
        surroundings.iter().for_each(|around| assert_needs(&session, &around.replace('?', grouping), 4, 4));
    }
    for having in ["dock = 2", "false", "count(*) > 9"] {
        assert_needs(&session, &format!("select dock from cubes.rides group by dock having {having}"), 4, 4);
    }
    assert_needs(
        &session,
        "with g as (select id, (select count(*) from docks) as n from rides) select id from g",
        1,
        1,
    );
}

#[test]
fn of_several_cubes_the_lowest_limit_holds_until_the_session_or_the_statement_sets_one() {
    let mut session = FLEET.engine().session();
    let both = "select distinct pass from cubes.rides where id in (select id from cubes.tight)";
    assert_eq!(verdict(&session, "select distinct pass from rides"), Ok(3));
    assert_eq!(verdict(&session, both), Err((Intermediate, 2, SetBy::Cube)));
    session.context_mut().set(QueriesResultLimit::with_limit(1, 9));
    assert_eq!(verdict(&session, both), Err((Intermediate, 1, SetBy::Session)));
    assert_eq!(verdict(&session, limited(both, 3, 3)), Ok(3));
}

#[test]
fn a_grouping_in_datafusion_stops_early() {
    let probe = Probe::counting();
    let session = probe.attach(numbers(1)).with_threads(2).open().unwrap().session();
    let statement = "select count(*) from generate_series(1, 2000000) group by probe(value)";
    assert_eq!(verdict(&session, limited(statement, 100, 100)), Err((Intermediate, 100, SetBy::Query)));
    assert!(probe.rows() < 1_000_000, "it read {} rows", probe.rows());
}

/// These keep next to nothing, and would run for days.
const ENDLESS: [&str; 4] = [
    "select max(value) from generate_series(1, 9000000000000000000)",
    "select value from generate_series(1, 9000000000000000000) where value % 2 = 2",
    "with recursive up(n) as (select 1 union all select n + 1 from up) select n from up where n < 0",
    "select a.id from numbers a, numbers b, numbers c, cubes.numbers d where a.id + b.id + c.id + d.id < 0",
];

/// These keep all that they make.
const SWELLING: [&str; 5] = [
    "select value from generate_series(1, 9000000000000000000)",
    "select value from generate_series(1, 9000000000000000000) order by value % 7",
    "select count(*) from generate_series(1, 9000000000000000000) group by value % 1000000007",
    "with recursive up(n) as (select id from numbers union all select n + digit from up, numbers) select n from up",
    "select a.id, b.amount, c.digit from numbers a, numbers b, cubes.numbers c",
];

#[track_caller]
fn assert_recovered(engine: &Engine) {
    eventually(|| engine.metrics().query_bytes == 0 && engine.metrics().running_queries == 0);
    let next = engine.session().sql("select count(*) from numbers join cubes.numbers c using (id)").unwrap();
    assert_eq!(rows(&next), [[Value::Int(2_000)]]);
}

#[test]
fn a_runaway_is_stopped_by_its_time_or_its_memory_and_leaves_nothing_behind() {
    let (mut brief, mut small) = (Context::default(), Context::default());
    brief.set(QueriesTimeLimit::with_limit(Duration::from_millis(100)));
    small.set(QueriesMemoryLimit::with_limit(2 << 20));
    // So that a memory limit that misses something fails the test, and doesn't hang it.
    small.set(QueriesTimeLimit::with_limit(Duration::from_secs(20)));
    for threads in [1, 3] {
        let engine = numbers(2_000).with_threads(threads).open().unwrap();
        for (statements, limit, kind) in [(&ENDLESS[..], brief, "time_limit"), (&SWELLING[..], small, "memory_limit")] {
            for &statement in statements {
                let outcome = engine.session().sql(SqlQuery::new(statement).with_context_value(limit));
                assert_eq!(outcome.err().map(|error| error.kind()), Some(kind), "{statement}");
                assert_recovered(&engine);
            }
        }
    }
}

/// One batch is sixteen billion pairs, so a join that didn't would seem to hang.
#[test]
fn a_join_that_rejects_every_pair_stops_within_a_batch_of_its_input() {
    let engine = numbers(2_000).open().unwrap();
    for keys in ["true", "a.value % 1 = b.value % 1"] {
        let text = format!("select 1 from range(2000000) a join range(2000000) b on {keys} and a.value + b.value < 0");
        let statement = SqlQuery::new(text).with_context_value(QueriesTimeLimit::with_limit(Duration::from_secs(1)));
        assert_eq!(engine.session().sql(statement).unwrap_err().kind(), "time_limit");
        assert_recovered(&engine);
    }
}

#[test]
fn the_pool_stops_a_runaway_that_has_no_limit_of_its_own() {
    let engine = numbers(2_000).with_memory_pool(4 << 20).open().unwrap();
    assert!(matches!(engine.session().sql(SWELLING[0]), Err(Error::MemoryLimit { set_by: None, .. })));
    assert_recovered(&engine);
}

#[test]
fn the_first_rows_need_the_memory_of_one_page() {
    let session = numbers(1 << 18).with_threads(1).open().unwrap().session();
    let first = SqlQuery::new("select amount from numbers order by amount limit 2");
    let cells = session.sql(first.with_context_value(QueriesMemoryLimit::with_limit(5 << 19))).unwrap();
    assert_eq!(rows(&cells), [[Value::Int(0)], [Value::Int(1)]]);
}

#[test]
fn a_large_grouping_counts_once_while_it_is_sorted() {
    let session = numbers(1 << 20).with_memory_pool(160 << 20).open().unwrap().session();
    let statement = "select id, sum(amount), min(amount), max(amount) from cubes.numbers group by id order by id desc";
    assert_eq!(session.sql(statement).unwrap().stats().locations, 1 << 20);
}

#[test]
fn a_runaway_can_be_cancelled() {
    let probe = Probe::counting();
    let engine = probe.attach(numbers(2_000)).open().unwrap();
    let session = engine.session();
    let canceller = session.canceller();
    let running = std::thread::spawn(move || session.sql(ENDLESS[0].replace("(value)", "(probe(value))")));
    eventually(|| probe.is_reached() || running.is_finished());
    assert!(canceller.cancel());
    assert_eq!(running.join().unwrap().unwrap_err().kind(), "cancelled");
    assert_recovered(&engine);
}
