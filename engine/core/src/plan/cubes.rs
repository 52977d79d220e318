//! Binds the cubes of a model, with all that needs the planner: their measures and rollups.

use std::sync::Arc;

use ashlar_dsl::Cube;

use super::measure::{MeasureScope, bind_measures};
use super::query::{bind_axes, bind_measure};
use crate::Result;
use crate::cube::{CubeModel, Rollup};
use crate::expr::{Language, Params};
use crate::store::TableSchema;

/// Each cube comes with the tables that it can name.
pub(crate) fn bind_cubes<'a>(
    cubes: impl Iterator<Item = (&'a Cube, &'a [Arc<TableSchema>])> + Clone,
    language: &Language,
) -> Result<Vec<Arc<CubeModel>>> {
    let with_facts = |(definition, tables): (&Cube, _)| {
        let mut cube = bind_measures(CubeModel::bind(definition.clone(), tables, language)?, language)?;
        let rollup = |(index, rollup): (usize, _)| {
            bind_rollup(rollup, &cube, language)
                .map_err(|it| it.in_model(&["cubes", cube.name(), "rollups", &index.to_string()]))
        };
        cube.rollups = cube.definition.rollups.iter().enumerate().map(rollup).collect::<Result<_>>()?;
        Ok(Arc::new(cube))
    };
    let parts =
        cubes.clone().filter(|(cube, _)| cube.combine.is_empty()).map(with_facts).collect::<Result<Vec<_>>>()?;
    let any = |definition: Cube| match parts.iter().find(|part| part.name() == definition.name) {
        Some(cube) => Ok(cube.clone()),
        None => {
            let name = definition.name.clone();
            let cube =
                CubeModel::combine(definition, &parts).map_err(|it| it.in_model(&["cubes", &name, "combine"]))?;
            bind_measures(cube, language).map(Arc::new)
        }
    };
    cubes.map(|(cube, _)| any(cube.clone())).collect()
}

fn bind_rollup(rollup: &ashlar_dsl::Rollup, cube: &CubeModel, language: &Language) -> Result<Rollup> {
    let mut keys = bind_axes(&rollup.by, cube)?;
    // Every query names a slice, so a rollup without them would serve none.
    for top in cube.hierarchies.iter().filter(|it| it.definition.slicing).map(|it| it.top()) {
        keys.extend(keys.iter().all(|key| !key.is_beside(top)).then_some(top));
    }
    let mut scope = MeasureScope::new(cube, language, &Params::NONE);
    let measures = rollup.measures.iter().map(|text| bind_measure(text, &mut scope)).collect::<Result<Vec<_>>>()?;
    let all = measures.iter().flat_map(|(_, measure)| measure.aggregates());
    Ok(Rollup::new(
        keys,
        all.filter(|(origin, _)| origin.table.is_none()).map(|(_, aggregate)| aggregate.clone()).collect(),
    ))
}
