//! Lays out the slot that holds one key's states, in as few words as the zones allow.
//!
//! Counts and exact sums are fields of packed words, so one addition updates several of them. Each packed word has a
//! count of its rows at the top, and each field has room for as many rows as that can count. So no field overflows
//! before the word does, and a word that would is put aside and started again.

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
    /// A slot that no row has reached.
    pub(super) blank: Vec<u64>,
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
    /// The first of the two words of a zone.
    pub extremes: Option<usize>,
    /// The aggregates that are too large for the slot, and so have states of their own.
    pub moments: Vec<usize>,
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
                Aggregate::Extremes => own.extremes = Some(0),
                Aggregate::Moments { .. } => {
                    own.moments.push(moments);
                    moments += 1;
                }
                Aggregate::Distinct(_) | Aggregate::Values | Aggregate::Foreign(_) => return None,
            }
            if aggregate.counts() && scan.parts.iter().any(|part| part.feeds[feed].skips_rows()) {
                own.count = Some(Field::default());
            }
        }

        let tops = pack(entries.iter_mut().flat_map(|Entries { count, terms, .. }| {
            count.iter_mut().map(|field| (0, field)).chain(terms.iter_mut().map(|(term, field)| (term.bits, field)))
        }));
        let mut blank = vec![0; tops.len()];
        let mut append = |words: &[u64]| {
            blank.extend(words);
            blank.len() - words.len()
        };
        for own in &mut entries {
            own.floats = own.floats.map(|_| append(&[0f64.to_bits()]));
            own.extremes = own.extremes.map(|_| append(&[Zone::EMPTY.min as u64, Zone::EMPTY.max as u64]));
        }
        Some(Self { tops, blank, entries, readouts })
    }

    /// Its words.
    pub(super) fn width(&self) -> usize {
        self.blank.len()
    }

    /// The memory of all of a key's states.
    pub(in crate::grouping) fn bytes(&self) -> usize {
        8 * self.width() + 64 * self.entries.iter().map(|own| own.moments.len()).sum::<usize>()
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
        self.count.is_some() || !self.terms.is_empty() || self.floats.is_some() || self.extremes.is_some()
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

    /// These bits of a distance.
    #[inline(always)]
    pub(super) fn of(self, distance: u64) -> u64 {
        distance >> self.low_bit & ((1 << self.bits) - 1)
    }
}
