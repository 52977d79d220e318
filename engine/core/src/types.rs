//! Ashlar's seven types, as Arrow has them.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, TimeUnit};
use ashlar_dsl::{ColumnType, Value};
use datafusion::common::ScalarValue;

/// Timestamps are instants, and carry this zone.
const UTC: &str = "+00:00";

pub(crate) const MICROS_PER_DAY: i64 = 86_400_000_000;

/// The one Arrow type that holds a column type.
pub(crate) fn arrow_type(column_type: ColumnType) -> DataType {
    match column_type {
        ColumnType::Int => DataType::Int64,
        ColumnType::Float => DataType::Float64,
        ColumnType::Decimal(precision, scale) => DataType::Decimal128(precision, scale as i8),
        ColumnType::Text => DataType::Utf8,
        ColumnType::Bool => DataType::Boolean,
        ColumnType::Date => DataType::Date32,
        ColumnType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
    }
}

/// The column type that an Arrow type is a form of, if any. A column of nothing but nulls is text.
pub(crate) fn column_type(data_type: &DataType) -> Option<ColumnType> {
    use DataType::*;
    Some(match data_type {
        _ if data_type.is_integer() => ColumnType::Int,
        _ if data_type.is_floating() => ColumnType::Float,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => {
            let whole_digits = i16::from(*precision) - i16::from(*scale);
            let scale = (*scale).clamp(0, 38) as u8;
            ColumnType::Decimal((whole_digits + i16::from(scale)).clamp(1, 38) as u8, scale)
        }
        Utf8 | LargeUtf8 | Utf8View | Null => ColumnType::Text,
        Boolean => ColumnType::Bool,
        Date32 | Date64 => ColumnType::Date,
        Timestamp(..) => ColumnType::Timestamp,
        Dictionary(_, values) => return column_type(values),
        RunEndEncoded(_, values) => return column_type(values.data_type()),
        _ => return None,
    })
}

/// `data_type` as Ashlar holds it. A list, or another type that Ashlar lacks, stays as it is.
pub(crate) fn normal_type(data_type: &DataType) -> DataType {
    column_type(data_type).map_or_else(|| data_type.clone(), arrow_type)
}

/// The name of a type in messages.
pub(crate) fn type_name(data_type: &DataType) -> String {
    column_type(data_type).map_or_else(|| data_type.to_string(), |known| known.to_string())
}

/// A value as DataFusion has it.
pub(crate) fn scalar(value: &Value) -> ScalarValue {
    match value {
        Value::Bool(truth) => (*truth).into(),
        Value::Int(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::Decimal { digits, scale } => {
            let precision = digits.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
            ScalarValue::Decimal128(Some(*digits), precision.max(scale.unsigned_abs()).min(38), *scale)
        }
        Value::Text(text) => text.as_str().into(),
        Value::Date(days) => ScalarValue::Date32(Some(*days)),
        Value::Timestamp(micros) => ScalarValue::TimestampMicrosecond(Some(*micros), Some(Arc::from(UTC))),
        Value::NullTimestamp => ScalarValue::TimestampMicrosecond(None, Some(Arc::from(UTC))),
        _ => ScalarValue::Null,
    }
}

/// The value in one row of an array. A type that Ashlar lacks comes as its text.
pub(crate) fn value_at(array: &dyn Array, row: usize) -> Value {
    if let Some(dictionary) = array.as_dictionary_opt::<arrow::datatypes::Int32Type>() {
        return dictionary.key(row).map_or(Value::Null, |key| value_at(dictionary.values(), key));
    }
    match ScalarValue::try_from_array(array, row).unwrap_or(ScalarValue::Null) {
        null if null.is_null() => Value::Null,
        ScalarValue::Boolean(Some(truth)) => Value::Bool(truth),
        ScalarValue::Int64(Some(number)) => Value::Int(number),
        ScalarValue::Float64(Some(number)) => Value::Float(number),
        ScalarValue::Decimal128(Some(digits), _, scale) => Value::Decimal { digits, scale },
        ScalarValue::Utf8(Some(text)) => Value::Text(text),
        ScalarValue::Date32(Some(days)) => Value::Date(days),
        ScalarValue::TimestampMicrosecond(Some(micros), _) => Value::Timestamp(micros),
        other => Value::Text(other.to_string()),
    }
}

/// `value` as another type, if that loses nothing. Text is read as it would be in a comparison.
pub(crate) fn exactly(value: &ScalarValue, data_type: &DataType) -> Option<ScalarValue> {
    let cast =
        value.cast_to(data_type).ok().filter(|_| !(value.data_type().is_numeric() && data_type.is_temporal()))?;
    let kept = !value.data_type().is_numeric() || cast.cast_to(&value.data_type()).is_ok_and(|back| back == *value);
    kept.then_some(cast)
}

/// A value as it would be written in an expression.
pub(crate) fn spell(value: &ScalarValue) -> String {
    let text = value.to_array().ok().and_then(|array| arrow::util::display::array_value_to_string(&array, 0).ok());
    match (text, value.data_type()) {
        (Some(text), kind) if !value.is_null() && (kind.is_numeric() || kind == DataType::Boolean) => text,
        (Some(text), _) if !value.is_null() => format!("'{}'", text.replace('\'', "''")),
        _ => "null".into(),
    }
}
