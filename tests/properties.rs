//! However an engine is tuned, its rows, its counts and its verdicts equal the naive twin's.
//!
//! Each seed runs under every strategy, and successive seeds go through every thread count and segment size.

use std::collections::{BTreeMap, BTreeSet};

use ashlar_cube::LocationLimit::{Intermediate, Transient};
use ashlar_cube::{Cells, Engine, Explanation, GetAggregatesQuery, Session, SetBy, Value};
use fastrand::Rng;

use crate::check::{Setting, header, rows};
use crate::generate::{Questions, Variety, for_each_seed, world};
use crate::limits::{limited, verdict};
use crate::naive::{Answer, Overflow, Question, Row, Sorted, World, order};

#[test]
fn a_few_facts() {
    for_each_seed(12, |seed, rng| {
        let facts = if seed % 12 < 3 { seed % 12 } else { rng.usize(3..80) };
        Case::new(seed, rng, facts, Variety::Mixed).ask(rng, 5, 36, |questions| questions.any());
    });
}

#[test]
fn a_few_blocks_of_facts() {
    for_each_seed(8, |seed, rng| {
        let facts = if seed % 8 < 3 { 1_023 + seed % 8 } else { rng.usize(200..5_000) };
        Case::new(seed, rng, facts, Variety::Mixed).ask(rng, 5, 12, |questions| questions.any());
    });
}

#[test]
fn several_pages_of_facts() {
    for_each_seed(2, |seed, rng| {
        let facts = if seed % 2 == 0 { rng.usize(140_000..160_000) } else { 65_535 + seed % 3 };
        let case = Case::new(seed, rng, facts, if seed % 4 == 1 { Variety::Greatest } else { Variety::Mixed });
        case.ask(rng, 2, 4, |questions| questions.any());
        case.ask(rng, 1, 1, |questions| questions.by(&["ticket"]));
    });
}

#[test]
fn keys_wider_than_64_bits() {
    for_each_seed(2, |seed, rng| {
        let mut names = ["ticket", "serial", "big", "delta", "weight", "price", "day"];
        let case = Case::new(seed, rng, 2_500, Variety::Greatest);
        let bits: f64 = names.iter().map(|name| (case.members(name) as f64).log2()).sum();
        assert!(bits > 64.0, "the key has only {bits} bits");
        rng.shuffle(&mut names);
        case.ask(rng, 3, 1, |questions| questions.by(&names));
    });
}

/// One world, joined for the twin and open under each strategy.
struct Case {
    world: World,
    facts: Vec<Row>,
    engines: [(Setting, Engine); 4],
}

impl Case {
    fn new(seed: usize, rng: &mut Rng, facts: usize, variety: Variety) -> Self {
        let world = world(rng, facts, variety);
        let segment_rows = [None, Some(facts / 2 + 1), Some(facts / 5 + 1), Some(facts / 20 + 1)];
        let engines = {
            let builder = world.builders();
            Setting::each_strategy(seed, &segment_rows).map(|setting| (setting, setting.open(builder())))
        };
        Self { facts: world.facts(), world, engines }
    }

    fn members(&self, name: &'static str) -> usize {
        let path = self.world.path(name);
        let member = |fact: &Row| path.iter().map(|key| Sorted(fact[key.field.place].clone())).collect::<Vec<_>>();
        self.facts.iter().map(member).collect::<BTreeSet<_>>().len()
    }

    fn ask(&self, rng: &mut Rng, count: usize, most_groupings: usize, next: impl Fn(&mut Questions) -> Question) {
        let mut questions = Questions { rng, world: &self.world, facts: &self.facts, most_groupings };
        for _ in 0..count {
            let question = next(&mut questions);
            let (query, answer) = (question.query(), question.answer(&self.facts));
            for (setting, engine) in &self.engines {
                let _note = OnPanic(format!("{} facts, under {setting:?}: {query:#?}", self.facts.len()));
                assert_agrees(&engine.session(), &query, &answer, self.facts.len() as u64);
            }
        }
    }
}

/// Says what was being asked, also if it is the engine that panics.
pub struct OnPanic(pub String);

impl Drop for OnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0);
        }
    }
}

/// The engine gives the twin's answer with no limit and at the tightest ones, fails just below, and foretold it.
pub fn assert_agrees(session: &Session, query: &GetAggregatesQuery, answer: &Result<Answer, Overflow>, facts: u64) {
    let Ok(answer) = answer else {
        return assert_eq!(session.execute(query).err().map(|it| it.kind()), Some("overflow"));
    };
    let largest = *answer.retrievals.values().max().expect("a query has a retrieval");
    let all = answer.retrievals.values().sum();
    for query in [query, &limited(query, largest, all)] {
        match session.execute(query) {
            Ok(cells) => assert_same(&cells, answer),
            Err(error) => panic!("with {:?}: {error}", query.context),
        }
    }
    if largest > 0 {
        let at = |intermediate, transient| verdict(session, &limited(query, intermediate, transient));
        assert_eq!(at(largest - 1, all), Err((Intermediate, largest - 1, SetBy::Query)));
        assert_eq!(at(largest, all - 1), Err((Transient, all - 1, SetBy::Query)));
    }
    assert_bounds(&session.explain(query).unwrap(), answer, facts);
}

fn assert_same(cells: &Cells, answer: &Answer) {
    assert_eq!(header(cells), answer.columns);
    for (place, (got, wanted)) in rows(cells).iter().zip(&answer.rows).enumerate() {
        assert!(got.iter().zip(wanted).all(same), "row {place}:\nwanted {wanted:?}\n   got {got:?}");
    }
    assert_eq!((cells.row_count(), cells.total_rows()), (answer.rows.len(), answer.total_rows));

    let stats = cells.stats();
    let retrievals: BTreeMap<_, _> = stats.retrievals.iter().map(|it| (it.levels.clone(), it.locations)).collect();
    assert_eq!((stats.retrievals.len(), &retrievals), (answer.retrievals.len(), &answer.retrievals));
    assert_eq!(stats.locations, retrievals.values().sum::<u64>());
}

pub fn same((got, wanted): (&Value, &Value)) -> bool {
    match (got, wanted) {
        (Value::Float(got), Value::Float(wanted)) => (got - wanted).abs() <= 1e-6 + 1e-9 * wanted.abs(),
        (Value::Decimal { .. }, Value::Decimal { .. }) => order(got, wanted).is_eq(),
        _ => got == wanted,
    }
}

fn assert_bounds(plan: &Explanation, answer: &Answer, facts: u64) {
    assert_eq!(plan.retrievals.len(), answer.retrievals.len());
    for retrieval in &plan.retrievals {
        let levels: Vec<_> = retrieval.levels.iter().map(|level| level.name.clone()).collect();
        let combinations =
            retrieval.levels.iter().fold(1, |product, level| level.members.unwrap().saturating_mul(product));
        let ceiling = if levels.is_empty() { 1 } else { facts.min(combinations) };
        let bounds = answer.retrievals[&levels]..=ceiling;
        assert!(bounds.contains(&retrieval.at_most), "wanted a bound in {bounds:?}: {retrieval:?}");
    }
}
