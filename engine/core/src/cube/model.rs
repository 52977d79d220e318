//! A cube's definition, bound to the columns of its tables. It holds no data.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::{DataType, Field, FieldRef};
use ashlar_dsl::{Cube, DatePart, Hierarchy, Join, Level, same_name};
use datafusion::common::ScalarValue;
use serde::{Deserialize, Serialize};

use super::Condition;
use super::combined::{CubePart, MeasureTable};
use super::scope::{Names, Prefer, RowScope};
use crate::expr::{Calendar, Language, Params, Scalar, is_part_of_column};
use crate::plan::FixedMeasures;
use crate::rules::used_by;
use crate::store::{Stamp, TableSchema};
use crate::types::{self, type_name};
use crate::{Error, Result, names};

pub(crate) struct CubeModel {
    pub definition: Cube,
    /// The facts, and then each join.
    pub sources: Vec<Source>,
    pub hierarchies: Vec<HierarchyModel>,
    /// Its own, and then in a combined cube those of each part.
    pub measures: Vec<MeasureModel>,
    pub fixed_measures: FixedMeasures,
    pub measure_tables: Vec<MeasureTable>,
    pub rollups: Vec<super::Rollup>,
    /// What a combined cube has in place of sources.
    pub parts: Vec<CubePart>,
    pub(super) names: Names,
}

#[derive(Clone)]
pub(crate) struct MeasureModel {
    pub name: String,
    pub text: String,
    /// The part of a combined cube that it comes from.
    pub part: Option<usize>,
}

/// The facts' place among the sources.
pub(super) const FACTS: usize = 0;

/// A table as one cube reads it.
pub(crate) struct Source {
    pub name: String,
    /// Its place in a snapshot.
    pub table: usize,
    pub schema: Arc<TableSchema>,
    /// The source that it is joined from, and the columns there that line up with its key.
    pub(super) parent: usize,
    pub(super) on: Vec<usize>,
    pub(super) required: bool,
    /// For each column, the path that treats it as a hierarchy of one level.
    paths: Vec<OnceLock<Arc<Path>>>,
}

#[derive(Clone)]
pub(crate) struct HierarchyModel {
    pub index: usize,
    pub dimension: String,
    pub name: String,
    pub definition: Hierarchy,
    pub(super) paths: Vec<Arc<Path>>,
    /// Each level's type.
    pub(super) fields: Vec<Field>,
    /// In a date hierarchy of a cube with facts, the date and how it is read.
    pub(super) date: Option<(Scalar<Attribute>, Calendar)>,
    /// A slicing hierarchy's `default`, in the type of its top level.
    pub default: Option<ScalarValue>,
}

/// Something that each fact has a value of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Attribute {
    /// The top level has depth 0.
    Level {
        hierarchy: usize,
        depth: usize,
    },
    Column {
        source: usize,
        column: usize,
    },
    /// A level's values, whatever their parents, as SQL groups by them. It is a hierarchy of its own.
    Values {
        hierarchy: usize,
        depth: usize,
    },
}

/// How to find each fact's member of a level: a value, under a member of the level above.
pub(super) struct Path {
    /// Names it in caches and messages.
    pub key: String,
    pub parent: Option<Arc<Path>>,
    pub value: Scalar<Attribute>,
    pub sort_by: Option<Scalar<Attribute>>,
    /// The sources and columns that it and the paths above it read, each once.
    pub columns: Vec<(usize, usize)>,
    /// The decision tables that they call.
    pub rules: Vec<Stamp>,
    /// Whether evaluating it can fail on some row, as a cast can.
    pub may_fail: bool,
}

impl Attribute {
    /// The level above.
    pub fn parent(self) -> Option<Self> {
        match self {
            Self::Level { hierarchy, depth } => Some(Self::Level { hierarchy, depth: depth.checked_sub(1)? }),
            _ => None,
        }
    }

    /// A level's bare values.
    pub fn values(self) -> Self {
        if let Self::Level { hierarchy, depth } = self { Self::Values { hierarchy, depth } } else { self }
    }

    /// The inverse.
    pub fn level(self) -> Self {
        if let Self::Values { hierarchy, depth } = self { Self::Level { hierarchy, depth } } else { self }
    }

