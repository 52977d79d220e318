//! The changes of a `commit` or a `what_if`, as JSON.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::fields::{Field, Fields};
use super::value_from_json;
use crate::{Change, Error, Result};

impl<'a> Field<'a> for Vec<&'a RawValue> {
    const NAME: &'static str = "a list";
}

/// The entries of `set`, each of them: a map would hide a column that is set twice.
struct Assignments(Vec<(String, String)>);

impl Field<'_> for Assignments {
    const NAME: &'static str = "an object of expressions, each a string";
}

impl<'a> Deserialize<'a> for Assignments {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Assignments {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut entries: M) -> Result<Self, M::Error> {
        while let Some(entry) = entries.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

impl<'a> Field<'a> for &'a RawValue {
    const NAME: &'static str = "a value";
}

pub(super) fn take(fields: &mut Fields<'_>, name: &'static str) -> Result<Option<Vec<Change>>> {
    let numbered =
        |(json, number): (&RawValue, usize)| read(json).map_err(|it| it.within(format_args!("change {number}")));
    fields.take::<Vec<&RawValue>>(name)?.map(|changes| changes.into_iter().zip(1..).map(numbered).collect()).transpose()
}

fn read(json: &RawValue) -> Result<Change> {
    let shape =
        || Error::Query("a change is an object with one of append, upsert, update, delete, purge and rules".into());
    let mut fields = Fields::parse(json.get().as_bytes()).map_err(|_| shape())?;
    let rows = |fields: &mut Fields| {
        Ok(fields.require::<Vec<&RawValue>>("rows")?.into_iter().map(ToOwned::to_owned).collect())
    };
    let change = if let Some(table) = fields.take("append")? {
        rows(&mut fields).map(|rows| Change::append_json(table, rows))
    } else if let Some(table) = fields.take("upsert")? {
        rows(&mut fields).map(|rows| Change::upsert_json(table, rows))
    } else if let Some(table) = fields.take::<String>("update")? {
        Ok(Change::update(table, fields.require::<Assignments>("set")?.0, fields.require::<String>("where")?))
    } else if let Some(table) = fields.take::<String>("delete")? {
        Ok(Change::delete(table, fields.require::<String>("where")?))
    } else if let Some(table) = fields.take::<String>("purge")? {
        Ok(Change::purge(table, value_from_json(fields.require::<&RawValue>("before")?.get())?))
    } else if let Some(decision) = fields.take::<String>("rules")? {
        Ok(Change::rules(decision, fields.require::<String>("csv")?))
    } else {
        Err(shape())
    };
    change.and_then(|change| fields.finish().map(|()| change))
}
