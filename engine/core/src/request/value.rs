//! Reads a JSON value without losing a digit of it.

use ashlar_dsl::Value;
use serde_json::value::RawValue;

use super::excerpt;
use crate::exact::{Exact, MAX_DIGITS};
use crate::{Error, Result};

/// Reads one JSON value as a request's `params` do: null, a bool, a string or a number.
///
/// A number keeps its digits. It is an int if it is written as one and fits, a float if that float prints as the same
/// number, and otherwise a decimal. One that none of them can hold is an error.
///
/// ```
/// # use ashlar_cube::{Value, value_from_json};
/// assert_eq!(value_from_json("0.1")?, Value::Float(0.1));
/// assert_eq!(value_from_json("9007199254740993.5")?, Value::Decimal { digits: 90071992547409935, scale: 1 });
/// # Ok::<(), ashlar_cube::Error>(())
/// ```
pub fn value_from_json(json: &str) -> Result<Value> {
    let invalid = |error| Error::Query(format!("{} is not valid JSON: {error}", excerpt(json)));
    let json = serde_json::from_str::<&RawValue>(json).map_err(invalid)?.get();
    match json {
        "null" => Ok(Value::Null),
        "true" | "false" => Ok(Value::Bool(json == "true")),
        _ if json.starts_with('"') => serde_json::from_str(json).map(Value::Text).map_err(invalid),
        _ if json.starts_with(['[', '{']) => {
            Err(Error::Query(format!("a value is a number, a string, true, false or null, not {}", excerpt(json))))
        }
        _ => number(json).ok_or_else(|| {
            Error::Query(format!("{} fits neither a float nor a decimal of {MAX_DIGITS} digits", excerpt(json)))
        }),
    }
}

fn number(json: &str) -> Option<Value> {
    if let Ok(int) = json.parse() {
        return Some(Value::Int(int));
    }
    let written = Exact::parse(json)?;
    let prints_the_same = |float: &f64| Exact::parse(&format!("{float:e}")) == Some(written);
    let float = json.parse().ok().filter(prints_the_same).map(Value::Float);
    // A whole number is exact arithmetic's to keep, even if it happens to be a float too.
    if json.contains(['.', 'e', 'E']) { float.or(written.decimal()) } else { written.decimal().or(float) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_keeps_its_digits() {
        let decimal = |digits, scale| Some(Value::Decimal { digits, scale });
        for (json, expected) in [
            ("-9223372036854775808", Some(Value::Int(i64::MIN))),
            ("9223372036854775808", decimal(1 << 63, 0)),
            ("10000000000000000000", decimal(10_i128.pow(19), 0)),
            ("19.90", Some(Value::Float(19.9))),
            ("-0.0", Some(Value::Float(0.0))),
            ("1E+300", Some(Value::Float(1e300))),
            ("-0.10000000000000000001", decimal(-(10_i128.pow(19) + 1), 20)),
            ("1e999", None),
            ("1e-999", None),
            ("1.00000000000000000000000000000000000001", None),
        ] {
            assert_eq!(value_from_json(json).ok(), expected, "{json}");
        }
    }
}
