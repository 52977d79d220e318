//! One value: a member, a parameter or a cell.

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
