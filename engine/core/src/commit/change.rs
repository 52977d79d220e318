//! One change to one table, or to one decision table.

use std::sync::Arc;

use arrow::array::RecordBatch;
use ashlar_dsl::{Filter, Value};
use indexmap::IndexMap;
use serde_json::value::RawValue;

/// One step of a commit, or of a `what_if`.
#[derive(Debug, Clone)]
#[must_use]
pub struct Change {
    pub(super) table: String,
    pub(super) action: Action,
    /// The values of `$name` in its filter and expressions.
    pub(super) params: Option<Arc<IndexMap<String, Value>>>,
}

#[derive(Debug, Clone)]
pub(super) enum Action {
    Append(NewRows),
    Upsert(NewRows),
    Update(Vec<(String, String)>, Filter),
    Delete(Filter),
    Purge(Value),
    /// The table is a decision table, and this is its CSV.
    Rules(String),
}

#[derive(Debug, Clone)]
pub(super) enum NewRows {
    Arrow(RecordBatch),
    Json(Vec<Box<RawValue>>),
}

impl Change {
    /// Adds rows. Columns match by name, and a missing one is null. A key that is already there is an error.
    pub fn append(table: impl Into<String>, rows: RecordBatch) -> Self {
        Self::new(table, Action::Append(NewRows::Arrow(rows)))
    }

    /// Adds rows, each replacing the whole of any row that has its key. Of two with one key, the later stays.
    pub fn upsert(table: impl Into<String>, rows: RecordBatch) -> Self {
        Self::new(table, Action::Upsert(NewRows::Arrow(rows)))
    }

    /// Sets columns to expressions, which read the old values, in the rows that pass `filter`.
    pub fn update(
        table: impl Into<String>,
        set: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
        filter: impl Into<Filter>,
    ) -> Self {
        let set = set.into_iter().map(|(column, expression)| (column.into(), expression.into())).collect();
        Self::new(table, Action::Update(set, filter.into()))
    }

    /// Removes the rows that pass `filter`.
    pub fn delete(table: impl Into<String>, filter: impl Into<Filter>) -> Self {
        Self::new(table, Action::Delete(filter.into()))
    }

    /// Removes the rows whose `time` column is earlier than `before`.
    pub fn purge(table: impl Into<String>, before: impl Into<Value>) -> Self {
        Self::new(table, Action::Purge(before.into()))
    }

    /// Replaces the rules of a decision table by those in `csv`, and reclassifies the stored facts.
    pub fn rules(decision: impl Into<String>, csv: impl Into<String>) -> Self {
        Self::new(decision, Action::Rules(csv.into()))
    }

    pub(crate) fn append_json(table: String, rows: Vec<Box<RawValue>>) -> Self {
        Self::new(table, Action::Append(NewRows::Json(rows)))
    }

    pub(crate) fn upsert_json(table: String, rows: Vec<Box<RawValue>>) -> Self {
        Self::new(table, Action::Upsert(NewRows::Json(rows)))
    }

    pub(crate) fn with_params(self, params: Arc<IndexMap<String, Value>>) -> Self {
        Self { params: Some(params), ..self }
    }

    fn new(table: impl Into<String>, action: Action) -> Self {
        Self { table: table.into(), action, params: None }
    }
}
