//! Lays out the slot that holds one key's states, in as few words as the zones allow.
//!
//! Counts and exact sums are fields of packed words, so one addition updates several of them. Each packed word has a
//! count of its rows at the top, and each field has room for as many rows as that can count. So no field overflows
//! before the word does, and a word that would is put aside and started again.

use super::scatter::Shape;
use crate::block::BLOCK_ROWS;
use crate::rank::bits_of;
use crate::{Aggregate, Scan, Zone};

/// The fewest bits of a word's count. They hold a whole block.
const COUNT_BITS: u32 = BLOCK_ROWS.ilog2() + 1;
/// The widest term that leaves room for those, in the count and in its own field.
const TERM_BITS: u32 = 64 - 2 * COUNT_BITS;

pub(in crate::grouping) struct Slot {
    /// The count at the top of each packed word. These are the first words, and there is at least one.
    pub(super) tops: Vec<Field>,
    pub(super) shape: Shape,
    /// What each feed adds to.
    pub(super) entries: Vec<Entries>,
    /// Where each aggregate is found.
    pub(super) readouts: Vec<Readout>,
}

/// Some bits of a packed word.
#[derive(Clone, Copy, Default)]
pub(super) struct Field {
    pub word: usize,
    pub shift: u32,
    bits: u32,
}

/// Some bits of a value's distance from the least that it can be.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub min: i64,
    pub low_bit: u32,
    bits: u32,
    /// Whether they are all of its bits.
    pub is_whole: bool,
}

#[derive(Clone, Default)]
pub(super) struct Entries {
    /// The rows that count, unless all do.
    pub count: Option<Field>,
    pub terms: Vec<(Term, Field)>,
    /// The word of a sum of floats.
    pub floats: Option<usize>,
    /// The word of each end of the values' zone that is wanted.
    pub ends: Vec<(End, usize)>,
    /// The aggregates that are too large for the slot, and so have states of their own.
    pub moments: Vec<usize>,
}

/// An end of a zone. Its word keeps how far the values reach towards it, so that zero is neutral.
#[derive(Clone, Copy)]
pub(super) enum End {
    Least,
    Greatest,
}

pub(super) enum Readout {
    /// From the entries of this feed.
    Feed(usize),
    /// From the states of their own with this number.
    Moments(usize),
}

impl Slot {
    /// The slot for a scan's aggregates, if their states are all of a fixed size.
    pub(in crate::grouping) fn of(scan: &Scan) -> Option<Self> {
        let feeds = scan.aggregates.iter().map(|&(_, feed)| feed + 1).max().unwrap_or(0);
        let (mut entries, mut readouts, mut moments) = (vec![Entries::default(); feeds], Vec::new(), 0);
        for &(ref aggregate, feed) in &scan.aggregates {
            let own = &mut entries[feed];
            readouts.push(match aggregate {
                Aggregate::Moments { .. } => Readout::Moments(moments),
                _ => Readout::Feed(feed),
            });
            match *aggregate {
                Aggregate::Count => {}
                Aggregate::Sum(zone) | Aggregate::SumWide(zone) => {
                    own.terms = Term::all_of(zone).into_iter().map(|term| (term, Field::default())).collect();
                }
                Aggregate::SumFloat => own.floats = Some(0),
                Aggregate::Extremes { least, greatest } => own.ends.extend(
                    [least.then_some((End::Least, 0)), greatest.then_some((End::Greatest, 0))].into_iter().flatten(),
                ),
                Aggregate::Moments { .. } => {
                    own.moments.push(moments);
                    moments += 1;
                }
                Aggregate::Distinct(_) | Aggregate::Values | Aggregate::Foreign(_) => return None,
            }
            let needs_count = !matches!(aggregate, Aggregate::Moments { .. });
            if needs_count && scan.parts.iter().any(|part| part.feeds[feed].skips_rows()) {
                own.count = Some(Field::default());
            }
        }

        let tops = pack(entries.iter_mut().flat_map(|Entries { count, terms, .. }| {
            count.iter_mut().map(|field| (0, field)).chain(terms.iter_mut().map(|(term, field)| (term.bits, field)))
        }));
        let mut shape = Shape { packed: tops.len(), ..Shape::default() };
        for word in entries.iter_mut().flat_map(|own| &mut own.floats) {
            (*word, shape.floats) = (shape.width(), shape.floats + 1);
        }
        for (_, word) in entries.iter_mut().flat_map(|own| &mut own.ends) {
            (*word, shape.maxima) = (shape.width(), shape.maxima + 1);
        }
        Some(Self { shape, tops, entries, readouts })
    }

    /// The memory of all of a key's states.
    pub(in crate::grouping) fn bytes(&self) -> usize {
        8 * self.shape.width() + 64 * self.entries.iter().map(|own| own.moments.len()).sum::<usize>()
    }
}

/// Gives each field a place, given the bits of what one row adds to it. Returns the count of each word.
fn pack<'a>(fields: impl Iterator<Item = (u32, &'a mut Field)>) -> Vec<Field> {
    let count_bits = |fields: &[(u32, &mut Field)]| {
        64u32.saturating_sub(fields.iter().map(|(bits, _)| bits).sum()) / (fields.len() as u32 + 1)
    };
    let mut words = vec![Vec::new()];
    for field in fields {
        let word = words.last_mut().expect("there is a word");
        word.push(field);
        if count_bits(word) < COUNT_BITS {
            let next = word.split_off(word.len() - 1);
            words.push(next);
        }
    }
    let place = |(word, fields): (usize, Vec<(u32, &mut Field)>)| {
        let (count_bits, mut shift) = (count_bits(&fields), 0);
        for (bits, field) in fields {
            *field = Field { word, shift, bits: bits + count_bits };
            shift += field.bits;
        }
        Field { word, shift: 64 - count_bits, bits: count_bits }
    };
    words.into_iter().enumerate().map(place).collect()
}

impl Entries {
    pub(super) fn are_in_slot(&self) -> bool {
        self.count.is_some() || !self.terms.is_empty() || self.floats.is_some() || !self.ends.is_empty()
    }
}

impl End {
    /// The bits in which a value and its reach differ.
    pub(super) fn flip(self) -> i64 {
        match self {
            Self::Least => i64::MAX,
            Self::Greatest => i64::MIN,
        }
    }

    /// How far the values of a zone reach.
    pub(super) fn reach(self, mut zone: Zone) -> u64 {
        (*self.of(&mut zone) ^ self.flip()) as u64
    }

    pub(super) fn of(self, zone: &mut Zone) -> &mut i64 {
        match self {
            Self::Least => &mut zone.min,
            Self::Greatest => &mut zone.max,
        }
    }
}

impl Field {
    /// Its number within `word`.
    #[inline(always)]
    pub(super) fn of(self, word: u64) -> u64 {
        word >> self.shift & u64::MAX >> (64 - self.bits)
    }
}

impl Term {
    /// The terms that make up a value within `zone`: one, or two halves.
    fn all_of(zone: Zone) -> Vec<Self> {
        let whole = Self { min: zone.min, low_bit: 0, bits: bits_of(zone.span()), is_whole: true };
        let half = |low_bit, bits| Self { low_bit, bits, is_whole: false, ..whole };
        if whole.bits <= TERM_BITS { vec![whole] } else { vec![half(0, 32), half(32, whole.bits - 32)] }
    }

    /// These bits for a value.
    #[inline(always)]
    pub(super) fn of(self, value: i64) -> u64 {
        value.wrapping_sub(self.min) as u64 >> self.low_bit & ((1 << self.bits) - 1)
    }
}
