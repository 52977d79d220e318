//! Cubes that read more than one table of facts: through measure tables, and by combining other cubes.

use std::sync::Arc;

use ashlar_dsl::{Cube, same_name};

use super::level::Level;
use super::model::HierarchyModel;
use super::{Attribute, CubeModel, Prefer, View};
use crate::expr::Language;
use crate::store::TableSchema;
use crate::types::type_name;
use crate::{Error, Result, names};

/// A table of values at another grain than the facts'.
pub(crate) struct MeasureTable {
    /// The table, as a cube of its columns alone.
    pub cube: CubeModel,
    /// Levels of the cube that has it, each with the column here that holds its values.
    pub levels: Vec<(Attribute, Attribute)>,
}

impl MeasureTable {
    pub(super) fn bind(
        definition: &ashlar_dsl::MeasureTable,
        owner: &CubeModel,
        tables: &[Arc<TableSchema>],
        language: &Language,
    ) -> Result<Self> {
        let table = &tables[names::find("table", &definition.table, tables.iter().map(|table| table.name()))?];
        let sources = owner.sources.iter().chain(owner.measure_tables.iter().map(|other| other.cube.facts()));
        if sources.into_iter().any(|source| same_name(&source.name, table.name())) {
            return Err(Error::Query(format!("the cube already reads a table as `{}`", table.name())));
        }
        let cube = CubeModel::plain(table, tables, language)?;
        let mut levels: Vec<(Attribute, Attribute)> = Vec::new();
        for (name, column_name) in &definition.levels {
            let (level, column) =
                (owner.resolve(name, Prefer::Levels)?, cube.resolve(column_name, Prefer::OnlyColumns)?);
            let [wanted, own] = [owner.field(level), cube.field(column)].map(|field| field.data_type().clone());
            if own != wanted {
                let (wanted, own) = (type_name(&wanted), type_name(&own));
                return Err(Error::Query(format!(
                    "`{name}` is {wanted} and `{column_name}` is {own}; give them one type with `types`"
                )));
            } else if levels.iter().any(|&(other, its)| other == level || its == column) {
                return Err(Error::Query(format!("`{name}` or `{column_name}` is mapped twice")));
            }
            levels.push((level, column));
        }
        Ok(Self { cube, levels })
    }

    /// The column that holds a level's values, if any does.
    pub fn column_of(&self, level: Attribute) -> Option<Attribute> {
        self.levels.iter().find(|(mapped, _)| *mapped == level.level()).map(|&(_, column)| column)
    }
}

/// One of the cubes that a combined cube is made of.
pub(crate) struct CubePart {
    pub cube: Arc<CubeModel>,
    /// For each of its hierarchies, the place of the same in the combined cube.
    hierarchies: Vec<usize>,
}

impl CubePart {
    /// A level of the combined cube as this part has it, if it does.
    pub fn own(&self, level: Attribute) -> Option<Attribute> {
        let Attribute::Level { hierarchy, depth } = level else { return None };
        Some(Attribute::Level { hierarchy: self.hierarchies.iter().position(|&it| it == hierarchy)?, depth })
    }

    /// The inverse. The combined cube has no columns.
    pub fn combined(&self, level: Attribute) -> Option<Attribute> {
        let Attribute::Level { hierarchy, depth } = level else { return None };
        Some(Attribute::Level { hierarchy: self.hierarchies[hierarchy], depth })
    }
}

impl CubeModel {
    /// Binds a combined cube, given all the cubes that have facts.
    pub fn combine(definition: Cube, cubes: &[Arc<Self>]) -> Result<Self> {
        let mut combined = Self::empty(definition.clone());
        for name in &definition.combine {
            let cube = &cubes[names::find("cube with facts", name, cubes.iter().map(|cube| cube.name()))?];
            let hierarchies =
                cube.hierarchies.iter().map(|it| combined.share(it, cube.name())).collect::<Result<_>>()?;
            for measure in &cube.measures {
                if combined.measures.iter().any(|other| same_name(&other.name, &measure.name)) {
                    return Err(Error::Query(format!(
                        "the measure `{}` of `{name}` has the name of another",
                        measure.name
                    )));
                }
                combined
                    .measures
                    .push(super::model::MeasureModel { part: Some(combined.parts.len()), ..measure.clone() });
            }
            combined.parts.push(CubePart { cube: cube.clone(), hierarchies });
        }
        Ok(combined)
    }

