//! Types and simplifies every expression of a statement's plan, just as a lone expression is.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{merge_schema, split_binary, split_conjunction};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, Filter, GroupingSet, LogicalPlan, LogicalPlanBuilder, Operator, lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::language::{OPTIONS, changing_function};
use super::simplify::Simplifier;
use crate::{Error, Result};

pub(crate) const MAX_GROUPINGS: usize = 4096;
pub(crate) const MAX_SUBTOTAL_COLUMNS: usize = 63;

/// `literals` are the values of the variables `@0` and so on.
pub(crate) fn type_plan(plan: LogicalPlan, literals: &[ScalarValue]) -> Result<LogicalPlan> {
    let plan = ResolveGroupingFunction::new().analyze(plan.resolve_lambda_variables()?.data, &OPTIONS)?;
    // All steps share one, so that `now()` is one moment.
    let clock = Simplifier::new(&Arc::new(DFSchema::empty()));
    Ok(plan.transform_up_with_subqueries(|step| type_step(step, &clock, literals).map(Transformed::yes))?.data)
}

/// An expression that reads no column, worked out.
pub(crate) fn constant(expr: Expr, literals: &[ScalarValue]) -> Result<Expr> {
    // Series of timestamps are made in nanoseconds.
    Ok(match typed(expr, &Simplifier::new(&Arc::new(DFSchema::empty())), literals)? {
        Expr::Literal(ScalarValue::TimestampMicrosecond(micros, zone), _) => {
            let nanoseconds =
                arrow::datatypes::DataType::Timestamp(arrow::datatypes::TimeUnit::Nanosecond, zone.clone());
            lit(ScalarValue::TimestampMicrosecond(micros, zone).cast_to(&nanoseconds)?)
        }
        other => other,
    })
}

pub(crate) fn variable<'a>(name: &[String], literals: &'a [ScalarValue]) -> Option<&'a ScalarValue> {
    literals.get(name.first()?.strip_prefix('@')?.parse::<usize>().ok()?)
}

/// The name of a function in a plan whose value depends on more than its arguments.
pub(crate) fn changing_function_in(plan: &LogicalPlan) -> Option<String> {
    let mut found = None;
    each_expression(plan, |expr| found = found.take().or_else(|| changing_function(expr)));
    found
}

/// Visits the steps of a plan and of its subqueries.
pub(crate) fn each_step(plan: &LogicalPlan, mut visit: impl FnMut(&LogicalPlan)) {
    let _ = plan.apply_with_subqueries(|step| {
        visit(step);
        Ok(TreeNodeRecursion::Continue)
    });
}

/// Visits the whole expressions of those steps.
pub(crate) fn each_expression(plan: &LogicalPlan, mut visit: impl FnMut(&Expr)) {
    each_step(plan, |step| {
        let _ = step.apply_expressions(|expr| {
            visit(expr);
            Ok(TreeNodeRecursion::Continue)
        });
    });
}

/// The sets that `GROUP BY` stands for.
pub(crate) fn grouping_sets(keys: &[Expr]) -> Result<Vec<Vec<Expr>>> {
    let [Expr::GroupingSet(written)] = keys else { return Ok(vec![keys.to_vec()]) };
    if written.distinct_expr().len() > MAX_SUBTOTAL_COLUMNS {
        return Err(Error::Query(format!("grouping sets may cover at most {MAX_SUBTOTAL_COLUMNS} columns")));
    }
    Ok(match written {
        GroupingSet::Rollup(keys) => (0..=keys.len()).rev().map(|len| keys[..len].to_vec()).collect(),
        GroupingSet::Cube(keys) if keys.len() <= MAX_GROUPINGS.ilog2() as usize => {
            let set = |lacks: usize| keys.iter().zip(0..).filter(move |(_, at)| lacks >> at & 1 == 0);
            (0..1 << keys.len()).map(|lacks| set(lacks).map(|(key, _)| key.clone()).collect()).collect()
        }
        GroupingSet::GroupingSets(sets) if sets.len() <= MAX_GROUPINGS => sets.clone(),
        _ => return Err(too_many_groupings()),
    })
}

pub(crate) fn too_many_groupings() -> Error {
    Error::Query("a query may have at most 4,096 groupings".into())
}

fn type_step(step: LogicalPlan, clock: &Simplifier, literals: &[ScalarValue]) -> DataFusionResult<LogicalPlan> {
    let mut schema = merge_schema(&step.inputs());
    if let LogicalPlan::TableScan(scan) = &step {
        schema = DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?;
    }
    let (schema, names) = (Arc::new(schema), NamePreserver::new(&step));
    let simplifier = clock.over(&schema);
    let named = |expr: Expr| Ok(names.save(&expr).restore(typed(expr, &simplifier, literals)?));
    let all = |exprs: Vec<Expr>| exprs.into_iter().map(named).collect::<DataFusionResult<Vec<_>>>();
    let step = match step {
        LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, .. }) => {
            let keys = match &group_expr[..] {
                [Expr::GroupingSet(_)] => {
                    let sets = grouping_sets(&group_expr)?.into_iter().map(all).collect::<DataFusionResult<_>>()?;
                    vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets))]
                }
                _ => all(group_expr)?,
            };
            return Aggregate::try_new(input, keys, all(aggr_expr)?).map(LogicalPlan::Aggregate);
        }
        LogicalPlan::Filter(Filter { predicate, input, .. }) => {
            let predicate = named(predicate.cast_to(&arrow::datatypes::DataType::Boolean, &schema)?)?;
            let predicate = if let LogicalPlan::Join(_) = *input { with_common_terms(predicate) } else { predicate };
            return Filter::try_new(predicate, input).map(LogicalPlan::Filter);
        }
        other => other.map_expressions(|expr| named(expr).map(Transformed::yes))?.data,
    };
    match TypeCoercionRewriter::new(&schema).coerce_plan(step)? {
        // It keeps the types that it first saw, and its timestamps are now in microseconds.
        LogicalPlan::Values(rows) if rows.schema.fields().iter().any(|it| it.data_type().is_temporal()) => {
            LogicalPlanBuilder::values(rows.values)?.build()
        }
        // Its numbers may just have been given casts, and must be literals.
        limit @ LogicalPlan::Limit(_) => Ok(limit.map_expressions(|expr| named(expr).map(Transformed::yes))?.data),
        other => other.recompute_schema(),
    }
}

fn typed(expr: Expr, simplifier: &Simplifier, literals: &[ScalarValue]) -> DataFusionResult<Expr> {
    let typed = expr.transform_up(|expr| match expr {
        Expr::ScalarVariable(_, name) if let Some(value) = variable(&name, literals) => {
            Ok(Transformed::yes(lit(value.clone())))
        }
        other => simplifier.node(other).map(Transformed::yes),
    });
    Ok(typed?.data)
}

/// Adds to a filter the terms that every side of one of its `OR`s has. If one is a join's key, it is seen to be.
fn with_common_terms(filter: Expr) -> Expr {
    let mut common = Vec::new();
    for term in split_conjunction(&filter) {
        if let [first, others @ ..] = &split_binary(term, Operator::Or)[..]
            && !others.is_empty()
        {
            let is_common =
                |it: &&Expr| !it.is_volatile() && others.iter().all(|or| split_conjunction(or).contains(it));
            common.extend(split_conjunction(first).into_iter().filter(is_common).cloned());
        }
    }
    common.into_iter().fold(filter, Expr::and)
}
