//! A block: up to 1,024 values, stored as their distance from the least of them.
//!
//! The zone map is thus also the encoding. Clustering narrows a block's range, and a block of one value takes no
//! space at all.

use std::ops::Range;

use crate::flags::bit;
use crate::offsets::{Offsets, Series, with_offsets};
use crate::selection::Rows;
use crate::simd::vectorised;

/// Small enough that a block's lanes stay in the first-level cache, and large enough to hide the choices made for it.
pub(crate) const BLOCK_ROWS: usize = 1024;

/// The least and the greatest of some values, nulls aside.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Zone {
    /// The least.
    pub min: i64,
    /// The greatest.
    pub max: i64,
}

impl Zone {
    /// The zone of no values.
    pub const EMPTY: Self = Self { min: i64::MAX, max: i64::MIN };
    /// The zone of which nothing is known.
    pub const ANY: Self = Self { min: i64::MIN, max: i64::MAX };

    /// The zone of one value.
    #[inline]
    pub fn point(value: i64) -> Self {
        Self { min: value, max: value }
    }

    /// The zone of `values`.
    pub fn of(values: &[i64]) -> Self {
        vectorised! {
            values.iter().fold(Self::EMPTY, |zone, &value| zone.union(Self::point(value)))
        }
    }

    /// The zone of the values of both.
    #[inline]
    pub fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    /// Whether there are no values.
    pub fn is_empty(self) -> bool {
        self.min > self.max
    }

    /// The distance from the least value to the greatest.
    pub fn span(self) -> u64 {
        if self.is_empty() { 0 } else { self.max.abs_diff(self.min) }
    }
}

impl From<Range<usize>> for Zone {
    fn from(codes: Range<usize>) -> Self {
        Self { min: codes.start as i64, max: codes.end as i64 - 1 }
    }
}

/// A view of one block.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    pub zone: Zone,
    pub offsets: Offsets<'a>,
    /// A bit for each row, set unless it is null. A null's value is some value in the zone.
    pub validity: Option<&'a [u64]>,
}

impl Block<'_> {
    /// Writes the values of `rows` to `out`, which is as long.
    pub(crate) fn decode(&self, rows: Rows, out: &mut [i64]) {
        let min = self.zone.min;
        self.combine(rows, out, |slot, offset| *slot = min.wrapping_add(offset as i64));
    }

    /// Calls `combine` with each slot of `out` and the offset of its row.
    #[inline(always)]
    pub(crate) fn combine<T>(&self, rows: Rows, out: &mut [T], combine: impl Fn(&mut T, u64) + Copy) {
        vectorised! {
            with_offsets!(
                self.offsets,
                offsets => rows.combine(offsets, out, combine),
                zero => out.iter_mut().for_each(|slot| combine(slot, 0))
            )
        }
    }

    #[inline]
    pub(crate) fn value(&self, row: usize) -> i64 {
        self.zone.min.wrapping_add(with_offsets!(self.offsets, offsets => offsets.at(row), zero => 0) as i64)
    }

    #[inline]
    pub(crate) fn is_valid(&self, row: usize) -> bool {
        self.validity.is_none_or(|bits| bit(bits, row))
    }
}
