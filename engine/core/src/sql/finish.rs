//! Finishes a statement that only picks, orders and cuts the rows of one grouping.
//!
//! Most do. Planning operators for them would take longer than a small query, and would spell out every text.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::kernels::cmp;
use arrow::compute::{SortColumn, SortOptions, filter_record_batch, lexsort_to_indices, sort_limit, take_record_batch};
use arrow::datatypes::SchemaRef;
use ashlar_kernel::{Budget, PAGE_ROWS};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, SkipType, SortExpr};

use super::relation::provider;
use super::rows::Rows;
use super::{Reading, operators};
use crate::expr::Scalar;
use crate::store::is_about_rows;
use crate::{Result, batch};

/// The rows of what is left of a statement. Their types are the plan's, or forms of those.
pub(super) fn rows_of(plan: LogicalPlan, reading: &Arc<Reading>) -> Result<Vec<RecordBatch>> {
    match directly(&plan, None, &reading.budget) {
        Ok(Some(batches)) => Ok(batches),
        Err(error) if !is_about_rows(&error) => Err(error),
        // The optimiser may find that the part that failed isn't needed.
        _ => operators::collect(plan, reading),
    }
}

/// The same, of which only the first `wanted` need be there. `None` if it takes DataFusion's operators.
fn directly(plan: &LogicalPlan, wanted: Option<usize>, budget: &Budget) -> Result<Option<Vec<RecordBatch>>> {
    let each = |input, step: &dyn Fn(&RecordBatch) -> Result<RecordBatch>, wanted| {
        let batches = directly(input, wanted, budget)?;
        budget.check()?;
        batches.map(|batches| batches.iter().map(step).collect()).transpose()
    };
    match plan {
        LogicalPlan::TableScan(scan) if scan.projection.is_none() => {
            Ok(provider::<Rows>(scan).map(|rows| rows.batches.clone()))
        }
        _ if has_subquery(plan) => Ok(None),
        // Operators take the rows in pieces, which leaves room to copy a long constant for each.
        LogicalPlan::Projection(step) if step.expr.iter().any(|it| crate::expr::widest_constant(it) > 256) => Ok(None),
        LogicalPlan::SubqueryAlias(alias) => directly(&alias.input, wanted, budget),
        LogicalPlan::Projection(step) => {
            let project = |batch: &RecordBatch| {
                let columns =
                    step.expr.iter().map(|it| evaluate(it, &step.input, batch)).collect::<Result<Vec<_>>>()?;
                batch::named(step.schema.fields().iter().map(|it| it.name()), &columns, batch.num_rows())
            };
            each(&step.input, &project, wanted)
        }
        LogicalPlan::Filter(step) => {
            let keep = |batch: &RecordBatch| {
                Ok(filter_record_batch(batch, evaluate(&step.predicate, &step.input, batch)?.as_boolean())?)
            };
            each(&step.input, &keep, None)
        }
        LogicalPlan::Limit(step) => {
            let (SkipType::Literal(skip), FetchType::Literal(fetch)) = (step.get_skip_type()?, step.get_fetch_type()?)
            else {
                return Ok(None);
            };
            let Some(batches) = directly(&step.input, fetch.map(|it| it.saturating_add(skip)), budget)? else {
                return Ok(None);
            };
            let cut = |(skip, fetch): &mut (usize, usize), batch: RecordBatch| {
                let first = batch.num_rows().min(*skip);
                let len = (batch.num_rows() - first).min(*fetch);
                (*skip, *fetch) = (*skip - first, *fetch - len);
                Some(batch.slice(first, len))
            };
            Ok(Some(batches.into_iter().scan((skip, fetch.unwrap_or(usize::MAX)), cut).collect()))
        }
        LogicalPlan::Sort(step) if step.fetch.is_none() => {
            let Some(batches) = directly(&step.input, None, budget)? else { return Ok(None) };
            // A sort can't be stopped, so it is done here only if it is short, or just a selection of the best.
            let is_selection = wanted.is_some_and(|wanted| wanted <= PAGE_ROWS);
            if !is_selection && batches.iter().map(RecordBatch::num_rows).sum::<usize>() > PAGE_ROWS {
                return Ok(None);
            }
            let mut batch = united(&batches, step.input.schema().inner(), budget)?;
            let key = |key: &SortExpr, batch: &RecordBatch| {
                let options = Some(SortOptions { descending: !key.asc, nulls_first: key.nulls_first });
                Ok(SortColumn { values: evaluate(&key.expr, &step.input, batch)?, options })
            };
            if let (Some(wanted @ 1..), Some(first), true) = (wanted, step.expr.first(), batch.num_rows() > PAGE_ROWS) {
                batch = contenders(&batch, &key(first, &batch)?, wanted)?;
            }
            let keys = step.expr.iter().map(|it| key(it, &batch)).collect::<Result<Vec<_>>>()?;
            Ok(Some(vec![take_record_batch(&batch, &lexsort_to_indices(&keys, wanted)?)?]))
        }
        _ => Ok(None),
    }
}

/// Drops the rows that are worse by `key` than `wanted` rows of the first page. A comparison with null drops none.
fn contenders(batch: &RecordBatch, key: &SortColumn, wanted: usize) -> Result<RecordBatch> {
    if !key.values.data_type().is_numeric() {
        return Ok(batch.clone());
    }
    let bar = arrow::array::Scalar::new(
        sort_limit(&key.values.slice(0, PAGE_ROWS), key.options, Some(wanted))?.slice(wanted - 1, 1),
    );
    let compare = if key.options.is_some_and(|it| it.descending) { cmp::lt } else { cmp::gt };
    let (is_worse, known) = compare(&key.values, &bar)?.into_parts();
    let is_worse = known.map_or_else(|| is_worse.clone(), |known| &is_worse & known.inner());
    Ok(filter_record_batch(batch, &BooleanArray::new(!&is_worse, None))?)
}

/// One batch. Several are cast to the types of `schema` first, since each may hold its text another way.
pub(super) fn united(batches: &[RecordBatch], schema: &SchemaRef, budget: &Budget) -> Result<RecordBatch> {
    if let [only] = batches {
        return Ok(only.clone());
    }
    let _copy = budget.reserve(2 * batch::bytes(batches))?;
    let cast = batches.iter().map(|it| batch::retyped(it, schema));
    Ok(arrow::compute::concat_batches(schema, &cast.collect::<Result<Vec<_>>>()?)?)
}

/// An expression's value for each row of `batch`, which came from `input`.
fn evaluate(expr: &Expr, input: &LogicalPlan, batch: &RecordBatch) -> Result<ArrayRef> {
    let schema = input.schema();
    match expr {
        Expr::Alias(alias) => evaluate(&alias.expr, input, batch),
        Expr::Column(column) => Ok(batch.column(schema.index_of_column(column)?).clone()),
        _ => {
            let scalar = Scalar::new(expr.clone(), schema, &(0..batch.num_columns()).collect::<Vec<_>>())?;
            let inputs = scalar.inputs.iter().map(|&at| batch::plain(batch.column(at), schema.field(at).data_type()));
            scalar.evaluate(inputs.collect::<Result<_>>()?, batch.num_rows())
        }
    }
}

fn has_subquery(plan: &LogicalPlan) -> bool {
    matches!(plan.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop)), Ok(TreeNodeRecursion::Stop))
}
