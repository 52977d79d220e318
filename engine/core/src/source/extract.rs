//! Some of a file's columns, for a program that knows which it will need.
//!
//! Invariant: they get the types and the values that they would in the whole table. Where that might hang on the other
//! columns, or they or the file's rows are faulty, there is no extract, and reading the whole file gives the verdict. A
//! value of another column that has two meanings, or doesn't fit its type, goes unnoticed.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use ashlar_dsl::TableDefinition;
use ashlar_kernel::Pool;

use super::block::Block;
use super::evidence::Survey;
use super::paths::{ColumnarFormat, Format, TextFormat};
use super::{BATCH_ROWS, Layout, Needed, columnar, data, files, row_number, scan, slices, units};
use crate::{Result, batch};

/// Says by its name whether a column is wanted.
#[derive(Clone)]
pub(crate) struct Wanted(pub Arc<dyn Fn(&str) -> bool + Send + Sync>);

impl fmt::Debug for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Wanted")
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Extract {
    /// Text is parsed in the pass that finds its types, since so few columns can be kept meanwhile.
    Parsed(Vec<RecordBatch>),
    Columnar(ColumnarFormat, PathBuf, Vec<usize>),
}

impl Extract {
    /// The wanted columns of a source that is one file, and their layout.
    pub fn of(table: &TableDefinition, wanted: &Wanted, pool: &Pool) -> Option<(Layout, Self)> {
        let [file] = &files(table).ok()?[..] else { return None };
        match Format::of(file).ok()? {
            Format::Text(format) => Self::of_text(table, format, file, &*wanted.0, pool),
            Format::Columnar(format) => {
                let schema = columnar::schema(format, file).ok()?;
                Survey::of_schema(&schema).ok()?;
                let mut columns: Vec<_> =
                    (0..schema.fields().len()).filter(|&at| wanted.0(schema.field(at).name())).collect();
                // A table has a column, even if only its rows are counted.
                columns.extend(columns.is_empty().then_some(0));
                let layout = Layout::of_arrow(table, &schema.project(&columns).ok()?).ok()?;
                Some((layout, Self::Columnar(format, file.clone(), columns)))
            }
        }
    }

    fn of_text(
        table: &TableDefinition,
        format: TextFormat,
        file: &Path,
        wanted: Needed,
        pool: &Pool,
    ) -> Option<(Layout, Self)> {
        // The text and then the values may each be larger than the file.
        if file.metadata().ok()?.len() > crate::memory::usable_bytes() / 16 {
            return None;
        }
        let blocks = scan(table, format, file, wanted, pool, |block| {
            units::refuse_units(table, block)?;
            let mut columns: Vec<_> = block.columns.iter().filter(|column| wanted(&column.name)).cloned().collect();
            if columns.is_empty() {
                columns.push(block.columns.first().ok_or_else(|| data("it has no columns"))?.clone());
            }
            let block = Block { columns, place: &row_number, ..*block };
            Ok((Survey::of_block(table, &block), (block.columns, block.rows, block.origin)))
        });
        let (surveys, blocks): (Vec<_>, Vec<_>) = blocks.ok()?.into_iter().unzip();
        let survey: Survey = surveys.into_iter().collect();
        // A column that stands in for the wanted ones would lack values, unless it is the same in every block.
        let is_everywhere = |name: &str| blocks.iter().all(|(columns, ..)| columns.iter().any(|it| it.name == name));
        if !survey.columns().all(|(name, _)| wanted(name) || is_everywhere(name)) {
            return None;
        }
        let layout = Layout::of_survey(table, &survey).ok().filter(|_| !survey.has_doubts())?;
        let batches = pool.map_each(blocks, |(columns, rows, origin)| {
            layout.parse(&Block { columns, rows, origin, under_header: false, at_foot: false, place: &row_number })
        });
        Some((layout, Self::Parsed(batches.ok()?)))
    }

    /// Calls `each` in parallel on batches of `layout`, whose text may be a dictionary. Returns the results in file order.
    pub fn read<T: Send>(
        self,
        layout: &Layout,
        pool: &Pool,
        each: impl Fn(RecordBatch) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        match self {
            Self::Parsed(batches) => {
                pool.map_each(batches.into_iter().flat_map(|batch| slices(&batch, BATCH_ROWS)), each)
            }
            Self::Columnar(format, file, columns) => {
                let visit = |batch: &RecordBatch, rows_before| each(conform_but_codes(batch, layout, rows_before)?);
                columnar::scan(format, &file, Some(&columns), pool, visit).map_err(|error| error.within(file.display()))
            }
        }
    }
}

/// Text that comes as codes stays so, which spares spelling it out and hashing it again.
fn conform_but_codes(batch: &RecordBatch, layout: &Layout, rows_before: usize) -> Result<RecordBatch> {
    let is_coded = |&at: &usize| *batch.column(at).data_type() == columnar::coded_text();
    let (coded, others): (Vec<_>, Vec<_>) = (0..batch.num_columns()).partition(is_coded);
    let (schema, mut columns, rows) = layout.conform_at(&batch.project(&others)?, rows_before)?.into_parts();
    coded.into_iter().for_each(|at| columns[at] = batch.column(at).clone());
    batch::named(schema.fields().iter().map(|field| field.name()), &columns, rows)
}
