//! Random nestings of the functions that move through a cube have the naive twin's values, and exact verdicts.

use ashlar_cube::LocationLimit::{Intermediate, Transient};
use ashlar_cube::{GetAggregatesQuery, Outcome, Session, SetBy, Stats, Value};
use fastrand::Rng;

use crate::check::{Setting, rows, text};
use crate::generate::{for_each_seed, journey, space, targets};
use crate::limits::{limited, verdict};
use crate::naive::{Journey, Row, Space};
use crate::properties::{OnPanic, same};

#[test]
fn over_the_facts() {
    for_each_seed(12, |seed, rng| ask(&space(seed, rng), seed, rng));
}

#[test]
fn over_a_measure_table() {
    for_each_seed(6, |seed, rng| {
        let mut space = space(seed, rng);
        space.targets = Some(targets(rng, &space));
        ask(&space, seed, rng);
    });
}

fn ask(space: &Space, seed: usize, rng: &mut Rng) {
    let setting = Setting::each_strategy(seed / 4, &[None, Some(7)])[seed % 4];
    let session = setting.open(space.builder()).session();
    for _ in 0..16 {
        let (journey, wanted) = telling_journey(rng, space);
        let query = journey.query(space);
        let _note = OnPanic(format!("under {setting:?}: {query:?}"));
        assert_agrees(&session, &query, &wanted);
    }
}

/// A journey and its rows. Half of all nestings are null everywhere, which tests little, so those get two more tries.
pub fn telling_journey(rng: &mut Rng, space: &Space) -> (Journey, Vec<Row>) {
    let mut draw = || {
        let journey = journey(rng, space);
        let rows = journey.rows(space);
        (journey, rows)
    };
    let has_value = |(journey, rows): &(Journey, Vec<Row>)| {
        rows.iter().any(|row| row[row.len() - 1 - usize::from(journey.subtotals)] != Value::Null)
    };
    (0..2).map(|_| draw()).find(has_value).unwrap_or_else(draw)
}

/// The engine gives these rows, within the bounds that it foretold, and passes at exactly the sizes that it reports.
pub fn assert_agrees(session: &Session, query: &GetAggregatesQuery, wanted: &[Row]) -> Stats {
    let cells = session.execute(query).unwrap_or_else(|error| panic!("{error}"));
    let got = rows(&cells);
    let line = |row: &Row| row.iter().map(text).collect::<Vec<_>>().join(", ");
    for (got, wanted) in got.iter().zip(wanted) {
        let agree = got.len() == wanted.len() && got.iter().zip(wanted).all(same);
        assert!(agree, "wanted {}\n   got {}", line(wanted), line(got));
    }
    assert_eq!(got.len(), wanted.len());

    let stats = cells.stats().clone();
    let sizes: Vec<_> = stats.retrievals.iter().map(|retrieval| retrieval.locations).collect();
    let (largest, all) = (sizes.iter().copied().max().unwrap(), sizes.iter().sum());
    assert_eq!(stats.locations, all);

    let plan = session.explain_analyze(&limited(query, largest, all)).unwrap();
    assert_eq!(plan.retrievals.len(), sizes.len());
    for (retrieval, size) in plan.retrievals.iter().zip(sizes) {
        assert!(matches!(retrieval.outcome, Outcome::Done { locations, .. } if locations == size), "{plan}");
        assert!(size <= retrieval.at_most, "{plan}");
    }
    assert_eq!(plan.run.unwrap().rows.unwrap(), wanted.len());
    if largest > 0 {
        let at = |intermediate, transient| verdict(session, &limited(query, intermediate, transient));
        assert_eq!(at(largest - 1, u64::MAX), Err((Intermediate, largest - 1, SetBy::Query)));
        assert_eq!(at(u64::MAX, all - 1), Err((Transient, all - 1, SetBy::Query)));
    }
    stats
}
