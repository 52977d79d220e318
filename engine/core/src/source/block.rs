//! Rows of text that have names but no types yet.

use arrow::array::{Array, StringArray};

/// Consecutive rows of one file.
pub(super) struct Block<'a> {
    pub columns: Vec<Column>,
    pub rows: usize,
    pub origin: Origin,
    /// Whether the first row is the one under a header.
    pub under_header: bool,
    /// Whether the last row ends a table that has a header.
    pub at_foot: bool,
    /// Where a row is, as in "line 4". It may count lines, so it is for messages only.
    pub place: &'a dyn Fn(usize) -> String,
}

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    pub cells: StringArray,
    /// A JSON string that only looks like a number or a bool.
    pub lookalike: Option<String>,
}

impl Column {
    /// The text in a row, unless it is empty.
    pub fn cell(&self, row: usize) -> Option<&str> {
        self.cells.is_valid(row).then(|| self.cells.value(row))
    }
}

/// Where text comes from, which says how a number may be written in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// A format that has one notation: `1234.5`.
    Typed,
    /// Between commas, thousands may be marked, but `1,5` is more likely a list than a number.
    Commas,
    /// Spreadsheets write semicolons where the comma is the decimal mark, so `1.234` is in doubt.
    Semicolons,
    /// Between tabs and the like, either mark occurs, and `1.234` is usually a little over one.
    Tabs,
}

impl Origin {
    pub const COUNT: usize = 4;
}
