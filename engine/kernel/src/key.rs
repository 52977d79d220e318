//! Packs the codes of a location into words.
//!
//! Codes combine like digits: with 12 months, store 3 in month 5 is 3 * 12 + 5. Words therefore sort as locations do.
//! The first word holds 63 bits. A key that needs more goes on in words of 32, each of which can be paired with the
//! number that was given to the words before it.

use std::ops::RangeInclusive;

use crate::block::Block;
use crate::float::{MIDDLE, from_small};
use crate::offsets::Offset;
use crate::selection::{Rows, Selection};
use crate::{Budget, Column, Stop};

/// The codes that one part of a key can take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Digit {
    first: u32,
    count: u64,
}

impl From<RangeInclusive<u32>> for Digit {
    fn from(codes: RangeInclusive<u32>) -> Self {
        Self { first: *codes.start(), count: u64::from(codes.end().saturating_sub(*codes.start())) + 1 }
    }
}

/// Where a segment has one part of the key.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    /// The segment's own codes. None is null.
    pub codes: &'a Column,
    /// What each stands for in the whole table, if not itself.
    pub map: Option<&'a [u32]>,
}

impl Key<'_> {
    #[inline]
    pub(crate) fn varies_in(&self, block: usize) -> bool {
        self.codes.block_zone(block).0.span() > 0
    }
}

#[derive(Debug, Clone, Copy)]
struct Place {
    digit: Digit,
    word: usize,
    stride: u64,
}

/// The place of each digit in the words of a key.
#[derive(Debug, Clone)]
pub(crate) struct Layout {
    places: Vec<Place>,
    /// How many values each word can take.
    spaces: Vec<u64>,
}

impl Layout {
    pub(crate) fn new(digits: &[Digit]) -> Self {
        let mut layout = Self { places: Vec::new(), spaces: vec![1] };
        for &digit in digits {
            let last = layout.spaces.len() - 1;
            let room = if last == 0 { 1 << 63 } else { 1 << 32 };
            if layout.spaces[last].checked_mul(digit.count).is_none_or(|space| space > room) {
                layout.spaces.push(1);
            }
            let word = layout.spaces.len() - 1;
            layout.spaces[word] *= digit.count;
            layout.places.iter_mut().filter(|place| place.word == word).for_each(|place| place.stride *= digit.count);
            layout.places.push(Place { digit, word, stride: 1 });
        }
        layout
    }

    pub(crate) fn words(&self) -> usize {
        self.spaces.len()
    }

    /// How many keys there can be, or `u64::MAX` if more.
    pub(crate) fn space(&self) -> u64 {
        self.spaces.iter().fold(1, |product, &space| product.saturating_mul(space))
    }

    /// The words of `rows` keys, from their codes.
    pub(crate) fn pack(&self, columns: &[&[u32]], rows: usize) -> Vec<Vec<u64>> {
        let mut words = vec![vec![0; rows]; self.words()];
        for (place, codes) in self.places.iter().zip(columns) {
            for (word, &code) in words[place.word].iter_mut().zip(*codes) {
                *word += place.worth(code);
            }
        }
        words
    }

    /// The codes of one digit, from the words of some sets of keys.
    pub(crate) fn unpack(&self, digit: usize, keys: &[&[Vec<u64>]], budget: &Budget) -> Result<Vec<u32>, Stop> {
        let Place { digit: Digit { first, count }, word, stride } = self.places[digit];
        let (stride, count) = (Divisor::new(stride), Divisor::new(count));
        let lengths: Vec<_> = keys.iter().map(|words| words[word].len()).collect();
        let keys = |set: usize| keys[set][word].iter().copied();
        if self.spaces[word] <= SMALL {
            let code =
                move |key| first + count.remainder_of_small(stride.quotient_of_small(from_small(key as i64))) as u32;
            budget.concat(&lengths, |set| keys(set).map(code))
        } else {
            budget.concat(&lengths, |set| keys(set).map(move |key| first + count.divide(stride.divide(key).0).1 as u32))
        }
    }

    /// Writes the words of the keys of some rows.
    pub(crate) fn read<W: Word>(
        &self,
        keys: &[Key],
        Selection { block, rows, len, .. }: Selection,
        words: &mut [Vec<W>],
    ) {
        let varies = |key: &Key| key.varies_in(block);
        for (index, word) in words.iter_mut().enumerate() {
            let parts = || self.places.iter().zip(keys).filter(|(place, _)| place.word == index);
            // A block's least code may be one that the filter drops, below its digit's first. The sum wraps back.
            let mut base = Some(W::truncate(parts().fold(0u64, |base, (place, key)| {
                let least = key.codes.block_zone(block).0.min as u32;
                match key.map {
                    None => base.wrapping_add(place.worth(least)),
                    Some(_) if varies(key) => base,
                    Some(map) => base.wrapping_add(place.worth(map[least as usize])),
                }
            })));
            word.resize(len, W::truncate(0));
            for (place, key) in parts().filter(|(_, key)| varies(key)) {
                let (block, stride, base) = (key.codes.block(block), place.stride, base.take());
                match (key.map.map(|map| &map[block.zone.min as usize..]), u32::try_from(stride)) {
                    (Some(map), _) => {
                        add(&block, rows, word, base, |offset| W::truncate(place.worth(map[offset as usize])))
                    }
                    (None, Ok(1)) => add(&block, rows, word, base, W::truncate),
                    (None, Ok(stride)) => {
                        add(&block, rows, word, base, move |offset| W::product(offset as u32, stride))
                    }
                    (None, Err(_)) => {
                        add(&block, rows, word, base, move |offset| W::truncate(offset.wrapping_mul(stride)))
                    }
                }
            }
            base.into_iter().for_each(|base| word.fill(base));
        }
    }
}

