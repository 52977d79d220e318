//! Generated decision tables, and rows that match their rules.

use std::ops::Range;
use std::sync::Arc;

use ashlar_cube::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use ashlar_cube::{ColumnType, DecisionTable, HitPolicy, Value};
use fastrand::Rng;

pub const INPUTS: [&str; 3] = ["a", "b", "c"];
/// Numbers are below this.
const SPAN: i64 = 1_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Two equalities on text and a range. No two rules overlap.
    Equalities,
    /// Three ranges, at random. A random row matches about two rules.
    Ranges,
    /// The first, with 30% of its cells "anything". The rules with the fewest come first, or few would ever fire.
    Anything,
}

pub const SHAPES: [(&str, Shape); 3] =
    [("equalities", Shape::Equalities), ("ranges", Shape::Ranges), ("anything", Shape::Anything)];

enum Cell {
    Text(String),
    Range(Range<i64>),
}

struct Rule {
    cells: [Cell; 3],
    is_anything: [bool; 3],
}

pub struct Rules(Vec<Rule>);

impl Rules {
    pub fn new(shape: Shape, count: usize, rng: &mut Rng) -> Self {
        let (regions, width) = ((count / 10).isqrt(), (SPAN as f64 * (2.0 / count as f64).cbrt()) as i64);
        let rule = |at: usize| {
            let (pair, step) = (at / 10, (at % 10) as i64 * SPAN / 10);
            let cells = match shape {
                Shape::Ranges => [(); 3].map(|()| rng.i64(0..SPAN - width)).map(|low| Cell::Range(low..low + width)),
                _ => [
                    Cell::Text(format!("region {}", pair % regions)),
                    Cell::Text(format!("product {}", pair / regions)),
                    Cell::Range(step..step + SPAN / 10),
                ],
            };
            Rule { cells, is_anything: [(); 3].map(|()| shape == Shape::Anything && rng.f64() < 0.3) }
        };
        let mut rules: Vec<_> = (0..count).map(rule).collect();
        rules.sort_by_key(|rule| rule.is_anything.iter().filter(|&&it| it).count());
        Self(rules)
    }

    /// The table `rules`, which has none yet.
    pub fn definition(&self) -> DecisionTable {
        let table = DecisionTable::new("rules").with_output("band", ColumnType::Text).with_hit(HitPolicy::First);
        INPUTS.into_iter().zip(&self.0[0].cells).fold(table, |table, (name, cell)| {
            table.with_input(name, if let Cell::Text(_) = cell { ColumnType::Text } else { ColumnType::Int })
        })
    }

    /// Each rule gives `prefix` and its own number.
    pub fn csv(&self, prefix: &str) -> String {
        let line = |(rule, number): (&Rule, usize)| {
            let [a, b, c] = [0, 1, 2].map(|input| match &rule.cells[input] {
                _ if rule.is_anything[input] => "-".into(),
                Cell::Text(text) => text.clone(),
                Cell::Range(Range { start, end }) => format!("[{start}..{end})"),
            });
            format!("{a},{b},{c},{prefix}{number}\n")
        };
        std::iter::once("a,b,c,band\n".into()).chain(self.0.iter().zip(1..).map(line)).collect()
    }

    /// Rows, each of which matches one of the rules at `places`.
    pub fn rows(&self, count: usize, places: Range<usize>, rng: &mut Rng) -> Vec<[Value; 3]> {
        let row = |_| {
            self.0[rng.usize(places.clone())].cells.each_ref().map(|cell| match cell {
                Cell::Text(text) => text.into(),
                Cell::Range(range) => rng.i64(range.clone()).into(),
            })
        };
        (0..count).map(row).collect()
    }
}

pub fn batch(rows: &[[Value; 3]]) -> RecordBatch {
    let column = |input: usize| -> ArrayRef {
        let values = rows.iter().map(|row| &row[input]);
        match rows[0][input] {
            Value::Text(_) => Arc::new(
                values.map(|it| if let Value::Text(it) = it { Some(it) } else { None }).collect::<StringArray>(),
            ),
            _ => Arc::new(
                values.map(|it| if let Value::Int(it) = *it { Some(it) } else { None }).collect::<Int64Array>(),
            ),
        }
    };
    RecordBatch::try_from_iter(INPUTS.into_iter().zip([0, 1, 2].map(column))).expect("the columns are of one length")
}