    /// The levels from the top of its hierarchy down to itself.
    pub fn path(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + Clone {
        (0..self.depth() + 1).map(move |depth| self.at_depth(depth))
    }

    pub fn depth(self) -> usize {
        if let Self::Level { depth, .. } = self { depth } else { 0 }
    }

    /// Another level of the same hierarchy.
    pub fn at_depth(self, depth: usize) -> Self {
        if let Self::Level { hierarchy, .. } = self { Self::Level { hierarchy, depth } } else { self }
    }

    /// Whether a member of this level has only one of `other`: whether that is this level, or one above it.
    pub fn decides(self, other: Self) -> bool {
        self.is_beside(other) && self.depth() >= other.depth()
    }

    /// Whether both are in one hierarchy. A column is a hierarchy of its own.
    pub fn is_beside(self, other: Self) -> bool {
        self.at_depth(0) == other.at_depth(0)
    }
}

impl HierarchyModel {
    pub fn attributes(&self) -> impl Iterator<Item = Attribute> + use<> {
        let hierarchy = self.index;
        (0..self.definition.levels.len()).map(move |depth| Attribute::Level { hierarchy, depth })
    }

    pub fn top(&self) -> Attribute {
        Attribute::Level { hierarchy: self.index, depth: 0 }
    }
}

impl Path {
    pub fn new(
        key: String,
        parent: Option<Arc<Self>>,
        value: Scalar<Attribute>,
        sort_by: Option<Scalar<Attribute>>,
    ) -> Self {
        let mut columns = parent.as_ref().map_or_else(Vec::new, |parent| parent.columns.clone());
        for input in value.inputs.iter().chain(sort_by.iter().flat_map(|sort_by| &sort_by.inputs)) {
            if let &Attribute::Column { source, column } = input
                && !columns.contains(&(source, column))
            {
                columns.push((source, column));
            }
        }
        let may_fail =
            [&value].into_iter().chain(&sort_by).any(|it| it.as_input().is_none() && !is_part_of_column(&it.expr));
        let mut rules = parent.as_ref().map_or_else(Vec::new, |parent| parent.rules.clone());
        rules.extend([&value].into_iter().chain(&sort_by).flat_map(|it| used_by(&it.expr)).map(|it| Stamp::from(&it)));
        Self { key, parent, value, sort_by, columns, rules, may_fail }
    }
}

impl CubeModel {
    pub(super) fn empty(definition: Cube) -> Self {
        let own =
            |(name, text): (&String, &String)| MeasureModel { name: name.clone(), text: text.clone(), part: None };
        let measures = definition.measures.iter().map(own).collect();
        let (sources, hierarchies, fixed_measures, measure_tables, rollups, parts, names) = Default::default();
        Self { definition, sources, hierarchies, measures, fixed_measures, measure_tables, rollups, parts, names }
    }

    /// A table as a cube of its columns alone.
    pub fn plain(table: &TableSchema, tables: &[Arc<TableSchema>], language: &Language) -> Result<Self> {
        Self::bind(Cube::builder(table.name()).build()?, tables, language)
    }

    /// Binds a cube that has facts.
    pub fn bind(definition: Cube, tables: &[Arc<TableSchema>], language: &Language) -> Result<Self> {
        let mut cube = Self::empty(definition.clone());
        let blame = |keys: &[&str], error: Error| error.in_model(&[&["cubes", &definition.name], keys].concat());
        let table = |name: &str| names::find("table", name, tables.iter().map(|table| table.name()));

        let facts = table(definition.facts.as_ref().unwrap_or(&definition.name)).map_err(|it| blame(&["facts"], it))?;
        cube.add_source(Source::new(tables[facts].name(), facts, tables));
        for (index, join) in definition.joins.iter().enumerate() {
            let source = table(&join.table).and_then(|table| cube.bind_join(join, table, tables));
            cube.add_source(source.map_err(|error| blame(&["joins", &index.to_string()], error))?);
        }
        for column in &definition.single_level_dimensions {
            let mut hierarchy = Hierarchy::default();
            hierarchy.levels.push(Level::new(column));
            cube.add_hierarchy(column, column, hierarchy, language)
                .map_err(|it| blame(&["single_level_dimensions"], it))?;
        }
        for (dimension, hierarchies) in &definition.dimensions {
            for (name, hierarchy) in hierarchies {
                let added = cube.add_hierarchy(dimension, name, hierarchy.clone(), language);
                added.map_err(|error| blame(&["dimensions", dimension, name], error))?;
            }
        }
        for (index, table) in definition.measure_tables.iter().enumerate() {
            let table = MeasureTable::bind(table, &cube, tables, language);
            cube.measure_tables.push(table.map_err(|error| blame(&["measure_tables", &index.to_string()], error))?);
        }
        Ok(cube)
    }

    pub(super) fn push_hierarchy(&mut self, hierarchy: HierarchyModel) {
        self.names.add_levels(&hierarchy);
        self.hierarchies.push(hierarchy);
    }

    fn add_source(&mut self, source: Source) {
        self.names.add_columns(self.sources.len(), &source);
        self.sources.push(source);
    }