/// Adds each row's worth to its word, or to `base` if this is the first digit that varies.
#[inline(always)]
fn add<W: Word>(block: &Block, rows: Rows, words: &mut [W], base: Option<W>, worth: impl Fn(u64) -> W + Copy) {
    match base {
        Some(base) => block.combine(rows, words, move |word, offset| *word = base.plus(worth(offset))),
        None => block.combine(rows, words, move |word, offset| *word = word.plus(worth(offset))),
    }
}

/// What a key is built in. Keys that index an array fit 32 bits, of which a vector holds twice as many.
pub(crate) trait Word: Offset {
    fn plus(self, other: Self) -> Self;
    /// Vectors multiply 32 bits by 32 in one step, and 64 by 64 in several.
    fn product(a: u32, b: u32) -> Self;
}

macro_rules! word {
    ($($width:ty),+) => {$(
        impl Word for $width {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn product(a: u32, b: u32) -> Self {
                Self::from(a).wrapping_mul(b.into())
            }
        }
    )+};
}

word!(u32, u64);

impl Place {
    #[inline]
    fn worth(&self, code: u32) -> u64 {
        u64::from(code).wrapping_sub(self.digit.first.into()).wrapping_mul(self.stride)
    }
}

/// Up to here, the error of a float's quotient is too small to change how it rounds.
const SMALL: u64 = 1 << 48;

/// Divides numbers below 2⁶³ by multiplying, which is several times faster than the instruction.
#[derive(Clone, Copy)]
struct Divisor {
    divisor: u64,
    reciprocal: u64,
}

impl Divisor {
    fn new(divisor: u64) -> Self {
        Self { divisor, reciprocal: u64::MAX / divisor }
    }

    /// Floats do the same as vectors. Rounding to the nearest from half a divisor lower rounds down.
    #[inline(always)]
    fn quotient_of_small(self, number: f64) -> f64 {
        let divisor = self.divisor as f64;
        (number - (divisor - 1.0) / 2.0) * (1.0 / divisor) + MIDDLE - MIDDLE
    }

    #[inline(always)]
    fn remainder_of_small(self, number: f64) -> u64 {
        (number - self.quotient_of_small(number) * self.divisor as f64 + MIDDLE).to_bits() - MIDDLE.to_bits()
    }

    /// The quotient and the remainder. The first guess is at most one too low.
    #[inline]
    fn divide(self, number: u64) -> (u64, u64) {
        let guess = ((u128::from(number) * u128::from(self.reciprocal)) >> 64) as u64;
        let rest = number - guess * self.divisor;
        let short = rest >= self.divisor;
        (guess + u64::from(short), std::hint::select_unpredictable(short, rest.wrapping_sub(self.divisor), rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Keys are divided as floats up to a space of [`SMALL`], where the least and greatest remainders have least to spare.
    #[test]
    fn unpack_inverts_pack_on_both_sides_of_the_floats_limit() {
        let budget = Budget::unlimited(crate::Pool::new(1).unwrap().into(), crate::Halt::default());
        let just_within = [[1 << 16, 1 << 16, 1 << 16], [(1 << 24) - 1, (1 << 24) + 1, 1], [1 << 31, 43_690, 3]];
        let lopsided = [[3, 21_845, u32::MAX], [u32::MAX, 1_337, 49], [2, u32::MAX, 32_767]];
        let beyond = [[1 << 16, 1 << 16, (1 << 16) + 1], [u32::MAX, 1 << 20, 7], [u32::MAX; 3]];
        for counts in [just_within, lopsided, beyond].into_iter().flatten() {
            // Each digit ends at the greatest code, so that few start at zero.
            let ranges = counts.map(|count| u32::MAX - (count - 1)..=u32::MAX);
            let mut columns: [Vec<u32>; 3] = Default::default();
            for row in 0..5usize.pow(3) {
                for (digit, column) in columns.iter_mut().enumerate() {
                    let last = counts[digit] - 1;
                    let places = [0, last.min(1), last / 2, last.saturating_sub(1), last];
                    column.push(u32::MAX - places[row / 5usize.pow(digit as u32) % 5]);
                }
            }
            let layout = Layout::new(&ranges.map(Digit::from));
            let words = layout.pack(&columns.each_ref().map(Vec::as_slice), columns[0].len());
            for (digit, column) in columns.iter().enumerate() {
                assert_eq!(layout.unpack(digit, &[&words], &budget).unwrap(), *column, "digit {digit} of {counts:?}");
            }
        }
    }
}
