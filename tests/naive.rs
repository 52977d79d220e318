//! The engine's slow and obvious twin: plain loops over rows of values, with no codes, no blocks and no DataFusion.
//!
//! Every grouping starts again from the facts, so a total here is never a merge of its children.

mod aggregate;
mod calendar;
mod expr;
mod formula;
mod journey;
mod space;
mod standpoint;
mod union;
mod value;
mod world;

use std::cmp::Ordering;
use std::collections::BTreeMap;

use ashlar_cube::{GetAggregatesQuery, Value};

pub use aggregate::{Aggregate, Function};
pub use expr::{Expr, Field, Scope};
pub use formula::{Fold, Formula, Move};
pub use journey::Journey;
pub use space::{LevelAt, Path, Slicing, Space, Targets};
pub use union::{Levels, Part, Survey};
pub use value::{Operator, Overflow, Row, Sorted, order};
pub use world::{Hierarchy, Join, Level, Source, Table, World};

/// A query, as a tree that both the twin and the engine can be given.
#[derive(Debug, Clone, Default)]
pub struct Question {
    /// For each hierarchy, its levels from the top down to the one that is named.
    pub by: Vec<Vec<Key>>,
    pub measures: Vec<(String, Expr)>,
    pub conditions: Vec<Expr>,
    pub subtotals: bool,
    pub having: Option<Expr>,
    pub order_by: Vec<(String, Direction)>,
    pub offset: usize,
    pub top: Option<usize>,
}

/// A level or a column to group by.
#[derive(Debug, Clone)]
pub struct Key {
    pub field: Field,
    pub sort_by: Option<Expr>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

/// All that the engine must agree with.
#[derive(Debug)]
pub struct Answer {
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
    pub total_rows: usize,
    /// The levels of each retrieval, and its number of locations.
    pub retrievals: BTreeMap<Vec<String>, u64>,
}

/// One level column of a location. The derived order is member order, with a total first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Total,
    Member { rank: Sorted, value: Sorted },
}

impl Question {
    /// The same question, for the engine.
    pub fn query(&self) -> GetAggregatesQuery {
        let suffix = |direction| if direction == Direction::Descending { " desc" } else { "" };
        let mut query = GetAggregatesQuery::default()
            .by(self.by.iter().filter_map(|path| Some(path.last()?.field.name)))
            .measures(self.measures.iter().map(|(name, measure)| format!("{measure} as {name}")))
            .order_by(self.order_by.iter().map(|(name, direction)| format!("{name}{}", suffix(*direction))))
            .offset(self.offset);
        let conditions: Vec<_> = self.conditions.iter().map(Expr::to_string).collect();
        query.filter = (!conditions.is_empty()).then(|| conditions.join(" and ").into());
        query.having = self.having.as_ref().map(Expr::to_string);
        query.subtotals = self.subtotals;
        query.top = self.top;
        query
    }

    /// The answer over `facts`, which come from [`World::facts`].
    pub fn answer(&self, facts: &[Row]) -> Result<Answer, Overflow> {
        let mut passing: Vec<&Row> = facts.iter().collect();
        for condition in &self.conditions {
            passing = condition.keep(&passing)?;
        }

        let mut retrievals = BTreeMap::new();
        let mut rows = BTreeMap::new();
        for grouping in self.groupings() {
            let locations = locations(&passing, &grouping)?;
            let levels = grouping.iter().flatten().map(|key| key.field.name.into()).collect();
            retrievals.insert(levels, locations.len() as u64);
            for (location, facts) in locations {
                let row = self.row(&location, &facts)?;
                if self.having.as_ref().map_or(Ok(true), |having| having.holds(Scope::Location(&facts)))? {
                    rows.insert(location, row);
                }
            }
        }

        let columns = self.columns();
        let mut rows: Vec<Row> = rows.into_values().collect();
        // The sort is stable, so the first key goes last.
        for (name, direction) in self.order_by.iter().rev() {
            let column = columns.iter().position(|column| column == name).unwrap();
            rows.sort_by(|a, b| direction.order(&a[column], &b[column]));
        }
        let total_rows = rows.len();
        let rows = rows.into_iter().skip(self.offset).take(self.top.unwrap_or(usize::MAX)).collect();
        Ok(Answer { columns, rows, total_rows, retrievals })
    }

    fn columns(&self) -> Vec<String> {
        let levels = self.by.iter().flatten().map(|key| key.field.name);
        let measures = self.measures.iter().map(|(name, _)| name.as_str());
        levels.chain(measures).chain(self.subtotals.then_some("_grouping")).map(String::from).collect()
    }

    /// Each grouping has an entry for each level column: its key, or `None` where it totals.
    fn groupings(&self) -> Vec<Vec<Option<&Key>>> {
        let mut groupings = vec![Vec::new()];
        for path in &self.by {
            let depths = if self.subtotals { 0 } else { path.len() }..=path.len();
            let cut = |depth| path.iter().enumerate().map(move |(place, key)| (place < depth).then_some(key));
            let extend = |start: &Vec<_>, depth| start.iter().copied().chain(cut(depth)).collect();
            groupings = depths.flat_map(|depth| groupings.iter().map(move |start| extend(start, depth))).collect();
        }
        groupings
    }

    fn row(&self, location: &[Step], facts: &[&Row]) -> Result<Row, Overflow> {
        let member = |step: &Step| if let Step::Member { value, .. } = step { value.0.clone() } else { Value::Null };
        let mut row: Row = location.iter().map(member).collect();
        for (_, measure) in &self.measures {
            row.push(measure.evaluate(Scope::Location(facts))?);
        }
        if self.subtotals {
            row.push(Value::Int(location.iter().fold(0, |bits, step| 2 * bits + i64::from(*step == Step::Total))));
        }
        Ok(row)
    }
}

/// The facts beneath each location of a grouping.
fn locations<'a>(facts: &[&'a Row], grouping: &[Option<&Key>]) -> Result<BTreeMap<Vec<Step>, Vec<&'a Row>>, Overflow> {
    let mut locations = BTreeMap::<_, Vec<_>>::new();
    if grouping.iter().all(Option::is_none) {
        locations.insert(grouping.iter().map(|_| Step::Total).collect(), Vec::new());
    }
    for &fact in facts {
        let location = grouping.iter().map(|key| key.map_or(Ok(Step::Total), |key| key.member(fact)));
        locations.entry(location.collect::<Result<_, _>>()?).or_default().push(fact);
    }
    Ok(locations)
}

impl Key {
    fn member(&self, fact: &Row) -> Result<Step, Overflow> {
        let rank = self.sort_by.as_ref().map_or(Ok(Value::Null), |rank| rank.evaluate(Scope::Fact(fact)))?;
        Ok(Step::Member { rank: Sorted(rank), value: Sorted(fact[self.field.place].clone()) })
    }
}

impl Direction {
    /// Nulls come last both ways.
    fn order(self, a: &Value, b: &Value) -> Ordering {
        if self == Self::Descending && *a != Value::Null && *b != Value::Null { order(b, a) } else { order(a, b) }
    }
}
