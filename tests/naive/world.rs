//! Tables of plain rows and one cube over them, which can be joined here or handed to an engine.
//!
//! Invariant: no two columns or levels share a name, except for a level and the column that it reads as it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use ashlar_cube::arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use ashlar_cube::{ColumnType, Cube, Engine, EngineBuilder, Value};

use super::{Expr, Field, Key, Row, Scope, Sorted, calendar};

#[derive(Debug, Clone)]
pub struct World {
    pub facts: Table,
    pub joins: Vec<Join>,
    pub hierarchies: Vec<Hierarchy>,
}

#[derive(Debug, Clone)]
pub struct Table {
    pub name: &'static str,
    /// In a joined table, the first is the key.
    pub columns: Vec<(&'static str, ColumnType)>,
    pub rows: Vec<Row>,
}

#[derive(Debug, Clone)]
pub struct Join {
    pub table: Table,
    /// A column of the facts or of an earlier join.
    pub on: &'static str,
}

#[derive(Debug, Clone)]
pub struct Hierarchy {
    pub name: &'static str,
    pub levels: Vec<Level>,
}

#[derive(Debug, Clone)]
pub struct Level {
    pub name: &'static str,
    pub source: Source,
    pub sort_by: Option<Expr>,
}

#[derive(Debug, Clone)]
pub enum Source {
    Expression(Expr),
    /// The part of this date that the level is named after.
    PartOf(Field),
}

impl World {
    /// A row for each fact: its own columns, each join's columns, then its value for each level.
    pub fn facts(&self) -> Vec<Row> {
        let mut facts = self.facts.rows.clone();
        for Join { table, on } in &self.joins {
            let by_key: BTreeMap<_, _> = table.rows.iter().map(|row| (Sorted(row[0].clone()), row)).collect();
            let (on, unmatched) = (self.field(on).place, vec![Value::Null; table.columns.len()]);
            for fact in &mut facts {
                fact.extend_from_slice(by_key.get(&Sorted(fact[on].clone())).unwrap_or(&&unmatched));
            }
        }
        for level in self.levels() {
            facts.iter_mut().for_each(|fact| fact.push(level.value(fact)));
        }
        facts
    }

    /// The length of a row of [`Self::facts`].
    pub fn width(&self) -> usize {
        self.tables().map(|table| table.columns.len()).sum::<usize>() + self.levels().count()
    }

    /// The column or level called `name`.
    pub fn field(&self, name: &'static str) -> Field {
        let columns = self.tables().flat_map(|table| &table.columns).map(|(name, _)| *name);
        let place = columns.chain(self.levels().map(|level| level.name)).position(|known| known == name);
        Field { name, place: place.unwrap_or_else(|| panic!("the world has no `{name}`")) }
    }

    /// What grouping by `name` groups by: a level and those above it, or a column alone.
    pub fn path(&self, name: &'static str) -> Vec<Key> {
        let key = |level: &Level| Key { field: self.field(level.name), sort_by: level.sort_by.clone() };
        let path_in = |Hierarchy { levels, .. }: &Hierarchy| {
            Some(levels[..=levels.iter().position(|level| level.name == name)?].iter().map(key).collect())
        };
        let column = || vec![Key { field: self.field(name), sort_by: None }];
        self.hierarchies.iter().find_map(path_in).unwrap_or_else(column)
    }

    /// Makes builders of the engine that holds this world.
    pub fn builders(&self) -> impl Fn() -> EngineBuilder {
        let (cube, batches): (_, Vec<_>) = (self.cube(), self.tables().map(Table::batches).collect());
        move || {
            let mut builder = Engine::builder().with_cube(cube.clone());
            for (place, (table, batches)) in self.tables().zip(&batches).enumerate() {
                let key = (place > 0).then_some(table.columns[0].0);
                builder =
                    builder.with_table(ashlar_cube::Table::from_batches(table.name, batches.clone()).with_key(key));
            }
            builder
        }
    }

    pub fn cube(&self) -> Cube {
        let mut cube = Cube::builder(self.facts.name);
        for Join { table, on } in &self.joins {
            cube = cube.with_join(ashlar_cube::Join::new(table.name, [*on]));
        }
        for hierarchy in &self.hierarchies {
            cube = cube.with_dimension(hierarchy.name).with_hierarchy(hierarchy.name);
            for Level { name, source, sort_by } in &hierarchy.levels {
                let mut level = ashlar_cube::Level::new(*name);
                level.sort_by = sort_by.as_ref().map(Expr::to_string);
                cube = match source {
                    Source::Expression(from) => cube.with_level(level.with_expression(from.to_string())),
                    Source::PartOf(date) => cube.with_date(date.name).with_level(level),
                };
            }
        }
        cube.build().unwrap()
    }

    fn tables(&self) -> impl Iterator<Item = &Table> {
        std::iter::once(&self.facts).chain(self.joins.iter().map(|join| &join.table))
    }

    fn levels(&self) -> impl Iterator<Item = &Level> {
        self.hierarchies.iter().flat_map(|hierarchy| &hierarchy.levels)
    }
}

impl Level {
    fn value(&self, fact: &Row) -> Value {
        match &self.source {
            Source::Expression(from) => from.evaluate(Scope::Fact(fact)).expect("no level overflows"),
            Source::PartOf(date) => calendar::part(&fact[date.place], self.name),
        }
    }
}

impl Table {
    /// The rows as two batches of unequal length, so that their edge is rarely a block's.
    pub fn batches(&self) -> Vec<RecordBatch> {
        let columns =
            self.columns.iter().enumerate().map(|(place, &(name, kind))| (name, self.array(place, kind), true));
        let all = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
        let edge = self.rows.len() / 3;
        vec![all.slice(0, edge), all.slice(edge, self.rows.len() - edge)]
    }

    fn array(&self, place: usize, column_type: ColumnType) -> ArrayRef {
        macro_rules! collect {
            ($array:ty, $pattern:pat => $item:expr) => {
                self.rows
                    .iter()
                    .map(|row| if let $pattern = &row[place] { Some($item) } else { None })
                    .collect::<$array>()
            };
        }
        match column_type {
            ColumnType::Int => Arc::new(collect!(Int64Array, Value::Int(number) => *number)),
            ColumnType::Float => Arc::new(collect!(Float64Array, Value::Float(number) => *number)),
            ColumnType::Text => Arc::new(collect!(StringArray, Value::Text(text) => text)),
            ColumnType::Bool => Arc::new(collect!(BooleanArray, Value::Bool(truth) => *truth)),
            ColumnType::Date => Arc::new(collect!(Date32Array, Value::Date(days) => *days)),
            ColumnType::Timestamp => {
                Arc::new(collect!(TimestampMicrosecondArray, Value::Timestamp(micros) => *micros).with_timezone_utc())
            }
            ColumnType::Decimal(precision, scale) => {
                let decimals = collect!(Decimal128Array, Value::Decimal { digits, .. } => *digits);
                Arc::new(decimals.with_precision_and_scale(precision, scale as i8).unwrap())
            }
        }
    }
}
