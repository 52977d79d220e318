//! Hands a request's fields to its op one by one, and names the field in every refusal.
//!
//! A field stays as the client spelt it until it is taken, so numbers keep their digits. The fields that an op takes
//! are the fields that it knows: there is no second list to keep in step.

use ashlar_dsl::{Context, Value};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{excerpt, value_from_json};
use crate::{Error, Result};

type Object<'a> = IndexMap<String, &'a RawValue>;

/// The fields of a request that haven't been taken yet. One that is null counts as absent.
pub(super) struct Fields<'a> {
    left: Object<'a>,
    known: Vec<&'static str>,
}

/// A type that a field can have.
pub(super) trait Field<'a>: Deserialize<'a> {
    /// What a refusal calls it.
    const NAME: &'static str;
}

impl Field<'_> for String {
    const NAME: &'static str = "a string";
}

impl Field<'_> for Vec<String> {
    const NAME: &'static str = "a list of strings";
}

impl Field<'_> for bool {
    const NAME: &'static str = "true or false";
}

impl Field<'_> for usize {
    const NAME: &'static str = "a whole number, 0 or more";
}

impl<'a> Field<'a> for Object<'a> {
    const NAME: &'static str = "an object";
}

impl<'a> Fields<'a> {
    pub(super) fn parse(request: &'a [u8]) -> Result<Self> {
        let text =
            str::from_utf8(request).map_err(|error| Error::Query(format!("the request is not UTF-8: {error}")))?;
        // Windows tools start a file with a byte order mark.
        let mut left: Object<'_> = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            Error::Query(if error.is_data() {
                format!(r#"a request is a JSON object such as {{"op": "describe"}}, not {}"#, excerpt(text.trim()))
            } else {
                format!("the request is not valid JSON: {error}")
            })
        })?;
        left.retain(|_, value| value.get() != "null");
        Ok(Self { left, known: Vec::new() })
    }

    pub(super) fn take<T: Field<'a>>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.known.push(name);
        let Some(json) = self.left.shift_remove(name).map(RawValue::get) else { return Ok(None) };
        serde_json::from_str(json)
            .map_err(|_| Error::Query(format!("`{name}` must be {}, not {}", T::NAME, excerpt(json))))
    }

    /// Whether a field that hasn't been taken is this string.
    pub(super) fn has_text(&self, name: &str, text: &str) -> bool {
        self.left.get(name).is_some_and(|json| serde_json::from_str::<String>(json.get()).is_ok_and(|it| it == text))
    }

    pub(super) fn require<T: Field<'a>>(&mut self, name: &'static str) -> Result<T> {
        self.take(name)?.ok_or_else(|| missing(name))
    }

    pub(super) fn take_params(&mut self) -> Result<IndexMap<String, Value>> {
        let read = |(name, json): (String, &RawValue)| match value_from_json(json.get()) {
            Ok(value) => Ok((name, value)),
            Err(error) => Err(error.within(format_args!("params.{}", excerpt(&name)))),
        };
        self.take::<Object<'_>>("params")?.into_iter().flatten().map(read).collect()
    }

    /// `context`, with the changes that the field of that name asks for. Inside it, null unsets a value.
    pub(super) fn take_context(&mut self, mut context: Context) -> Result<Context> {
        for (name, json) in self.take::<Object<'_>>("context")?.into_iter().flatten() {
            let text = serde_json::from_str::<Option<String>>(json.get()).unwrap_or_else(|_| Some(json.get().into()));
            context.set_by_name(&name, text.as_deref()).map_err(|error| Error::Query(error.to_string()))?;
        }
        Ok(context)
    }

    /// Refuses any field that wasn't taken.
    pub(super) fn finish(self) -> Result<()> {
        let Some(name) = self.left.keys().next() else { return Ok(()) };
        Err(Error::Query(format!("`{}` is no field here; the fields are {}", excerpt(name), self.known.join(", "))))
    }
}

pub(super) fn missing(name: &str) -> Error {
    Error::Query(format!("`{name}` is missing"))
}