    fn bind_join(&self, join: &Join, table: usize, tables: &[Arc<TableSchema>]) -> Result<Source> {
        let refuse = |message: String| Err(Error::Query(message));
        let mut source = Source::new(join.alias.as_ref().unwrap_or(&join.table), table, tables);
        let (name, key) = (&join.table, &tables[table].key);
        if self.sources.iter().any(|other| same_name(&other.name, &source.name)) {
            return refuse(format!("the cube already reads a table as `{}`; rename this one with `as`", source.name));
        } else if key.is_empty() {
            return refuse(format!("the table `{name}` needs a `key` to be joined"));
        } else if key.len() != join.on.len() {
            return refuse(format!("`on` has {} columns, and the key of `{name}` has {}", join.on.len(), key.len()));
        }
        for (index, (column, &key_column)) in join.on.iter().zip(key).enumerate() {
            let (parent, place) = self.column(column)?;
            if index > 0 && parent != source.parent {
                return refuse("the columns of `on` must all be of one table".into());
            }
            let from = &self.sources[parent].schema;
            let (own, wanted) =
                (from.columns.field(place).data_type(), tables[table].columns.field(key_column).data_type());
            // A column of nothing but nulls is text for want of anything better.
            let blank = *own == DataType::Utf8 && from.layout.text_because.get(place).is_some_and(Option::is_none);
            if own != wanted && !(own.is_numeric() && wanted.is_numeric()) && !blank {
                let because = [(from, place), (&tables[table], key_column)]
                    .into_iter()
                    .find_map(|(schema, column)| schema.layout.text_because.get(column)?.as_ref());
                let because = because.map(|value| format!(" (the text holds `{}`)", names::excerpt(value)));
                return refuse(format!(
                    "`{column}` is {} and the key of `{name}` is {}{}; give them one type with `types`",
                    type_name(own),
                    type_name(wanted),
                    because.unwrap_or_default()
                ));
            }
            source.parent = parent;
            source.on.push(place);
        }
        Ok(Source { required: join.required, ..source })
    }

