//! Calculated tables: a statement is planned once, and then [refreshed](refresh()) as its sources change.
//!
//! A statement that can be [followed](analysis) is a sum over its sources' rows, with groupings as its only memory.

mod analysis;
mod grouping;
mod news;
mod refresh;
mod states;
mod touched;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use ashlar_dsl::{CalculatedTable, Incremental};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

use self::analysis::Flow;
use self::grouping::Grouping;
pub(crate) use self::refresh::refresh;
use crate::derived::{Fingerprint, Job, Work};
use crate::expr::{Language, Params, each_expression};
use crate::sql::{self, Statement};
use crate::store::TableSchema;
use crate::{Result, RunMode};

/// A calculated table's statement, planned under one version of the rules.
pub(crate) struct Calculation {
    pub statement: Statement,
    /// Or else the step that can't be followed.
    flow: Result<Flow, String>,
    fingerprint: String,
}

impl Calculation {
    pub fn plan(table: &CalculatedTable, language: &Language, tables: &[Arc<TableSchema>]) -> Result<Self> {
        let statement = Statement::plan(&table.sql, language, tables, &Params::NONE)?;
        let fingerprint = fingerprint(table, &statement, tables)?;
        Ok(Self { flow: Flow::of(&statement, language, tables), statement, fingerprint })
    }

    pub fn groupings(&self) -> &[Grouping] {
        self.flow.as_ref().map_or(&[], |flow| &flow.groupings)
    }

    /// The mode of a refresh after an append, and what keeps that from being incremental.
    pub fn outlook(&self, incremental: Incremental) -> (RunMode, Option<String>) {
        let unmergeable = self.groupings().iter().find(|grouping| grouping.unmergeable.is_some());
        match (&self.flow, unmergeable) {
            _ if incremental == Incremental::Never => (RunMode::Full, Some("`incremental = \"never\"`".into())),
            (Err(step), _) => (RunMode::Full, Some(step.clone())),
            (_, Some(grouping)) => {
                (if grouping.can_redo() { RunMode::Repair } else { RunMode::Full }, grouping.unmergeable.clone())
            }
            (_, None) => (RunMode::Incremental, None),
        }
    }

    /// The flow, if the job has the tables for its states. Under other rules, constants may fold into another plan.
    fn flow(&self, job: &Job, work: &Work) -> Option<&Flow> {
        let stored = job.groups.iter().map(|&table| work.table(table).schema.layout.schema.fields());
        self.flow.as_ref().ok().filter(|flow| flow.groupings.iter().map(|it| it.schema.fields()).eq(stored))
    }

    /// The statement, with each grouping replaced by the groups whose states are given for it.
    fn over_groups(&self, flow: &Flow, states: &[&[RecordBatch]]) -> Result<LogicalPlan> {
        let replaced = self.statement.plan.clone().transform_down(|node| {
            let Some(at) = flow.groupings.iter().position(|grouping| grouping.node == node) else {
                return Ok(Transformed::no(node));
            };
            let groups = states[at].iter().map(|batch| flow.groupings[at].finish(batch)).collect::<Result<_>>()?;
            Ok(Transformed::new(sql::in_memory(node.schema(), groups)?, true, TreeNodeRecursion::Jump))
        });
        Ok(replaced?.data)
    }
}

fn fingerprint(table: &CalculatedTable, statement: &Statement, schemas: &[Arc<TableSchema>]) -> Result<String> {
    let (mut fingerprint, mut expressions) = (Fingerprint::default(), Vec::new());
    fingerprint.add(&table.sql);
    fingerprint.add(format!("{:?}", table.incremental));
    each_expression(&statement.plan, |it| expressions.push(it.clone()));
    expressions.iter().try_for_each(|it| fingerprint.add_expression(it, statement.changing.is_none()))?;
    let named: BTreeSet<_> = expressions.iter().flat_map(Expr::column_refs).map(|it| it.name.to_lowercase()).collect();
    for schema in analysis::tables_in(&statement.plan).into_iter().map(|table| &schemas[table]) {
        let fields = schema.columns.fields();
        let used = (0..fields.len()).filter(|&at| named.contains(&fields[at].name().to_lowercase()));
        fingerprint.add_columns(schema, used.collect())?;
    }
    Ok(fingerprint.finish())
}
