//! Encodes batches as they are read, so that none outlives its encoding.

use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use ashlar_kernel::{Budget, Pool};

use super::{Stored, TableSchema};
use crate::source::{BATCH_ROWS, slices};
use crate::{Result, Timestamp};

/// The encoded columns of one batch, in pieces no larger than a segment.
pub(crate) type Encoded = Vec<Vec<Stored>>;

pub(crate) struct Loader<'a> {
    pub schema: &'a TableSchema,
    pub segment_rows: usize,
    pub stamp: Timestamp,
    /// Told how many rows have been read so far.
    pub progress: &'a (dyn Fn(u64) + Sync),
    pub rows_read: AtomicU64,
}

impl Loader<'_> {
    /// Encodes a batch that has the layout's columns. Threads may do this side by side.
    pub fn encode(&self, batch: &RecordBatch) -> Result<Encoded> {
        let batch = &self.schema.stamped(batch, self.stamp)?;
        let piece =
            |batch: RecordBatch| self.schema.with_computed(&batch)?.iter().map(|it| Stored::encode(it)).collect();
        let (encoded, rows) = (slices(batch, self.segment_rows).map(piece).collect(), batch.num_rows() as u64);
        (self.progress)(self.rows_read.fetch_add(rows, Ordering::Relaxed) + rows);
        encoded
    }

    /// Encodes batches in parallel. `conform` is given each slice of them, and the number of rows before it.
    pub fn encode_all(
        &self,
        batches: &[RecordBatch],
        pool: &Pool,
        conform: impl Fn(&RecordBatch, usize) -> Result<RecordBatch> + Sync,
    ) -> Result<Vec<Encoded>> {
        let tasks = batches.iter().flat_map(|batch| slices(batch, BATCH_ROWS)).scan(0, |rows, slice| {
            *rows += slice.num_rows();
            Some((*rows - slice.num_rows(), slice))
        });
        pool.map_each(tasks, |(before, slice)| self.encode(&conform(&slice, before)?))
    }
}

pub(crate) fn row_count(batches: &[Encoded]) -> usize {
    batches.iter().flatten().map(|columns| columns[0].integers.rows()).sum()
}

/// The rows after the first `skipped`.
pub(crate) fn without_first(batches: Vec<Encoded>, mut skipped: usize, budget: &Budget) -> Result<Vec<Encoded>> {
    let mut kept = Vec::new();
    for columns in batches.into_iter().flatten() {
        let rows = columns[0].integers.rows();
        if skipped == 0 {
            kept.push(columns);
        } else if skipped < rows {
            let rest: Vec<u32> = (skipped as u32..rows as u32).collect();
            kept.push(
                columns.iter().map(|column| Stored::concat(&[column], Some(&rest), budget)).collect::<Result<_>>()?,
            );
        }
        skipped = skipped.saturating_sub(rows);
    }
    Ok(vec![kept])
}
