//! One thread's slots, and how a block of rows is added to them.
//!
//! What each row or run adds to a word is worked out first, as vectors. Only then is each word's slot visited, once.
//! A row that doesn't count adds nothing, so none has to be taken out.

use super::slot::{Entries, Field, Slot, Term};
use crate::accumulator::{Total, interleave, spans};
use crate::block::BLOCK_ROWS;
use crate::feed::Encoded;
use crate::flags::count_set;
use crate::offsets::{Series, with_offsets};
use crate::selection::Rows;
use crate::simd::vectorised;
use crate::{Groups, Zone, from_ordered};

pub(super) struct Tally<'a> {
    slot: &'a Slot,
    /// A slot for each key.
    pub words: Vec<u64>,
    /// The packed words that were full, each with its place in `words`.
    pub full: Vec<(usize, u64)>,
    /// For each packed word, what each row or run of this block adds to it.
    packed: Vec<Vec<u64>>,
    values: Vec<i64>,
}

impl<'a> Tally<'a> {
    pub(super) fn new(slot: &'a Slot, keys: usize) -> Self {
        let words = match slot.blank.iter().all(|&word| word == 0) {
            true => vec![0; keys * slot.width()],
            false => slot.blank.repeat(keys),
        };
        let packed = vec![vec![0; BLOCK_ROWS]; slot.tops.len()];
        Self { slot, words, full: Vec::new(), packed, values: vec![0; BLOCK_ROWS] }
    }

    /// Starts a block, by counting its rows.
    pub(super) fn begin(&mut self, groups: Groups) {
        for (packed, top) in self.packed.iter_mut().zip(&self.slot.tops) {
            match groups {
                Groups::Each(keys) => vectorised!(packed[..keys.len()].fill(1 << top.shift)),
                Groups::Runs(runs) => {
                    packed.iter_mut().zip(runs).for_each(|(word, run)| *word = u64::from(run.len) << top.shift)
                }
            }
        }
    }

    /// Adds what one feed gave for the `len` rows of the block.
    pub(super) fn add(&mut self, entries: &Entries, groups: Groups, input: &Encoded, len: usize) {
        if let Some(field) = entries.count {
            self.add_count(field, groups, input.valid);
        }
        entries.terms.iter().for_each(|&(term, field)| self.add_term(term, field, groups, input, len));
        entries.floats.into_iter().for_each(|word| self.add_floats(word, groups, input, len));
        entries.extremes.into_iter().for_each(|word| self.add_extremes(word, groups, input, len));
    }

    /// Ends the block, given the key of each row or run. Those that are new go to `reached`, if that is wanted.
    pub(super) fn end(&mut self, keys: &[u32], mut reached: Option<&mut Vec<u32>>) {
        for (word, packed) in self.packed.iter().enumerate() {
            let (words, full, width) = (&mut self.words[..], &mut self.full, self.slot.width());
            let mut add = |key: u32, more: u64| {
                let place = key as usize * width + word;
                let before = words[place];
                words[place] = before.checked_add(more).unwrap_or_else(|| {
                    std::hint::cold_path();
                    full.push((place, before));
                    more
                });
                before
            };
            let Some(reached) = reached.take() else {
                interleave(keys, packed, |key, more| _ = add(key, more));
                continue;
            };
            let (mut new, mut len) = ([0; BLOCK_ROWS], 0);
            interleave(keys, packed, |key, more| {
                new[len % BLOCK_ROWS] = key;
                len += usize::from(add(key, more) == 0);
            });
            reached.extend(&new[..len]);
        }
    }

    fn add_count(&mut self, Field { word, shift, .. }: Field, groups: Groups, valid: &[bool]) {
        let packed = &mut self.packed[word][..];
        vectorised! {
            match groups {
                Groups::Each(keys) if valid.is_empty() => packed[..keys.len()].iter_mut().for_each(|it| *it += 1 << shift),
                Groups::Each(_) => packed.iter_mut().zip(valid).for_each(|(it, &valid)| *it += u64::from(valid) << shift),
                Groups::Runs(runs) => for (it, (_, rows)) in packed.iter_mut().zip(spans(runs)) {
                    *it += (if valid.is_empty() { rows.len() } else { count_set(&valid[rows]) } as u64) << shift;
                },
            }
        }
    }

