//! Decides whether a statement can follow its sources row by row, and if not, names the step that prevents it.
//!
//! Projections, filters, `unnest`, `UNION ALL` and joins to unchanged tables give for two sets of rows together what they
//! give for each apart. A grouping may stand above such steps, and more of them above it.

use std::collections::BTreeSet;
use std::sync::Arc;

use ashlar_dsl::same_name;
use datafusion::common::Column;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Distinct, Expr, Join, JoinType, LogicalPlan, Operator, Sort, TableScan,
};

use super::Grouping;
use crate::expr::{Language, each_step};
use crate::sql::{Relation, Source, Statement};
use crate::store::TableSchema;

/// Tables, by their places in a snapshot.
pub(super) type Tables = BTreeSet<usize>;

/// How a statement's rows come from its tables.
#[derive(Default)]
pub(super) struct Flow {
    /// Each once, however often the statement has it.
    pub groupings: Vec<Grouping>,
    /// The tables whose rows reach the result without being grouped.
    pub ungrouped: Tables,
    /// The keyed tables that it joins to. They are read whole, and must be unchanged.
    pub lookups: Tables,
}

/// A failure is the step that can't be followed.
type Verdict<T> = Result<T, String>;

impl Flow {
    pub fn of(statement: &Statement, language: &Language, schemas: &[Arc<TableSchema>]) -> Verdict<Self> {
        if let Some(function) = &statement.changing {
            return Err(format!("`{function}()`"));
        }
        let mut has_subquery = false;
        each_step(&statement.plan, |node| has_subquery |= matches!(node, LogicalPlan::Subquery(_)));
        if has_subquery {
            return Err("a subquery in an expression".into());
        }
        let mut walk = Walk { flow: Self::default(), equated: equated_columns(&statement.plan), language, schemas };
        let ungrouped = walk.follow(&statement.plan, false)?;
        let flow = Self { ungrouped, ..walk.flow };
        let mut followed = flow.groupings.iter().flat_map(|grouping| &grouping.tables).chain(&flow.ungrouped);
        match followed.find(|table| flow.lookups.contains(table)).copied() {
            Some(table) => Err(format!("a join of `{}` to itself", schemas[table].name())),
            None => Ok(flow),
        }
    }
}

struct Walk<'a> {
    flow: Flow,
    equated: Vec<Column>,
    language: &'a Language,
    schemas: &'a [Arc<TableSchema>],
}

impl Walk<'_> {
    /// The tables whose rows reach the top of `plan` without being grouped.
    fn follow(&mut self, plan: &LogicalPlan, is_under_grouping: bool) -> Verdict<Tables> {
        use LogicalPlan as Step;
        match plan {
            Step::TableScan(scan) if let Some(table) = table_of(scan) => Ok([table].into()),
            Step::Projection(_)
            | Step::Filter(_)
            | Step::SubqueryAlias(_)
            | Step::Unnest(_)
            | Step::Union(_)
            | Step::Sort(Sort { fetch: None, .. }) => {
                let inputs = plan.inputs().into_iter().map(|input| self.follow(input, is_under_grouping));
                Ok(inputs.collect::<Verdict<Vec<_>>>()?.into_iter().flatten().collect())
            }
            Step::Join(join) => {
                let (followed, lookup) = self.sides(join)?;
                self.flow.lookups.extend(tables_in(lookup));
                self.follow(followed, is_under_grouping)
            }
            Step::Aggregate(_) | Step::Distinct(Distinct::All(_)) if is_under_grouping => {
                Err("a grouping of groups".into())
            }
            Step::Aggregate(aggregate) => self.group(plan, aggregate),
            Step::Distinct(Distinct::All(input)) => {
                let columns = input.schema().columns().into_iter().map(Expr::Column).collect();
                self.group(plan, &Aggregate::try_new(input.clone(), columns, Vec::new()).map_err(|_| "`DISTINCT`")?)
            }
            Step::Distinct(Distinct::On(_)) => Err("`DISTINCT ON`".into()),
            Step::Window(_) => Err("a window function".into()),
            Step::Limit(_) | Step::Sort(_) => Err("`LIMIT`".into()),
            Step::RecursiveQuery(_) => Err("a recursive query".into()),
            _ => Err("rows that come from no table".into()),
        }
    }

    fn group(&mut self, node: &LogicalPlan, aggregate: &Aggregate) -> Verdict<Tables> {
        let tables = self.follow(&aggregate.input, true)?;
        if !self.flow.groupings.iter().any(|known| known.node == *node) {
            self.flow.groupings.push(Grouping::new(node, aggregate, tables, self.language)?);
        }
        Ok(Tables::new())
    }

    /// The side of a join whose rows are followed, and the side in which they are looked up.
    fn sides<'j>(&self, join: &'j Join) -> Verdict<(&'j LogicalPlan, &'j LogicalPlan)> {
        let (forward, backward) = ((&*join.left, &*join.right), (&*join.right, &*join.left));
        let choices = match join.join_type {
            JoinType::Inner => vec![backward, forward],
            JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => vec![forward],
            JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => vec![backward],
            JoinType::Full => return Err("a `FULL JOIN`".into()),
        };
        let schemas =
            |side: &LogicalPlan| tables_in(side).into_iter().map(|table| &self.schemas[table]).collect::<Vec<_>>();
        let unkeyed = |side: &LogicalPlan| schemas(side).into_iter().find(|schema| schema.key.is_empty());
        let is_joined_by_key = |side: &LogicalPlan| {
            let is_compared = |name: &String| {
                self.equated.iter().any(|column| same_name(&column.name, name) && side.schema().has_column(column))
            };
            schemas(side).iter().all(|schema| schema.key.iter().all(|&at| is_compared(schema.columns.field(at).name())))
        };
        // Of equally good choices the last wins, which looks up in the right side.
        let fitness = |side: &LogicalPlan| (unkeyed(side).is_none(), schemas(side).is_empty(), is_joined_by_key(side));
        let (followed, lookup) =
            choices.into_iter().max_by_key(|(_, lookup)| fitness(lookup)).expect("there is a choice");
        match unkeyed(lookup) {
            Some(schema) => Err(format!("a join to `{}`, which has no key", schema.name())),
            None => Ok((followed, lookup)),
        }
    }
}

/// The columns that a join or a filter sets equal to others. A join's condition may be written in either.
fn equated_columns(plan: &LogicalPlan) -> Vec<Column> {
    let mut columns = Vec::new();
    each_step(plan, |node| {
        if matches!(node, LogicalPlan::Join(_) | LogicalPlan::Filter(_)) {
            for term in node.expressions().iter().flat_map(split_conjunction) {
                let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = term else { continue };
                if left.any_column_refs() && right.any_column_refs() {
                    columns.extend(term.column_refs().into_iter().cloned());
                }
            }
            if let LogicalPlan::Join(join) = node {
                let sides = join.on.iter().flat_map(|(left, right)| [left, right]);
                columns.extend(sides.flat_map(Expr::column_refs).cloned());
            }
        }
    });
    columns
}

pub(super) fn table_of(scan: &TableScan) -> Option<usize> {
    match Relation::of(scan)?.source {
        Source::Table(table) => Some(table),
        Source::Cube(_) => None,
    }
}

pub(super) fn tables_in(plan: &LogicalPlan) -> Tables {
    let mut tables = Tables::new();
    each_step(plan, |node| tables.extend(if let LogicalPlan::TableScan(scan) = node { table_of(scan) } else { None }));
    tables
}
