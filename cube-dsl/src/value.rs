//! One value: a member, a parameter or a cell.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A value of any column type.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// No value. As a member, it sorts last.
    Null,
    /// A `bool`.
    Bool(bool),
    /// An `int`.
    Int(i64),
    /// A `float`.
    Float(f64),
    /// A `decimal`, worth `digits / 10^scale`.
    Decimal {
        /// The number without its decimal point.
        digits: i128,
        /// How many of the digits follow the point.
        scale: i8,
    },
    /// A `text`. Compared with a date or a timestamp, it is read as one: `"2027-01-31"`.
    Text(String),
    /// A `date`, in days since 1970-01-01.
    Date(i32),
    /// A `timestamp`, in microseconds since 1970-01-01T00:00:00Z.
    Timestamp(i64),
    /// Null, with the type of a timestamp: the start of an analytic's first window.
    #[doc(hidden)]
    NullTimestamp,
}

/// As a model file writes it. A date or a time is text, until it meets a type.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => Self::Text(text),
            toml::Value::Integer(number) => Self::Int(number),
            toml::Value::Float(number) => Self::Float(number),
            toml::Value::Boolean(truth) => Self::Bool(truth),
            toml::Value::Datetime(time) => Self::Text(time.to_string()),
            _ => return Err(serde::de::Error::custom("this takes one value, not a list or a table")),
        })
    }
}

/// The inverse, and so only for the values that a model file has.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Bool(truth) => serializer.serialize_bool(*truth),
            Self::Int(number) => serializer.serialize_i64(*number),
            Self::Float(number) => serializer.serialize_f64(*number),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Null => serializer.serialize_none(),
            _ => Err(serde::ser::Error::custom("a model file spells a date, a time or a decimal as text")),
        }
    }
}

macro_rules! value_from {
    ($($variant:ident: $($source:ty),+;)+) => {$($(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+)+};
}

value_from! {
    Bool: bool;
    Int: i8, i16, i32, i64, u8, u16, u32;
    Float: f32, f64;
    Text: &str, &String, String;
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
