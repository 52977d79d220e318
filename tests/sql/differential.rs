//! Random groupings over a cube give the rows that DataFusion alone gives, and need just as many locations.
//!
//! The statements stay clear of what the two mean differently on purpose: division, overflow and means of decimals.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use ashlar_cube::datafusion::datasource::MemTable;
use ashlar_cube::datafusion::prelude::{SessionConfig, SessionContext};
use ashlar_cube::{ColumnType, Session};
use fastrand::Rng;

use super::embedding::collect;
use super::limits::assert_needs;
use super::plan;
use crate::check::{Setting, rows};
use crate::generate::{Questions, Variety, for_each_seed, pick, world};
use crate::naive::{Row, Sorted, Table, World, order};
use crate::properties::{OnPanic, same};

/// What a statement may group by. Those of one list come from one hierarchy, so they make whole and partial paths.
const KEYS: &[&[&str]] = &[
    &["country", "town", "outlet"],
    &["brand", "grade", "item"],
    &["year", "quarter", "month", "day"],
    &["size", "lot"],
    &["channel", "gift"],
    &["ticket", "sold_on", "serial", "units", "big", "weight", "price", "area", "cost"],
    &["units + grade", "upper(channel)", "month > 6", "coalesce(town, brand)"],
];

const AGGREGATES: &[&str] = &[
    "count(*)",
    "count(town)",
    "count(distinct month)",
    "count(distinct serial)",
    "sum(units)",
    "sum(distinct grade)",
    "sum(delta * units - area)",
    "sum(price * units)",
    "sum(weight)",
    "min(big)",
    "min(brand)",
    "max(sold_on)",
    "max(cost)",
    "avg(delta)",
    "median(weight)",
    "var_pop(units)",
    "bit_or(units)",
];

#[test]
fn random_groupings_have_datafusions_rows_and_exact_verdicts() {
    for_each_seed(6, |seed, rng| {
        let count = [0, 40, 40, 300, 300, 1_500][seed % 6];
        let world = world(rng, count, Variety::Mixed);
        let facts = world.facts();
        let setting = Setting::each_strategy(seed / 2, &[None, Some(count / 3 + 1)])[seed % 4];
        let (session, twin) = (setting.open(world.builders()()).session(), datafusion_over(&world, &facts));
        for _ in 0..12 {
            let grouping = Grouping::new(&mut Questions { rng, world: &world, facts: &facts, most_groupings: 0 });
            let _note = OnPanic(format!("under {setting:?}: {}", grouping.statement));
            grouping.assert_agrees(&session, &twin);
        }
    });
}

/// A plain context in which `cubes.sales` is a table of the joined facts.
fn datafusion_over(world: &World, facts: &[Row]) -> SessionContext {
    let tables = std::iter::once(&world.facts).chain(world.joins.iter().map(|join| &join.table));
    let mut types: BTreeMap<_, _> = tables.flat_map(|table| table.columns.clone()).collect();
    for level in world.hierarchies.iter().flat_map(|hierarchy| &hierarchy.levels) {
        types.entry(level.name).or_insert(if level.name == "item" { ColumnType::Text } else { ColumnType::Int });
    }
    let places: Vec<_> = types.keys().map(|&name| world.field(name).place).collect();
    let rows = facts.iter().map(|fact| places.iter().map(|&place| fact[place].clone()).collect()).collect();
    let batches = Table { name: "sales", columns: types.into_iter().collect(), rows }.batches();

    // As in Ashlar, a constant that is compared with a decimal then means just what was written.
    let config = SessionConfig::new().set_bool("datafusion.sql_parser.parse_float_as_decimal", true);
    let context = SessionContext::new_with_config(config.with_target_partitions(1));
    collect(&context, "create schema cubes").unwrap();
    let table = MemTable::try_new(batches[0].schema(), vec![batches]).unwrap();
    context.register_table("cubes.sales", Arc::new(table)).unwrap();
    context
}

/// A statement whose columns are its keys and then its aggregates.
struct Grouping {
    statement: String,
    /// Whether it has several grouping sets, and a column before the others that tells them apart.
    has_sets: bool,
    by_expression: bool,
}

