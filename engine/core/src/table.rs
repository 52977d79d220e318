//! A table for an engine to load.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use ashlar_dsl::{ColumnType, TableDefinition, same_name};
use datafusion::catalog::TableProvider;

use crate::expr::Language;
use crate::source::{Extract, Layout, Wanted};
use crate::store::TableSchema;
use crate::types::{column_type, type_name};
use crate::{Error, Result};

/// A table: where its rows come from, and how to read them. Each step matches a key of the model file.
#[derive(Debug, Clone)]
#[must_use]
pub struct Table {
    pub(crate) definition: TableDefinition,
    pub(crate) rows: Rows,
}

/// The rows that a table starts with.
#[derive(Debug, Clone)]
pub(crate) enum Rows {
    /// Those of the definition's source, if it has one.
    Source,
    Batches(Vec<RecordBatch>),
    Provider(Arc<dyn TableProvider>),
    /// Those of the source, with just the wanted columns if that saves work.
    Narrowed(Wanted),
    Extract(Extract),
}

impl Table {
    /// A table without rows, whose columns are given by [`Table::with_type`].
    pub fn new(name: impl Into<String>) -> Self {
        let mut definition = TableDefinition::default();
        definition.name = name.into();
        Self { definition, rows: Rows::Source }
    }

    /// A table of the rows in a file, a folder or a glob.
    pub fn from_source(name: impl Into<String>, source: impl Into<PathBuf>) -> Self {
        Self::new(name).edit(|table| table.source = Some(source.into()))
    }

    /// A table of these rows. The first batch gives the columns.
    pub fn from_batches(name: impl Into<String>, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        Self { rows: Rows::Batches(batches.into_iter().collect()), ..Self::new(name) }
    }

    /// A table of the rows that a DataFusion provider has when the engine opens.
    pub fn from_provider(name: impl Into<String>, provider: Arc<dyn TableProvider>) -> Self {
        Self { rows: Rows::Provider(provider), ..Self::new(name) }
    }

    /// Declares these columns unique together, and never null. A table needs a key to be joined.
    pub fn with_key(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.edit(|table| table.key = columns.into_iter().map(Into::into).collect())
    }

    /// Names the date or timestamp column that a purge goes by.
    pub fn with_time(self, column: impl Into<String>) -> Self {
        self.edit(|table| table.time = Some(column.into()))
    }

    /// Adds a column that the engine fills with the time of each row's commit. It never goes back.
    pub fn with_stamp(self, column: impl Into<String>) -> Self {
        self.edit(|table| table.stamp = Some(column.into()))
    }

    /// Gives a column its type, in place of the one that would be inferred.
    pub fn with_type(mut self, column: impl Into<String>, column_type: ColumnType) -> Self {
        self.definition.types.insert(column.into(), column_type);
        self
    }

    /// Adds a column, computed from the columns before it.
    pub fn with_column(mut self, name: impl Into<String>, expression: impl Into<String>) -> Self {
        self.definition.columns.insert(name.into(), expression.into());
        self
    }

    /// Adds spellings of null, for columns that would not be text without them.
    pub fn with_nulls(self, markers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.edit(|table| table.nulls.extend(markers.into_iter().map(Into::into)))
    }

    /// Picks the sheet of a workbook.
    pub fn with_sheet(self, sheet: impl Into<String>) -> Self {
        self.edit(|table| table.sheet = Some(sheet.into()))
    }

    /// Says whether `03/04/2026` has the day first.
    pub fn with_day_first(self, day_first: bool) -> Self {
        self.edit(|table| table.day_first = Some(day_first))
    }

    /// Says whether the comma in `1,234` is a decimal point.
    pub fn with_decimal_comma(self, decimal_comma: bool) -> Self {
        self.edit(|table| table.decimal_comma = Some(decimal_comma))
    }

    /// Says which line is the header, counting from 1. With 0, there is none.
    pub fn with_header_line(self, line: usize) -> Self {
        self.edit(|table| table.header_line = Some(line))
    }

    /// Leaves out rows just under the header, such as a row of units.
    pub fn with_skip_first(self, rows: usize) -> Self {
        self.edit(|table| table.skip_first = Some(rows))
    }

    /// Leaves out rows at the end of each file, such as a row of totals.
    pub fn with_skip_last(self, rows: usize) -> Self {
        self.edit(|table| table.skip_last = Some(rows))
    }

    /// Says what separates the cells of a line.
    pub fn with_separator(self, separator: char) -> Self {
        self.edit(|table| table.separator = Some(separator))
    }

    /// Says whether `"` quotes a cell, rather than being ordinary text.
    pub fn with_quotes(self, quotes: bool) -> Self {
        self.edit(|table| table.quotes = Some(quotes))
    }

    /// Names the text encoding, such as `windows-1252`.
    pub fn with_encoding(self, encoding: impl Into<String>) -> Self {
        self.edit(|table| table.encoding = Some(encoding.into()))
    }

    /// Adds columns, each with the type that its Arrow type is a form of.
    pub(crate) fn with_columns<'a>(mut self, columns: impl IntoIterator<Item = (&'a str, DataType)>) -> Result<Self> {
        for (column, data_type) in columns {
            if self.definition.types.keys().any(|other| same_name(other, column)) {
                return Err(Error::Query(format!("two columns are called `{column}`; rename one with `as`")));
            }
            let unfit = || Error::Query(format!("`{column}` is a {}, which no column can hold", type_name(&data_type)));
            self = self.with_type(column, column_type(&data_type).ok_or_else(unfit)?);
        }
        Ok(self)
    }

    /// Binds a table that the engine makes for itself, and that has only the columns whose types are given.
    pub(crate) fn into_schema(self, language: &Language) -> Result<Arc<TableSchema>> {
        let layout = Layout::declared(&self.definition);
        TableSchema::bind(self.definition, layout, language).map(Arc::new)
    }

    fn edit(mut self, change: impl FnOnce(&mut TableDefinition)) -> Self {
        change(&mut self.definition);
        self
    }
}
