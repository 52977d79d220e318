//! Gives columns the names, order and types of a table, without changing a value.
//!
//! A column of the right type is passed on, and one that Arrow can cast exactly takes one cast. Any other goes by way
//! of its text, since Arrow's casts would round or truncate it. The only losses are the digits of a timestamp beyond
//! the microsecond, and those of a number beyond what a float holds.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray, StringBuilder, new_null_array,
};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Int64Type, SchemaRef, TimeUnit, TimestampMicrosecondType};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use ashlar_dsl::{ColumnType, same_name};

use super::block::{Block, Origin};
use super::spelling::{Misfit, Spelling};
use super::{data, listed};
use crate::Result;
use crate::types::{MICROS_PER_DAY, arrow_type, column_type};

/// A batch as `schema`. Columns are matched by name, in any case and order, and a missing one is null. An unknown one,
/// or a value that doesn't fit, is an error, which calls its row by `place`.
pub(crate) fn conform(batch: &RecordBatch, schema: &SchemaRef, place: &dyn Fn(usize) -> String) -> Result<RecordBatch> {
    Target::strict(schema).conform(batch, place)
}

/// Values as one of Ashlar's types. One that doesn't fit is an error.
pub(crate) fn exactly(values: ArrayRef, to: &DataType) -> Result<ArrayRef> {
    convert(values, to, &Spelling::default(), Origin::Typed).map_err(|fault| match fault {
        Fault::Value(Misfit { cause, .. }) => data(cause),
        Fault::Column(error) => data(error),
    })
}

/// The one value that `text` stands for.
pub(crate) fn value_of(text: &str, to: ColumnType) -> Result<ArrayRef> {
    exactly(Arc::new(StringArray::from(vec![text])), &arrow_type(to))
}

/// `row 1`, for the row at place 0.
pub(crate) fn row_number(row: usize) -> String {
    format!("row {}", row + 1)
}

/// The columns to convert to.
pub(super) struct Target<'a> {
    pub schema: &'a SchemaRef,
    /// For each column. Those left out have the default.
    pub spellings: &'a [Spelling],
}

impl<'a> Target<'a> {
    /// For rows from a program, in which only null is null.
    pub fn strict(schema: &'a SchemaRef) -> Self {
        Self { schema, spellings: &[] }
    }

    pub fn conform(&self, batch: &RecordBatch, place: &dyn Fn(usize) -> String) -> Result<RecordBatch> {
        let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
        self.assemble(names.zip(batch.columns().iter().cloned()), batch.num_rows(), Origin::Typed, place)
    }

    pub fn parse(&self, block: &Block) -> Result<RecordBatch> {
        let columns = block.columns.iter().map(|it| (it.name.as_str(), Arc::new(it.cells.clone()) as ArrayRef));
        self.assemble(columns, block.rows, block.origin, block.place)
    }

    fn assemble<'n>(
        &self,
        columns: impl Iterator<Item = (&'n str, ArrayRef)>,
        rows: usize,
        origin: Origin,
        place: &dyn Fn(usize) -> String,
    ) -> Result<RecordBatch> {
        let fields = self.schema.fields();
        let (mut arrays, default) = (vec![None; fields.len()], Spelling::default());
        for (position, (name, array)) in columns.enumerate() {
            let is_named = |&index: &usize| fields.get(index).is_some_and(|field| same_name(field.name(), name));
            let Some(index) = std::iter::once(position).chain(0..fields.len()).find(is_named) else {
                let known = listed(fields.iter().map(|field| field.name()));
                let error = data(format!("the table has no column `{name}`; its columns are {known}"));
                let first_use = (0..rows).find(|&row| array.is_valid(row));
                return Err(first_use.into_iter().fold(error, |error, row| error.within(place(row))));
            };
            let spelling = self.spellings.get(index).unwrap_or(&default);
            let converted =
                convert(array, fields[index].data_type(), spelling, origin).map_err(|fault| match fault {
                    Fault::Value(Misfit { row, cause }) => data(format!("{}, column `{name}`: {cause}", place(row))),
                    Fault::Column(error) => data(format!("column `{name}`: {error}")),
                })?;
            if arrays[index].replace(converted).is_some() {
                return Err(data(format!("two columns are named `{name}`")));
            }
        }
        let arrays = arrays.into_iter().zip(fields);
        let arrays = arrays.map(|(array, field)| array.unwrap_or_else(|| new_null_array(field.data_type(), rows)));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays.collect(), &options).map_err(data)
    }
}

