//! Turns a stream of batches into a few large segments. No batch outlives its encoding.

use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use ashlar_kernel::Budget;

use super::segment::stretches;
use super::{Part, Segment, Stored, TableSchema};
use crate::Result;

/// The encoded columns of one batch, in pieces no larger than a segment.
pub(crate) type Encoded = Vec<Vec<Stored>>;

pub(crate) struct Loader<'a> {
    pub schema: &'a TableSchema,
    pub segment_rows: usize,
    /// Told how many rows have been read so far.
    pub progress: &'a (dyn Fn(u64) + Sync),
    pub rows_read: AtomicU64,
}

impl Loader<'_> {
    /// Encodes a batch. Threads may do this side by side.
    pub fn encode(&self, batch: &RecordBatch) -> Result<Encoded> {
        let rows = batch.num_rows();
        let piece = |first: usize| self.schema.encode(&batch.slice(first, self.segment_rows.min(rows - first)));
        let encoded = (0..rows).step_by(self.segment_rows).map(piece).collect();
        (self.progress)(self.rows_read.fetch_add(rows as u64, Ordering::Relaxed) + rows as u64);
        encoded
    }

    /// Joins encoded batches into segments, whose rows have ids from `first_id` on.
    pub fn finish(&self, batches: Vec<Encoded>, mut first_id: u64, budget: &Budget) -> Result<Vec<Part>> {
        let number = |columns: Vec<Stored>| {
            first_id += columns[0].integers.rows() as u64;
            (first_id - columns[0].integers.rows() as u64, columns)
        };
        let pieces: Vec<_> = batches.into_iter().flatten().map(number).collect();
        let mut pieces = budget.pool().map_each(pieces, |(id, columns)| Result::<_>::Ok(Segment::new(columns, id)))?;
        let lengths: Vec<_> =
            stretches(&pieces.iter().collect::<Vec<_>>(), self.segment_rows).iter().map(|it| it.len()).collect();
        let join = |len: usize| match len {
            1 => Ok(pieces.remove(0).into()),
            _ => {
                let stretch: Vec<_> = pieces.drain(..len).collect();
                Segment::concat(&stretch.iter().collect::<Vec<_>>(), None, budget).map(Part::from)
            }
        };
        lengths.into_iter().map(join).collect()
    }
}
