//! Rows as JSON objects, in a JSON Lines file or in a commit.
//!
//! Values are kept as their text until a column's type is known, so a number loses no digit on the way.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;

use arrow::array::{ArrayBuilder, RecordBatch, StringBuilder};
use arrow::datatypes::SchemaRef;
use ashlar_dsl::TableDefinition;
use ashlar_kernel::Pool;
use hashbrown::HashMap;
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess};
use serde_json::value::RawValue;

use super::block::{Block, Column, Origin};
use super::convert::Target;
use super::number::Numeral;
use super::text::{Text, at_line, lines_end};
use super::{Visit, data, excerpt, stream};
use crate::Result;

/// Objects that use data as keys would otherwise make a column for each row, and take memory by the square.
const MAX_KEYS: usize = 10_000;

/// JSON objects as a batch of `schema`. A missing key is null; an unknown one, or a value that doesn't fit, an error.
pub(crate) fn from_json_rows(rows: &[&RawValue], schema: &SchemaRef) -> Result<RecordBatch> {
    let place = |row| format!("row {}", row + 1);
    let mut objects = Objects::default();
    for (index, row) in rows.iter().enumerate() {
        objects.push(row.get()).map_err(|cause| data(cause).within(place(index)))?;
    }
    Target::strict(schema).parse(&objects.into_block(&place))
}

pub(super) fn scan<T: Send>(table: &TableDefinition, file: &Path, pool: &Pool, visit: Visit<T>) -> Result<Vec<T>> {
    let chunks = Text::open(table, file)?.chunks(|bytes, _| Ok(lines_end(bytes)));
    stream::map(pool, chunks, |chunk| {
        let lines = chunk.into_lines()?;
        let (mut objects, mut numbers) = (Objects { trims: true, ..Objects::default() }, Vec::new());
        for (number, line) in (lines.line..).zip(lines.text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            objects.push(line).map_err(|cause| at_line(number, cause))?;
            numbers.push(number);
        }
        visit(&objects.into_block(&|row| format!("line {}", numbers[row])))
    })
}

/// Gathers objects into columns.
#[derive(Default)]
struct Objects {
    columns: Vec<Gathered>,
    /// By name in lower case.
    indices: HashMap<String, usize>,
    rows: usize,
    /// Whether to drop the spaces round strings. A file's are dropped in every text format, and a program's never.
    trims: bool,
}

struct Gathered {
    name: String,
    /// Lags behind while objects lack the key.
    cells: StringBuilder,
    lookalike: Option<String>,
}

impl Objects {
    fn push(&mut self, json: &str) -> Result<(), String> {
        if !json.trim_start().starts_with('{') {
            return Err(format!("each row must be one JSON object, on one line, but this is `{}`", excerpt(json)));
        }
        let mut parser = serde_json::Deserializer::from_str(json);
        parser.deserialize_map(&mut *self).and_then(|()| parser.end()).map_err(|error| {
            // The parser sees one row at a time, so its own line number would mislead.
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            if error.is_data() {
                cause.into()
            } else {
                let rest = excerpt(&json[json.floor_char_boundary(error.column().saturating_sub(1))..]);
                format!("each row must be one JSON object, on one line: {cause} at `{rest}`")
            }
        })?;
        self.rows += 1;
        Ok(())
    }

    /// The index of a key's column. Objects mostly keep their keys in one order, so `likely` saves the look-up.
    fn index(&mut self, key: &str, likely: usize) -> usize {
        if self.columns.get(likely).is_some_and(|column| column.name == key) {
            return likely;
        }
        *self.indices.entry(key.to_lowercase()).or_insert_with(|| {
            self.columns.push(Gathered {
                name: key.into(),
                cells: StringBuilder::with_capacity(0, 0),
                lookalike: None,
            });
            self.columns.len() - 1
        })
    }

    fn into_block(self, place: &dyn Fn(usize) -> String) -> Block<'_> {
        let rows = self.rows;
        let finish = |mut column: Gathered| {
            column.pad_to(rows);
            Column { name: column.name, cells: column.cells.finish(), lookalike: column.lookalike }
        };
        let columns = self.columns.into_iter().map(finish).collect();
        Block { columns, rows, origin: Origin::Typed, under_header: false, at_foot: false, place }
    }
}

impl Gathered {
    fn pad_to(&mut self, rows: usize) {
        if self.cells.len() < rows {
            self.cells.append_nulls(rows - self.cells.len());
        }
    }

    fn push(&mut self, json: &str, trims: bool) -> serde_json::Result<()> {
        if json == "null" {
            self.cells.append_null();
        } else if json.starts_with('"') {
            let Borrowed(text) = serde_json::from_str(json)?;
            let text = if trims { text.trim() } else { &text };
            let is_truth = text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
            if self.lookalike.is_none() && (is_truth || Numeral::parse(text.trim(), false).is_some()) {
                self.lookalike = Some(excerpt(json));
            }
            self.cells.append_value(text);
        } else {
            self.cells.append_value(json);
        }
        Ok(())
    }
}

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> de::Visitor<'de> for &mut Objects {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let mut likely = 0;
        while let Some((Borrowed(key), value)) = object.next_entry::<_, &RawValue>()? {
            let index = self.index(key.trim(), likely);
            let column = &mut self.columns[index];
            if index == MAX_KEYS {
                return Err(de::Error::custom(format!("the objects have more keys than the limit of {MAX_KEYS}")));
            } else if column.cells.len() > self.rows {
                return Err(de::Error::custom(format!("the object has the key `{key}` twice")));
            }
            column.pad_to(self.rows);
            column
                .push(value.get(), self.trims)
                .map_err(|_| de::Error::custom(format!("`{key}` has a broken `\\u` escape")))?;
            likely = index + 1;
        }
        Ok(())
    }
}
