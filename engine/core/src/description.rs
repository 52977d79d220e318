//! What an engine holds, for people and tools that build queries.

use arrow::datatypes::DataType;
use ashlar_dsl::{ColumnType, Context, HitPolicy};
use ashlar_kernel::Budget;

use crate::access::Access;
use crate::cube::View;
use crate::derived::Jobs;
use crate::rules::Decision;
use crate::store::{Snapshot, TableState};
use crate::{Error, Result, RunMode};

/// The tables and cubes of an engine.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Description {
    /// The tables, in model order, and then the derived ones, each after those that it reads.
    pub tables: Vec<TableDescription>,
    /// The cubes, in model order.
    pub cubes: Vec<CubeDescription>,
    /// The decision tables, in model order.
    pub decisions: Vec<DecisionDescription>,
}

/// A decision table.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DecisionDescription {
    /// Its name.
    pub name: String,
    /// Its hit policy.
    pub hit: HitPolicy,
    /// How many rules it has.
    pub rules: u64,
    /// Its inputs, in the order of its function's arguments.
    pub inputs: Vec<(String, ColumnType)>,
    /// Its outputs.
    pub outputs: Vec<(String, ColumnType)>,
}

/// A table as it was read.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TableDescription {
    /// Its name.
    pub name: String,
    /// How many rows it has.
    pub rows: u64,
    /// Its columns, the computed ones last.
    pub columns: Vec<(String, ColumnType)>,
    /// The columns of its key.
    pub key: Vec<String>,
    /// How the engine fills it, if it does.
    pub derivation: Option<Derivation>,
}

/// How the engine fills a table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Derivation {
    /// It is a calculated table.
    Calculated {
        /// The mode of a refresh after an append.
        mode: RunMode,
        /// The step that keeps that from being incremental, such as a `median`.
        because: Option<String>,
        /// When it is due, in words.
        schedule: Option<String>,
    },
    /// It is the output of a recurring analytic.
    Recurring {
        /// The table whose rows the analytic takes.
        source: String,
        /// When it is due, in words.
        schedule: String,
    },
}

impl Derivation {
    /// When it is due, in words, if it has a schedule.
    pub fn schedule(&self) -> Option<&str> {
        match self {
            Self::Calculated { schedule, .. } => schedule.as_deref(),
            Self::Recurring { schedule, .. } => Some(schedule),
        }
    }
}

/// A cube.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CubeDescription {
    /// Its name.
    pub name: String,
    /// Its table of facts, unless it is a combined cube.
    pub facts: Option<String>,
    /// The cubes that it combines.
    pub parts: Vec<String>,
    /// Its measure tables.
    pub measure_tables: Vec<String>,
    /// Its joins.
    pub joins: Vec<JoinDescription>,
    /// Its hierarchies.
    pub hierarchies: Vec<HierarchyDescription>,
    /// Its measures: a name and an expression each.
    pub measures: Vec<(String, String)>,
    /// Its shared limits.
    pub context: Context,
}

/// A join of a cube.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct JoinDescription {
    /// What the cube calls the joined table.
    pub name: String,
    /// The table's own name.
    pub table: String,
    /// How many facts have no match in it.
    pub unmatched_facts: u64,
}

/// A hierarchy of a cube.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HierarchyDescription {
    /// Its dimension.
    pub dimension: String,
    /// Its name.
    pub name: String,
    /// Whether its top level is never summed across.
    pub slicing: bool,
    /// Its levels, from the top.
    pub levels: Vec<LevelDescription>,
}

/// A level of a hierarchy.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LevelDescription {
    /// Its name as in a result: `hierarchy.level` if the bare name is ambiguous.
    pub name: String,
    /// The type of its values.
    pub column_type: ColumnType,
    /// How many of its members the facts reach.
    pub members: u64,
}

/// What `access` may see of a snapshot. A role sees no tables and no rules.
pub(crate) fn of(snapshot: &Snapshot, jobs: &Jobs, access: &Access, budget: &Budget) -> Result<Description> {
    let (catalog, is_open) = (&snapshot.catalog, !access.is_restricted());
    let views = catalog.cubes.iter().filter(|cube| access.may_read(cube));
    let views = views.map(|cube| View::new(cube, snapshot, budget).under(access));
    let tables = snapshot.tables.iter().enumerate().filter(|_| is_open);
    Ok(Description {
        tables: tables
            .map(|(at, table)| of_table(table, jobs.of_table(at).map(|job| job.derivation.clone())))
            .collect(),
        cubes: views
            .filter(|it| !matches!(it, Err(Error::Forbidden(_))))
            .map(|view| of_cube(&view?))
            .collect::<Result<_>>()?,
        decisions: catalog.rules.decisions.iter().filter(|_| is_open).map(|it| of_decision(it)).collect(),
    })
}

fn of_table(table: &TableState, derivation: Option<Derivation>) -> TableDescription {
    let fields = table.schema.columns.fields();
    TableDescription {
        name: table.schema.name().into(),
        rows: table.rows(),
        columns: fields.iter().map(|field| (field.name().clone(), stored_type(field.data_type()))).collect(),
        key: table.schema.key.iter().map(|&column| fields[column].name().clone()).collect(),
        derivation,
    }
}

fn of_decision(decision: &Decision) -> DecisionDescription {
    let table = &decision.definition;
    DecisionDescription {
        name: table.name.clone(),
        hit: table.hit,
        rules: decision.rule_count().into(),
        inputs: table.inputs.clone().into_iter().collect(),
        outputs: table.outputs.clone().into_iter().collect(),
    }
}

fn of_cube(view: &View) -> Result<CubeDescription> {
    let cube = view.cube;
    let mut description = CubeDescription {
        name: cube.name().into(),
        facts: cube.sources.first().map(|facts| facts.name.clone()),
        parts: cube.parts.iter().map(|part| part.cube.name().into()).collect(),
        measure_tables: cube.measure_tables.iter().map(|table| table.cube.name().into()).collect(),
        joins: Vec::new(),
        hierarchies: Vec::new(),
        measures: cube.measures.iter().map(|measure| (measure.name.clone(), measure.text.clone())).collect(),
        context: cube.definition.context,
    };
    for (index, source) in cube.sources.iter().enumerate().skip(1) {
        let unmatched_facts = view.unmatched_count(index)?;
        let (name, table) = (source.name.clone(), source.schema.name().into());
        description.joins.push(JoinDescription { name, table, unmatched_facts });
    }
    for hierarchy in &cube.hierarchies {
        let level = |level| {
            let (name, column_type) = (cube.display_name(level), stored_type(cube.field(level).data_type()));
            Ok(LevelDescription { name, column_type, members: view.member_count(level)? })
        };
        description.hierarchies.push(HierarchyDescription {
            dimension: hierarchy.dimension.clone(),
            name: hierarchy.name.clone(),
            slicing: hierarchy.definition.slicing,
            levels: hierarchy.attributes().map(level).collect::<Result<_>>()?,
        });
    }
    Ok(description)
}

fn stored_type(data_type: &DataType) -> ColumnType {
    crate::types::column_type(data_type).expect("columns and levels have Ashlar's types")
}
