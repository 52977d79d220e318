//! Builds a cube step by step.

use crate::{ContextValue, Cube, Hierarchy, Join, Level, MeasureTable, ModelError, Rollup, Value, strings};

/// Collects a [`Cube`]. A hierarchy goes into the latest dimension, and a level into the latest hierarchy.
#[derive(Debug, Clone)]
#[must_use]
pub struct CubeBuilder {
    cube: Cube,
    /// The first step that was out of place, kept for `build`.
    fault: Option<String>,
}

impl CubeBuilder {
    pub(crate) fn new(name: String) -> Self {
        Self { cube: Cube { name, ..Cube::default() }, fault: None }
    }

    /// Reads the facts from `table`.
    pub fn with_facts(mut self, table: impl Into<String>) -> Self {
        self.cube.facts = Some(table.into());
        self
    }

    /// Combines `cubes`, in place of reading facts.
    pub fn combining(mut self, cubes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.cube.combine.extend(strings(cubes));
        self
    }

    /// Adds a table of values at another grain. `levels` pairs levels of the cube with the table's columns.
    pub fn with_measure_table(
        mut self,
        table: impl Into<String>,
        levels: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let levels = levels.into_iter().map(|(level, column)| (level.into(), column.into())).collect();
        self.cube.measure_tables.push(MeasureTable { table: table.into(), levels });
        self
    }

    /// Joins a table.
    pub fn with_join(mut self, join: Join) -> Self {
        self.cube.joins.push(join);
        self
    }

    /// Makes each of `columns` a dimension, a hierarchy and a level.
    pub fn with_single_level_dimensions(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.cube.single_level_dimensions.extend(strings(columns));
        self
    }

    /// Starts a dimension.
    pub fn with_dimension(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        let hierarchies = self.cube.dimensions.shift_remove(&name).unwrap_or_default();
        self.cube.dimensions.insert(name, hierarchies);
        self
    }

    /// Starts a hierarchy.
    pub fn with_hierarchy(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        let Some((_, hierarchies)) = self.cube.dimensions.last_mut() else {
            return self.refuse(format!("call `with_dimension` before `with_hierarchy(\"{name}\")`"));
        };
        match hierarchies.insert(name.clone(), Hierarchy::default()) {
            Some(_) => self.refuse(format!("the cube has two hierarchies called `{name}`")),
            None => self,
        }
    }

    /// Adds a level beneath those before it: a column's name, or a [`Level`].
    pub fn with_level(self, level: impl Into<Level>) -> Self {
        self.edit("with_level", |hierarchy| hierarchy.levels.push(level.into()))
    }

    /// Makes the hierarchy a date hierarchy, whose levels are parts of `date`.
    pub fn with_date(self, date: impl Into<String>) -> Self {
        self.edit("with_date", |hierarchy| hierarchy.date = Some(date.into()))
    }

    /// Splits the date hierarchy's timestamps in an IANA time zone, such as `Europe/Lisbon`.
    pub fn with_time_zone(self, zone: impl Into<String>) -> Self {
        self.edit("with_time_zone", |hierarchy| hierarchy.time_zone = Some(zone.into()))
    }

    /// Makes the hierarchy a slicing one, whose top level is never summed across.
    pub fn slicing(self) -> Self {
        self.edit("slicing", |hierarchy| hierarchy.slicing = true)
    }

    /// Sets the slice that a query reads if it names none.
    pub fn with_default_member(self, member: impl Into<Value>) -> Self {
        self.edit("with_default_member", |hierarchy| hierarchy.default = Some(member.into()))
    }

    /// Adds a measure, such as `sum(price * quantity)`.
    pub fn with_measure(mut self, name: impl Into<String>, expression: impl Into<String>) -> Self {
        let name = name.into();
        match self.cube.measures.insert(name.clone(), expression.into()) {
            Some(_) => self.refuse(format!("the cube has two measures called `{name}`")),
            None => self,
        }
    }

    /// Keeps `measures` pre-aggregated by the levels `by`, for the queries that this can serve.
    pub fn with_rollup(
        mut self,
        by: impl IntoIterator<Item = impl Into<String>>,
        measures: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.cube.rollups.push(Rollup { by: strings(by), measures: strings(measures) });
        self
    }

    /// Sets a limit for every query that has none of its own or of its session's.
    pub fn with_shared_context_value(mut self, value: impl ContextValue) -> Self {
        self.cube.context.set(value);
        self
    }

    /// Checks the cube's shape. Its columns and expressions are checked when an engine opens it.
    pub fn build(self) -> Result<Cube, ModelError> {
        match self.fault {
            Some(fault) => Err(ModelError::new(&["cubes", &self.cube.name], fault)),
            None => self.cube.validate().map(|()| self.cube),
        }
    }

    fn edit(mut self, step: &str, change: impl FnOnce(&mut Hierarchy)) -> Self {
        match self.cube.dimensions.last_mut().and_then(|(_, hierarchies)| hierarchies.last_mut()) {
            Some((_, hierarchy)) => change(hierarchy),
            None => return self.refuse(format!("call `with_hierarchy` before `{step}`")),
        }
        self
    }

    fn refuse(mut self, fault: String) -> Self {
        self.fault.get_or_insert(fault);
        self
    }
}
