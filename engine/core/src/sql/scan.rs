//! Streams the rows of a table, or the facts of a cube, a page at a time. The kernel applies the filters.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::handover::Facts;
use super::pages::Pages;
use super::{Reading, Relation};
use crate::cube::RowScan;
use crate::{Error, Result, batch, runtime};

/// Gives each relation in a plan the rows of the reading that `reading_of` has for it.
pub(super) fn bind(
    plan: LogicalPlan,
    mut reading_of: impl FnMut(&Relation) -> Option<Arc<Reading>>,
) -> DataFusionResult<LogicalPlan> {
    let bound = plan.transform_up_with_subqueries(|step| match step {
        LogicalPlan::TableScan(ref scan)
            if let Some(relation) = Relation::of(scan)
                && let Some(reading) = reading_of(relation) =>
        {
            let source = provider_as_source(Arc::new(Bound { relation: relation.clone(), reading }));
            Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { source, ..scan.clone() })))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(bound?.data)
}

struct Bound {
    relation: Relation,
    reading: Arc<Reading>,
}

impl Bound {
    fn rows(&self, columns: &[usize], filters: &[Expr]) -> Result<RowScan> {
        let view = self.reading.view(self.relation.source)?;
        if !view.cube.parts.is_empty() {
            let name = view.cube.name();
            return Err(Error::Query(format!("the combined cube `{name}` has no facts; group it, with `measure()`")));
        }
        let facts = Facts::of(&self.relation, view.cube);
        let condition = |filter| facts.condition(filter).expect("only filters that the kernel takes are pushed down");
        let conditions = filters.iter().map(condition).collect::<Result<Vec<_>>>()?;
        let attributes: Vec<_> = columns.iter().map(|&column| self.relation.columns[column].1).collect();
        view.row_scan(&attributes, &conditions)
    }
}

#[async_trait]
impl TableProvider for Bound {
    fn schema(&self) -> SchemaRef {
        self.relation.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        let facts = Facts::of(&self.relation, self.reading.view(self.relation.source)?.cube);
        let verdict = |filter: &&Expr| match facts.condition(filter) {
            Some(Ok(_)) => TableProviderFilterPushDown::Exact,
            _ => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(verdict).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema().fields().len()).collect());
        let (schema, scan) = (Arc::new(self.schema().project(&columns)?), self.rows(&columns, filters)?);
        // DataFusion takes a filter that it knows nothing of to keep a fifth of the rows.
        let rows = scan.at_most / if filters.is_empty() { 1 } else { 5 };
        let (shape, is_remote) = ((scan.pages(), session.config().target_partitions()), scan.is_remote());
        let (own, reading) = (schema.clone(), self.reading.clone());
        let read = Arc::new(move |page: usize| -> Result<RecordBatch> {
            let page = scan.read(page, limit, &reading.budget)?;
            reading.rows_scanned.fetch_add(page.rows_scanned, Ordering::Relaxed);
            batch::typed(&own, &page.columns, page.rows)
        });
        Ok(Pages::plan("AshlarScan", schema, shape, Some(rows), move |page| {
            let read = read.clone();
            match is_remote {
                true => Box::pin(runtime::blocking(move || read(page))),
                false => Box::pin(std::future::ready(read(page))),
            }
        }))
    }
}

impl fmt::Debug for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.relation.source.fmt(f)
    }
}
