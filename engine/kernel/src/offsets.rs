//! Each row's distance from the least value of its block, in as few bytes as the greatest needs.

use std::ops::Range;

/// The offsets of one block.
#[derive(Clone, Copy)]
pub(crate) enum Offsets<'a> {
    Zero,
    U8(&'a [u8]),
    U16(&'a [u16]),
    U24(Planes<'a>),
    U32(&'a [u32]),
    U64(&'a [u64]),
}

/// Offsets of three bytes. Vectors load them fastest with the third bytes kept apart.
#[derive(Clone, Copy)]
pub(crate) struct Planes<'a> {
    pub low: &'a [u16],
    pub high: &'a [u8],
}

/// Expands `$typed` once for each width, with `$name` bound to a [`Series`] of the offsets.
macro_rules! with_offsets {
    ($offsets:expr, $name:ident => $typed:expr, zero => $zero:expr) => {
        match $offsets {
            $crate::offsets::Offsets::Zero => $zero,
            $crate::offsets::Offsets::U8($name) => $typed,
            $crate::offsets::Offsets::U16($name) => $typed,
            $crate::offsets::Offsets::U24($name) => $typed,
            $crate::offsets::Offsets::U32($name) => $typed,
            $crate::offsets::Offsets::U64($name) => $typed,
        }
    };
}

pub(crate) use with_offsets;

/// Offsets of one width.
pub(crate) trait Series: Copy {
    type Offset: Offset;

    fn at(self, row: usize) -> u64;
    fn head(self, rows: usize) -> Self;
    fn within(self, rows: Range<usize>) -> impl Iterator<Item = Self::Offset>;

    /// The sum of some of them, which may wrap.
    #[inline(always)]
    fn sum(self, rows: Range<usize>) -> u64 {
        match size_of::<Self::Offset>() {
            // A block of these can't overflow 32 bits, of which a vector holds twice as many.
            ..=2 => self.within(rows).map(|offset| offset.into() as u32).sum::<u32>().into(),
            _ => self.within(rows).fold(0, |sum: u64, offset| sum.wrapping_add(offset.into())),
        }
    }
}

impl<O: Offset> Series for &[O] {
    type Offset = O;

    #[inline(always)]
    fn at(self, row: usize) -> u64 {
        self[row].into()
    }

    #[inline(always)]
    fn head(self, rows: usize) -> Self {
        &self[..rows]
    }

    #[inline(always)]
    fn within(self, rows: Range<usize>) -> impl Iterator<Item = O> {
        self[rows].iter().copied()
    }
}

impl Series for Planes<'_> {
    type Offset = u32;

    #[inline(always)]
    fn at(self, row: usize) -> u64 {
        self.low.at(row) | self.high.at(row) << 16
    }

    #[inline(always)]
    fn head(self, rows: usize) -> Self {
        Self { low: &self.low[..rows], high: &self.high[..rows] }
    }

    #[inline(always)]
    fn within(self, rows: Range<usize>) -> impl Iterator<Item = u32> {
        self.low
            .within(rows.clone())
            .zip(self.high.within(rows))
            .map(|(low, high)| u32::from(low) | u32::from(high) << 16)
    }

    #[inline(always)]
    fn sum(self, rows: Range<usize>) -> u64 {
        self.low.sum(rows.clone()) + (self.high.sum(rows) << 16)
    }
}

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
