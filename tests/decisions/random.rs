//! Random tables against a scan of their rules. Without validation a table uses the tree, and with it, unless it has
//! a SQL cell, the sieve.

use std::rc::Rc;

use ashlar_cube::Flaw;
use ashlar_cube::arrow::array::{Float64Array, Int64Array, StringArray};
use fastrand::Rng;
use serde_json::Value as Json;

use super::*;
use crate::generate::{for_each_seed, pick};

const POLICIES: [HitPolicy; 10] = {
    use HitPolicy::*;
    [Unique, Any, First, Priority, All, OutputOrder, Sum, Min, Max, Count]
};
const INPUTS: [(&str, ColumnType); 3] = [("i", ColumnType::Int), ("f", ColumnType::Float), ("s", ColumnType::Text)];
/// Cells name the even numbers up to this, and rows also have those around and between them.
const MAX: i64 = 6;
const RANKING: [i64; 2] = [2, 0];
const DEFAULT: i64 = -7;

type Row = [Option<i64>; 3];
type Passes = Rc<dyn Fn(&Row) -> bool>;

struct Rule {
    cells: [(String, Passes); 3],
    /// A literal, or else `i + 1`.
    action: Option<Option<i64>>,
    priority: Option<u8>,
}

/// A number as a value of an input's type, in the same order.
fn value(input: usize, number: Option<i64>) -> Value {
    match input {
        0 => number.into(),
        1 => number.map(|number| number as f64 / 4.0).into(),
        _ => number.map(|number| format!("k{}", number + 1)).into(),
    }
}

fn cell(rng: &mut Rng, input: usize, depth: usize) -> (String, Passes) {
    let (a, b) = (2 * rng.i64(0..=MAX / 2), 2 * rng.i64(0..=MAX / 2));
    let [low, high] = [a, b].map(|number| crate::check::text(&value(input, Some(number))));
    let on_value = |test: Rc<dyn Fn(i64) -> bool>| -> Passes { Rc::new(move |row| row[input].is_some_and(&*test)) };
    match rng.usize(..if depth < 2 { 9 } else { 6 }) {
        0 => ("null".into(), Rc::new(move |row| row[input].is_none())),
        1 | 2 => (low, on_value(Rc::new(move |it| it == a))),
        3 | 4 => {
            type Compare = fn(&i64, &i64) -> bool;
            let operators: [(_, Compare); 5] =
                [("!=", i64::ne), ("<", i64::lt), ("<=", i64::le), (">", i64::gt), (">=", i64::ge)];
            let (sign, compare) = pick(rng, &operators);
            (format!("{sign} {low}"), on_value(Rc::new(move |it| compare(&it, &a))))
        }
        5 => {
            let ((open, after), (close, before)) = (pick(rng, &[('[', 0), ('(', 1)]), pick(rng, &[(']', 0), (')', 1)]));
            (format!("{open}{low}..{high}{close}"), on_value(Rc::new(move |it| (a + after..=b - before).contains(&it))))
        }
        6 => {
            let (text, inner) = cell(rng, input, depth + 1);
            (format!("not({text})"), Rc::new(move |row| row[input].is_some() && !inner(row)))
        }
        7 => {
            let ((left, first), (right, second)) = (cell(rng, input, 2), cell(rng, input, 2));
            (format!("{left} && {right}"), Rc::new(move |row| first(row) && second(row)))
        }
        _ => {
            let ((left, first), (right, second)) = (cell(rng, input, depth + 1), cell(rng, input, depth + 1));
            (format!("{left}{}{right}", pick(rng, &[", ", " || "])), Rc::new(move |row| first(row) || second(row)))
        }
    }
}

