//! Works out projections and filters over a few rows in memory, for which planning would take longer than running.

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use ashlar_kernel::PAGE_ROWS;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_expr::create_physical_expr;

use super::relation::provider;
use super::rows::{self, Rows};
use crate::expr::{execution_props, guarded};

/// `None` for any other plan, and for one that fails: the optimiser may find that the failing part isn't needed.
pub(super) fn evaluate(plan: &LogicalPlan) -> Option<Vec<RecordBatch>> {
    let typed = |columns, rows| rows::batch(plan.schema().inner().clone(), columns, rows).ok();
    let retyped = |batch: &RecordBatch| typed(batch.columns().to_vec(), batch.num_rows());
    let compile = |expr: &Expr, input: &LogicalPlan| {
        let compiled = create_physical_expr(expr, input.schema(), &execution_props(), &Default::default()).ok()?;
        Some(move |batch: &RecordBatch| guarded(|| Ok(compiled.evaluate(batch)?.into_array(batch.num_rows())?)).ok())
    };
    match plan {
        LogicalPlan::TableScan(scan) if scan.projection.is_none() => {
            let batches = &provider::<Rows>(scan)?.batches;
            let is_few = batches.iter().map(RecordBatch::num_rows).sum::<usize>() <= PAGE_ROWS;
            is_few.then(|| batches.iter().filter(|batch| batch.num_rows() > 0).map(retyped).collect())?
        }
        LogicalPlan::SubqueryAlias(alias) => evaluate(&alias.input)?.iter().map(retyped).collect(),
        LogicalPlan::Filter(filter) => {
            let (batches, test) = (evaluate(&filter.input)?, compile(&filter.predicate, &filter.input)?);
            batches.iter().map(|batch| filter_record_batch(batch, test(batch)?.as_boolean_opt()?).ok()).collect()
        }
        LogicalPlan::Projection(projection) => {
            let batches = evaluate(&projection.input)?;
            let columns =
                projection.expr.iter().map(|it| compile(it, &projection.input)).collect::<Option<Vec<_>>>()?;
            let project =
                |batch| typed(columns.iter().map(|column| column(batch)).collect::<Option<_>>()?, batch.num_rows());
            batches.iter().map(project).collect()
        }
        _ => None,
    }
}
