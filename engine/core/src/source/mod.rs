//! Files and providers in, Arrow out.
//!
//! A source is read twice: [`infer`] looks at every value to choose a [`Layout`], and [`read`] turns a file into
//! batches of that layout. CSV, JSON Lines and workbooks are first cut into [`Block`]s of text, so one set of rules
//! gives their values a meaning. Parquet, Arrow IPC and providers bring types of their own.
//!
//! Invariant: nothing is silently misread. Input with one reading gets it; input with two is an error that names the
//! place and the setting that decides.

mod block;
mod columnar;
mod convert;
mod date;
mod delimited;
mod evidence;
mod extract;
mod grid;
mod json;
mod layout;
mod number;
mod paths;
mod provider;
mod spelling;
mod standard;
mod stream;
mod text;
mod totals;
mod units;
mod whole;
mod workbook;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use ashlar_dsl::{ModelError, TableDefinition};
use ashlar_kernel::Pool;

use self::block::Block;
use self::evidence::Survey;
use self::paths::{Format, TextFormat};
use self::text::Text;
use self::workbook::Merged;
use crate::names::excerpt;
use crate::{Error, Result};

pub(crate) use self::convert::{conform, exactly, row_number, value_of};
pub(crate) use self::extract::{Extract, Wanted};
pub(crate) use self::json::from_json_rows;
pub(crate) use self::layout::{Finding, Layout};
pub(crate) use self::paths::files;
pub(crate) use self::provider::read_provider;
pub(crate) use self::standard::Convention;
pub(crate) use self::whole::{Form, Grid, grid_of_csv, grid_of_file, read_text, read_whole};

/// The most rows in a batch: enough to take a Parquet row group of DuckDB's 122,880 rows in one piece.
pub(crate) const BATCH_ROWS: usize = 131_072;

/// Column names and types inferred from all of `files`, with the table's `types` applied.
pub(crate) fn infer(table: &TableDefinition, files: &[PathBuf], pool: &Pool) -> Result<Layout> {
    let survey_of = |file: &Path| match Format::of(file)? {
        Format::Columnar(format) => Survey::of_schema(&*columnar::schema(format, file)?),
        Format::Text(format) => {
            let surveys = scan(table, format, file, ALL_COLUMNS, pool, |block| {
                units::refuse_units(table, block)?;
                Ok(Survey::of_block(table, block))
            })?;
            Ok(surveys.into_iter().collect())
        }
    };
    let surveys = pool.map_each(files, |file| survey_of(file).map_err(|error| error.within(file.display())))?;
    let survey: Survey = surveys.into_iter().collect();
    match (survey.is_empty(), files.first()) {
        (true, _) if !table.types.is_empty() => Ok(Layout::declared(table)),
        (true, Some(file)) => Err(data("it is empty, and no `types` name the columns").within(file.display())),
        _ => Layout::of_survey(table, &survey),
    }
}

/// Reads a file as batches of `layout`, calls `each` on them in parallel, and returns the results in file order.
///
/// The file need not be one that the layout was inferred from: every name and value is checked. Errors name the
/// file, those of `each` too.
pub(crate) fn read<T: Send>(
    table: &TableDefinition,
    layout: &Layout,
    file: &Path,
    pool: &Pool,
    each: impl Fn(RecordBatch) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let results = Format::of(file).and_then(|format| match format {
        Format::Columnar(format) => {
            columnar::scan(format, file, None, pool, |batch, rows_before| each(layout.conform_at(batch, rows_before)?))
        }
        Format::Text(format) => {
            let results: Vec<Vec<T>> = scan(table, format, file, ALL_COLUMNS, pool, |block| {
                slices(&layout.parse(block)?, BATCH_ROWS).map(&each).collect()
            })?;
            Ok(results.into_iter().flatten().collect())
        }
    });
    results.map_err(|error| error.within(file.display()))
}

/// Visits the blocks of a file in parallel, and returns the results in file order.
fn scan<T: Send>(
    table: &TableDefinition,
    format: TextFormat,
    file: &Path,
    needed: Needed,
    pool: &Pool,
    visit: impl Fn(&Block) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    format.scan(table, file, needed, pool, &|block| {
        totals::refuse_totals(table, block, |sum| {
            format.scan(table, file, ALL_COLUMNS, pool, &|block| Ok(sum(block)))
        })?;
        visit(block)
    })
}

impl TextFormat {
    fn scan<T: Send>(
        self,
        table: &TableDefinition,
        file: &Path,
        needed: Needed,
        pool: &Pool,
        visit: Visit<T>,
    ) -> Result<Vec<T>> {
        match self {
            Self::Csv | Self::Tsv => delimited::scan(table, self, Text::open(table, file)?, needed, pool, visit),
            Self::JsonLines => json::scan(table, file, pool, visit),
            Self::Workbook => Ok(vec![workbook::scan(table, file, Merged::Once, visit)?]),
        }
    }
}

/// The columns that each block must have. The first and the last have all, to show a row of units or totals.
type Needed<'a> = &'a (dyn Fn(&str) -> bool + Sync);
const ALL_COLUMNS: Needed = &|_| true;

/// What a scan does with each block.
type Visit<'a, T> = &'a (dyn Fn(&Block) -> Result<T> + Sync);

/// A batch in pieces of at most `rows` rows, none of them empty.
pub(crate) fn slices(batch: &RecordBatch, rows: usize) -> impl Iterator<Item = RecordBatch> + use<> {
    let batch = batch.clone();
    (0..batch.num_rows()).step_by(rows).map(move |first| batch.slice(first, rows.min(batch.num_rows() - first)))
}

/// Calls a decoder of a binary format. They index by what the file says, so damage can make them panic.
fn decode<T, E: Display>(format: &str, decoder: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(decoder)) {
        Ok(decoded) => decoded.map_err(|error| data(format!("it can't be read as {format}: {error}"))),
        Err(_) => Err(data(format!("it can't be read as {format}: it is damaged"))),
    }
}

fn data(message: impl Display) -> Error {
    Error::Data(message.to_string())
}

fn bad_setting(table: &TableDefinition, setting: &str, message: impl Into<String>) -> Error {
    ModelError::new(&["tables", &table.name, setting], message).into()
}

/// Names as a message lists them.
fn listed(names: impl IntoIterator<Item = impl Display>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
