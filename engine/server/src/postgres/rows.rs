//! A result on its way to a client: Arrow's types as PostgreSQL's, and rows in text or in binary.

use std::sync::Arc;

use ashlar_cube::arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, RecordBatch};
use ashlar_cube::arrow::compute::cast;
use ashlar_cube::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, Float64Type, SchemaRef, TimeUnit, TimestampMicrosecondType,
};
use ashlar_cube::arrow::util::display::array_value_to_string;
use datafusion_postgres::arrow_pg::datatypes::into_pg_type;
use datafusion_postgres::arrow_pg::encoder::{Encoder, encode_value};

use super::fault::{BROKEN_PROTOCOL, OUT_OF_RANGE, OVER_A_LIMIT, UNSUPPORTED, terminable};
use super::pgwire::api::Type;
use super::pgwire::api::portal::Format;
use super::pgwire::api::results::{DataRowEncoder, FieldFormat, FieldInfo};
use super::pgwire::messages::data::RowDescription;
use super::wire::{Reply, Wire};
use super::{Fault, Result, numeric};

/// The rows of a result that haven't been sent yet.
pub struct Rows {
    batch: RecordBatch,
    /// Without the catalog's metadata, by which the encoder would choose other types.
    arrow_fields: Vec<Field>,
    fields: Arc<Vec<FieldInfo>>,
}

impl Rows {
    pub fn new(batch: RecordBatch, formats: &Format) -> Result<Self> {
        if i16::try_from(batch.num_columns()).is_err() {
            return Err(Fault::new(OVER_A_LIMIT, "the protocol has room for at most 32,767 columns"));
        }
        let plain = |field: &Arc<Field>| Field::new(terminable(field.name()), field.data_type().clone(), true);
        let arrow_fields: Vec<_> = batch.schema_ref().fields().iter().map(plain).collect();
        let describe = |(place, field): (usize, &Field)| {
            let (kind, format) = (wire_type(field.data_type()), format_at(formats, place)?);
            let info = FieldInfo::new(field.name().clone(), None, None, kind, format);
            Ok(info.with_type_size(-1).with_type_modifier(type_modifier(field.data_type())))
        };
        let fields = Arc::new(arrow_fields.iter().enumerate().map(describe).collect::<Result<_>>()?);
        Ok(Self { batch, arrow_fields, fields })
    }

    /// Only the columns.
    pub fn none(schema: SchemaRef) -> Result<Self> {
        Self::new(RecordBatch::new_empty(schema), &Format::UnifiedText)
    }

    pub fn description(&self) -> Reply {
        Reply::RowDescription(RowDescription::new(self.fields.iter().map(Into::into).collect()))
    }

    /// Sends the next rows, and says how many those were.
    pub async fn send(&mut self, wire: &mut Wire, most: usize) -> Result<usize> {
        let (left, mut encoder) = (self.batch.num_rows(), DataRowEncoder::new(self.fields.clone()));
        let count = most.min(left);
        for row in 0..count {
            for ((column, arrow_field), field) in self.batch.columns().iter().zip(&self.arrow_fields).zip(&*self.fields)
            {
                encode(&mut encoder, column, row, arrow_field, field)?;
            }
            wire.queue(Reply::DataRow(encoder.take_row())).await?;
        }
        // An empty slice would keep the whole result in memory for as long as its portal is open.
        self.batch = if count < left {
            self.batch.slice(count, left - count)
        } else {
            RecordBatch::new_empty(self.batch.schema())
        };
        Ok(count)
    }
}

pub fn wire_type(data_type: &DataType) -> Type {
    native_type(data_type).unwrap_or(Type::TEXT)
}

/// What PostgreSQL keeps beside a type: for a decimal, its precision and scale.
pub fn type_modifier(data_type: &DataType) -> i32 {
    match *data_type {
        DataType::Decimal128(precision, scale @ 0..) => (i32::from(precision) << 16 | i32::from(scale)) + 4,
        _ => -1,
    }
}

pub fn format_at(formats: &Format, place: usize) -> Result<FieldFormat> {
    match formats {
        Format::Individual(codes) if codes.len() <= place => {
            Err(Fault::new(BROKEN_PROTOCOL, "there are too few formats"))
        }
        _ => Ok(formats.format_for(place)),
    }
}

