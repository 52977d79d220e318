//! Rows in memory, which stand in a plan for the step that made them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat;
use arrow::datatypes::{Field, Schema, SchemaRef};
use ashlar_kernel::PAGE_ROWS;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Column, DFSchemaRef};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::pages::Pages;
use crate::source::slices;
use crate::{Result, batch};

#[derive(Debug)]
pub(super) struct Rows {
    schema: SchemaRef,
    /// Their columns are cast to the schema's types only when they are read, so text may still be a dictionary.
    pub batches: Vec<RecordBatch>,
}

/// A plan with just this schema, qualifiers included, that yields `batches`.
pub(crate) fn in_memory(schema: &DFSchemaRef, batches: Vec<RecordBatch>) -> Result<LogicalPlan> {
    named("rows", schema, batches)
}

/// The same, under a name that plans show.
pub(super) fn named(name: &str, schema: &DFSchemaRef, batches: Vec<RecordBatch>) -> Result<LogicalPlan> {
    stand_in(name, schema, |schema| Arc::new(Rows { schema, batches }))
}

/// A plan with just this schema, that reads a provider. That gets columns whose names can't clash.
pub(super) fn stand_in(
    name: &str,
    schema: &DFSchemaRef,
    provider: impl FnOnce(SchemaRef) -> Arc<dyn TableProvider>,
) -> Result<LogicalPlan> {
    let numbered = schema.fields().iter().zip(1..).map(|(it, number)| Field::clone(it).with_name(format!("#{number}")));
    let source = provider_as_source(provider(Arc::new(Schema::new(numbered.collect::<Vec<_>>()))));
    let scan = LogicalPlanBuilder::scan(datafusion::common::TableReference::bare(name), source, None)?.build()?;
    let rename = |(own, (qualifier, field)): (Column, (Option<&_>, &Arc<Field>))| {
        Expr::Column(own).alias_qualified(qualifier.cloned(), field.name())
    };
    let columns = scan.schema().columns().into_iter().zip(schema.iter()).map(rename).collect();
    Ok(LogicalPlan::Projection(Projection::try_new(columns, Arc::new(scan))?))
}

#[async_trait]
impl TableProvider for Rows {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let schema = Arc::new(self.schema.project(&columns)?);
        let pages: Vec<_> = self.batches.iter().flat_map(|batch| slices(batch, PAGE_ROWS)).collect();
        let (rows, own) = (pages.iter().map(RecordBatch::num_rows).sum(), schema.clone());
        // An operator would count each slice as the whole of its array, so those are copied.
        let are_slices = pages.len() > 1;
        let apart = move |values: &ArrayRef| match are_slices && values.as_any_dictionary_opt().is_none() {
            true => Ok(concat(&[values, &values.slice(0, 0)])?),
            false => Ok(values.clone()),
        };
        Ok(Pages::plan(
            "AshlarRows",
            schema,
            (pages.len(), session.config().target_partitions()),
            Some(rows),
            move |page| {
                let values =
                    columns.iter().map(|&column| apart(pages[page].column(column))).collect::<Result<Vec<_>>>();
                Box::pin(std::future::ready(values.and_then(|it| batch::typed(&own, &it, pages[page].num_rows()))))
            },
        ))
    }
}
