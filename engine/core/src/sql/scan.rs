//! Streams the rows of a table, or the facts of a cube, a page at a time. The kernel applies the filters.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use ashlar_kernel::{PAGE_ROWS, Predicate};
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
use crate::store::{Part, Stored};
use crate::{Error, Result};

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

/// What is read from one part.
struct PartScan {
    part: Part,
    filter: Predicate,
    columns: Vec<Stored>,
}

impl PartScan {
    fn to_scan(&self) -> ashlar_kernel::Part<'_> {
        ashlar_kernel::Part { filter: self.filter.clone(), ..self.part.to_scan(Vec::new()) }
    }
}

impl Bound {
    fn parts(&self, columns: &[usize], filters: &[Expr]) -> Result<Vec<PartScan>> {
        let view = self.reading.view(self.relation.source)?;
        if !view.cube.parts.is_empty() {
            let name = view.cube.name();
            return Err(Error::Query(format!("the combined cube `{name}` has no facts; group it, with `measure()`")));
        }
        let facts = Facts::of(&self.relation, view.cube);
        let condition = |filter| facts.condition(filter).expect("only filters that the kernel takes are pushed down");
        let conditions = filters.iter().map(condition).collect::<Result<Vec<_>>>()?;
        let of_part = |(part, filter): (Part, Predicate)| {
            let column = |&column: &usize| {
                let stored = view.cube.stored_as(self.relation.columns[column].1);
                Ok(view.fact_columns(&part.segment, &[stored])?.remove(0))
            };
            Ok(PartScan { columns: columns.iter().map(column).collect::<Result<_>>()?, part, filter })
        };
        view.filtered_parts(&conditions)?.into_iter().map(of_part).collect()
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
        let (schema, parts) = (Arc::new(self.schema().project(&columns)?), self.parts(&columns, filters)?);
        let pages_of =
            |(index, part): (usize, &PartScan)| part.to_scan().pages().into_iter().map(move |page| (index, page));
        let pages: Vec<_> = parts.iter().enumerate().flat_map(pages_of).collect();
        // DataFusion takes a filter that it knows nothing of to keep a fifth of the rows.
        let live: usize = parts.iter().map(|it| it.part.live_rows()).sum();
        let rows = live.min(pages.len() * PAGE_ROWS) / if filters.is_empty() { 1 } else { 5 };
        let (shape, reading) = ((pages.len(), session.config().target_partitions()), self.reading.clone());
        let own = schema.clone();
        let read = move |page: usize| -> Result<RecordBatch> {
            let (part, page) = (&parts[pages[page].0], pages[page].1);
            let (mut rows, scanned) = part.to_scan().select_page(page, &reading.budget)?;
            reading.rows_scanned.fetch_add(scanned, Ordering::Relaxed);
            rows.truncate(limit.unwrap_or(usize::MAX));
            super::rows::batch(own.clone(), Stored::take_each(&part.columns, &rows)?, rows.len())
        };
        Ok(Pages::plan("AshlarScan", schema, shape, Some(rows), move |page| Box::pin(std::future::ready(read(page)))))
    }
}

impl fmt::Debug for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.relation.source.fmt(f)
    }
}