/// Gives a result the types that its client was promised before the parameters had values, if that loses nothing.
pub fn conform(batch: &RecordBatch, promised: &SchemaRef) -> Result<RecordBatch> {
    let pairs = || batch.columns().iter().zip(promised.fields());
    if pairs().all(|(column, field)| wire_type(column.data_type()) == wire_type(field.data_type())) {
        return Ok(batch.clone());
    }
    let conform = |(column, field): (&ArrayRef, &Arc<Field>)| {
        let (own, wanted) = (wire_type(column.data_type()), wire_type(field.data_type()));
        let converted = match wanted {
            _ if own == wanted => Ok(column.clone()),
            Type::TEXT => cast(column, &DataType::Utf8),
            _ => cast(column, field.data_type()),
        };
        let is_same = |it: &ArrayRef| cast(it, column.data_type()).is_ok_and(|back| back.as_ref() == column.as_ref());
        let converted = converted.ok().filter(|it| column.data_type().is_null() || is_same(it)).ok_or_else(|| {
            let name = field.name();
            Fault::new(
                UNSUPPORTED,
                format!("`{name}` was prepared as {wanted}, but is {own}; cast the parameters in it"),
            )
        })?;
        Ok((field.name().clone(), converted))
    };
    Ok(RecordBatch::try_from_iter(pairs().map(conform).collect::<Result<Vec<_>>>()?)?)
}

/// `None` for what goes as text: clients can't read a record without asking about its type, and Ashlar has no such.
fn native_type(data_type: &DataType) -> Option<Type> {
    match data_type {
        DataType::Null | DataType::Int8 | DataType::Float16 | DataType::Struct(_) => None,
        // Only `arrow_cast` makes these, and `arrow-pg` can overflow on them.
        DataType::Duration(TimeUnit::Second | TimeUnit::Millisecond) => None,
        DataType::LargeList(_) | DataType::FixedSizeList(..) => None,
        DataType::List(item) if item.data_type().is_nested() || native_type(item.data_type()).is_none() => None,
        _ => into_pg_type(data_type).ok(),
    }
}

/// `arrow-pg` does most types. It holds only 28 digits, and would send a date beyond its calendar as null.
fn encode(
    out: &mut DataRowEncoder,
    column: &ArrayRef,
    row: usize,
    arrow_field: &Field,
    field: &FieldInfo,
) -> Result<()> {
    let is_text = field.format() == FieldFormat::Text;
    if is_beyond_the_calendar(column, row) {
        return Err(Fault::new(OUT_OF_RANGE, format!("a date in `{}` is out of range", field.name())));
    }
    match column.data_type() {
        _ if column.is_null(row) || column.data_type().is_null() => Encoder::encode_field(out, &None::<&str>, field)?,
        DataType::Decimal128(_, scale) if !is_text => {
            let bytes = numeric::encode(column.as_primitive::<Decimal128Type>().value(row), *scale);
            Encoder::encode_field(out, &bytes, field)?;
        }
        DataType::Decimal128(..) => Encoder::encode_field(out, &array_value_to_string(column, row)?, field)?,
        DataType::List(item) if matches!(item.data_type(), DataType::Decimal128(..)) => {
            encode_decimals(out, column.as_list::<i32>().value(row).as_primitive::<Decimal128Type>(), field)?;
        }
        DataType::Float64 if is_text && column.as_primitive::<Float64Type>().value(row).is_infinite() => {
            let is_negative = column.as_primitive::<Float64Type>().value(row) < 0.0;
            Encoder::encode_field(out, &if is_negative { "-Infinity" } else { "Infinity" }, field)?;
        }
        other if *field.datatype() == Type::TEXT && native_type(other).is_none() => {
            Encoder::encode_field(out, &array_value_to_string(column, row)?, field)?;
        }
        _ => encode_value(out, column, row, arrow_field, field)?,
    }
    Ok(())
}

fn encode_decimals(out: &mut DataRowEncoder, items: &Decimal128Array, field: &FieldInfo) -> Result<()> {
    if field.format() == FieldFormat::Text {
        let text = |place| items.is_valid(place).then(|| items.value_as_string(place));
        Encoder::encode_field(out, &(0..items.len()).map(text).collect::<Vec<_>>(), field)?;
    } else {
        let bytes = items.iter().map(|item| item.map(|digits| numeric::encode(digits, items.scale())));
        Encoder::encode_field(out, &bytes.collect::<Vec<_>>(), field)?;
    }
    Ok(())
}

fn is_beyond_the_calendar(column: &ArrayRef, row: usize) -> bool {
    match column.data_type() {
        _ if column.is_null(row) => false,
        DataType::Date32 => column.as_primitive::<Date32Type>().value_as_date(row).is_none(),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            column.as_primitive::<TimestampMicrosecondType>().value_as_datetime(row).is_none()
        }
        DataType::List(_) => {
            let items = column.as_list::<i32>().value(row);
            (0..items.len()).any(|place| is_beyond_the_calendar(&items, place))
        }
        _ => false,
    }
}
