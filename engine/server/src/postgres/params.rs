//! A parameter's bytes as a value. It stays a value from here on, and never becomes part of a statement's text.

use ashlar_cube::arrow::datatypes::{DataType, TimeUnit};
use ashlar_cube::datafusion::common::ScalarValue;
use ashlar_cube::{ColumnType, Value};

use super::fault::{BAD_PARAMETER, UNSUPPORTED};
use super::pgwire::api::Type;
use super::pgwire::api::results::FieldFormat;
use super::{Fault, Result, numeric};

/// PostgreSQL counts from 2000, and Ashlar from 1970.
const DAYS_TO_2000: i32 = 10_957;
const MICROS_TO_2000: i64 = DAYS_TO_2000 as i64 * 86_400_000_000;

pub fn wire_type(column_type: ColumnType) -> Type {
    match column_type {
        ColumnType::Int => Type::INT8,
        ColumnType::Float => Type::FLOAT8,
        ColumnType::Decimal(..) => Type::NUMERIC,
        ColumnType::Text => Type::TEXT,
        ColumnType::Bool => Type::BOOL,
        ColumnType::Date => Type::DATE,
        ColumnType::Timestamp => Type::TIMESTAMPTZ,
    }
}

/// The value of `$number`, whose type is `oid`.
pub fn read(number: usize, oid: u32, format: FieldFormat, bytes: Option<&[u8]>) -> Result<Value> {
    let Some(bytes) = bytes else { return Ok(Value::Null) };
    let given = Type::from_oid(oid).unwrap_or(Type::ANY);
    let column_type = match given {
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => ColumnType::Int,
        Type::FLOAT4 | Type::FLOAT8 => ColumnType::Float,
        Type::NUMERIC => ColumnType::Decimal(38, 0),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::CHAR => ColumnType::Text,
        Type::BOOL => ColumnType::Bool,
        Type::DATE => ColumnType::Date,
        Type::TIMESTAMP | Type::TIMESTAMPTZ => ColumnType::Timestamp,
        _ => {
            let known = "a number, text, a bool, a date or a timestamp";
            return Err(Fault::new(UNSUPPORTED, format!("${number} is of type {given}, and a parameter is {known}")));
        }
    };
    let value = match format {
        FieldFormat::Text => str::from_utf8(bytes).ok().and_then(|text| from_text(column_type, text)),
        FieldFormat::Binary => from_binary(column_type, bytes),
    };
    value.ok_or_else(|| Fault::new(BAD_PARAMETER, format!("${number} is no {given} that Ashlar can hold")))
}

fn from_text(column_type: ColumnType, text: &str) -> Option<Value> {
    let data_type = match column_type {
        ColumnType::Text => return Some(text.into()),
        ColumnType::Int => return text.trim().parse().ok().map(Value::Int),
        ColumnType::Float => return text.trim().parse().ok().map(Value::Float),
        ColumnType::Decimal(..) => return decimal(text.trim()),
        ColumnType::Bool => DataType::Boolean,
        ColumnType::Date => DataType::Date32,
        ColumnType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
    };
    let text = if column_type == ColumnType::Date { date_in(text.trim())? } else { text };
    match ScalarValue::from(text).cast_to(&data_type).ok()? {
        ScalarValue::Boolean(truth) => truth.map(Value::Bool),
        ScalarValue::Date32(days) => days.map(Value::Date),
        ScalarValue::TimestampMicrosecond(micros, _) => micros.map(Value::Timestamp),
        _ => None,
    }
}

/// The date that `text` starts with. JDBC sends its machine's offset after it, or a whole time.
fn date_in(text: &str) -> Option<&str> {
    let Some((date, rest)) = text.split_once([' ', 'T']) else { return Some(text) };
    let offset =
        rest.strip_prefix(['+', '-']).map(|it| it.split(':').all(|two| two.len() == 2 && two.parse::<u8>().is_ok()));
    offset.unwrap_or_else(|| from_text(ColumnType::Timestamp, text).is_some()).then_some(date)
}

/// Exact with an exponent too, which is how Python and Java write a small decimal.
fn decimal(text: &str) -> Option<Value> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
    let unit = 10_i128.checked_pow(u32::try_from((-scale).max(0)).ok()?)?;
    let digits = [whole, fraction].concat().parse::<i128>().ok()?.checked_mul(unit)?;
    let fits = digits.unsigned_abs() < 10_u128.pow(38) && scale <= 38 && !fraction.starts_with(['+', '-']);
    fits.then_some(Value::Decimal { digits, scale: scale.max(0) as i8 })
}

fn from_binary(column_type: ColumnType, bytes: &[u8]) -> Option<Value> {
    let two = bytes.try_into().ok().map(i16::from_be_bytes);
    let four = bytes.try_into().ok().map(i32::from_be_bytes);
    let eight = bytes.try_into().ok().map(i64::from_be_bytes);
    match column_type {
        ColumnType::Int => eight.or(four.map(i64::from)).or(two.map(i64::from)).map(Value::Int),
        ColumnType::Float => {
            let single = four.map(|bits| f32::from_bits(bits.cast_unsigned()).into());
            eight.map(|bits| f64::from_bits(bits.cast_unsigned())).or(single).map(Value::Float)
        }
        ColumnType::Decimal(..) => numeric::decode(bytes).map(|(digits, scale)| Value::Decimal { digits, scale }),
        ColumnType::Text => str::from_utf8(bytes).ok().map(Value::from),
        ColumnType::Bool => (bytes.len() == 1).then(|| Value::Bool(bytes != [0])),
        ColumnType::Date => four?.checked_add(DAYS_TO_2000).map(Value::Date),
        ColumnType::Timestamp => eight?.checked_add(MICROS_TO_2000).map(Value::Timestamp),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_offset_or_a_time_may_follow_a_date() {
        for rest in ["", " +01", " -03:30", " 23:00:00-05", "T23:00:00-05:00"] {
            assert_eq!(from_text(ColumnType::Date, &format!("1970-01-02{rest}")), Some(Value::Date(1)), "{rest}");
        }
        for rest in [" BC", " +01 BC", " or so", " 1970-01-03", " +"] {
            assert_eq!(from_text(ColumnType::Date, &format!("1970-01-02{rest}")), None, "{rest}");
        }
    }
}
