//! The names of a cube's levels and columns, and which wins where both have one.

use arrow::datatypes::FieldRef;
use ashlar_dsl::same_name;
use hashbrown::HashMap;

use super::model::{FACTS, HierarchyModel, Source};
use super::{Attribute, CubeModel};
use crate::expr::{Params, Scope};
use crate::names::unknown;
use crate::{Error, Result};

/// Every way to write each level and column, in lower case.
#[derive(Default)]
pub(super) struct Names {
    levels: HashMap<String, Vec<Attribute>>,
    columns: HashMap<String, Vec<Attribute>>,
}

impl Names {
    pub fn add_columns(&mut self, index: usize, source: &Source) {
        for (column, field) in source.schema.columns.fields().iter().enumerate() {
            file(&mut self.columns, &[&source.name, field.name()], Attribute::Column { source: index, column });
        }
    }

    pub fn add_levels(&mut self, hierarchy: &HierarchyModel) {
        for (level, attribute) in hierarchy.definition.levels.iter().zip(hierarchy.attributes()) {
            file(&mut self.levels, &[&hierarchy.dimension, &hierarchy.name, &level.name], attribute);
        }
    }
}

fn file(names: &mut HashMap<String, Vec<Attribute>>, parts: &[&str], attribute: Attribute) {
    for first in 0..parts.len() {
        names.entry(parts[first..].join(".").to_lowercase()).or_default().push(attribute);
    }
}

/// What a name means when a level and a column both have it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Prefer {
    /// In a filter or a grouping.
    Levels,
    /// In an aggregate: a column of the facts, else a level, else another table's column.
    FactColumns,
    /// In the definition of a level.
    OnlyColumns,
}

impl CubeModel {
    pub fn resolve(&self, name: &str, prefer: Prefer) -> Result<Attribute> {
        let lower = name.to_lowercase();
        let levels = self.names.levels.get(&lower).filter(|_| prefer != Prefer::OnlyColumns);
        let columns = self.names.columns.get(&lower).map_or(&[][..], Vec::as_slice);
        let of_facts = columns.first().filter(|column| matches!(column, Attribute::Column { source: FACTS, .. }));
        let candidates = match (levels, of_facts) {
            (Some(levels), _) if prefer == Prefer::Levels || of_facts.is_none() => levels,
            (_, Some(column)) => std::slice::from_ref(column),
            _ => columns,
        };
        match candidates {
            [only] => Ok(*only),
            [] => Err(self.unknown(name, prefer)),
            several => {
                let names: Vec<_> = several.iter().map(|&it| self.qualified_name(it)).collect();
                Err(Error::Query(format!("`{name}` is ambiguous; write {}", names.join(" or "))))
            }
        }
    }

    /// The top level of the hierarchy called `name`. A column acts as a hierarchy of one level.
    pub fn hierarchy(&self, name: &str) -> Result<Attribute> {
        let is_called = |it: &&HierarchyModel| {
            same_name(&it.name, name) || same_name(&format!("{}.{}", it.dimension, it.name), name)
        };
        match (self.hierarchies.iter().find(is_called), self.resolve(name, Prefer::Levels)) {
            (Some(hierarchy), _) => Ok(hierarchy.top()),
            (_, Ok(found)) => match self.hierarchy_of(found) {
                Some(owner) => Err(Error::Query(format!("`{name}` is a level; name its hierarchy, `{}`", owner.name))),
                None => Ok(found),
            },
            _ => Err(unknown("hierarchy", name, self.hierarchies.iter().map(|hierarchy| &hierarchy.name))),
        }
    }

    /// The level with this bare name in the hierarchy of `beside`.
    pub fn level_within(&self, beside: Attribute, name: &str) -> Option<Attribute> {
        let mut levels = self.hierarchy_of(beside)?.definition.levels.iter();
        levels.position(|level| same_name(&level.name, name)).map(|depth| beside.at_depth(depth))
    }

    /// The measure table that some of the names in an aggregate call are columns of, if any are.
    pub fn measure_table_among(&self, names: &[String]) -> Result<Option<usize>> {
        for name in names {
            let tables = self.measure_tables.iter().enumerate();
            let owners: Vec<_> = tables
                .filter_map(|(at, it)| Some((at, it.cube.full_name(it.cube.resolve(name, Prefer::OnlyColumns).ok()?))))
                .collect();
            let joined = match self.resolve(name, Prefer::FactColumns) {
                Ok(Attribute::Level { .. } | Attribute::Column { source: FACTS, .. }) => continue,
                other => other.ok().map(|column| self.full_name(column)),
            };
            match (&owners[..], joined) {
                ([], _) => {}
                ([(only, _)], None) => return Ok(Some(*only)),
                (_, joined) => {
                    let all: Vec<_> = joined.into_iter().chain(owners.into_iter().map(|(_, name)| name)).collect();
                    return Err(Error::Query(format!("`{name}` is ambiguous; write {}", all.join(" or "))));
                }
            }
        }
        Ok(None)
    }

    /// The source and the place of a column.
    pub(super) fn column(&self, name: &str) -> Result<(usize, usize)> {
        match self.resolve(name, Prefer::OnlyColumns)? {
            Attribute::Column { source, column } => Ok((source, column)),
            _ => unreachable!("only columns were asked for"),
        }
    }