    fn add_hierarchy(&mut self, dimension: &str, name: &str, definition: Hierarchy, language: &Language) -> Result<()> {
        // A column's own name needs no quotes, whatever it holds.
        let compile = |text: &str| match self.column(text) {
            Ok((source, column)) => self.scalar(Attribute::Column { source, column }),
            Err(_) => language.compile_stored(text, &mut RowScope::new(self, Prefer::OnlyColumns, &Params::NONE)),
        };
        let read = |text: &str| {
            let (date, parts) = (compile(text)?, definition.date_parts().map_err(Error::Query)?);
            let calendar = Calendar::new(parts, &date.data_type, definition.time_zone.as_deref());
            Result::<_>::Ok((date, calendar.map_err(|error| error.within(format_args!("the date `{text}`")))?))
        };
        let date = definition.date.as_deref().map(read).transpose()?;
        let mut paths: Vec<Arc<Path>> = Vec::new();
        for (depth, level) in definition.levels.iter().enumerate() {
            let value = match (&date, &level.from) {
                (Some((date, calendar)), _) => date.with_expr(calendar.part_of(date.expr.clone(), depth))?,
                (None, Some(from)) => compile(from)?,
                (None, None) => self.column(&level.name).and_then(|_| compile(&level.name))?,
            };
            let sort_by = level.sort_by.as_deref().map(compile).transpose()?;
            let key = format!("level `{name}.{}` of the cube `{}`", level.name, self.name());
            paths.push(Arc::new(Path::new(key, paths.last().cloned(), value, sort_by)));
        }
        let as_member = |member: ScalarValue| {
            let top = &paths[0].value.data_type;
            types::exactly(&member, top)
                .ok_or_else(|| Error::Query(format!("the default `{member}` is no {}", type_name(top))))
        };
        let default = definition.default.as_ref().map(types::scalar).map(as_member).transpose()?;
        let (index, dimension, name) = (self.hierarchies.len(), dimension.into(), name.into());
        let field = |path: &Arc<Path>| match path.value.as_input() {
            Some(&column) => Field::clone(&self.field(column)),
            None => Field::new("", path.value.data_type.clone(), true),
        };
        let fields = paths.iter().map(field).collect();
        self.push_hierarchy(HierarchyModel { index, dimension, name, definition, paths, fields, date, default });
        Ok(())
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    pub fn facts(&self) -> &Source {
        &self.sources[FACTS]
    }

    /// Whether a level has a `sort_by`.
    pub fn is_sorted(&self, level: Attribute) -> bool {
        self.hierarchy_of(level).is_some_and(|hierarchy| hierarchy.paths[level.depth()].sort_by.is_some())
    }

    /// Whether the attribute is in a slicing hierarchy.
    pub fn slices(&self, attribute: Attribute) -> bool {
        self.hierarchy_of(attribute).is_some_and(|hierarchy| hierarchy.definition.slicing)
    }

    pub(super) fn hierarchy_of(&self, attribute: Attribute) -> Option<&HierarchyModel> {
        if let Attribute::Level { hierarchy, .. } = attribute { Some(&self.hierarchies[hierarchy]) } else { None }
    }

    /// If a level is in a date hierarchy, the part that each level of it is.
    pub fn date_parts(&self, level: Attribute) -> Option<Vec<DatePart>> {
        self.hierarchy_of(level)?.definition.date_parts().ok().filter(|parts| !parts.is_empty())
    }

    pub(super) fn calendar(&self, level: Attribute) -> Option<(&Scalar<Attribute>, &Calendar)> {
        self.hierarchy_of(level)?.date.as_ref().map(|(date, calendar)| (date, calendar))
    }

    /// If a condition is on nothing but the date column of a level's hierarchy: that, as the condition names it.
    pub fn date_in(&self, condition: &Condition, level: Attribute) -> Option<(Attribute, &Calendar)> {
        let ((date, calendar), &[named]) = (self.calendar(level)?, &condition.mentions[..]) else { return None };
        // A level wins a shared name, so the column may be named through a level that is just that column.
        let through = self
            .hierarchy_of(named)
            .filter(|it| !it.definition.slicing)
            .and_then(|it| it.paths[named.depth()].value.as_input());
        (through.unwrap_or(&named) == date.as_input()?).then_some((named, calendar))
    }

    /// The joined table that all the levels of a hierarchy come from, if there is one.
    pub(super) fn only_join_of(&self, level: Attribute) -> Option<usize> {
        let deepest =
            self.hierarchy_of(level).and_then(|it| it.paths.last().cloned()).or_else(|| self.path(level).ok())?;
        let &(first, _) = deepest.columns.first()?;
        (first != FACTS && deepest.columns.iter().all(|&(source, _)| source == first)).then_some(first)
    }

    /// The attribute's type, under a name that no other attribute has.
    pub fn field(&self, attribute: Attribute) -> FieldRef {
        let field = match attribute {
            Attribute::Column { source, column } => self.sources[source].schema.columns.field(column).clone(),
            Attribute::Level { hierarchy, depth } | Attribute::Values { hierarchy, depth } => {
                self.hierarchies[hierarchy].fields[depth].clone()
            }
        };
        Arc::new(field.with_name(self.full_name(attribute)))
    }

    /// The facts' own column, if the attribute is a level that is just that. Its values are then read without codes.
    pub fn stored_as(&self, attribute: Attribute) -> Attribute {
        let path =
            self.hierarchy_of(attribute).filter(|_| self.parts.is_empty()).map(|it| &it.paths[attribute.depth()]);
        let column = path.and_then(|path| path.value.as_input().copied());
        column.filter(|it| matches!(it, Attribute::Column { source: FACTS, .. })).unwrap_or(attribute)
    }

    /// The expression that is just this attribute.
    pub fn scalar(&self, attribute: Attribute) -> Result<Scalar<Attribute>> {
        Scalar::input(attribute, &self.field(attribute))
    }

    pub(super) fn path(&self, attribute: Attribute) -> Result<Arc<Path>> {
        let slot = match attribute {
            Attribute::Level { hierarchy, depth } | Attribute::Values { hierarchy, depth } => {
                return Ok(self.hierarchies[hierarchy].paths[depth].clone());
            }
            Attribute::Column { source, column } => &self.sources[source].paths[column],
        };
        if let Some(path) = slot.get() {
            return Ok(path.clone());
        }
        let key = format!("column `{}` of the cube `{}`", self.full_name(attribute), self.name());
        let path = Path::new(key, None, self.scalar(attribute)?, None);
        Ok(slot.get_or_init(|| Arc::new(path)).clone())
    }

    /// The join from `source` that all of a path's columns lie beyond, if there is one.
    pub(super) fn join_before(&self, source: usize, path: &Path) -> Option<usize> {
        let mut joins = path.columns.iter().map(|&(owner, _)| self.route(source, owner).first().copied());
        joins.next().flatten().filter(|&first| joins.all(|join| join == Some(first)))
    }

    /// The sources on the way from `source` down to `descendant`, the nearest first, less `source` itself.
    pub(super) fn route(&self, source: usize, descendant: usize) -> Vec<usize> {
        let upwards = std::iter::successors(Some(descendant), |&at| Some(self.sources[at].parent));
        let mut route: Vec<_> = upwards.take_while(|&at| at != source).collect();
        route.reverse();
        route
    }
}

impl Source {
    fn new(name: &str, table: usize, tables: &[Arc<TableSchema>]) -> Self {
        let schema = tables[table].clone();
        let paths = schema.columns.fields().iter().map(|_| OnceLock::new()).collect();
        Self { name: name.into(), table, schema, parent: FACTS, on: Vec::new(), required: false, paths }
    }
}
