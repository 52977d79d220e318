//! Keeps SQL's meaning where DataFusion's way of turning a subquery into a join would lose it.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::{Case, Expr, Filter, LogicalPlan, LogicalPlanBuilder, Operator, SkipType, exists, lit};

use crate::Error;

/// A subquery is copied for its nulls, so nesting would triple a plan again and again.
const MAX_COPIED_STEPS: usize = 2_000;

/// Whether a step would see the rows of every outer row at once, were the condition beneath it made a join's.
pub(super) fn spans_rows(step: &LogicalPlan) -> bool {
    match step {
        LogicalPlan::Limit(limit) => !matches!(limit.get_skip_type(), Ok(SkipType::Literal(0))),
        other => matches!(other, LogicalPlan::Window(_)),
    }
}

/// Makes `IN (subquery)` null where SQL says so, unless the filter keeps the same rows if it is false there.
pub(super) fn with_unknowns(filter: Filter) -> Result<LogicalPlan> {
    if !filter.predicate.exists(|it| Ok(matches!(it, Expr::InSubquery(_))))? {
        return Ok(LogicalPlan::Filter(filter));
    }
    Filter::try_new(condition(filter.predicate, true)?.data, filter.input).map(LogicalPlan::Filter)
}

/// `expr` lies under nothing but `AND` and `OR`, and under `AND` alone if it `is_term`.
fn condition(expr: Expr, is_term: bool) -> Result<Transformed<Expr>> {
    match &expr {
        Expr::BinaryExpr(both) if matches!(both.op, Operator::And | Operator::Or) => {
            let is_term = is_term && both.op == Operator::And;
            expr.map_children(|side| condition(side, is_term))
        }
        Expr::InSubquery(test) if !test.negated => Ok(Transformed::no(expr)),
        // This becomes a join on one key, which minds nulls.
        Expr::InSubquery(test)
            if is_term && test.expr.any_column_refs() && test.subquery.outer_ref_columns.is_empty() =>
        {
            Ok(Transformed::no(expr))
        }
        _ => expr.transform_up(|expr| match expr {
            Expr::InSubquery(test) => three_valued(test).map(Transformed::yes),
            other => Ok(Transformed::no(other)),
        }),
    }
}

fn three_valued(test: InSubquery) -> Result<Expr> {
    let (rows, negated, mut steps) = (test.subquery.subquery.clone(), test.negated, 0);
    rows.apply_with_subqueries(|_| {
        steps += 1;
        Ok(TreeNodeRecursion::Continue)
    })?;
    if steps > MAX_COPIED_STEPS {
        return Err(
            Error::Query("the subquery of a `NOT IN` may have at most 2,000 steps; use `NOT EXISTS`".into()).into()
        );
    }
    let any = |rows: LogicalPlanBuilder| -> Result<Expr> { Ok(exists(Arc::new(rows.limit(0, Some(1))?.build()?))) };
    let value = Expr::Column(Column::from(rows.schema().qualified_field(0)));
    let rows = LogicalPlanBuilder::new_from_arc(rows);
    let is_unknown = any(rows.clone().filter(value.is_null())?)?.or(test.expr.clone().is_null().and(any(rows)?));
    let is_found = Expr::InSubquery(InSubquery { negated: false, ..test });
    let cases = vec![
        (Box::new(is_found), Box::new(lit(!negated))),
        (Box::new(is_unknown), Box::new(lit(ScalarValue::Boolean(None)))),
    ];
    Ok(Expr::Case(Case::new(None, cases, Some(Box::new(lit(negated))))))
}
