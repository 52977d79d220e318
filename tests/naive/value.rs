//! Comparison and arithmetic on single values.

use std::cmp::Ordering;

use ashlar_cube::Value;

pub type Row = Vec<Value>;

/// An exact result doesn't fit its type.
#[derive(Debug, Clone, Copy)]
pub struct Overflow;

/// Member order: numbers by value whatever their types, text by code point, and null last.
pub fn order(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Null, Value::Null) => Ordering::Equal,
        (Value::Null, _) => Ordering::Greater,
        (_, Value::Null) => Ordering::Less,
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::Int(a), Value::Int(b)) | (Value::Timestamp(a), Value::Timestamp(b)) => a.cmp(b),
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::Date(a), Value::Date(b)) => a.cmp(b),
        _ => match Exact::of(a).zip(Exact::of(b)) {
            Some((a, b)) => a.digits_beside(b).cmp(&b.digits_beside(a)),
            None => float(a).partial_cmp(&float(b)).expect("no generated float is NaN"),
        },
    }
}

/// A value as the key of a map, in member order.
#[derive(Debug, Clone, PartialEq)]
pub struct Sorted(pub Value);

impl Eq for Sorted {}

impl Ord for Sorted {
    fn cmp(&self, other: &Self) -> Ordering {
        order(&self.0, &other.0)
    }
}

impl PartialOrd for Sorted {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    Unequal,
    Below,
    AtMost,
    Above,
    AtLeast,
    And,
    Or,
}

impl Operator {
    pub fn sql(self) -> &'static str {
        ["+", "-", "*", "/", "%", "=", "<>", "<", "<=", ">", ">=", "and", "or"][self as usize]
    }

    pub fn apply(self, a: &Value, b: &Value) -> Result<Value, Overflow> {
        let either = |value: Value| *a == value || *b == value;
        Ok(match self {
            Self::And if either(Value::Bool(false)) => false.into(),
            Self::Or if either(Value::Bool(true)) => true.into(),
            _ if either(Value::Null) => Value::Null,
            Self::And | Self::Or => a.clone(),
            Self::Equal => order(a, b).is_eq().into(),
            Self::Unequal => order(a, b).is_ne().into(),
            Self::Below => order(a, b).is_lt().into(),
            Self::AtMost => order(a, b).is_le().into(),
            Self::Above => order(a, b).is_gt().into(),
            Self::AtLeast => order(a, b).is_ge().into(),
            Self::Divide | Self::Remainder if float(b) == 0.0 => Value::Null,
            Self::Divide => (float(a) / float(b)).into(),
            Self::Add => arithmetic(a, b, Exact::plus, |a, b| a + b)?,
            Self::Subtract => arithmetic(a, b, |a, b| a.plus(Exact { digits: -b.digits, ..b }), |a, b| a - b)?,
            Self::Multiply => arithmetic(a, b, Exact::times, |a, b| a * b)?,
            Self::Remainder => arithmetic(a, b, Exact::remainder, |a, b| a % b)?,
        })
    }
}

fn arithmetic(
    a: &Value,
    b: &Value,
    exact: fn(Exact, Exact) -> Exact,
    rounded: fn(f64, f64) -> f64,
) -> Result<Value, Overflow> {
    match Exact::of(a).zip(Exact::of(b)) {
        Some((a, b)) => exact(a, b).value(),
        None => Ok(rounded(float(a), float(b)).into()),
    }
}

/// The sum of values that are not null. Only the final value has to fit.
pub fn sum(values: &[Value]) -> Result<Value, Overflow> {
    match values.first() {
        None => Ok(Value::Null),
        Some(Value::Float(_)) => Ok(values.iter().map(float).sum::<f64>().into()),
        Some(_) => values.iter().filter_map(Exact::of).reduce(Exact::plus).expect("these are numbers").value(),
    }
}

pub fn float(number: &Value) -> f64 {
    match *number {
        Value::Int(number) => number as f64,
        Value::Float(number) => number,
        Value::Decimal { digits, scale } => digits as f64 / 10_f64.powi(scale.into()),
        _ => panic!("{number:?} is no number"),
    }
}

/// A decimal, or without a scale an integer, with room to spare. Generated decimals stay far below 38 digits.
#[derive(Clone, Copy)]
struct Exact {
    digits: i128,
    scale: Option<i8>,
}

impl Exact {
    fn of(value: &Value) -> Option<Self> {
        match *value {
            Value::Int(number) => Some(Self { digits: number.into(), scale: None }),
            Value::Decimal { digits, scale } => Some(Self { digits, scale: Some(scale) }),
            _ => None,
        }
    }

    fn value(self) -> Result<Value, Overflow> {
        match self.scale {
            Some(scale) => Ok(Value::Decimal { digits: self.digits, scale }),
            None => self.digits.try_into().map(Value::Int).map_err(|_| Overflow),
        }
    }

    fn places(self) -> i8 {
        self.scale.unwrap_or(0)
    }

    /// The digits at the finer of the two scales.
    fn digits_beside(self, other: Self) -> i128 {
        self.digits * 10_i128.pow((other.places() - self.places()).max(0) as u32)
    }

    fn plus(self, other: Self) -> Self {
        Self { digits: self.digits_beside(other) + other.digits_beside(self), scale: self.scale.max(other.scale) }
    }

    fn remainder(self, other: Self) -> Self {
        Self { digits: self.digits_beside(other) % other.digits_beside(self), scale: self.scale.max(other.scale) }
    }

    fn times(self, other: Self) -> Self {
        let scale = self.scale.or(other.scale).map(|_| self.places() + other.places());
        Self { digits: self.digits * other.digits, scale }
    }
}
