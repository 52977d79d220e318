//! A plan foretells what the limits will count, and shows where a query stopped.

use std::time::Duration;

use ashlar_cube::{Explanation, Outcome, QueriesResultLimit, QueriesTimeLimit, SetBy};

use crate::check::{assert_error, by, total};
use crate::limits::limited;
use crate::probe::{Probe, numbers};
use crate::rides::RIDES;

/// The levels of each retrieval, and its outcome.
fn outcomes(plan: &Explanation) -> impl Iterator<Item = (String, Outcome)> {
    plan.retrievals.iter().map(|retrieval| {
        (retrieval.levels.iter().map(|level| level.name.as_str()).collect::<Vec<_>>().join(" "), retrieval.outcome)
    })
}

#[test]
fn a_bound_lies_between_the_locations_and_the_stored_counts() {
    let cases =
        [(total(["trips"]), 1..=1), (by(["city"]), 2..=2), (by(["district"]), 4..=6), (by(["city", "pass"]), 5..=6)];
    for session in RIDES.sessions() {
        for (query, bounds) in &cases {
            let plan = session.explain(query).unwrap();
            assert!(matches!(&plan.retrievals[..], [only] if bounds.contains(&only.at_most)), "{plan:?}");
        }
    }
}

#[test]
fn a_plan_lists_each_retrieval_with_what_it_computes_and_for_whom() {
    let query = by(["district"]).measures(["typical"]).filter("year = 2024 and stops > 0").with_subtotals();
    let plan = RIDES.engine().session().explain(&query).unwrap();
    let mut groupings: Vec<_> = outcomes(&plan).map(|(levels, _)| levels).collect();
    groupings.sort();
    assert_eq!(groupings, ["", "city", "city district"]);
    for retrieval in &plan.retrievals {
        assert_eq!((retrieval.conditions.len(), retrieval.computes.len()), (2, 2), "{retrieval:?}");
        assert_eq!(retrieval.measures, ["typical"]);
    }
}

#[test]
fn explain_reads_no_fact_and_is_subject_to_no_limit() {
    let probe = Probe::counting();
    let mut session = probe.attach(numbers(2_000)).open().unwrap().session();
    session.context_mut().set(QueriesResultLimit::with_limit(0, 7));
    session.context_mut().set(QueriesTimeLimit::with_limit(Duration::ZERO));
    let plan =
        session.explain(&by(["id"]).measures(["sum(probe(amount)) as it"]).filter("probe(amount) >= 0")).unwrap();

    assert_eq!((probe.rows(), plan.retrievals[0].at_most), (0, 2_000));
    assert_eq!((plan.intermediate_limit, plan.transient_limit), (Some((0, SetBy::Session)), Some((7, SetBy::Session))));
    assert!(plan.run.is_none() && plan.retrievals[0].outcome == Outcome::NotRun, "{plan:?}");
}

#[test]
fn analyze_counts_each_retrieval() {
    for session in RIDES.sessions() {
        let plan = session.explain_analyze(&by(["district"]).measures(["ridden"]).with_subtotals().top(5)).unwrap();
        let count = |outcome| if let Outcome::Done { locations, .. } = outcome { Some(locations) } else { None };
        let mut counts: Vec<_> = outcomes(&plan).map(|(levels, outcome)| (levels, count(outcome))).collect();
        counts.sort();
        assert_eq!(counts, [("".into(), Some(1)), ("city".into(), Some(2)), ("city district".into(), Some(4))]);
        assert_eq!(plan.run.unwrap().rows.unwrap(), 5);
    }
}

#[test]
fn analyze_marks_the_retrieval_that_broke_the_limit() {
    for session in RIDES.sessions() {
        let plan = session.explain_analyze(&limited(&by(["district"]).with_subtotals(), 3, 99)).unwrap();
        let stopped = outcomes(&plan).filter(|(_, outcome)| *outcome == Outcome::Stopped);
        assert_eq!(stopped.map(|(levels, _)| levels).collect::<Vec<_>>(), ["city district"]);
        assert_error(&plan.run.unwrap().rows.unwrap_err(), "result_size", &["district"]);
    }
}

#[test]
fn a_faulty_query_has_no_plan() {
    let session = RIDES.engine().session();
    assert_error(&session.explain(&by(["planet"])).unwrap_err(), "query", &["planet"]);
    assert_error(&session.explain_analyze(&by(["planet"])).unwrap_err(), "query", &["planet"]);
}
