//! A data node's model as a query node learns it, and the rules on which several must agree.

use std::sync::Arc;

use ashlar_dsl::{ColumnType, Cube, DecisionTable, ModelError, Value};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::catalog::Catalog;
use crate::cube::CubeModel;
use crate::expr::Language;
use crate::rules::Sheet;
use crate::store::TableSchema;
use crate::types::{column_type, scalar};
use crate::{Result, Table};

#[derive(Serialize, Deserialize)]
pub(crate) struct Published {
    /// Changes with the rest.
    pub(super) fingerprint: String,
    pub(super) cubes: Vec<PublishedCube>,
    pub(super) decisions: Vec<PublishedDecision>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PublishedCube {
    pub name: String,
    /// Less its rollups, which are each node's own affair.
    definition: Cube,
    tables: IndexMap<String, Columns>,
}

#[derive(Serialize, Deserialize)]
struct Columns {
    types: IndexMap<String, ColumnType>,
    key: Vec<String>,
    /// How the computed ones are. A query node takes them as given.
    computed: IndexMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PublishedDecision {
    pub name: String,
    pub fingerprint: String,
    definition: DecisionTable,
    sheet: Arc<Sheet>,
}

impl Published {
    pub fn of(catalog: &Catalog) -> Self {
        let cubes: Vec<_> = catalog.cubes.iter().map(|cube| PublishedCube::of(cube)).collect();
        let publish = |decision: &Arc<crate::rules::Decision>| {
            let mut definition = DecisionTable::clone(&decision.definition);
            (definition.source, definition.rules) = Default::default();
            definition.defaults.retain(|_, value| *value != Value::Null);
            definition.defaults.values_mut().chain(definition.ranking.values_mut().flatten()).for_each(spell);
            let (name, fingerprint) = (decision.name().into(), decision.fingerprint().into());
            PublishedDecision { name, fingerprint, definition, sheet: decision.sheet.clone() }
        };
        let decisions: Vec<_> = catalog.rules.decisions.iter().map(publish).collect();
        let rules: Vec<_> = decisions.iter().map(|it| (&it.name, &it.fingerprint)).collect();
        Self { fingerprint: blake3::hash(json!([cubes, rules]).to_string().as_bytes()).to_string(), cubes, decisions }
    }
}

impl PublishedCube {
    fn of(cube: &CubeModel) -> Self {
        let mut definition = cube.definition.clone();
        definition.rollups.clear();
        let hierarchies = definition.dimensions.values_mut().flat_map(IndexMap::values_mut);
        hierarchies.filter_map(|hierarchy| hierarchy.default.as_mut()).for_each(spell);
        let columns = |table: &TableSchema| {
            let typed =
                table.columns.fields().iter().filter_map(|it| Some((it.name().clone(), column_type(it.data_type())?)));
            let key = table.key.iter().map(|&column| table.columns.field(column).name().clone()).collect();
            (table.name().into(), Columns { types: typed.collect(), key, computed: table.definition.columns.clone() })
        };
        let sources = cube.sources.iter().chain(cube.measure_tables.iter().map(|table| table.cube.facts()));
        Self { name: cube.name().into(), definition, tables: sources.map(|source| columns(&source.schema)).collect() }
    }

    pub fn definition(&self) -> Cube {
        let mut definition = self.definition.clone();
        definition.name = self.name.clone();
        definition
    }

    /// Its tables, which have no rows here.
    pub fn tables(&self, language: &Language) -> Result<Vec<Arc<TableSchema>>> {
        let bind = |(name, columns): (&String, &Columns)| {
            let typed = |table: Table, (column, own): (&String, &ColumnType)| table.with_type(column, *own);
            columns.types.iter().fold(Table::new(name), typed).with_key(&columns.key).into_schema(language)
        };
        self.tables.iter().map(bind).collect()
    }

    /// Fails unless another node's cube of this name is the same in every way, the order of its parts included.
    pub fn check_agrees(&self, other: &Self, urls: [&str; 2]) -> Result<(), ModelError> {
        let (ours, theirs) = (json!(self.definition), json!(other.definition));
        let differs = |a: &serde_json::Value, b: &serde_json::Value| !a.to_string().eq(&b.to_string());
        let setting = ours.as_object().into_iter().flatten().find(|(key, value)| differs(value, &theirs[key]));
        let table = || self.tables.iter().find(|(name, own)| differs(&json!(own), &json!(other.tables.get(*name))));
        let what = match (setting, table()) {
            (Some((key, _)), _) => format!("its `{key}`"),
            (_, Some((name, own))) => {
                let theirs = other.tables.get(name).map(|it| &it.types);
                let retyped = own.types.iter().find_map(|(column, own)| {
                    let other = theirs?.get(column).filter(|other| *other != own)?;
                    Some(format!("the type of `{name}.{column}`, {own} or {other}; set it with `types`"))
                });
                retyped.unwrap_or_else(|| format!("the columns of `{name}`, their order or its key"))
            }
            _ => return Ok(()),
        };
        let message =
            format!("the nodes {} and {} hold shares of `{}`, but disagree on {what}", urls[0], urls[1], self.name);
        Err(ModelError::new(&["cubes", &self.name], message))
    }
}

impl PublishedDecision {
    pub fn rules(&self) -> (DecisionTable, Arc<Sheet>) {
        let mut definition = self.definition.clone();
        definition.name = self.name.clone();
        (definition, self.sheet.clone())
    }
}

/// Makes a value one that a model file could hold. There a date or a decimal is text, until it meets its type.
fn spell(value: &mut Value) {
    if matches!(value, Value::Decimal { .. } | Value::Date(_) | Value::Timestamp(_)) {
        *value = Value::Text(crate::types::spell(&scalar(value)).trim_matches('\'').into());
    }
}