    fn add_term(&mut self, term: Term, Field { word, shift, .. }: Field, groups: Groups, input: &Encoded, len: usize) {
        let Encoded { block, rows, valid, .. } = input;
        let (packed, base) = (&mut self.packed[word][..], block.zone.min.wrapping_sub(term.min) as u64);
        match (groups, rows) {
            (Groups::Each(_), _) if valid.is_empty() && term.is_whole => {
                block.combine(*rows, &mut packed[..len], move |it, offset| *it += offset.wrapping_add(base) << shift)
            }
            (Groups::Runs(runs), Rows::All) if valid.is_empty() && term.is_whole => vectorised! {
                for (it, (_, rows)) in packed.iter_mut().zip(spans(runs)) {
                    let bases = base.wrapping_mul(rows.len() as u64);
                    *it += with_offsets!(block.offsets, offsets => offsets.sum(rows), zero => 0).wrapping_add(bases) << shift;
                }
            },
            _ => {
                let terms = &mut self.values[..len];
                block.combine(*rows, terms, move |it, offset| *it = term.of(offset.wrapping_add(base)) as i64);
                clear_skipped(terms, valid);
                vectorised! {
                    match groups {
                        Groups::Each(_) => packed.iter_mut().zip(&*terms).for_each(|(it, &term)| *it += (term as u64) << shift),
                        Groups::Runs(runs) => for (it, (_, rows)) in packed.iter_mut().zip(spans(runs)) {
                            *it += (i64::of_all(&terms[rows]) as u64) << shift;
                        },
                    }
                }
            }
        }
    }

    fn add_floats(&mut self, word: usize, groups: Groups, input: &Encoded, len: usize) {
        let (values, width) = (&mut self.values[..len], self.slot.width());
        let sums: &mut [f64] = bytemuck::cast_slice_mut(&mut self.words[word..]);
        let min = input.block.zone.min;
        match groups {
            Groups::Each(keys) => {
                let floats = bytemuck::cast_slice_mut::<_, f64>(values);
                input
                    .block
                    .combine(input.rows, floats, move |it, offset| *it = from_ordered(min.wrapping_add(offset as i64)));
                clear_skipped(values, input.valid);
                interleave(keys, bytemuck::cast_slice::<_, f64>(values), |key, value| {
                    sums[key as usize * width] += value
                });
            }
            Groups::Runs(runs) => {
                input.block.decode(input.rows, values);
                clear_skipped(values, input.valid);
                vectorised! {
                    for (key, rows) in spans(runs) {
                        sums[key * width] += f64::of_all(&values[rows]);
                    }
                }
            }
        }
    }

    fn add_extremes(&mut self, word: usize, groups: Groups, input: &Encoded, len: usize) {
        let (values, valid, width) = (&mut self.values[..len], input.valid, self.slot.width());
        let zones: &mut [i64] = bytemuck::cast_slice_mut(&mut self.words[word..]);
        // Most rows lie within what those before them span, and so store nothing.
        let mut widen = |key: usize, by: Zone| {
            let [min, max] = &mut zones[key * width..key * width + 2] else { unreachable!() };
            if by.min < *min || by.max > *max {
                (*min, *max) = (by.min.min(*min), by.max.max(*max));
            }
        };
        if let (Groups::Runs([only]), Some(zone)) = (groups, input.zone) {
            return widen(only.group as usize, zone);
        }
        input.block.decode(input.rows, values);
        let zone_of = |value: i64, valid| std::hint::select_unpredictable(valid, Zone::point(value), Zone::EMPTY);
        match groups {
            Groups::Each(keys) if valid.is_empty() => {
                keys.iter().zip(&*values).for_each(|(&key, &value)| widen(key as usize, Zone::point(value)))
            }
            Groups::Runs(runs) if valid.is_empty() => {
                spans(runs).for_each(|(key, rows)| widen(key, Zone::of(&values[rows])))
            }
            _ => groups.for_each(|key, row| widen(key, zone_of(values[row], valid[row]))),
        }
    }
}

/// Zeroes the values of the rows that don't count. Zero is also a float's zero, in either form.
fn clear_skipped(values: &mut [i64], valid: &[bool]) {
    vectorised!(values.iter_mut().zip(valid).for_each(|(value, &valid)| *value &= -i64::from(valid)));
}
