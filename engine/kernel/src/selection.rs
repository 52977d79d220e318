//! The rows of one block that a scan reads.

use std::ops::Range;

use crate::Column;
use crate::block::Block;
use crate::flags::unpack_flags;
use crate::offsets::Series;
use crate::simd::vectorised;

/// The rows of one block that passed a scan's filter.
#[derive(Clone, Copy)]
pub(crate) struct Selection<'a> {
    pub block: usize,
    pub block_rows: usize,
    pub rows: Rows<'a>,
    pub len: usize,
}

/// Which rows of a block they are.
#[derive(Clone, Copy)]
pub(crate) enum Rows<'a> {
    All,
    /// Stretches of neighbours, which decode as vectors.
    Spans(&'a [Range<usize>]),
    /// Single rows, in order.
    Picked(&'a [u16]),
}

impl Selection<'_> {
    /// Every row of a block.
    pub(crate) fn all(block: usize, block_rows: usize) -> Self {
        Self { block, block_rows, rows: Rows::All, len: block_rows }
    }

    /// The block of a column. If these rows touch most of its memory, those of the next block probably will too.
    #[inline]
    pub(crate) fn of(self, column: &Column) -> Block<'_> {
        if self.len >= 64 { column.block_of_scan(self.block) } else { column.block(self.block) }
    }

    /// Calls `visit` with each row's place among these rows, and its place in the block.
    #[inline]
    pub(crate) fn for_each(self, mut visit: impl FnMut(usize, usize)) {
        match self.rows {
            Rows::All => (0..self.len).for_each(|row| visit(row, row)),
            Rows::Spans(spans) => spans.iter().cloned().flatten().enumerate().for_each(|(at, row)| visit(at, row)),
            Rows::Picked(rows) => rows.iter().enumerate().for_each(|(at, &row)| visit(at, row.into())),
        }
    }

    /// How many of them lie before a row of the block.
    #[inline]
    pub(crate) fn before(self, row: usize) -> usize {
        match self.rows {
            Rows::All => row,
            Rows::Spans(spans) => spans.iter().map(|span| row.clamp(span.start, span.end) - span.start).sum(),
            Rows::Picked(rows) => rows.partition_point(|&picked| usize::from(picked) < row),
        }
    }

    /// Clears in `valid` those of them whose flag in `mask` is not set. An empty `valid` stands for all set.
    pub(crate) fn narrow(self, valid: &mut Vec<bool>, mask: &[bool]) {
        valid.resize(self.len, true);
        let mask: &[u8] = bytemuck::cast_slice(mask);
        vectorised!(self.rows.combine(mask, valid, |valid, flag| *valid &= flag != 0));
    }

    /// The same for those that are null in `block`.
    pub(crate) fn drop_nulls(self, valid: &mut Vec<bool>, block: &Block) {
        if let Some(bits) = block.validity {
            self.narrow(valid, &unpack_flags(bits));
        }
    }
}

impl Rows<'_> {
    /// Calls `combine` with each slot of `out`, which is as long as these rows, and the offset of its row.
    #[inline(always)]
    pub(crate) fn combine<T>(self, offsets: impl Series, mut out: &mut [T], combine: impl Fn(&mut T, u64)) {
        let all = 0..out.len();
        let spans = match self {
            Self::All => std::slice::from_ref(&all),
            Self::Spans(spans) => spans,
            Self::Picked(rows) => {
                // The rows are in order. Saying so spares a check of each.
                let Some(last) = rows.last().map(|&row| usize::from(row)) else { return };
                let offsets = offsets.head(last + 1);
                return out
                    .iter_mut()
                    .zip(rows)
                    .for_each(|(slot, &row)| combine(slot, offsets.at(last.min(row.into()))));
            }
        };
        for span in spans {
            let (head, rest) = out.split_at_mut(span.len());
            for (slot, offset) in head.iter_mut().zip(offsets.within(span.clone())) {
                combine(slot, offset.into());
            }
            out = rest;
        }
    }
}
