//! A cube as the twin moves through it: each hierarchy's members and steps, listed in full.

use std::collections::{BTreeMap, BTreeSet};

use ashlar_cube::{Engine, EngineBuilder, Value};

use super::{Field, Row, Scope, Sorted, Source, Table, World, calendar, order};

/// A member, or the empty path of a total.
pub type Path = Vec<Sorted>;

/// A world with what only the measures that move care about.
pub struct Space {
    pub world: World,
    /// From [`World::facts`].
    pub facts: Vec<Row>,
    /// The world's hierarchies, in its order.
    pub axes: Vec<Axis>,
    pub slicing: Option<Slicing>,
    pub targets: Option<Targets>,
}

pub struct Axis {
    pub name: &'static str,
    pub levels: Vec<Field>,
    /// The column that a date hierarchy splits.
    pub date: Option<Field>,
    /// For each length of path, all members in member order, also those that no fact reaches or that hold a null.
    pub members: Vec<Vec<Path>>,
    /// The same without the paths that hold a null.
    pub steps: Vec<Vec<Path>>,
}

pub struct Slicing {
    pub axis: usize,
    pub default: Option<Value>,
}

/// A measure table.
pub struct Targets {
    /// A column for each of `levels`, and then the values.
    pub table: Table,
    pub levels: Vec<Field>,
}

impl Space {
    pub fn new(world: World) -> Self {
        let facts = world.facts();
        let axes = (0..world.hierarchies.len()).map(|place| Axis::new(&world, place, &facts)).collect();
        Self { world, facts, axes, slicing: None, targets: None }
    }

    pub fn builder(&self) -> EngineBuilder {
        let mut cube = self.world.cube();
        for (place, axis) in self.axes.iter().enumerate() {
            let hierarchy = &mut cube.dimensions[axis.name][axis.name];
            if axis.levels.iter().any(|level| level.name == "hour") {
                hierarchy.time_zone = Some(calendar::ZONE.into());
            }
            if let Some(slicing) = self.slicing.as_ref().filter(|slicing| slicing.axis == place) {
                (hierarchy.slicing, hierarchy.default) = (true, slicing.default.clone());
            }
        }
        let load = |table: &Table| ashlar_cube::Table::from_batches(table.name, table.batches());
        let mut builder = Engine::builder().with_table(load(&self.world.facts));
        for join in &self.world.joins {
            builder = builder.with_table(load(&join.table).with_key([join.table.columns[0].0]));
        }
        if let Some(Targets { table, levels }) = &self.targets {
            let mapped = levels.iter().zip(&table.columns).map(|(level, column)| (level.name, column.0));
            let declared = ashlar_cube::Cube::builder("any").with_measure_table(table.name, mapped);
            cube.measure_tables = declared.build().unwrap().measure_tables;
            builder = builder.with_table(load(table));
        }
        builder.with_cube(cube)
    }

    /// How much of a path no total may take away.
    pub fn kept_depth(&self, axis: usize) -> usize {
        self.slicing.as_ref().map_or(0, |slicing| usize::from(slicing.axis == axis))
    }

    /// The level that is at this place in a fact.
    pub fn level_at(&self, place: usize) -> Option<LevelAt> {
        self.axes.iter().enumerate().find_map(|(axis, Axis { levels, .. })| {
            Some(LevelAt { axis, depth: 1 + levels.iter().position(|level| level.place == place)? })
        })
    }

    pub fn field(&self, level: LevelAt) -> Field {
        self.axes[level.axis].levels[level.depth - 1]
    }

    /// A fact that has these values and no others.
    pub fn row_of<'a>(&self, values: impl IntoIterator<Item = (&'a Field, &'a Value)>) -> Row {
        let mut row = vec![Value::Null; self.world.width()];
        values.into_iter().for_each(|(field, value)| row[field.place] = value.clone());
        row
    }
}

/// A level, by its hierarchy and the length of its members' paths.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LevelAt {
    pub axis: usize,
    pub depth: usize,
}

impl Axis {
    fn new(world: &World, place: usize, facts: &[Row]) -> Self {
        let hierarchy = &world.hierarchies[place];
        let levels: Vec<_> = hierarchy.levels.iter().map(|level| world.field(level.name)).collect();
        let date = if let Source::PartOf(date) = hierarchy.levels[0].source { Some(date) } else { None };
        let rows = [facts, &unreached(world, &levels, date, facts)].concat();

        let members_to = |depth: usize| {
            let rank = |row: &Row| -> Path {
                let sort_by = |level: &super::Level| Some(level.sort_by.as_ref()?.evaluate(Scope::Fact(row)).unwrap());
                let pairs = hierarchy.levels.iter().zip(&levels[..depth]);
                let keys =
                    pairs.flat_map(|(level, field)| sort_by(level).into_iter().chain([row[field.place].clone()]));
                keys.map(Sorted).collect()
            };
            let ranked: BTreeMap<_, _> = rows.iter().map(|row| (rank(row), path(&levels[..depth], row))).collect();
            ranked.into_values().collect::<Vec<_>>()
        };
        let members: Vec<_> = (0..=levels.len()).map(members_to).collect();
        let steps = members.iter().map(|paths| paths.iter().filter(|it| !holds_null(it)).cloned().collect()).collect();
        Self { name: hierarchy.name, levels, date, members, steps }
    }

    /// The member that a fact lies beneath.
    pub fn path(&self, fact: &Row, depth: usize) -> Path {
        path(&self.levels[..depth], fact)
    }

    /// A key that puts paths in member order, with a total before its children.
    pub fn rank(&self, path: &[Sorted]) -> Vec<Option<usize>> {
        (1..=path.len()).map(|depth| self.members[depth].iter().position(|it| *it == path[..depth])).collect()
    }
}

/// Made-up facts for the members that need no fact: a calendar's periods, and the paths in a joined table.
fn unreached(world: &World, levels: &[Field], date: Option<Field>, facts: &[Row]) -> Vec<Row> {
    let (column, values) = if let Some(date) = date {
        let dates = || facts.iter().map(|fact| &fact[date.place]).filter(|it| **it != Value::Null);
        let ends = dates().min_by(|a, b| order(a, b)).zip(dates().max_by(|a, b| order(a, b)));
        (date, ends.map(|(first, last)| calendar::walk(first, last)).unwrap_or_default())
    } else {
        let has_all = |table: &Table| {
            let columns: BTreeSet<_> = table.columns.iter().map(|column| column.0).collect();
            levels.iter().all(|level| columns.contains(level.name))
        };
        let Some(join) = world.joins.iter().find(|join| has_all(&join.table)) else { return Vec::new() };
        (world.field(join.on), join.table.rows.iter().map(|row| row[0].clone()).collect())
    };
    let mut made_up = world.clone();
    let blank = vec![Value::Null; world.facts.columns.len()];
    made_up.facts.rows = vec![blank; values.len()];
    made_up.facts.rows.iter_mut().zip(values).for_each(|(row, value)| row[column.place] = value);
    made_up.facts()
}

fn path(levels: &[Field], fact: &Row) -> Path {
    levels.iter().map(|level| Sorted(fact[level.place].clone())).collect()
}

pub fn holds_null(path: &[Sorted]) -> bool {
    path.iter().any(|step| step.0 == Value::Null)
}
