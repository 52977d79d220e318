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
mod segment;
mod table;
pub(crate) mod values;

use std::sync::Arc;

pub(crate) use blame::{is_about_rows, naming_bad_row};
pub(crate) use cache::{Cache, Stamp, wait_for};
pub(crate) use column::Stored;
pub(crate) use file::{Contents, SourceFile};
pub(crate) use keys::{KeyFinder, show_key};
pub(crate) use load::{Encoded, Loader, row_count, without_first};
pub(crate) use segment::{Part, Segment, stretches};
pub(crate) use table::{TableSchema, TableState};

use crate::catalog::Catalog;

/// Every table, and the rules in force, at one moment.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub version: u64,
    /// In model order.
    pub tables: Vec<Arc<TableState>>,
    pub catalog: Arc<Catalog>,
}