    /// The place of the hierarchy with this one's name, which is added if there is none.
    fn share(&mut self, hierarchy: &HierarchyModel, cube: &str) -> Result<usize> {
        let Some(known) = self.hierarchies.iter().find(|known| same_name(&known.name, &hierarchy.name)) else {
            self.push_hierarchy(HierarchyModel { index: self.hierarchies.len(), date: None, ..hierarchy.clone() });
            return Ok(self.hierarchies.len() - 1);
        };
        let shape = |it: &HierarchyModel| {
            let levels = it.definition.levels.iter().zip(&it.fields);
            let sorted = |level: &ashlar_dsl::Level| if level.sort_by.is_some() { ", sorted" } else { "" };
            let levels =
                levels.map(|(level, it)| format!("{} ({}{})", level.name, type_name(it.data_type()), sorted(level)));
            let kind = match (&it.definition.date, it.definition.slicing, &it.default) {
                (Some(_), ..) => format!(", of a date in {}", it.definition.time_zone.as_deref().unwrap_or("UTC")),
                (_, true, Some(default)) => format!(", slicing with the default {default}"),
                (_, true, None) => ", slicing".into(),
                _ => String::new(),
            };
            levels.collect::<Vec<_>>().join(", ") + &kind
        };
        let (theirs, ours) = (shape(hierarchy), shape(known));
        if !same_name(&theirs, &ours) || hierarchy.definition.date_parts() != known.definition.date_parts() {
            let name = &hierarchy.name;
            return Err(Error::Query(format!(
                "the hierarchy `{name}` of `{cube}` has the levels {theirs}, and another part's has {ours}"
            )));
        }
        Ok(known.index)
    }
}

impl<'a> View<'a> {
    /// The view of one part of a combined cube, or for `None` this one.
    pub fn part(&self, part: Option<usize>) -> &Self {
        part.map_or(self, |part| &self.part_views[part])
    }

    /// The cubes with facts that have a level, each with the level as it has it: this one, or one part, or all that do.
    pub fn holders(&self, level: Attribute, only: Option<usize>) -> Vec<(&Self, Attribute)> {
        if self.part_views.is_empty() {
            return vec![(self, level)];
        }
        let parts = self
            .part_views
            .iter()
            .zip(&self.cube.parts)
            .enumerate()
            .filter(|(index, _)| only.is_none_or(|it| it == *index));
        parts.filter_map(|(_, (view, part))| Some((view, part.own(level)?))).collect()
    }

    /// This cube's codes for some codes that one of the level's holders gave.
    pub fn codes_from(&self, holder: &Self, level: Attribute, codes: &[u32]) -> Result<Vec<u32>> {
        match self.holders(level, None).iter().position(|(view, _)| std::ptr::eq(*view, holder)) {
            Some(index) if !self.part_views.is_empty() => Ok(self.level(level)?.parts[index].translate(codes)),
            _ => Ok(codes.to_vec()),
        }
    }

    /// A level of a combined cube unites its parts' members, just as a table's unites its segments'.
    pub(super) fn combined_level(&self, level: Attribute) -> Result<Level> {
        let share =
            |(view, own): (&Self, Attribute)| Ok((view.live_dictionary(own)?, view.level(own)?.stored().to_vec()));
        let shares = self.holders(level, None).into_iter().map(share).collect::<Result<_>>()?;
        Level::of_shares(shares, level.parent().map(|parent| self.level(parent)).transpose()?.as_deref())
    }
}
