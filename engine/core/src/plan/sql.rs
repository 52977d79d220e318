//! Binds one grouping of a statement as a query, keeping SQL's meaning.
//!
//! A level whose parents aren't in the set stands for its bare values, so `GROUP BY month` merges the years. Plain
//! aggregates see every slice, and only the cube's measures keep to one.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType;

use super::measure::MeasureScope;
use super::query::default_slice;
use super::{BoundQuery, Grouping, Measure};
use crate::cube::{Attribute, Condition, CubeModel, View};
use crate::expr::{Aggregate, Language, Params};
use crate::{Error, Result};

pub(crate) struct SqlGrouping {
    /// The levels and columns of each set, as they were written.
    pub sets: Vec<Vec<Attribute>>,
    pub conditions: Vec<Arc<Condition>>,
    pub asked: Vec<Asked>,
}

/// One value of each group.
pub(crate) enum Asked {
    Aggregate(Arc<Aggregate<Attribute>>),
    Measure(String),
}

/// The type of a cube's measure.
pub(crate) fn measure_type(cube: &CubeModel, name: &str, language: &Language, params: &Params) -> Result<DataType> {
    Ok(MeasureScope::new(cube, language, params).named(name)?.data_type.clone())
}

impl BoundQuery {
    pub fn of_sql(grouping: &SqlGrouping, view: &View, params: &Params) -> Result<Self> {
        let mut scope = MeasureScope::new(view.cube, &view.snapshot.catalog.language, params);
        let bind = |asked: &Asked| match asked {
            Asked::Aggregate(aggregate) => Ok((aggregate.text.clone(), scope.of_aggregate(aggregate)?)),
            Asked::Measure(name) => Ok((name.clone(), scope.named(name)?)),
        };
        let measures = grouping.asked.iter().map(bind).collect::<Result<Vec<_>>>()?;
        let sliced: Vec<_> = grouping.asked.iter().map(|asked| matches!(asked, Asked::Measure(_))).collect();

        let keys: Vec<_> = grouping.sets.iter().map(|set| keys_of(set)).collect();
        if let Some(&level) = keys.iter().flatten().find(|key| matches!(key, Attribute::Values { .. })) {
            needs_no_path(level, &measures, view.cube)?;
        }
        let mut groupings: Vec<_> = keys.into_iter().map(|keys| Grouping { keys, slices: Vec::new() }).collect();
        for hierarchy in view.cube.hierarchies.iter().filter(|it| it.definition.slicing && sliced.contains(&true)) {
            let lacks = |it: &&mut Grouping| !it.keys.iter().any(|key| key.is_beside(hierarchy.top()));
            let sets = groupings.len();
            let lacking: Vec<_> = groupings.iter_mut().filter(lacks).collect();
            if !lacking.is_empty() {
                let slice = slice(view, hierarchy.index, &grouping.conditions, lacking.len() < sets)?;
                lacking.into_iter().for_each(|grouping| grouping.slices.extend(slice.clone()));
            }
        }
        let mut axes: Vec<Attribute> = Vec::new();
        for &key in groupings.iter().flat_map(|grouping| &grouping.keys) {
            super::query::add_axis(&mut axes, key);
        }
        Ok(Self { axes, groupings, conditions: grouping.conditions.clone(), measures, sliced, ..Self::default() })
    }
}

/// The deepest level of each whole path in a set, and the bare values of its other levels.
fn keys_of(set: &[Attribute]) -> Vec<Attribute> {
    let mut keys = Vec::new();
    for &level in set {
        let is_whole = level.path().all(|above| set.contains(&above));
        super::query::add_axis(&mut keys, if is_whole { level } else { level.values() });
    }
    keys
}

/// Fails if the measures or the cube need the whole path of a level whose bare values are grouped by.
fn needs_no_path(values: Attribute, measures: &[(String, Arc<Measure>)], cube: &CubeModel) -> Result<()> {
    let moving = measures.iter().find(|(_, measure)| measure.calls().next().is_some());
    let needy = match moving {
        Some((name, _)) => format!("`{name}` reads elsewhere in the cube, so it"),
        None if !cube.parts.is_empty() => "a combined cube".into(),
        None => return Ok(()),
    };
    let path: Vec<_> = values.level().path().map(|level| cube.display_name(level)).collect();
    Err(Error::Query(format!("{needy} needs whole paths; group by {}", path.join(", "))))
}

/// The condition, if any, that holds the measures to one slice in a set that lacks the hierarchy's top level.
fn slice(
    view: &View,
    hierarchy: usize,
    conditions: &[Arc<Condition>],
    is_total: bool,
) -> Result<Option<Arc<Condition>>> {
    let top = view.cube.hierarchies[hierarchy].top();
    if !is_total && !conditions.iter().any(|condition| condition.mentions.contains(&top)) {
        return default_slice(view, hierarchy).map(|it| Some(Arc::new(it)));
    }
    let mut left = crate::store::values::pick(&view.dictionary(top)?.values, view.members(top)?.to_vec())?;
    let own: Vec<_> = conditions.iter().filter(|it| it.test.inputs == [top]).collect();
    for Condition { test, .. } in own.iter().map(|condition| &***condition) {
        left = arrow::compute::filter(&left, test.evaluate(vec![left.clone()], left.len())?.as_boolean())?;
    }
    if left.len() <= 1 {
        return Ok(None);
    }
    let name = view.cube.display_name(top);
    Err(Error::Query(format!("a measure would span slices of `{name}`; group every set by it, or pick one in WHERE")))
}