fn rule(rng: &mut Rng, anything: f64, has_sql: bool) -> Rule {
    let cells = [0, 1, 2].map(|input| -> (String, Passes) {
        if rng.f64() < anything {
            (pick(rng, &["", "-", "*"]).into(), Rc::new(|_| true))
        } else if has_sql && rng.u8(..5) == 0 {
            ("? is null or i > 2".into(), Rc::new(move |row| row[input].is_none() || row[0] > Some(2)))
        } else {
            cell(rng, input, 0)
        }
    });
    let action = (!has_sql || rng.bool()).then(|| pick(rng, &[None, Some(0), Some(1), Some(2), Some(3)]));
    Rule { cells, action, priority: rng.bool().then(|| rng.u8(1..4)) }
}

fn decider(rules: &[Rule], hit: HitPolicy, validate: bool) -> Decider {
    let table = INPUTS.iter().fold(DecisionTable::new("t"), |table, &(name, it)| table.with_input(name, it));
    let table = table.with_output("y", ColumnType::Int).with_hit(hit).with_validate(validate);
    let table = table.with_ranking("y", RANKING).with_default("y", DEFAULT);
    let line = |Rule { cells: [(i, _), (f, _), (s, _)], action, priority }: &Rule| {
        let action = action.map_or("i + 1".into(), |literal| literal.map_or(String::new(), |it| it.to_string()));
        // With nothing but its description, it would be a heading.
        let s = if [s, i, f].iter().all(|it| it.is_empty()) { "-" } else { s };
        format!("\"{s}\",{action},\"{i}\",{},\"{f}\",why\n", priority.map_or(String::new(), |it| it.to_string()))
    };
    let csv = format!("s,y,i,priority,f,description\n{}", rules.iter().map(line).collect::<String>());
    let session = Engine::builder().with_threads(1).with_decision(table).open().unwrap().session();
    session.commit([Change::rules("t", csv)]).unwrap();
    session.decider("t").unwrap()
}

/// The numbers of the rules that match, in rule order.
fn scan(rules: &[Rule], row: &Row) -> Vec<usize> {
    let mut numbers: Vec<_> = (1..=rules.len()).filter(|it| rules[it - 1].cells.iter().all(|it| it.1(row))).collect();
    numbers.sort_by_key(|number| rules[number - 1].priority.unwrap_or(u8::MAX));
    numbers
}

fn rank(value: Option<i64>) -> usize {
    RANKING.iter().position(|&ranked| Some(ranked) == value).unwrap_or(usize::MAX)
}

/// The outputs, unless the matches break the policy.
fn expected(rules: &[Rule], hit: HitPolicy, row: &Row) -> Option<Vec<Option<i64>>> {
    let output = |number: usize| rules[number - 1].action.unwrap_or(row[0].map(|i| i + 1));
    let mut values: Vec<_> = scan(rules, row).into_iter().map(output).collect();
    if matches!(hit, HitPolicy::Priority | HitPolicy::OutputOrder) {
        values.sort_by_key(|&value| rank(value));
    }
    let present = values.iter().flatten().copied();
    Some(vec![match hit {
        HitPolicy::Unique if values.len() > 1 => return None,
        HitPolicy::Any if values.iter().any(|value| *value != values[0]) => return None,
        HitPolicy::All | HitPolicy::OutputOrder => return Some(values),
        HitPolicy::Sum => present.reduce(|a, b| a + b),
        HitPolicy::Min => present.min(),
        HitPolicy::Max => present.max(),
        HitPolicy::Count => Some(values.len() as i64),
        _ => values.first().copied().unwrap_or(Some(DEFAULT)),
    }])
}

fn batch(rows: &[Row]) -> RecordBatch {
    let column = |input: usize| rows.iter().map(move |row| row[input]);
    let columns: [ArrayRef; 3] = [
        Arc::new(column(0).collect::<Int64Array>()),
        Arc::new(column(1).map(|it| Some(it? as f64 / 4.0)).collect::<Float64Array>()),
        Arc::new(column(2).map(|it| Some(format!("k{}", it? + 1))).collect::<StringArray>()),
    ];
    RecordBatch::try_from_iter(INPUTS.map(|(name, _)| name).into_iter().zip(columns)).unwrap()
}

