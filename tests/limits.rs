//! Limits on locations: what counts, who sets them, how early they stop a query and what the error says.

use std::time::Duration;

use ashlar_cube::LocationLimit::{Intermediate, Transient};
use ashlar_cube::{
    Cells, Context, Error, GetAggregatesQuery, LocationLimit, QueriesResultLimit, QueriesTimeLimit, RetrievalKind,
    RetrievalResultSizeError, Session, SetBy, Strategy, Tuning,
};

use crate::check::{Fixture, Setting, assert_error, by, total};
use crate::probe::{Probe, numbers};
use crate::rides::{FILES, MODEL, RIDES};

/// The locations that a query held, or the limit that it broke.
pub type Verdict = Result<u64, (LocationLimit, u64, SetBy)>;

pub fn verdict(session: &Session, query: &GetAggregatesQuery) -> Verdict {
    verdict_on(session.execute(query))
}

pub fn verdict_on(outcome: Result<Cells, Error>) -> Verdict {
    match outcome {
        Ok(cells) => Ok(cells.stats().locations),
        Err(Error::RetrievalResultSize(error)) => Err((error.limit, error.max, error.set_by)),
        Err(other) => panic!("wanted a result or a broken location limit, got: {other}"),
    }
}

pub fn limited(query: &GetAggregatesQuery, intermediate: u64, transient: u64) -> GetAggregatesQuery {
    query.clone().with_context_value(QueriesResultLimit::with_limit(intermediate, transient))
}

#[track_caller]
fn too_large(session: &Session, query: &GetAggregatesQuery) -> RetrievalResultSizeError {
    match session.execute(query) {
        Err(Error::RetrievalResultSize(error)) => *error,
        other => panic!("wanted a broken location limit, got {other:?}"),
    }
}

/// The query passes at exactly these limits, and fails at one less of either.
#[track_caller]
fn check(query: GetAggregatesQuery, largest: u64, all: u64) {
    for session in RIDES.sessions() {
        let at = |intermediate, transient| verdict(&session, &limited(&query, intermediate, transient));
        assert_eq!(at(largest - 1, all), Err((Intermediate, largest - 1, SetBy::Query)));
        assert_eq!(at(largest, all - 1), Err((Transient, all - 1, SetBy::Query)));
        assert_eq!(at(largest, all), Ok(all));
    }
}

#[test]
fn only_locations_that_facts_reach_count_and_null_members_do() {
    check(by(["pass"]), 3, 3);
    check(by(["district", "pass"]).measures(["ridden"]), 6, 6);
    check(by(["district", "pass"]).measures(["ridden"]).filter("year = 2023"), 2, 2);
}

#[test]
fn a_grand_total_is_one_location_even_without_facts() {
    check(total(["riders"]), 1, 1);
    check(by(["city"]).measures(["trips"]).with_subtotals().filter("minutes > 99"), 1, 1);
    RIDES.check(limited(&by(["city"]).filter("minutes > 99"), 0, 0), "city");
}

#[test]
fn aggregates_at_one_grouping_share_a_retrieval() {
    check(by(["city"]).measures(["riders", "typical", "median(stops) filter (where year = 2024) as usual"]), 2, 2);
}

#[test]
fn each_subtotal_grouping_is_a_retrieval() {
    check(by(["district", "pass"]).measures(["ridden"]).with_subtotals(), 6, (1 + 2 + 4) + (3 + 5 + 6));
}

#[test]
fn having_offset_and_top_come_too_late_to_help() {
    check(by(["district"]).top(1), 4, 4);
    check(by(["district"]).measures(["ridden"]).order_by(["ridden desc"]).offset(1).top(0), 4, 4);
    check(by(["district"]).having("ridden > 99"), 4, 4);
}

fn context(name: &str, value: &str) -> Context {
    let mut context = Context::default();
    context.set_by_name(name, Some(value)).unwrap();
    context
}

