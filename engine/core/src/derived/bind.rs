//! Makes jobs of a model's derived tables on opening: orders them by what they read, and types their tables.

use std::sync::Arc;

use arrow::datatypes::DataType;
use ashlar_dsl::{DerivedTable, ModelError, same_name};

use super::{Job, Jobs, Log, Schedule, journal};
use crate::calculated::Calculation;
use crate::expr::Language;
use crate::sql::{self, Statement};
use crate::store::TableSchema;
use crate::{Derivation, Error, Result, Table, names, recurring};

type Schemas = Vec<Arc<TableSchema>>;

impl Jobs {
    /// Adds the jobs' own tables to `tables`. Returns the jobs, and the internal tables that come after all of those.
    pub fn bind(definitions: Vec<DerivedTable>, tables: &mut Schemas, language: &Language) -> Result<(Self, Schemas)> {
        let names = tables.iter().map(|table| table.name()).chain(definitions.iter().map(DerivedTable::name));
        let names: Vec<_> = names.map(String::from).collect();
        let reads = definitions.iter().map(|it| tables_read(it, &names)).collect::<Result<Vec<_>>>()?;
        let mut internal = Internal { first: names.len(), schemas: Vec::new(), names: &names, language };
        let mut waiting: Vec<_> = definitions.into_iter().zip(reads).enumerate().collect();
        let mut bound = Vec::new();
        while !waiting.is_empty() {
            let places = |reads: &[String]| -> Option<Vec<usize>> {
                reads.iter().map(|name| tables.iter().position(|table| table.name() == name)).collect()
            };
            let ready = waiting.iter().enumerate().find_map(|(at, (_, (_, reads)))| Some((at, places(reads)?)));
            let (at, sources) = ready.ok_or_else(|| cycle(&waiting.iter().map(|(_, it)| it).collect::<Vec<_>>()))?;
            let (order, (definition, _)) = waiting.remove(at);
            bound.push((order, Job::bind(definition, sources, tables, &mut internal)?));
        }
        bound.sort_by_key(|(order, _)| *order);
        let mut jobs = Self { all: bound.into_iter().map(|(_, job)| job).collect(), logs: Vec::new() };
        for (source, schema) in tables.iter().enumerate() {
            if jobs.all.iter().any(|job| job.is_calculated() && job.sources.contains(&source)) {
                jobs.logs.push(Log::new(source, internal.add(schema.name(), "removed", Log::columns(schema))?));
            }
        }
        Ok((jobs, internal.schemas))
    }
}

impl Job {
    fn bind(
        definition: DerivedTable,
        sources: Vec<usize>,
        tables: &mut Schemas,
        internal: &mut Internal,
    ) -> Result<Self> {
        let (name, language, schedule) = (definition.name(), internal.language, Schedule::of(&definition)?);
        let (spelt, mut groups) = (schedule.as_ref().map(ToString::to_string), Vec::new());
        let (output, derivation) = match &definition {
            DerivedTable::Calculated(table) => {
                let plan = Calculation::plan(table, language, tables);
                let plan = plan.map_err(|error| error.in_model(&definition.path_to("sql")))?;
                for (grouping, number) in plan.groupings().iter().zip(1..) {
                    let columns =
                        grouping.schema.fields().iter().map(|it| (it.name().as_str(), it.data_type().clone()));
                    groups.push(internal.add(name, &format!("groups {number}"), columns)?);
                }
                let (mode, because) = plan.outlook(table.incremental);
                let output = output(&definition, &plan.statement, table.time.clone(), language)?;
                (output, Derivation::Calculated { mode, because, schedule: spelt })
            }
            DerivedTable::Recurring(analytic) => {
                let source = &tables[sources[0]];
                let statement = recurring::check(&definition, analytic, source, tables, language)?;
                let (source, schedule) = (source.name().into(), spelt.unwrap_or_default());
                (output(&definition, &statement, None, language)?, Derivation::Recurring { source, schedule })
            }
        };
        let (journal, table) = (internal.add(name, "runs", journal::COLUMNS)?, tables.len());
        tables.push(output);
        let (closing, turn) = Default::default();
        Ok(Self { definition, derivation, sources, table, groups, journal, schedule, closing, turn })
    }
}

