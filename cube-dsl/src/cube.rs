//! Cubes, and the joins, hierarchies and levels that they are made of.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Context, CubeBuilder, ModelError, Value, same_name, strings};

/// A cube: one table of facts, the tables joined to it, and the ways to group and measure them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Cube {
    /// The cube's name.
    #[serde(skip)]
    pub name: String,
    /// The table of facts, if it isn't named like the cube.
    pub facts: Option<String>,
    /// Many-to-one joins, each from the facts or from an earlier join.
    pub joins: Vec<Join>,
    /// Cubes whose hierarchies and measures this one has, in place of facts of its own.
    pub combine: Vec<String>,
    /// Tables of values at another grain, such as targets.
    pub measure_tables: Vec<MeasureTable>,
    /// Columns that are each a dimension, a hierarchy and a level of one name.
    pub single_level_dimensions: Vec<String>,
    /// Hierarchies, by the name of their dimension and then by their own.
    pub dimensions: IndexMap<String, IndexMap<String, Hierarchy>>,
    /// Measure expressions, by name.
    pub measures: IndexMap<String, String>,
    /// Pre-aggregates, which change speed and nothing else.
    pub rollups: Vec<Rollup>,
    /// The limits of every query that has none of its own or of its session's.
    pub context: Context,
}

impl Cube {
    /// Starts a cube, which reads the table of the same name unless told otherwise.
    pub fn builder(name: impl Into<String>) -> CubeBuilder {
        CubeBuilder::new(name.into())
    }

    /// Checks all that can be checked without the tables.
    pub(crate) fn validate(&self) -> Result<(), ModelError> {
        let mut hierarchies: Vec<&str> = self.single_level_dimensions.iter().map(String::as_str).collect();
        let fault = |keys: &[&str], message| ModelError::new(&[&["cubes", &self.name], keys].concat(), message);
        let Self { name, combine, measures, context, .. } = self.clone();
        if let Some(part) = repeated(combine.iter().map(String::as_str)) {
            return Err(fault(&["combine"], format!("`{part}` is listed twice")));
        } else if !combine.is_empty() && *self != (Self { name, combine, measures, context, ..Self::default() }) {
            let message =
                "a combined cube has the facts and hierarchies of its parts, and adds only `measures` and `context`";
            return Err(fault(&["combine"], message.into()));
        }
        if let Some(name) = repeated(hierarchies.iter().copied()) {
            return Err(fault(&["single_level_dimensions"], format!("`{name}` is listed twice")));
        }
        for (dimension, members) in &self.dimensions {
            for (name, hierarchy) in members {
                let keys = ["dimensions", dimension, name];
                if hierarchies.iter().any(|other| same_name(other, name)) {
                    return Err(fault(&keys, format!("the cube has another hierarchy called `{name}`")));
                }
                hierarchies.push(name);
                hierarchy.validate().map_err(|message| fault(&keys, message))?;
            }
        }
        match repeated(self.measures.keys().map(String::as_str)) {
            Some(name) => Err(fault(&["measures", name], format!("the cube has another measure called `{name}`"))),
            None => Ok(()),
        }
    }
}

/// The first name that an earlier one equals.
pub(crate) fn repeated<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.into_iter().find(|name| !seen.insert(name.to_lowercase()))
}

/// A many-to-one join to a table that has a key.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Join {
    /// The table to join.
    pub table: String,
    /// Columns of the facts, or of one earlier join, that line up with the table's key.
    pub on: Vec<String>,
    /// What the cube calls the table, if not by its own name.
    #[serde(default, rename = "as")]
    pub alias: Option<String>,
    /// Whether a fact without a match is an error. Otherwise it stays, with nulls.
    #[serde(default)]
    pub required: bool,
}

impl Join {
    /// Joins `table`, where the columns `on` equal its key.
    pub fn new(table: impl Into<String>, on: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { table: table.into(), on: strings(on), alias: None, required: false }
    }

    /// Renames the table, so that it can be joined twice.
    pub fn with_alias(self, alias: impl Into<String>) -> Self {
        Self { alias: Some(alias.into()), ..self }
    }

