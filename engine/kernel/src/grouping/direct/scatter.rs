//! The innermost loop: takes what each row adds to a few neighbouring words of its slot.

use std::ops::Range;

use crate::accumulator::interleaved;
use crate::block::BLOCK_ROWS;
use crate::simd::vectorised;

/// What each row or run of a block adds to one word. The padding keeps lanes from sharing the sets of the cache.
pub(super) type Addends = [u64; BLOCK_ROWS + 8];

/// The most words that one pass updates.
const PASS_WORDS: usize = 3;

/// How many words of a slot are combined in each way. They lie in this order.
#[derive(Clone, Copy, Default)]
pub(super) struct Shape {
    /// Added as integers, and put aside when they would overflow.
    pub packed: usize,
    /// Added as floats.
    pub floats: usize,
    /// Replaced by anything greater.
    pub maxima: usize,
}

impl Shape {
    pub(super) fn width(self) -> usize {
        self.packed + self.floats + self.maxima
    }
}

/// The slots of all keys, on one thread.
pub(super) struct Slots {
    shape: Shape,
    pub words: Vec<u64>,
    /// The packed words that were put aside, each with its place in `words`.
    pub full: Vec<(usize, u64)>,
    /// The first word of the slot of each row or run of a block.
    places: Vec<u32>,
    /// All the words from the first of those slots to the last.
    reach: Range<usize>,
}

impl Slots {
    /// The slots of so many keys, which together have fewer than 2³² words.
    pub(super) fn new(shape: Shape, keys: usize) -> Self {
        Self { shape, words: vec![0; keys * shape.width()], full: Vec::new(), places: Vec::new(), reach: 0..0 }
    }

    /// Takes the key of each row or run of a block.
    pub(super) fn aim(&mut self, keys: &[u32]) {
        let width = self.shape.width();
        self.places.resize(keys.len(), 0);
        let places = &mut self.places[..];
        let (first, last) = vectorised! {
            let width = width as u32;
            places.iter_mut().zip(keys).for_each(|(place, key)| *place = key.wrapping_mul(width));
            places.iter().fold((u32::MAX, 0), |(first, last), &place| (first.min(place), last.max(place)))
        };
        self.reach = first as usize..last as usize + width;
    }

    /// A number that this word is at least, in each of those slots. It is zero unless they lie close together.
    pub(super) fn floor(&self, word: usize) -> u64 {
        let slots = self.words[self.reach.clone()].chunks_exact(self.shape.width());
        if slots.len() > self.places.len() / 4 { 0 } else { slots.map(|slot| slot[word]).min().unwrap_or(0) }
    }

    /// Adds to those slots, given addends for each word that isn't idle.
    pub(super) fn add(&mut self, addends: &[Addends], is_idle: &[bool]) {
        assert!(self.reach.end <= self.words.len(), "each key has a slot");
        let (Shape { packed, floats, .. }, mut next) = (self.shape, 0);
        for words in is_idle[..self.shape.width()].chunk_by(|a, b| a == b).flat_map(|alike| alike.chunks(PASS_WORDS)) {
            let (first, addends) = (next, &addends[next..next + words.len()]);
            next += words.len();
            if words[0] {
                continue;
            }
            let among = |words: usize| words.saturating_sub(first).min(addends.len());
            macro_rules! pass_for {
                ($($words:literal: $($packed:literal $sums:literal),+;)+) => {
                    match (addends.len(), among(packed), among(packed + floats)) {
                        $($(($words, $packed, $sums) => pass::<$words, $packed, $sums>,)+)+
                        _ => unreachable!("the kinds of words lie in order"),
                    }
                };
            }
            let pass = pass_for! {
                1: 0 0, 0 1, 1 1;
                2: 0 0, 0 1, 0 2, 1 1, 1 2, 2 2;
                3: 0 0, 0 1, 0 2, 0 3, 1 1, 1 2, 1 3, 2 2, 2 3, 3 3;
            };
            // SAFETY: each slot ends within `reach`, which ends within the words, and the pass keeps to a part of a slot.
            unsafe { pass(&mut self.words[first..], &self.places, addends, &mut Full { words: &mut self.full, first }) }
        }
    }
}

struct Full<'a> {
    words: &'a mut Vec<(usize, u64)>,
    /// The word of a slot at which the pass starts.
    first: usize,
}

impl Full<'_> {
    #[cold]
    #[inline(never)]
    fn put_aside(&mut self, place: usize, word: u64) {
        self.words.push((self.first + place, word));
    }
}

/// Updates `WORDS` words at each place: the first `PACKED` as integers, those up to `SUMS` as floats, and then maxima.
///
/// # Safety
///
/// There must be that many words at each place. Checking it here would cost a third of the time.
#[inline(never)]
unsafe fn pass<const WORDS: usize, const PACKED: usize, const SUMS: usize>(
    words: &mut [u64],
    places: &[u32],
    addends: &[Addends],
    full: &mut Full,
) {
    let (addends, places) = (&addends[..WORDS], &places[..places.len().min(BLOCK_ROWS)]);
    interleaved(
        places,
        #[inline(always)]
        |row, place| {
            for (word, addends) in addends.iter().enumerate() {
                let place = place as usize + word;
                // SAFETY: the caller vouches for the place, and a row is one of a block's.
                let (own, more) = unsafe { (words.get_unchecked_mut(place), *addends.get_unchecked(row)) };
                if word >= SUMS {
                    *own = std::hint::select_unpredictable(more > *own, more, *own);
                } else if word >= PACKED {
                    *own = (f64::from_bits(*own) + f64::from_bits(more)).to_bits();
                } else {
                    let overflows;
                    (*own, overflows) = own.overflowing_add(more);
                    if overflows {
                        full.put_aside(place, std::mem::replace(own, more).wrapping_sub(more));
                    }
                }
            }
        },
    );
}