/// The tables that a job reads, as the model spells them. An analytic's source is first.
fn tables_read(job: &DerivedTable, known: &[String]) -> Result<Vec<String>> {
    let find = |name: &str| match names::find("table", name, known.iter().map(String::as_str)) {
        Err(_) if name.starts_with("cubes.") => {
            Err(Error::Query(format!("it can read tables, but not `{name}`; name the cube's tables")))
        }
        found => Ok(known[found?].clone()),
    };
    let mut reads = indexmap::IndexSet::new();
    if let DerivedTable::Recurring(analytic) = job {
        reads.insert(find(&analytic.source).map_err(|error| error.in_model(&job.path_to("source")))?);
    }
    let named = sql::tables_in(job.sql()).and_then(|names| names.iter().map(|it| find(it)).collect::<Result<Vec<_>>>());
    reads.extend(named.map_err(|error| error.in_model(&job.path_to("sql")))?);
    Ok(reads.into_iter().collect())
}

/// The error for jobs, given with what they read, of which each waits for one of them.
fn cycle(waiting: &[&(DerivedTable, Vec<String>)]) -> ModelError {
    let awaited = |at: usize| waiting.iter().position(|(job, _)| waiting[at].1.iter().any(|name| name == job.name()));
    // After so many steps, the walk is inside the cycle.
    let first = std::iter::successors(Some(0), |&at| awaited(at)).nth(waiting.len()).expect("each waits for another");
    let others = std::iter::successors(awaited(first), |&at| awaited(at)).take_while(|&at| at != first);
    let path: Vec<_> = [first].into_iter().chain(others).chain([first]).map(|at| waiting[at].0.name()).collect();
    ModelError::new(&waiting[first].0.path_to("sql"), format!("it reads itself, in a cycle: {}", path.join(" > ")))
}

/// The table of a statement's result.
fn output(
    job: &DerivedTable,
    statement: &Statement,
    time: Option<String>,
    language: &Language,
) -> Result<Arc<TableSchema>> {
    let types = statement.plan.schema().fields().iter().map(|field| field.data_type().clone());
    let columns = statement.names.iter().map(String::as_str).zip(types);
    let table = Table::new(job.name()).with_columns(columns).map_err(|error| error.in_model(&job.path_to("sql")))?;
    time.into_iter().fold(table.with_key(job.key()), Table::with_time).into_schema(language).map_err(
        |error| match error {
            Error::Model(fault) => {
                ModelError::new(&job.path_to(fault.keys.get(2).map_or("sql", String::as_str)), fault.message).into()
            }
            other => other,
        },
    )
}

/// The internal tables so far.
struct Internal<'a> {
    /// The place of the first one in a snapshot.
    first: usize,
    schemas: Schemas,
    /// Those of the model's tables.
    names: &'a [String],
    language: &'a Language,
}

impl Internal<'_> {
    /// Adds a table that serves the one called `owner`, and returns its place.
    fn add<'c>(
        &mut self,
        owner: &str,
        role: &str,
        columns: impl IntoIterator<Item = (&'c str, DataType)>,
    ) -> Result<usize> {
        let name = format!("{owner}#{role}");
        if self.names.iter().any(|other| same_name(other, &name)) {
            return Err(ModelError::new(&["tables", &name], "the engine needs this name for itself").into());
        }
        let table = Table::new(name).with_columns(columns).map_err(|error| error.in_model(&["tables", owner]))?;
        self.schemas.push(table.into_schema(self.language)?);
        Ok(self.first + self.schemas.len() - 1)
    }
}
