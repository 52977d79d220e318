//! What only many rows reach: packed words that overflow, values kept in several chunks, and texts sorted in steps.
//!
//! Each answer is compared with that of a plain loop.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ashlar_cube::arrow::array::{ArrayRef, Decimal128Array, Int64Array, RecordBatch, StringArray};
use ashlar_cube::{Cube, Engine, Table, Value};
use fastrand::Rng;

use crate::check::{Setting, by, rows, text, total};

/// Several pages, and three times what the word of half a 64-bit value can count.
const ROWS: usize = 200_000;
/// The level, whose rows come in runs, a column of so few values that each has several slots, and one of more.
const KEYS: [&str; 3] = ["sorted", "few", "skewed"];

struct Fact {
    keys: [i64; 3],
    /// Spans 42 bits, the most that one field takes.
    broad: i64,
    /// Spans 40 bits.
    gappy: Option<i64>,
    /// Spans all 64.
    whole: i64,
    sparse: i64,
}

fn facts() -> Vec<Fact> {
    // Most values are at the top of their range, where a field is nearest to spilling into its neighbour.
    fn within(rng: &mut Rng, least: i64, greatest: i64) -> i64 {
        match rng.u8(..8) {
            0 => least,
            1 | 2 => rng.i64(least..=greatest),
            _ => greatest,
        }
    }
    let rng = &mut Rng::with_seed(1);
    let fact = |_| Fact {
        keys: [rng.i64(0..3), rng.i64(0..2), rng.i64(-160..40).max(0)],
        broad: within(rng, -(1 << 41), (1 << 41) - 1),
        gappy: (rng.u8(..5) > 0).then(|| within(rng, -(1 << 40), -1)),
        whole: within(rng, i64::MIN, i64::MAX),
        sparse: rng.i64(0..30_000).wrapping_mul(0x2545_f491_4f6c_dd1d),
    };
    (0..ROWS).map(fact).collect()
}

fn batch_of(facts: &[Fact]) -> RecordBatch {
    let ints = |value: fn(&Fact) -> Option<i64>| Arc::new(facts.iter().map(value).collect::<Int64Array>()) as ArrayRef;
    let digits = Decimal128Array::from_iter_values(facts.iter().map(|fact| i128::from(fact.whole)));
    RecordBatch::try_from_iter([
        ("sorted", ints(|fact| Some(fact.keys[0]))),
        ("few", ints(|fact| Some(fact.keys[1]))),
        ("skewed", ints(|fact| Some(fact.keys[2]))),
        ("broad", ints(|fact| Some(fact.broad))),
        ("gappy", ints(|fact| fact.gappy)),
        ("whole", ints(|fact| Some(fact.whole))),
        ("sparse", ints(|fact| Some(fact.sparse))),
        ("amount", Arc::new(digits.with_precision_and_scale(19, 2).unwrap()) as ArrayRef),
    ])
    .unwrap()
}

/// An engine for each strategy, with the level `sorted`.
fn engines(batch: &RecordBatch) -> [(Setting, Engine); 4] {
    Setting::each_strategy(0, &[None]).map(|setting| {
        let cube = Cube::builder("facts").with_single_level_dimensions(["sorted"]).build().unwrap();
        let table = Table::from_batches("facts", [batch.clone()]);
        (setting, setting.open(Engine::builder().with_table(table).with_cube(cube)))
    })
}

/// `aggregates` are what `expected` makes of the facts: of all, and by each key with a subtotal.
#[track_caller]
fn check<const N: usize>(aggregates: [&str; N], expected: impl Fn(&[&Fact]) -> [Value; N]) {
    let facts = facts();
    let measures = || aggregates.iter().enumerate().map(|(index, aggregate)| format!("{aggregate} as m{index}"));
    let overall = expected(&facts.iter().collect::<Vec<_>>());
    let mut questions = vec![(total([]).measures(measures()), vec![overall.to_vec()])];
    for (index, key) in KEYS.into_iter().enumerate() {
        let mut groups = BTreeMap::<i64, Vec<&Fact>>::new();
        facts.iter().for_each(|fact| groups.entry(fact.keys[index]).or_default().push(fact));
        let line =
            |member: Value, values: &[Value], grouping| [&[member][..], values, &[Value::Int(grouping)]].concat();
        let mut lines = vec![line(Value::Null, &overall, 1)];
        lines.extend(groups.iter().map(|(&member, own)| line(Value::Int(member), &expected(own), 0)));
        questions.push((by([key]).measures(measures()).with_subtotals(), lines));
    }
    for (setting, engine) in engines(&batch_of(&facts)) {
        for (query, wanted) in &questions {
            let got = rows(&engine.session().execute(query).unwrap());
            assert_eq!(spelt(&got), spelt(wanted), "by {:?} under {setting:?}", query.by);
        }
    }
}

