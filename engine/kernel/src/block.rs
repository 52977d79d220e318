//! A block: up to 1,024 values, stored as their distance from the least of them.
//!
//! The zone map is thus also the encoding. Clustering narrows a block's range, and a block of one value takes no
//! space at all.

use std::ops::Range;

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

    /// The zone of `values`.
    pub fn of(values: &[i64]) -> Self {
        vectorised! {
            values.iter().fold(Self::EMPTY, |zone, &value| zone.union(Self { min: value, max: value }))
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

/// The rows of a block that a scan reads.
#[derive(Clone, Copy)]
pub(crate) enum Rows<'a> {
    /// Stretches of neighbours, which decode as vectors.
    Spans(&'a [Range<usize>]),
    /// Single rows, in order.
    Picked(&'a [u16]),
}

impl Rows<'_> {
    /// Calls `visit` with each row's place among these rows, and its place in the block.
    #[inline]
    pub(crate) fn for_each(self, mut visit: impl FnMut(usize, usize)) {
        match self {
            Self::Spans(spans) => spans.iter().cloned().flatten().enumerate().for_each(|(at, row)| visit(at, row)),
            Self::Picked(rows) => rows.iter().enumerate().for_each(|(at, &row)| visit(at, row.into())),
        }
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

/// Each row's distance from the zone's least value.
#[derive(Clone, Copy)]
pub(crate) enum Offsets<'a> {
    Zero,
    U8(&'a [u8]),
    U16(&'a [u16]),
    U32(&'a [u32]),
    U64(&'a [u64]),
}

/// Expands `$typed` once for each width, with `$slice` bound to the offsets.
macro_rules! with_offsets {
    ($offsets:expr, $slice:ident => $typed:expr, zero => $zero:expr) => {
        match $offsets {
            $crate::block::Offsets::Zero => $zero,
            $crate::block::Offsets::U8($slice) => $typed,
            $crate::block::Offsets::U16($slice) => $typed,
            $crate::block::Offsets::U32($slice) => $typed,
            $crate::block::Offsets::U64($slice) => $typed,
        }
    };
}

pub(crate) use with_offsets;

/// An unsigned integer that offsets are stored in.
pub(crate) trait Offset: bytemuck::Pod + Ord + Into<u64> {
    fn truncate(wide: u64) -> Self;
    fn minus(self, other: Self) -> Self;
}

macro_rules! offset {
    ($($width:ty),+) => {$(
        impl Offset for $width {
            #[inline(always)]
            fn truncate(wide: u64) -> Self {
                wide as Self
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
        }
    )+};
}

offset!(u8, u16, u32, u64);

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
                offsets => zip_rows(offsets, rows, out, combine),
                zero => out.iter_mut().for_each(|slot| combine(slot, 0))
            )
        }
    }

    #[inline]
    pub(crate) fn value(&self, row: usize) -> i64 {
        self.zone.min.wrapping_add(with_offsets!(self.offsets, offsets => widen(offsets[row]), zero => 0) as i64)
    }

    #[inline]
    pub(crate) fn is_valid(&self, row: usize) -> bool {
        self.validity.is_none_or(|bits| bit(bits, row))
    }
}

#[inline(always)]
fn zip_rows<O: Offset, T>(offsets: &[O], rows: Rows, mut out: &mut [T], combine: impl Fn(&mut T, u64)) {
    match rows {
        Rows::Spans(spans) => {
            for span in spans {
                let (head, rest) = out.split_at_mut(span.len());
                for (slot, &offset) in head.iter_mut().zip(&offsets[span.clone()]) {
                    combine(slot, offset.into());
                }
                out = rest;
            }
        }
        Rows::Picked(rows) => {
            for (slot, &row) in out.iter_mut().zip(rows) {
                combine(slot, offsets[usize::from(row)].into());
            }
        }
    }
}

#[inline(always)]
pub(crate) fn widen(offset: impl Offset) -> u64 {
    offset.into()
}

#[inline(always)]
pub(crate) fn bit(bits: &[u64], index: usize) -> bool {
    bits[index / 64] >> (index % 64) & 1 == 1
}

/// Up to 64 flags as the bits of a word.
#[inline(always)]
pub(crate) fn pack_flags(flags: &[bool]) -> u64 {
    let (bytes, rest) = bytemuck::cast_slice::<bool, u8>(flags).as_chunks::<8>();
    // The product moves the low bit of each byte into the top byte.
    let pack = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    let last = rest.iter().rev().fold(0, |word, &flag| word << 1 | u64::from(flag));
    bytes.iter().rev().fold(last, |word, bytes| word << 8 | pack(bytes))
}

/// The places of the set bits of `word`, from the lowest.
#[inline(always)]
pub(crate) fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    (0..word.count_ones()).map(move |_| {
        let place = word.trailing_zeros() as usize;
        word &= word - 1;
        place
    })
}
