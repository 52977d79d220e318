//! What a run did. The state folder stores these, so their fields are part of its format.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// One run of a calculated table or of a recurring analytic.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunRecord {
    /// The table or the analytic.
    pub name: String,
    /// When it started, by the engine's clock.
    pub started: Timestamp,
    /// Its window, if a schedule made it due.
    pub window: Option<Window>,
    /// How a calculated table was refreshed, if the run came so far as to decide.
    pub mode: Option<RunMode>,
    /// Why that refresh was not incremental, in the order of [`Reason`].
    pub reasons: Vec<Reason>,
    /// The source rows that the SQL was given.
    pub rows_read: u64,
    /// The new rows that came behind their time.
    pub late_rows: u64,
    /// Why it failed, if it did. Then it changed nothing.
    pub error: Option<RunFailure>,
}

/// The time from one scheduled run to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// Its first instant. The first window has none.
    pub start: Option<Timestamp>,
    /// The first instant after it.
    pub end: Timestamp,
}

/// How much of a calculated table a refresh works out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunMode {
    /// What the new rows add.
    Incremental,
    /// The rows or groups that a change touches.
    Repair,
    /// All of it.
    Full,
}

/// Why a refresh is not incremental.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The table has never run.
    FirstRun,
    /// Its SQL, its `incremental` setting, or a decision table or computed column that it uses has changed.
    Definition,
    /// Some step can't work from new rows alone.
    Unsupported,
    /// A new row's `time` is earlier than the latest that the last run saw.
    LateRows,
    /// A row that an earlier run read was replaced or deleted.
    Modified,
    /// Such a row was purged.
    Purged,
    /// The table is set never to be incremental.
    Requested,
}

/// The error that a run failed with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunFailure {
    /// Its [kind](crate::Error::kind).
    pub kind: String,
    /// What it said.
    pub message: String,
}

impl RunRecord {
    pub(super) fn new(name: &str, started: Timestamp, window: Option<Window>) -> Self {
        let (name, reasons) = (name.into(), Vec::new());
        Self { name, started, window, mode: None, reasons, rows_read: 0, late_rows: 0, error: None }
    }
}

impl fmt::Display for RunMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