fn spelt(rows: &[Vec<Value>]) -> Vec<Vec<String>> {
    rows.iter().map(|row| row.iter().map(text).collect()).collect()
}

#[test]
fn sums_and_counts_outgrow_their_words() {
    let aggregates = ["count(*)", "sum(broad)", "count(gappy)", "sum(gappy)", "sum(broad) filter (where whole < 0)"];
    check(aggregates, |facts| {
        [
            facts.len() as i64,
            facts.iter().map(|fact| fact.broad).sum(),
            facts.iter().filter_map(|fact| fact.gappy).count() as i64,
            facts.iter().filter_map(|fact| fact.gappy).sum(),
            facts.iter().filter(|fact| fact.whole < 0).map(|fact| fact.broad).sum(),
        ]
        .map(Value::Int)
    });
}

#[test]
fn sums_of_the_whole_range_are_exact() {
    check(["sum(amount)", "avg(whole)"], |facts| {
        let digits: i128 = facts.iter().map(|fact| i128::from(fact.whole)).sum();
        [Value::Decimal { digits, scale: 2 }, Value::Float(digits as f64 / facts.len() as f64)]
    });
}

#[test]
fn extremes_hold_both_at_the_ends_of_the_range_and_where_blocks_are_passed_over() {
    check(["min(whole)", "max(whole)", "max(gappy)", "min(sparse)", "max(sparse) filter (where few = 1)"], |facts| {
        [
            facts.iter().map(|fact| fact.whole).min(),
            facts.iter().map(|fact| fact.whole).max(),
            facts.iter().filter_map(|fact| fact.gappy).max(),
            facts.iter().map(|fact| fact.sparse).min(),
            facts.iter().filter(|fact| fact.keys[1] == 1).map(|fact| fact.sparse).max(),
        ]
        .map(|extreme| extreme.map_or(Value::Null, Value::Int))
    });
}

#[test]
fn distinct_counts_and_medians_span_buckets_and_chunks() {
    fn median(mut values: Vec<i64>) -> Value {
        values.sort_unstable();
        let [below, above] = [values.len() - 1, values.len()].map(|twice| values[twice / 2] as f64);
        Value::Float((below + above) / 2.0)
    }
    check(["count(distinct sparse)", "median(sparse % 1000000)", "median(gappy)"], |facts| {
        [
            Value::Int(facts.iter().map(|fact| fact.sparse).collect::<BTreeSet<_>>().len() as i64),
            median(facts.iter().map(|fact| fact.sparse % 1_000_000).collect()),
            median(facts.iter().filter_map(|fact| fact.gappy).collect()),
        ]
    });
}

#[test]
fn texts_sort_by_their_bytes_however_long_they_agree() {
    let mut rng = Rng::with_seed(2);
    let draw = |_| {
        let mut name = "a".repeat(rng.usize(..24));
        name.extend((0..rng.usize(..4)).map(|_| ['\0', 'a', 'b', 'é'][rng.usize(..4)]));
        name
    };
    let names: Vec<String> = (0..5_000).map(draw).chain([String::new(), "\0".repeat(7), "\0".repeat(8)]).collect();
    let column: StringArray = [None].into_iter().chain(names.iter().map(|name| Some(name.as_str()))).collect();
    let batch = RecordBatch::try_from_iter([("sorted", Arc::new(column) as ArrayRef)]).unwrap();

    let in_order: BTreeSet<_> = names.into_iter().collect();
    let wanted: Vec<_> = in_order.into_iter().map(Value::Text).chain([Value::Null]).map(|it| vec![it]).collect();
    for (setting, engine) in engines(&batch) {
        assert_eq!(rows(&engine.session().execute(&by(["sorted"])).unwrap()), wanted, "under {setting:?}");
    }
}
