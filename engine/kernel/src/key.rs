//! Packs the codes of a location into words.
//!
//! Codes combine like digits: with 12 months, store 3 in month 5 is 3 * 12 + 5. Words therefore sort as locations do.
//! The first word holds 63 bits. A key that needs more goes on in words of 32, each of which can be paired with the
//! number that was given to the words before it.

use std::ops::RangeInclusive;

use crate::Column;
use crate::block::Rows;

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

    /// The codes of one digit, from the words of some keys.
    #[inline]
    pub(crate) fn unpack(&self, digit: usize, words: &[Vec<u64>]) -> impl Iterator<Item = u32> {
        let Place { digit, word, stride } = self.places[digit];
        let (stride, count) = (Divisor::new(stride), Divisor::new(digit.count));
        words[word].iter().map(move |&key| digit.first + count.divide(stride.divide(key).0).1 as u32)
    }

    /// Writes the words of the keys of `len` rows of a block. If they all have one key, it writes that key once.
    pub(crate) fn read(&self, keys: &[Key], block: usize, rows: Rows, len: usize, words: &mut [Vec<u64>]) {
        let parts = || self.places.iter().zip(keys).map(|(place, key)| (place, key, key.codes.block(block)));
        let varies = parts().any(|(_, _, block)| block.zone.span() > 0);
        for (index, word) in words.iter_mut().enumerate() {
            let parts = || parts().filter(|(place, ..)| place.word == index);
            // A block's least code may be one that the filter drops, below its digit's first. The sum wraps back.
            let base = parts().fold(0u64, |base, (place, key, block)| match key.map {
                None => base.wrapping_add(place.worth(block.zone.min as u32)),
                Some(map) if block.zone.span() == 0 => base.wrapping_add(place.worth(map[block.zone.min as usize])),
                Some(_) => base,
            });
            word.clear();
            word.resize(if varies { len } else { 1 }, base);
            for (place, key, block) in parts().filter(|(_, _, block)| block.zone.span() > 0) {
                let add = |word: &mut u64, worth| *word = word.wrapping_add(worth);
                match (key.map, u32::try_from(place.stride)) {
                    (Some(map), _) => {
                        let map = &map[block.zone.min as usize..];
                        block.combine(rows, word, |word, offset| add(word, place.worth(map[offset as usize])));
                    }
                    // Vectors multiply 32 bits by 32 in one step, and 64 by 64 in several.
                    (None, Ok(stride)) => {
                        block.combine(rows, word, |word, offset| {
                            add(word, u64::from(offset as u32) * u64::from(stride))
                        });
                    }
                    (None, Err(_)) => {
                        let stride = place.stride;
                        block.combine(rows, word, |word, offset| add(word, offset.wrapping_mul(stride)));
                    }
                }
            }
        }
    }
}

impl Place {
    #[inline]
    fn worth(&self, code: u32) -> u64 {
        u64::from(code).wrapping_sub(self.digit.first.into()).wrapping_mul(self.stride)
    }
}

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

    /// The quotient and the remainder. The first guess is at most one too low.
    #[inline]
    fn divide(self, number: u64) -> (u64, u64) {
        let guess = ((u128::from(number) * u128::from(self.reciprocal)) >> 64) as u64;
        let rest = number - guess * self.divisor;
        let short = rest >= self.divisor;
        (guess + u64::from(short), std::hint::select_unpredictable(short, rest.wrapping_sub(self.divisor), rest))
    }
}