fn every_row() -> Vec<Row> {
    let values = || (-1..=MAX + 1).map(Some).chain([None]);
    values().flat_map(|i| values().flat_map(move |f| values().map(move |s| [i, f, s]))).collect()
}

#[test]
fn a_table_gives_what_a_scan_of_its_rules_does() {
    for_each_seed(60, |case, rng| {
        // The largest fills more than one line of the sieve.
        let (hit, size) = (POLICIES[case % 10], [0, 3, 8, 20, 70, 600][case / 10 % 6]);
        let (anything, has_sql) = (pick(rng, &[0.0, 0.3, 0.6]), rng.u8(..3) == 0);
        let rules: Vec<_> = (0..size).map(|_| rule(rng, anything, has_sql)).collect();
        let rows = rng.choose_multiple(every_row(), 60);
        let (good, bad): (Vec<Row>, Vec<Row>) = rows.iter().partition(|row| expected(&rules, hit, row).is_some());
        let result = |row| {
            let objects: Vec<_> = expected(&rules, hit, row).unwrap().into_iter().map(|y| json!({"y": y})).collect();
            if hit.lists() { json!(objects) } else { objects[0].clone() }
        };
        for decider in [true, false].map(|validate| decider(&rules, hit, validate)) {
            let scanned: Vec<_> = rows.iter().map(|row| scan(&rules, row)).collect();
            assert_eq!(decider.matching_rules(&batch(&rows)).unwrap(), scanned);
            let mut answer = Vec::new();
            decider.decide(&batch(&good)).unwrap().write_json(&mut answer).unwrap();
            assert_eq!(
                serde_json::from_slice::<Json>(&answer).unwrap()["results"],
                good.iter().map(result).collect::<Json>()
            );
            assert_eq!(decider.decide(&batch(&rows)).is_ok(), bad.is_empty());
            for (row, scanned) in rows.iter().zip(scanned).take(15) {
                let verdict = decider.decide_row(&[0, 1, 2].map(|input| value(input, row[input])));
                let outputs = expected(&rules, hit, row).map(|it| it.into_iter().map(|y| vec![y.into()]).collect());
                assert_eq!(verdict.ok().map(|it| (it.rules, it.outputs)), outputs.map(|it| (scanned, it)), "{row:?}");
            }
        }
    });
}

#[test]
fn the_flaws_found_are_those_that_trying_every_row_shows() {
    for_each_seed(40, |case, rng| {
        let hit = POLICIES[case % 4];
        let rules: Vec<_> = (0..12).map(|_| rule(rng, 0.6, false)).collect();
        let (mut fired, mut overlaps) = (Vec::new(), Vec::new());
        for row in every_row() {
            let (matches, output) = (scan(&rules, &row), |number: usize| rules[number - 1].action.flatten());
            let pairs = matches.iter().flat_map(|&a| matches.iter().map(move |&b| (a, b))).filter(|(a, b)| a < b);
            match hit {
                HitPolicy::First => fired.extend(matches.first()),
                HitPolicy::Priority => fired.extend(matches.iter().min_by_key(|&&number| rank(output(number)))),
                _ => {
                    overlaps.extend(pairs.filter(|&(a, b)| hit == HitPolicy::Unique || output(a) != output(b)));
                    fired.extend(&matches);
                }
            }
        }
        let (mut dead, mut found) = (Vec::new(), Vec::new());
        for flaw in decider(&rules, hit, true).flaws() {
            match flaw {
                Flaw::Impossible { rule, .. } | Flaw::Shadowed { rule, .. } => dead.push(rule),
                Flaw::Overlap(a, b) => found.push((a, b)),
                other => panic!("{other}"),
            }
        }
        dead.sort_unstable();
        found.sort_unstable();
        overlaps.sort_unstable();
        overlaps.dedup();
        assert_eq!((dead, found), ((1..=rules.len()).filter(|rule| !fired.contains(rule)).collect(), overlaps));
    });
}