    fn unknown(&self, name: &str, prefer: Prefer) -> Error {
        if self.measures.iter().any(|measure| same_name(&measure.name, name)) {
            let advice = "show it among the measures, or test it with `having`";
            return Error::Query(format!("`{name}` is a measure, where a level or a column must be; {advice}"));
        }
        if let Some(hierarchy) = self.hierarchies.iter().find(|hierarchy| same_name(&hierarchy.name, name)) {
            let levels: Vec<_> = hierarchy.attributes().map(|level| self.display_name(level)).collect();
            return Error::Query(format!("`{name}` is a hierarchy; name one of its levels: {}", levels.join(", ")));
        }
        let only_columns = prefer == Prefer::OnlyColumns;
        let levels = self.hierarchies.iter().flat_map(HierarchyModel::attributes).filter(|_| !only_columns);
        let tables = self.measure_tables.iter().map(|it| it.cube.facts()).filter(|_| prefer == Prefer::FactColumns);
        let columns = self
            .sources
            .iter()
            .chain(tables)
            .flat_map(|source| source.schema.columns.fields())
            .map(|it| it.name().clone());
        let known: indexmap::IndexSet<String> = levels.map(|level| self.display_name(level)).chain(columns).collect();
        unknown(if only_columns { "column" } else { "level or column" }, name, known)
    }

    /// The attribute's name in a result: bare, unless that would mean something else.
    pub fn display_name(&self, attribute: Attribute) -> String {
        let (_, bare) = self.name_parts(attribute);
        match self.resolve(bare, Prefer::Levels) {
            Ok(found) if found == attribute.level() => bare.into(),
            _ => self.qualified_name(attribute),
        }
    }

    /// Each level, and then each column that a bare name reaches, with that name.
    pub fn named_attributes(&self) -> impl Iterator<Item = (String, Attribute)> {
        let levels = self.hierarchies.iter().flat_map(HierarchyModel::attributes);
        let columns = self.sources.iter().enumerate().flat_map(|(source, it)| {
            (0..it.schema.columns.fields().len()).map(move |column| Attribute::Column { source, column })
        });
        let is_reached =
            |&it: &Attribute| self.resolve(self.name_parts(it).1, Prefer::Levels).is_ok_and(|found| found == it);
        levels.chain(columns.filter(is_reached)).map(|attribute| (self.display_name(attribute), attribute))
    }

    fn qualified_name(&self, attribute: Attribute) -> String {
        let (owner, bare) = self.name_parts(attribute);
        format!("{owner}.{bare}")
    }

    /// A name that no other attribute has.
    pub(super) fn full_name(&self, attribute: Attribute) -> String {
        match attribute {
            Attribute::Level { hierarchy, .. } | Attribute::Values { hierarchy, .. } => {
                format!("{}.{}", self.hierarchies[hierarchy].dimension, self.qualified_name(attribute))
            }
            Attribute::Column { .. } => self.qualified_name(attribute),
        }
    }

    fn name_parts(&self, attribute: Attribute) -> (&str, &str) {
        match attribute {
            Attribute::Level { hierarchy, depth } | Attribute::Values { hierarchy, depth } => {
                (&self.hierarchies[hierarchy].name, &self.hierarchies[hierarchy].definition.levels[depth].name)
            }
            Attribute::Column { source, column } => {
                (&self.sources[source].name, self.sources[source].schema.columns.field(column).name())
            }
        }
    }
}

/// The names in an expression over one fact.
pub(crate) struct RowScope<'a> {
    cube: &'a CubeModel,
    prefer: Prefer,
    params: &'a Params<'a>,
    /// Everything that the text named, even if simplifying drops it.
    pub mentioned: Vec<Attribute>,
}

impl<'a> RowScope<'a> {
    pub fn new(cube: &'a CubeModel, prefer: Prefer, params: &'a Params<'a>) -> Self {
        Self { cube, prefer, params, mentioned: Vec::new() }
    }
}

impl Scope for RowScope<'_> {
    type Input = Attribute;

    fn name(&mut self, name: &str) -> Result<(Attribute, FieldRef)> {
        let attribute = self.cube.resolve(name, self.prefer)?;
        if !self.mentioned.contains(&attribute) {
            self.mentioned.push(attribute);
        }
        Ok((attribute, self.cube.field(attribute)))
    }

    fn params(&self) -> &Params<'_> {
        self.params
    }
}

/// The names in an aggregate over a measure table: its columns, and the levels that are mapped to them.
pub(crate) struct TableScope<'a> {
    pub cube: &'a CubeModel,
    pub table: usize,
    pub params: &'a Params<'a>,
}

impl Scope for TableScope<'_> {
    type Input = Attribute;

    fn name(&mut self, name: &str) -> Result<(Attribute, FieldRef)> {
        let table = &self.cube.measure_tables[self.table];
        let column = match self.cube.resolve(name, Prefer::Levels) {
            Ok(level) => table.column_of(level).ok_or_else(|| {
                let table = table.cube.name();
                Error::Query(format!(
                    "an aggregate over `{table}` can't also read `{name}`, which is no level that it maps"
                ))
            })?,
            Err(_) => table.cube.resolve(name, Prefer::OnlyColumns)?,
        };
        Ok((column, table.cube.field(column)))
    }

    fn params(&self) -> &Params<'_> {
        self.params
    }
}
