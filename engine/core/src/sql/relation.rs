//! A table or a cube as a statement names it: its columns, and no rows until it is bound to a snapshot.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{self, TableProvider};
use datafusion::common::internal_err;
use datafusion::datasource::DefaultTableSource;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::Session;
use crate::cube::{Attribute, CubeModel};
use crate::store::{Snapshot, TableSchema};

/// The schema of the tables, and that of the cubes.
pub(super) const PUBLIC: &str = "public";
pub(super) const CUBES: &str = "cubes";

/// A place among the model's tables, or its cubes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Table(usize),
    Cube(usize),
}

impl Source {
    pub(super) fn cube(self, snapshot: &Snapshot) -> Option<&CubeModel> {
        if let Self::Cube(cube) = self { Some(&snapshot.catalog.cubes[cube]) } else { None }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Relation {
    pub source: Source,
    /// In lower case.
    schema: SchemaRef,
    /// For each column, its name as the model spells it and what it stands for.
    pub(super) columns: Vec<(String, Attribute)>,
    /// In a user's own context, the session that put it there.
    pub(super) session: Option<Arc<Session>>,
}

impl Relation {
    pub(super) fn of_table(place: usize, table: &TableSchema) -> Self {
        let columns = table.columns.fields().iter().enumerate();
        Self::new(
            Source::Table(place),
            columns.map(|(column, it)| {
                (it.name().clone(), Attribute::Column { source: 0, column }, it.data_type().clone())
            }),
        )
    }

    pub(super) fn of_cube(place: usize, cube: &CubeModel) -> Self {
        let typed = |(name, attribute)| (name, attribute, cube.field(attribute).data_type().clone());
        Self::new(Source::Cube(place), cube.named_attributes().map(typed))
    }

    fn new(source: Source, columns: impl Iterator<Item = (String, Attribute, DataType)>) -> Self {
        let (fields, columns): (Vec<_>, _) =
            columns.map(|(name, it, data_type)| (Field::new(name.to_lowercase(), data_type, true), (name, it))).unzip();
        Self { source, schema: Arc::new(Schema::new(fields)), columns, session: None }
    }

    /// What a scan reads, unless that is a table function or rows in memory.
    pub fn of(scan: &TableScan) -> Option<&Self> {
        provider(scan)
    }

    /// How the model spells a column.
    pub(super) fn spelling(&self, name: &str) -> Option<&String> {
        self.column(name).map(|(spelling, _)| spelling)
    }

    /// What a column stands for.
    pub(super) fn attribute(&self, name: &str) -> Option<Attribute> {
        self.column(name).map(|&(_, attribute)| attribute)
    }

    fn column(&self, name: &str) -> Option<&(String, Attribute)> {
        self.columns.get(self.schema.fields().find(name)?.0)
    }
}

/// The provider that a scan reads, if it is a `T`.
pub(super) fn provider<T: TableProvider>(scan: &TableScan) -> Option<&T> {
    scan.source.downcast_ref::<DefaultTableSource>()?.table_provider.downcast_ref()
}

#[async_trait]
impl TableProvider for Relation {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn catalog::Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        internal_err!("a cube can be read only through the context that it was registered in")
    }
}
