//! Keeps SQL's meaning where DataFusion's way of turning a subquery into a join would lose it.

use std::sync::Arc;

use datafusion::common::ExprSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::{
    Aggregate, Case, Expr, Filter, LogicalPlan, LogicalPlanBuilder, Operator, SkipType, exists, lit,
};

use crate::Error;
use crate::expr::{each_step, grouping_sets};

/// A subquery is copied for its nulls, so nesting would triple a plan again and again.
const MAX_COPIED_STEPS: usize = 2_000;

/// Whether a step would see the rows of every outer row at once, were the condition beneath it made a join's.
pub(super) fn spans_rows(step: &LogicalPlan) -> bool {
    match step {
        LogicalPlan::Limit(limit) => !matches!(limit.get_skip_type(), Ok(SkipType::Literal(0))),
        other => matches!(other, LogicalPlan::Window(_)),
    }
}

/// Fails if a step has a correlated subquery that could give a row for an outer row that matches nothing.
///
/// An aggregate without keys has a row even then, which a join doesn't. DataFusion makes up for that only in a scalar
/// subquery without `HAVING`.
pub(super) fn refuse_empty_groups(step: &LogicalPlan) -> Result<()> {
    let check = |expr: &Expr| {
        let (subquery, is_scalar) = match expr {
            Expr::ScalarSubquery(subquery) => (subquery, true),
            Expr::Exists(Exists { subquery, .. })
            | Expr::InSubquery(InSubquery { subquery, .. })
            | Expr::SetComparison(SetComparison { subquery, .. }) => (subquery, false),
            _ => return Ok(TreeNodeRecursion::Continue),
        };
        match subquery.outer_ref_columns.is_empty() || !keeps_empty_group(&subquery.subquery, is_scalar)? {
            true => Ok(TreeNodeRecursion::Continue),
            false => Err(Error::Query(
                "a correlated subquery with a grand total must be a plain value, or have a HAVING that drops an empty group; \
                 compare with `(SELECT count(*) …)` instead"
                    .into(),
            )
            .into()),
        }
    };
    step.apply_expressions(|expr| expr.apply(check)).map(drop)
}

/// Whether a subquery has a total that is tied to the outer row, and that may give a row over no rows.
fn keeps_empty_group(step: &LogicalPlan, is_made_up_for: bool) -> Result<bool> {
    let is_total = |it: &Aggregate| {
        Result::<_>::Ok(
            !it.input.all_out_ref_exprs().is_empty() && grouping_sets(&it.group_expr)?.iter().any(Vec::is_empty),
        )
    };
    match step {
        LogicalPlan::Aggregate(total) if is_total(total)? => Ok(!(is_made_up_for && total.group_expr.is_empty())),
        LogicalPlan::Filter(having)
            if let LogicalPlan::Aggregate(total) = &*having.input
                && is_total(total)? =>
        {
            let values = total.schema.columns().into_iter().rev().zip(total.aggr_expr.iter().rev());
            let is_count = |it: &Expr| matches!(it.clone().unalias(), Expr::AggregateFunction(call) if call.func.name().contains("count") || call.func.name() == "approx_distinct");
            let counts: Vec<_> = values.filter(|(_, it)| is_count(it)).map(|(column, _)| column).collect();
            let over_nothing = having.predicate.clone().transform_up(|expr| {
                let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
                let data_type = total.schema.field_from_column(column)?.data_type();
                let value = if counts.contains(column) {
                    ScalarValue::new_zero(data_type)
                } else {
                    ScalarValue::try_new_null(data_type)
                };
                Ok(Transformed::yes(lit(value?)))
            })?;
            let verdict = crate::expr::constant(over_nothing.data, &[]).ok();
            Ok(!matches!(verdict, Some(Expr::Literal(ScalarValue::Boolean(None | Some(false)), _))))
        }
        _ => step
            .inputs()
            .into_iter()
            .try_fold(false, |found, input| Ok(found || keeps_empty_group(input, is_made_up_for)?)),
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
    each_step(&rows, |_| steps += 1);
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
