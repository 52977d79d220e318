//! Makes record batches, also of no columns, and weighs them.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use crate::Result;
use crate::expr::exact_cast;

/// A batch of `rows` rows, with each of `columns` cast to the type of its field.
pub(crate) fn typed(schema: &SchemaRef, columns: &[ArrayRef], rows: usize) -> Result<RecordBatch> {
    let columns = columns.iter().zip(schema.fields()).map(|(values, field)| plain(values, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &options)?)
}

/// The same rows in the types of `schema`. Columns beyond it are dropped.
pub(crate) fn retyped(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    typed(schema, batch.columns(), batch.num_rows())
}

/// A batch of `rows` rows, with the types that `columns` have.
pub(crate) fn named(
    names: impl IntoIterator<Item = impl Into<String>>,
    columns: &[ArrayRef],
    rows: usize,
) -> Result<RecordBatch> {
    let fields = names.into_iter().zip(columns).map(|(name, it)| Field::new(name, it.data_type().clone(), true));
    typed(&Arc::new(Schema::new(fields.collect::<Vec<_>>())), columns, rows)
}

/// Casts. A dictionary is read through its keys, so its other values cost nothing.
pub(crate) fn plain(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    match values.as_any_dictionary_opt().filter(|_| values.data_type() != to) {
        // Such a column, as of `max(null)`, is held as text, and Arrow has no cast back.
        _ if to.is_null() => Ok(new_null_array(to, values.len())),
        Some(coded) => exact_cast(take(coded.values(), coded.keys(), None)?, to),
        None => exact_cast(values.clone(), to),
    }
}

/// The memory of a column's own rows, which may be a slice of a larger array.
pub(crate) fn column_bytes(values: &ArrayRef) -> usize {
    values.to_data().get_slice_memory_size().unwrap_or(values.get_buffer_memory_size())
}

/// The same for whole batches.
pub(crate) fn bytes(batches: &[RecordBatch]) -> usize {
    batches.iter().flat_map(RecordBatch::columns).map(|column| column_bytes(column) + size_of::<ArrayData>()).sum()
}
