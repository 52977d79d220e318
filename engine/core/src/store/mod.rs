//! Tables, as lists of immutable segments.
//!
//! Nothing here changes once it is shared. A table's next state is a new list, which shares the segments that it
//! keeps, and notes beside each the rows that have been removed from it.

mod blame;
mod cache;
mod column;
mod derive;
mod file;
pub(crate) mod folder;
mod keys;
mod load;
mod ranks;
mod segment;
mod subset;
mod table;
mod tuples;
pub(crate) mod values;

use std::sync::Arc;

pub(crate) use blame::{is_about_rows, naming_bad_row};
pub(crate) use cache::{Cache, Stamp, wait_for};
pub(crate) use column::Stored;
pub(crate) use file::{Contents, SourceFile};
pub(crate) use keys::{KeyFinder, show_key};
pub(crate) use load::{Encoded, Loader, row_count, without_first};
pub(crate) use ranks::ranks;
pub(crate) use segment::{Part, Segment, stretches};
pub(crate) use table::{TableSchema, TableState};
pub(crate) use tuples::{Sieve, Tuples, unpaired};

use crate::Timestamp;
use crate::catalog::Catalog;
use crate::remote::Link;

/// Every table, and the rules in force, at one moment.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub version: u64,
    /// In model order, and then the derived ones, each after those that it reads.
    pub tables: Vec<Arc<TableState>>,
    /// What the engine keeps for the derived tables. No name reaches these, and their places follow on from the others'.
    pub internal: Vec<Arc<TableState>>,
    /// The latest stamp so far, or the end of the latest window that has run. No later commit is stamped before it.
    pub least_stamp: Option<Timestamp>,
    pub catalog: Arc<Catalog>,
    /// On a query node, which has no tables, the way to the data nodes' snapshots.
    pub link: Option<Arc<Link>>,
}

impl Snapshot {
    pub fn table(&self, table: usize) -> &Arc<TableState> {
        self.tables.get(table).unwrap_or_else(|| &self.internal[table - self.tables.len()])
    }

    /// Every table, internal or not, by its place.
    pub fn all(&self) -> impl Iterator<Item = &Arc<TableState>> {
        self.tables.iter().chain(&self.internal)
    }

    pub fn schemas(&self) -> Vec<Arc<TableSchema>> {
        self.tables.iter().map(|table| table.schema.clone()).collect()
    }
}
