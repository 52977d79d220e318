//! A job's journal: an internal table with a row for each of its latest runs, and the cursor as that run left it.
//!
//! A run adds its row in the commit that writes its output, so neither is ever saved without the other.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use ashlar_kernel::{Budget, Zone};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Job, RunRecord};
use crate::commit::{Draft, Replaced};
use crate::store::{Snapshot, TableState};
use crate::{Error, Result, Timestamp};

const KEPT_RUNS: u64 = 1_000;
pub(super) const COLUMNS: [(&str, DataType); 2] = [("run", DataType::Utf8), ("cursor", DataType::Utf8)];
const RUN: usize = 0;
const CURSOR: usize = 1;

/// How far a job has come. The state folder stores it, so it is part of that format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// The end of the last window that ran.
    pub scheduled: Option<Timestamp>,
    /// The fingerprint of what a calculated table's rows were worked out with.
    pub definition: Option<String>,
    /// The rows that an analytic has seen and not yet taken, if there are any.
    pub waiting: Option<Waiting>,
    /// By the source's name, in lower case.
    sources: BTreeMap<String, Place>,
    /// The output and the tables of its groups, as they were left.
    pub written: Vec<Extent>,
}

/// Rows whose time is yet to come. They are told from those already taken by that time alone.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Waiting {
    /// No earlier row is among them.
    pub first_id: u64,
    /// The fingerprint of the column that has the time.
    pub timing: String,
}

/// What a run saw of one source.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Place {
    pub extent: Extent,
    /// The latest value of its `time` column.
    pub latest: Option<i64>,
    /// In the log of its removed rows, the id of the first entry that the run didn't see, and of the first still needed.
    pub log_seen: u64,
    pub log_needed: u64,
}

/// No row can be added to a table or removed from it without changing this.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub next_id: u64,
    pub rows: u64,
}

impl Extent {
    pub fn of(table: &TableState) -> Self {
        Self { next_id: table.next_id, rows: table.rows() }
    }
}

impl Cursor {
    pub fn place_in(&self, source: &TableState) -> Option<Place> {
        self.sources.get(&source.schema.name().to_lowercase()).copied()
    }

    pub fn set_place_in(&mut self, source: &TableState, place: Place) {
        self.sources.insert(source.schema.name().to_lowercase(), place);
    }
}

impl Job {
    /// The default one until a run has succeeded. An analytic doesn't go on from a calculated table of its name.
    pub fn cursor(&self, snapshot: &Snapshot, budget: &Budget) -> Result<Cursor> {
        let last = self.last_cursor(snapshot, budget)?;
        Ok(if self.is_calculated() || last.definition.is_none() { last } else { Cursor::default() })
    }

    fn last_cursor(&self, snapshot: &Snapshot, budget: &Budget) -> Result<Cursor> {
        Ok(self.entries(snapshot, CURSOR, 1, budget)?.pop().unwrap_or_default())
    }

    /// Whether its table is just as a refresh left it, whatever the models since have made of that name.
    pub fn has_calculated_rows(&self, snapshot: &Snapshot, budget: &Budget) -> Result<bool> {
        let (cursor, extent) = (self.last_cursor(snapshot, budget)?, Extent::of(snapshot.table(self.table)));
        Ok(cursor.definition.is_some() && cursor.written.first() == Some(&extent))
    }

    /// Those of its output and of the tables of its groups.
    pub fn extents(&self, snapshot: &Snapshot) -> Vec<Extent> {
        [&self.table].into_iter().chain(&self.groups).map(|&table| Extent::of(snapshot.table(table))).collect()
    }

    /// Its latest runs, oldest first.
    pub fn history(&self, snapshot: &Snapshot, budget: &Budget) -> Result<Vec<RunRecord>> {
        self.entries(snapshot, RUN, KEPT_RUNS, budget)
    }

    pub(super) fn record(&self, draft: &mut Draft, run: &RunRecord, cursor: &Cursor) -> Result<()> {
        let journal = draft.snapshot.table(self.journal);
        let texts = [serde_json::to_string(run), serde_json::to_string(cursor)];
        let columns = texts.map(|json| Arc::new(StringArray::from(vec![json.expect("it is plain data")])) as ArrayRef);
        let row = RecordBatch::try_new(journal.schema.columns.clone(), columns.into())?;
        let expired = Zone::from(0..(journal.next_id + 1).saturating_sub(KEPT_RUNS) as usize);
        draft.write(self.journal, Replaced::Ids(vec![expired]), draft.encode(self.journal, &[row])?)
    }

    /// One column of the `last` rows, in order.
    fn entries<T: DeserializeOwned>(
        &self,
        snapshot: &Snapshot,
        column: usize,
        last: u64,
        budget: &Budget,
    ) -> Result<Vec<T>> {
        let journal = snapshot.table(self.journal);
        let ids = Zone::from(journal.next_id.saturating_sub(last) as usize..journal.next_id as usize);
        let mut rows = journal.rows_with_ids(vec![ids], budget)?;
        rows.sort_by_key(|&row| journal.id_of(row));
        let texts = journal.take(column, &rows)?;
        let unreadable = |cause| Error::Storage(format!("the runs of `{}` can't be read: {cause}", self.name()));
        texts
            .as_string::<i32>()
            .iter()
            .map(|json| serde_json::from_str(json.unwrap_or_default()).map_err(unreadable))
            .collect()
    }
}