enum Fault {
    Value(Misfit),
    Column(ArrowError),
}

impl From<ArrowError> for Fault {
    fn from(error: ArrowError) -> Self {
        Self::Column(error)
    }
}

fn convert(array: ArrayRef, target: &DataType, spelling: &Spelling, origin: Origin) -> Result<ArrayRef, Fault> {
    let source = array.data_type();
    let Some(to) = column_type(target).filter(|_| source != target) else { return Ok(array) };
    let unpacked = match source {
        DataType::Null => return Ok(new_null_array(target, array.len())),
        DataType::Dictionary(_, values) => Some(&**values),
        DataType::RunEndEncoded(_, values) => Some(values.data_type()),
        _ => None,
    };
    if let Some(unpacked) = unpacked {
        return convert(cast(&array, unpacked)?, target, spelling, origin);
    }
    // When a quick way fails, the slow one finds the row and the reason.
    let quick = match (source, to) {
        (DataType::Timestamp(..) | DataType::Date32 | DataType::Date64, ColumnType::Timestamp) => timestamps(&array),
        _ if casts_exactly(source, to) => {
            cast_with_options(&array, target, &CastOptions { safe: false, ..CastOptions::default() }).ok()
        }
        _ => None,
    };
    match quick {
        Some(converted) => Ok(converted),
        None => spelling.parse(&text(&array)?, to, origin).map_err(Fault::Value),
    }
}

/// Whether Arrow's cast keeps each value or fails, and never rounds one.
fn casts_exactly(source: &DataType, to: ColumnType) -> bool {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
    match (source, to) {
        (_, ColumnType::Float) => source.is_numeric(),
        (_, ColumnType::Int | ColumnType::Decimal(..)) if source.is_integer() => true,
        (
            Decimal32(_, from) | Decimal64(_, from) | Decimal128(_, from) | Decimal256(_, from),
            ColumnType::Decimal(_, scale),
        ) => i16::from(*from) <= i16::from(scale),
        _ => false,
    }
}

/// Any zone only says how to show an instant, and having none means UTC, so the numbers just change their unit.
fn timestamps(array: &ArrayRef) -> Option<ArrayRef> {
    let ticks = cast(array, &DataType::Int64).ok()?;
    let ticks = ticks.as_primitive::<Int64Type>();
    let times = |factor: i64| ticks.try_unary(|tick| tick.checked_mul(factor).ok_or(())).ok();
    let micros = match array.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => ticks.unary(|nanos| nanos.div_euclid(1000)),
        DataType::Timestamp(TimeUnit::Microsecond, _) => ticks.reinterpret_cast::<TimestampMicrosecondType>(),
        DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Date64 => times(1000)?,
        DataType::Timestamp(TimeUnit::Second, _) => times(1_000_000)?,
        _ => times(MICROS_PER_DAY)?,
    };
    Some(Arc::new(micros.with_data_type(arrow_type(ColumnType::Timestamp))))
}

/// Each value as Arrow displays it.
fn text(array: &ArrayRef) -> Result<StringArray, ArrowError> {
    if matches!(array.data_type(), DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View) {
        return Ok(cast(array, &DataType::Utf8)?.as_string().clone());
    }
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::new().with_null("null"))?;
    let nulls = array.logical_nulls();
    let mut texts = StringBuilder::new();
    for row in 0..array.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            texts.append_null();
        } else {
            formatter.value(row).write(&mut texts)?;
            texts.append_value("");
        }
    }
    Ok(texts.finish())
}
