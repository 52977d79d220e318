//! Parquet and Arrow IPC files, which state their own types.
//!
//! Each thread holds one batch at a time, however large the file.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use arrow::ipc::reader::{FileReader, StreamReader};
use ashlar_dsl::ColumnType;
use ashlar_kernel::Pool;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type as PhysicalType;
use parquet::schema::types::TypePtr;

use super::paths::ColumnarFormat;
use super::{BATCH_ROWS, data, decode, slices, stream};
use crate::Result;
use crate::types::column_type;

const PARQUET: &str = "Parquet";
const IPC: &str = "Arrow IPC";

pub(super) fn schema(format: ColumnarFormat, file: &Path) -> Result<SchemaRef> {
    Ok(match format {
        ColumnarFormat::Parquet => parquet_metadata(file, false)?.schema().clone(),
        ColumnarFormat::Ipc => ipc_reader(file)?.schema(),
    })
}

/// Calls `visit` in parallel with each batch and the number of rows before it, and returns the results in file order.
///
/// If `columns` are listed, a batch has just those, and its text may be [`coded_text`].
pub(super) fn scan<T: Send>(
    format: ColumnarFormat,
    file: &Path,
    columns: Option<&[usize]>,
    pool: &Pool,
    visit: impl Fn(&RecordBatch, usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let visit = |(batch, rows_before): (RecordBatch, usize)| visit(&batch, rows_before);
    let metadata = match format {
        ColumnarFormat::Ipc => {
            return stream::map(pool, batches(IPC, ipc_reader(file)?, 0), |(batch, rows_before)| {
                visit((columns.map(|columns| batch.project(columns)).transpose()?.unwrap_or(batch), rows_before))
            });
        }
        ColumnarFormat::Parquet => parquet_metadata(file, columns.is_some())?,
    };
    let runs = runs(&metadata);
    let mask = columns.map(|columns| ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied()));
    let results = pool.map_each(&runs, |run| {
        // Clones of one handle would share its position.
        let file = File::open(file).map_err(data)?;
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone())
            .with_projection(mask.clone().unwrap_or_else(ProjectionMask::all))
            .with_row_groups(run.groups.clone().collect())
            .with_batch_size(run.rows.len().clamp(1, BATCH_ROWS));
        let batches = batches(PARQUET, decode(PARQUET, || reader.build())?, run.rows.start);
        // A row group is decoded in order, but if there are few, the idle threads can visit its batches.
        if runs.len() < pool.threads() && run.rows.len() > BATCH_ROWS {
            stream::map(pool, batches, visit)
        } else {
            batches.map(|batch| visit(batch?)).collect()
        }
    })?;
    Ok(results.into_iter().flatten().collect())
}

/// Neighbouring row groups that are decoded together.
struct Run {
    groups: Range<usize>,
    rows: Range<usize>,
}

/// The row groups, with small ones joined so that they fill a batch.
fn runs(metadata: &ArrowReaderMetadata) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for (index, group) in metadata.metadata().row_groups().iter().enumerate() {
        let start = runs.last().map_or(0, |run| run.rows.end);
        let end = start.saturating_add(group.num_rows().try_into().unwrap_or(0));
        match runs.last_mut() {
            Some(run) if end - run.rows.start <= BATCH_ROWS => (run.groups.end, run.rows.end) = (index + 1, end),
            _ => runs.push(Run { groups: index..index + 1, rows: start..end }),
        }
    }
    runs
}

/// With `keeps_codes`, text that the file has a dictionary for is decoded as [`coded_text`].
fn parquet_metadata(file: &Path, keeps_codes: bool) -> Result<ArrowReaderMetadata> {
    let file = File::open(file).map_err(data)?;
    decode(PARQUET, || {
        let stated = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?;
        let stored = stated.parquet_schema().root_schema().get_fields();
        let chunks = || stated.metadata().row_groups().iter().flat_map(|group| group.columns());
        let has_dictionaries = |name: &str| {
            chunks()
                .filter(|chunk| chunk.column_path().parts()[0] == name)
                .all(|chunk| chunk.dictionary_page_offset().is_some())
        };
        let fields =
            stated.schema().fields().iter().zip(stored).map(|(field, stored)| match decoded_field(field, stored) {
                text if keeps_codes && *text.data_type() == DataType::Utf8 && has_dictionaries(stored.name()) => {
                    text.with_data_type(coded_text())
                }
                other => other,
            });
        let wanted = Schema::new(fields.collect::<Vec<_>>());
        if wanted.fields() == stated.schema().fields() {
            return Ok(stated);
        }
        ArrowReaderMetadata::try_new(stated.metadata().clone(), ArrowReaderOptions::new().with_schema(Arc::new(wanted)))
    })
}

/// What to decode a column as. Text goes straight to our form of it, which saves a copy. Spark's timestamps go to
/// microseconds, since as nanoseconds they wrap around after the year 2262.
fn decoded_field(field: &Field, stored: &TypePtr) -> Field {
    let data_type = match (stored.is_primitive().then(|| stored.get_physical_type()), column_type(field.data_type())) {
        (Some(PhysicalType::BYTE_ARRAY), Some(ColumnType::Text)) => DataType::Utf8,
        (Some(PhysicalType::INT96), Some(ColumnType::Timestamp)) => DataType::Timestamp(TimeUnit::Microsecond, None),
        _ => return field.clone(),
    };
    field.clone().with_data_type(data_type)
}

pub(super) fn coded_text() -> DataType {
    DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())
}

fn ipc_reader(file: &Path) -> Result<Box<dyn RecordBatchReader + Send>> {
    let mut file = BufReader::new(File::open(file).map_err(data)?);
    Ok(if file.fill_buf().map_err(data)?.starts_with(b"ARROW1") {
        Box::new(decode(IPC, || FileReader::try_new(file, None))?)
    } else {
        Box::new(decode(IPC, || StreamReader::try_new(file, None))?)
    })
}

/// A reader's batches, none too large, each with the number of rows before it.
fn batches(
    format: &'static str,
    mut reader: impl RecordBatchReader + Send,
    mut rows_before: usize,
) -> impl Iterator<Item = Result<(RecordBatch, usize)>> + Send {
    let decoded = std::iter::from_fn(move || decode(format, || reader.next().transpose()).transpose());
    let sliced = decoded.flat_map(|batch| match batch {
        Ok(batch) => slices(&batch, BATCH_ROWS).map(Ok).collect(),
        Err(error) => vec![Err(error)],
    });
    sliced.map(move |batch| {
        let (batch, start) = (batch?, rows_before);
        rows_before += batch.num_rows();
        Ok((batch, start))
    })
}
