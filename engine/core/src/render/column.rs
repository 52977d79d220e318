//! Reads Arrow columns a cell at a time, having settled each column's type once.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int32Array, Int64Array,
    ListArray, StringArray, TimestampMicrosecondArray,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Int32Type, TimeUnit};
use arrow::temporal_conversions::{date32_to_datetime, timestamp_us_to_datetime};
use arrow::util::display::array_value_to_string;

use crate::types::normal_type;

/// One column of a result.
pub(super) struct Column {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Bool(BooleanArray),
    Int(Int64Array),
    Float(Float64Array),
    Decimal(Decimal128Array),
    Text(StringArray),
    Date(Date32Array),
    Timestamp(TimestampMicrosecondArray),
    Dictionary(Int32Array, Box<Column>),
    List(ListArray, Box<Column>),
    Struct(Vec<(String, Column)>),
    /// An interval, say. Its cells are Arrow's text for them.
    Other(ArrayRef),
}

/// One value, borrowed from its column. Displaying it gives all of it, undecorated, and nothing for null.
pub(super) enum Cell<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Decimal { digits: i128, scale: i8 },
    Text(Cow<'a, str>),
    Date(i32),
    Timestamp(i64),
    List { items: &'a Column, range: Range<usize> },
    Struct { fields: &'a [(String, Column)], row: usize },
}

impl Column {
    pub(super) fn new(array: &ArrayRef) -> Self {
        let values = match array.as_dictionary_opt::<Int32Type>() {
            Some(coded) => Values::Dictionary(coded.keys().clone(), Box::new(Self::new(coded.values()))),
            None => Values::new(array),
        };
        Self { nulls: array.logical_nulls(), values }
    }

    pub(super) fn get(&self, row: usize) -> Cell<'_> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Cell::Null;
        }
        match &self.values {
            Values::Bool(array) => Cell::Bool(array.value(row)),
            Values::Int(array) => Cell::Int(array.value(row)),
            Values::Float(array) => Cell::Float(array.value(row)),
            Values::Decimal(array) => Cell::Decimal { digits: array.value(row), scale: array.scale() },
            Values::Text(array) => Cell::Text(array.value(row).into()),
            Values::Date(array) => Cell::Date(array.value(row)),
            Values::Timestamp(array) => Cell::Timestamp(array.value(row)),
            Values::Dictionary(keys, values) => values.get(keys.value(row) as usize),
            Values::List(array, items) => {
                let offsets = array.value_offsets();
                Cell::List { items, range: offsets[row] as usize..offsets[row + 1] as usize }
            }
            Values::Struct(fields) => Cell::Struct { fields, row },
            Values::Other(array) => {
                Cell::Text(array_value_to_string(array, row).unwrap_or_else(|error| error.to_string()).into())
            }
        }
    }

    pub(super) fn is_numeric(&self) -> bool {
        matches!(self.values, Values::Int(_) | Values::Float(_) | Values::Decimal(_))
    }

    /// The values that aren't null, if this is a column of floats.
    pub(super) fn floats(&self) -> impl Iterator<Item = f64> {
        let array = if let Values::Float(array) = &self.values { Some(array) } else { None };
        array.into_iter().flatten().flatten()
    }
}

impl Values {
    fn new(array: &ArrayRef) -> Self {
        // The items of a list come in whatever width the function that made it chose.
        let normal = match array.data_type() {
            DataType::LargeList(item) | DataType::FixedSizeList(item, _) => DataType::List(item.clone()),
            other => normal_type(other),
        };
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        let array = cast_with_options(array, &normal, &strictly).unwrap_or_else(|_| array.clone());
        match array.data_type() {
            DataType::Boolean => Self::Bool(array.as_boolean().clone()),
            DataType::Int64 => Self::Int(array.as_primitive().clone()),
            DataType::Float64 => Self::Float(array.as_primitive().clone()),
            DataType::Decimal128(..) => Self::Decimal(array.as_primitive().clone()),
            DataType::Utf8 => Self::Text(array.as_string().clone()),
            DataType::Date32 => Self::Date(array.as_primitive().clone()),
            DataType::Timestamp(TimeUnit::Microsecond, _) => Self::Timestamp(array.as_primitive().clone()),
            DataType::List(_) => {
                let lists: &ListArray = array.as_list();
                Self::List(lists.clone(), Box::new(Column::new(lists.values())))
            }
            DataType::Struct(fields) => {
                let names = fields.iter().map(|field| field.name().clone());
                Self::Struct(names.zip(array.as_struct().columns().iter().map(Column::new)).collect())
            }
            _ => Self::Other(array),
        }
    }
}

impl Cell<'_> {
    /// Orders two cells of one column by value, null last.
    pub(super) fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) | (Self::Timestamp(a), Self::Timestamp(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => a.total_cmp(b),
            (Self::Decimal { digits: a, .. }, Self::Decimal { digits: b, .. }) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Date(a), Self::Date(b)) => a.cmp(b),
            (Self::Null, _) | (_, Self::Null) => matches!(self, Self::Null).cmp(&matches!(other, Self::Null)),
            _ => self.to_string().cmp(&other.to_string()),
        }
    }
}

impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Null => Ok(()),
            Self::Bool(truth) => truth.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::Float(f64::INFINITY) => f.write_str("Infinity"),
            Self::Float(f64::NEG_INFINITY) => f.write_str("-Infinity"),
            // Unlike `Display`, this keeps the point of `2.0` and doesn't spell out `1e300`.
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Decimal { digits, scale } => write_decimal(f, digits, scale),
            Self::Text(ref text) => f.write_str(text),
            // The calendar ends some 262,000 years out, and the types go further.
            Self::Date(days) => match date32_to_datetime(days) {
                Some(midnight) => midnight.date().fmt(f),
                None => write!(f, "{days} days from 1970-01-01"),
            },
            Self::Timestamp(micros) => match timestamp_us_to_datetime(micros) {
                Some(time) => write!(f, "{}T{}Z", time.date(), time.time()),
                None => write!(f, "{micros} microseconds from 1970-01-01"),
            },
            Self::List { .. } | Self::Struct { .. } => {
                let mut json = Vec::new();
                self.write_json(&mut json).map_err(|_| fmt::Error)?;
                f.write_str(&String::from_utf8_lossy(&json))
            }
        }
    }
}

fn write_decimal(f: &mut fmt::Formatter<'_>, digits: i128, scale: i8) -> fmt::Result {
    let places = usize::from(scale.unsigned_abs());
    match 10_u128.checked_pow(places as u32) {
        _ if scale == 0 => write!(f, "{digits}"),
        Some(unit) if scale > 0 => {
            let (sign, size) = (if digits < 0 { "-" } else { "" }, digits.unsigned_abs());
            write!(f, "{sign}{}.{:0places$}", size / unit, size % unit)
        }
        _ => write!(f, "{digits}e{}", -i16::from(scale)),
    }
}
