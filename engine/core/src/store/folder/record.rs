//! What the manifest's records say, and under which keys. These types are the format: a change to one is a new format.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use ashlar_dsl::{Cube, TableDefinition};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Timestamp;
use crate::rules::Origin;
use crate::source::{Finding, Layout};
use crate::store::{Contents, SourceFile, TableSchema};
use crate::types::type_name;

/// Tables and segments go by their numbers.
pub(super) mod key {
    pub const ROOT: &str = "root";

    pub fn table(table: usize) -> String {
        format!("{table}/table")
    }

    pub fn files(table: usize) -> String {
        format!("{table}/files")
    }

    pub fn layout(table: usize) -> String {
        format!("{table}/layout")
    }

    pub fn segments(table: usize) -> String {
        format!("{table}/segment/")
    }

    pub fn segment(table: usize, segment: u64) -> String {
        format!("{}{segment}", segments(table))
    }

    pub fn rules(decision: &str) -> String {
        format!("rules/{decision}")
    }

    pub fn inline(segment: u64) -> String {
        format!("inline/{segment}")
    }

    pub fn pages(segment: u64) -> String {
        format!("removed/{segment}/")
    }

    pub fn page(segment: u64, page: usize) -> String {
        format!("{}{page}", pages(segment))
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Root {
    pub version: u64,
    /// The [`fingerprint`] of the model that the rows were last checked against.
    pub model: String,
    /// Each table that the folder has ever had. Its place here is its number.
    pub tables: Vec<String>,
    /// Each decision table that it has ever had, by its name in lower case.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub decisions: BTreeMap<String, RulesRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub least_stamp: Option<Timestamp>,
}

/// The rules that the rows were last checked against. If they were committed, they have a record of their own.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct RulesRecord {
    pub fingerprint: String,
    pub origin: Origin,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct TableRecord {
    pub shape: Shape,
    pub next_id: u64,
}

type Settings = serde_json::Map<String, serde_json::Value>;

/// All in a table's definition that its stored rows depend on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub columns: Vec<ColumnShape>,
    pub key: Vec<usize>,
    /// The settings that its files are read with, less those that are unset.
    pub reading: Settings,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ColumnShape {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    /// What it is computed from, if it is.
    pub expression: Option<String>,
    /// The fingerprints of the decision tables that it calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<String>,
}

impl Shape {
    pub fn of(schema: &TableSchema) -> Self {
        let table = &schema.definition;
        let columns = schema.columns.fields().iter().enumerate().map(|(column, field)| ColumnShape {
            name: field.name().clone(),
            type_name: type_name(field.data_type()),
            expression: table.columns.get(field.name()).cloned(),
            rules: schema.rules_of(column).iter().map(|decision| decision.fingerprint().into()).collect(),
        });
        Self { columns: columns.collect(), key: schema.key.clone(), reading: reading(table) }
    }
}

/// The settings that a table's files are read with, less those that are unset.
pub(crate) fn reading(table: &TableDefinition) -> Settings {
    let settings = [
        ("sheet", json!(table.sheet)),
        ("nulls", json!(Some(&table.nulls).filter(|nulls| !nulls.is_empty()))),
        ("day_first", json!(table.day_first)),
        ("decimal_comma", json!(table.decimal_comma)),
        ("header_line", json!(table.header_line)),
        ("skip_first", json!(table.skip_first)),
        ("skip_last", json!(table.skip_last)),
        ("separator", json!(table.separator)),
        ("quotes", json!(table.quotes)),
        ("encoding", json!(table.encoding)),
    ];
    settings.into_iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.into(), value)).collect()
}

/// How a table's files were read, and the settings that led to it.
#[derive(Serialize, Deserialize)]
pub(super) struct LayoutRecord {
    reading: Settings,
    types: Vec<(String, String)>,
    columns: Vec<Finding>,
}

impl LayoutRecord {
    pub fn of(schema: &TableSchema) -> Self {
        let table = &schema.definition;
        Self { reading: reading(table), types: declared(table), columns: schema.layout.findings() }
    }

    /// The layout, unless `table` has other settings.
    pub fn under(self, table: &TableDefinition) -> Option<Layout> {
        let is_read_alike = self.reading == reading(table) && self.types == declared(table);
        Layout::of_findings(table, self.columns).filter(|_| is_read_alike)
    }
}

fn declared(table: &TableDefinition) -> Vec<(String, String)> {
    table.types.iter().map(|(name, to)| (name.clone(), to.to_string())).collect()
}

/// Tells models apart. Another release may give the same model another one, which costs only a check of the rows.
pub(crate) fn fingerprint(tables: &[Arc<TableSchema>], cubes: &[Cube]) -> String {
    let tables: Vec<_> = tables.iter().map(|table| (table.name(), Shape::of(table))).collect();
    blake3::hash(format!("{}{cubes:?}", json!(tables)).as_bytes()).to_string()
}

#[derive(Serialize, Deserialize)]
pub(super) struct SegmentRecord {
    pub rows: usize,
    /// One for each column, and then one for the ids.
    pub sections: Vec<Section>,
}

/// The dictionary of a column, if it has one, and then its integers.
#[derive(Serialize, Deserialize)]
pub(super) struct Section {
    pub dictionary_bytes: u64,
    pub bytes: u64,
    pub crc: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct FileRecord {
    /// One that isn't Unicode comes back changed, and so counts as renamed.
    path: String,
    len: u64,
    hash: [u8; 32],
    /// Since 1970.
    modified: Option<Duration>,
    ids: Vec<Range<u64>>,
}

impl From<&SourceFile> for FileRecord {
    fn from(SourceFile { path, contents, ids }: &SourceFile) -> Self {
        let modified = contents.modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self { path: path.to_string_lossy().into(), len: contents.len, hash: contents.hash, modified, ids: ids.clone() }
    }
}

impl From<FileRecord> for SourceFile {
    fn from(FileRecord { path, len, hash, modified, ids }: FileRecord) -> Self {
        let modified = modified.and_then(|since| UNIX_EPOCH.checked_add(since));
        Self { path: path.into(), contents: Contents { len, hash, modified }, ids }
    }
}

pub(super) fn to_json(record: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(record).expect("a record is plain data")
}