    /// Makes a fact without a match an error.
    pub fn required(self) -> Self {
        Self { required: true, ..self }
    }
}

/// A table of values at another grain than the facts'.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct MeasureTable {
    /// The table.
    pub table: String,
    /// Levels of the cube, each with the table's column that holds its values.
    #[serde(default)]
    pub levels: IndexMap<String, String>,
}

/// A pre-aggregate of some measures at one grouping.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Rollup {
    /// The levels or columns that it groups by.
    pub by: Vec<String>,
    /// Measure names or expressions, whose aggregates it keeps.
    pub measures: Vec<String>,
}

/// An ordered list of levels.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Hierarchy {
    /// From the top down.
    #[serde(deserialize_with = "crate::shorthand::levels")]
    pub levels: Vec<Level>,
    /// The date or timestamp whose parts the levels are, in a date hierarchy.
    pub date: Option<String>,
    /// The IANA time zone in which a timestamp is split into parts. UTC if none.
    pub time_zone: Option<String>,
    /// Whether the top level must never be summed across.
    pub slicing: bool,
    /// The slice of a query that names none. Without it, the last member.
    pub default: Option<Value>,
}

impl Hierarchy {
    fn validate(&self) -> Result<(), String> {
        let dated = self.date.is_some();
        let faults = [
            (self.levels.is_empty(), "a hierarchy needs at least one level"),
            (self.time_zone.is_some() && !dated, "`time_zone` goes with `date`"),
            (self.default.is_some() && !self.slicing, "`default` goes with `slicing = true`"),
            (
                dated && self.slicing,
                "a date hierarchy can't slice, since it would add up a year of snapshots; use the date column as a level",
            ),
            (dated && self.levels.iter().any(|level| level.sort_by.is_some()), "a date's parts take no `sort_by`"),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|(found, _)| *found) {
            return Err(fault.into());
        }
        if let Some(name) = repeated(self.levels.iter().map(|level| level.name.as_str())) {
            return Err(format!("the level `{name}` is listed twice"));
        }
        self.date_parts().map(drop)
    }

    /// The part of the date that each level is. Empty unless this is a date hierarchy.
    #[doc(hidden)]
    pub fn date_parts(&self) -> Result<Vec<DatePart>, String> {
        let part = |level: &Level| {
            let name = level.from.as_ref().unwrap_or(&level.name);
            let found = DatePart::NAMES.iter().find(|(known, _)| same_name(known, name));
            found.map(|&(_, part)| part).ok_or_else(|| {
                format!(
                    "`{name}` is no part of a date; the parts are {}",
                    DatePart::NAMES.map(|(name, _)| name).join(", ")
                )
            })
        };
        self.levels.iter().filter(|_| self.date.is_some()).map(part).collect()
    }
}

/// What a level of a date hierarchy can be. Each is an integer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum DatePart {
    Year,
    Quarter,
    Month,
    Day,
    Hour,
    IsoYear,
    IsoWeek,
}

impl DatePart {
    const NAMES: [(&str, Self); 7] = [
        ("year", Self::Year),
        ("quarter", Self::Quarter),
        ("month", Self::Month),
        ("day", Self::Day),
        ("hour", Self::Hour),
        ("iso_year", Self::IsoYear),
        ("iso_week", Self::IsoWeek),
    ];
}

/// One level of a hierarchy. A bare name converts into the level that reads the column of that name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Level {
    /// The level's name.
    pub name: String,
    /// An expression over columns, or in a date hierarchy a part of the date. Without it, the name is.
    pub from: Option<String>,
    /// An expression over columns that orders the members.
    pub sort_by: Option<String>,
}

impl Level {
    /// The level that reads the column called `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), from: None, sort_by: None }
    }

    /// Reads `expression` instead.
    pub fn with_expression(self, expression: impl Into<String>) -> Self {
        Self { from: Some(expression.into()), ..self }
    }

    /// Orders the members by `expression`.
    pub fn with_sort_by(self, expression: impl Into<String>) -> Self {
        Self { sort_by: Some(expression.into()), ..self }
    }
}

impl<T: Into<String>> From<T> for Level {
    fn from(name: T) -> Self {
        Self::new(name)
    }
}