#[test]
fn value_by_value_the_query_overrides_the_session_which_overrides_the_cube() {
    let capped = Fixture::new(&format!("{MODEL}context = {{ intermediate_limit = 3, transient_limit = 6 }}"), FILES);
    let (four, seven) = (by(["district"]), by(["district"]).with_subtotals());
    let with = |query: &GetAggregatesQuery, name, value| query.clone().with_context_value(context(name, value));
    for mut session in capped.sessions() {
        assert_eq!(verdict(&session, &four), Err((Intermediate, 3, SetBy::Cube)));
        assert_eq!(verdict(&session, &with(&four, "intermediate_limit", "none")), Ok(4));

        session.context_mut().set(context("intermediate_limit", "4"));
        assert_eq!(verdict(&session, &with(&four, "intermediate_limit", "2")), Err((Intermediate, 2, SetBy::Query)));
        assert_eq!(verdict(&session, &four), Ok(4));
        assert_eq!(verdict(&session, &seven), Err((Transient, 6, SetBy::Cube)));
        assert_eq!(verdict(&session, &with(&seven, "transient_limit", "default")), Ok(7));

        session.context_mut().set(QueriesResultLimit::with_limit(9, 5));
        assert_eq!(verdict(&session, &seven), Err((Transient, 5, SetBy::Session)));
        session.context_mut().set(QueriesResultLimit::without_limit());
        assert_eq!(verdict(&session, &seven), Ok(7));
        session.context_mut().intermediate_limit = None;
        assert_eq!(verdict(&session, &seven), Err((Intermediate, 3, SetBy::Cube)));
    }
}

#[test]
fn a_time_limit_of_zero_stops_any_query_until_it_is_lifted() {
    for mut session in RIDES.sessions() {
        session.context_mut().set(QueriesTimeLimit::with_limit(Duration::ZERO));
        assert_error(&session.execute(&total(["trips"])).unwrap_err(), "time_limit", &["session"]);
        for limit in [QueriesTimeLimit::without_limit(), QueriesTimeLimit::with_limit(Duration::MAX)] {
            assert_eq!(verdict(&session, &total(["trips"]).with_context_value(limit)), Ok(1));
        }
    }
}

#[test]
fn the_error_names_the_retrieval_its_members_and_the_measures() {
    let query = limited(&by(["district", "pass"]).measures(["typical", "max(stops) as most"]).with_subtotals(), 5, 99);
    for session in RIDES.sessions() {
        let error = too_large(&session, &query);
        let levels: Vec<_> = error.levels.iter().map(|level| (level.name.as_str(), level.members.unwrap())).collect();
        assert_eq!(levels, [("city", 2), ("district", 4), ("pass", 3)]);
        assert_eq!(error.kind, RetrievalKind::Facts);
        assert_eq!(error.measures, ["typical", "most"]);
        assert!(!error.advice.is_empty());
        assert_eq!(
            error.to_string().lines().take(3).collect::<Vec<_>>(),
            [
                "the query needs more than 5 locations in one retrieval, the intermediate limit that the query sets",
                "  retrieval: facts by city (2 members), district (4 members), pass (3 members)",
                "  needed by: typical, most",
            ]
        );
    }
}

#[test]
fn a_query_stops_within_a_few_blocks_of_the_limit() {
    const FACTS: usize = 140_000;
    const FEW_BLOCKS: usize = 10 * 1_024;
    let query = by(["id"]).measures(["sum(probe(amount)) as it"]);
    for setting in Setting::each_strategy(1, &[None]) {
        let probe = Probe::counting();
        let session = setting.open(probe.attach(numbers(FACTS))).session();
        for (intermediate, transient) in [(500, u64::MAX), (u64::MAX, 500)] {
            let before = probe.rows();
            assert_eq!(too_large(&session, &limited(&query, intermediate, transient)).max, 500);
            let read = probe.rows() - before;
            assert!(read <= setting.threads * FEW_BLOCKS, "under {setting:?}, {read} facts were read");
        }

        // The same probe sees every fact of a query that passes, so the counts above mean something.
        let before = probe.rows();
        assert_eq!(verdict(&session, &limited(&total(["sum(probe(amount)) as it"]), 1, 1)), Ok(1));
        assert_eq!(probe.rows() - before, FACTS);
    }
}

#[test]
fn there_is_no_limit_until_one_is_set() {
    let mut session = numbers(100_001).open().unwrap().session();
    assert_eq!(verdict(&session, &by(["id"])), Ok(100_001));
    session.context_mut().set(QueriesResultLimit::default_limit());
    assert_eq!(verdict(&session, &by(["id"])), Err((Intermediate, 100_000, SetBy::Session)));
    assert_eq!(verdict(&session, &by(["id"]).filter("amount <> 77")), Ok(100_000));
}

#[test]
fn a_limit_of_over_a_million_is_exact_too() {
    const FACTS: u64 = 1_200_000;
    let tuning = Tuning { strategy: Some(Strategy::Partitioned), ..Tuning::default() };
    let session = numbers(FACTS as usize).with_tuning(tuning).open().unwrap().session();
    let at = |limit| verdict(&session, &limited(&by(["id"]).filter("amount % 100 <> 0"), limit, u64::MAX)).ok();
    let locations = FACTS - FACTS / 100;
    assert_eq!([locations, locations - 1, 1 << 20].map(at), [Some(locations), None, None]);
}