impl Grouping {
    fn new(questions: &mut Questions) -> Self {
        let mut keys: Vec<&str> = Vec::new();
        for _ in 0..pick(questions.rng, &[0, 1, 1, 2, 2, 2]) {
            let (kin, count) = (pick(questions.rng, KEYS), questions.rng.usize(1..=2));
            let drawn = questions.rng.choose_multiple(kin.iter().copied(), count);
            keys.retain(|key| !drawn.contains(key));
            keys.extend(drawn);
        }
        let distinct = !keys.is_empty() && questions.rng.u8(..6) == 0;
        let (set, group_by) = match keys.is_empty() || distinct {
            true => (None, String::new()),
            false => group_by(questions.rng, &keys),
        };

        let has_sets = set.is_some();
        let mut columns: Vec<_> = set.into_iter().collect();
        columns.extend(keys.iter().map(|key| key.to_string()));
        let aggregates = if distinct { 0 } else { questions.rng.usize(usize::from(keys.is_empty())..=3) };
        for _ in 0..aggregates {
            let filter = condition(questions).filter(|_| questions.rng.bool());
            let filter = filter.map_or(String::new(), |condition| format!(" filter (where {condition})"));
            columns.push(format!("{}{filter}", pick(questions.rng, AGGREGATES)));
        }
        let columns: Vec<_> = columns.iter().enumerate().map(|(place, it)| format!("{it} as c{place}")).collect();
        let select = if distinct { "select distinct" } else { "select" };
        let filter = condition(questions).map_or(String::new(), |condition| format!(" where {condition}"));
        Self {
            statement: format!("{select} {} from cubes.sales{filter}{group_by}", columns.join(", ")),
            has_sets,
            by_expression: keys.iter().any(|key| key.contains([' ', '('])),
        }
    }

    fn assert_agrees(&self, session: &Session, twin: &SessionContext) {
        let wanted = sorted(collect(twin, &self.statement).unwrap_or_else(|error| panic!("DataFusion says: {error}")));
        let got = sorted(rows(&session.sql(self.statement.as_str()).unwrap_or_else(|error| panic!("{error}"))));
        for (got, wanted) in got.iter().zip(&wanted) {
            assert!(got.len() == wanted.len() && got.iter().zip(wanted).all(same), "wanted {wanted:?}\n   got {got:?}");
        }
        assert_eq!(got.len(), wanted.len());

        let mut sizes = BTreeMap::new();
        wanted.iter().for_each(|row| *sizes.entry(self.has_sets.then(|| Sorted(row[0].clone()))).or_insert(0_u64) += 1);
        assert_needs(session, &self.statement, sizes.into_values().max().unwrap_or(0), wanted.len() as u64);
        assert!(self.by_expression || plan(session, &self.statement).contains("kernel grouping"));
    }
}

/// What tells the grouping sets apart, if there are several, and the clause. Each key is in a set, and no set repeats.
fn group_by(rng: &mut Rng, keys: &[&str]) -> (Option<String>, String) {
    let (all, rest) = (keys.join(", "), keys[1..].join(", "));
    let sets = match rng.u8(..7) {
        0 => format!("rollup({all})"),
        1 => format!("cube({all})"),
        2 if keys.len() > 1 => format!("{}, rollup({rest})", keys[0]),
        3 if keys.len() > 1 => format!("grouping sets (({rest}), ({}))", keys[0]),
        2..=4 => format!("grouping sets ((), ({all}))"),
        _ => return (None, format!(" group by {all}")),
    };
    let mut arguments = keys.to_vec();
    rng.shuffle(&mut arguments);
    (Some(format!("grouping({})", arguments.join(", "))), format!(" group by {sets}"))
}

/// Sometimes none. A remainder is left out, since DataFusion fails where its divisor is zero.
fn condition(questions: &mut Questions) -> Option<String> {
    let terms = questions.by(&[]).conditions.into_iter().map(|term| term.to_string());
    terms.filter(|term| !term.contains('%')).reduce(|all, term| format!("{all} and {term}"))
}

fn sorted(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by(|a, b| a.iter().zip(b).map(|(a, b)| order(a, b)).find(|it| it.is_ne()).unwrap_or(Ordering::Equal));
    rows
}
