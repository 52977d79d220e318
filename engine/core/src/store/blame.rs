//! Makes a bad row name itself. Rows are worked on in batches, so the one at fault is looked for only after a failure.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, RecordBatch};

use super::{Segment, Stored, TableSchema, show_key};
use crate::{Error, Result, names};

/// Whether some row may be the cause of an error.
pub(crate) fn is_about_rows(error: &Error) -> bool {
    matches!(error, Error::Data(_) | Error::Query(_) | Error::Overflow(_) | Error::Rules(_))
}

/// What `attempt` makes of all of `rows` rows. If it fails, the error starts with the `name` of the first bad one.
pub(crate) fn naming_bad_row<T>(
    rows: usize,
    attempt: impl Fn(Range<usize>) -> Result<T>,
    name: impl FnOnce(usize) -> String,
) -> Result<T> {
    attempt(0..rows).map_err(|error| {
        if rows == 0 || !is_about_rows(&error) {
            return error;
        }
        let mut suspects = 0..rows;
        while suspects.len() > 1 {
            let (start, middle, end) = (suspects.start, suspects.start.midpoint(suspects.end), suspects.end);
            suspects = if attempt(start..middle).is_err() { start..middle } else { middle..end };
        }
        attempt(suspects.clone()).map_or_else(|own| own.within(name(suspects.start)), |_| error)
    })
}

impl TableSchema {
    /// In place of `error`, that of the first row of `batches` whose computed columns fail or whose key has a null.
    /// `name` is given that row's place among them all, and its values.
    pub fn blame(
        &self,
        error: Error,
        batches: impl IntoIterator<Item = RecordBatch>,
        name: impl Fn(usize, &[ArrayRef]) -> String,
    ) -> Error {
        if !is_about_rows(&error) {
            return error;
        }
        let mut before = 0;
        let checked = batches.into_iter().try_for_each(|batch| {
            let attempt = |rows: Range<usize>| self.check_rows(&batch.slice(rows.start, rows.len()));
            naming_bad_row(batch.num_rows(), attempt, |row| name(before + row, batch.slice(row, 1).columns()))?;
            before += batch.num_rows();
            Ok(())
        });
        checked.err().unwrap_or(error)
    }

    /// The same for rows that have no useful numbers.
    pub fn blame_by_values(&self, error: Error, batch: &RecordBatch) -> Error {
        self.blame(error, [batch.clone()], |_, values| self.name_row(values))
    }

    fn check_rows(&self, batch: &RecordBatch) -> Result<()> {
        let columns = self.with_computed(batch)?;
        match self.key.iter().find(|&&column| columns[column].null_count() > 0) {
            Some(&column) => {
                Err(Error::Data(format!("the key column `{}` is null", self.columns.field(column).name())))
            }
            None => Ok(()),
        }
    }

    /// `the row with id = 7`, given its first columns. Without a whole key, a row goes by all of those.
    pub fn name_row(&self, values: &[ArrayRef]) -> String {
        let is_known = |&column: &usize| values.get(column).is_some_and(|value| value.is_valid(0));
        let has_key = !self.key.is_empty() && self.key.iter().all(is_known);
        let shown = if has_key { self.key.clone() } else { (0..values.len()).collect() };
        let columns = shown.iter().map(|&column| self.columns.field(column).name().as_str());
        let values: Vec<_> = shown.iter().map(|&column| values[column].clone()).collect();
        format!("the row with {}", names::excerpt(&show_key(columns, &values)))
    }

    /// The same for a row of a segment.
    pub fn name_stored_row(&self, segment: &Segment, row: u32) -> String {
        Stored::take_each(&segment.columns, &[row]).map_or_else(|_| "a row".into(), |values| self.name_row(&values))
    }
}
