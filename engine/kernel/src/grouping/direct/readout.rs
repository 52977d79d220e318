//! Adds up the threads' slots for a range of keys, and gives the locations among them their ordinary states.

use std::ops::Range;

use super::scatter::Slots;
use super::slot::{Entries, Field, Readout, Slot};
use super::{Job, Worker};
use crate::accumulator::{Counted, Extremes, MomentSums, Nothing, Sums, Total};
use crate::aggregated::Piece;
use crate::flags::set_bits;
use crate::{Accumulator, Aggregate, Stop, Zone};

pub(super) fn piece(job: &Job, slot: &Slot, workers: &[Worker], keys: Range<usize>) -> Result<Piece, Stop> {
    job.budget.check()?;
    let (copies, mut bits) = (workers.first().map_or(1, |worker| worker.copies), vec![0; keys.len().div_ceil(64)]);
    for worker in workers {
        bits.iter_mut().zip(worker.reached(keys.clone())).for_each(|(all, own)| *all |= own);
    }
    let (first, mut keys) = (keys.start, Vec::with_capacity(bits.iter().map(|word| word.count_ones() as usize).sum()));
    for (index, &word) in bits.iter().enumerate() {
        keys.extend(set_bits(word).map(|place| (first + 64 * index + place) as u64));
    }

    let reader = Reader { slot, workers, copies, keys: &keys };
    let state = |((aggregate, _), readout): (&(Aggregate, usize), &Readout)| match *readout {
        Readout::Feed(feed) => reader.state(aggregate, &slot.entries[feed]),
        Readout::Moments(number) => {
            Box::new(MomentSums::gather(workers.iter().map(|worker| &worker.moments[number]), &keys, copies))
        }
    };
    let states = job.scan.aggregates.iter().zip(&slot.readouts).map(state).collect();
    Piece { words: vec![keys], states, reservation: job.budget.reserve(0)? }.sealed()
}

struct Reader<'a> {
    slot: &'a Slot,
    workers: &'a [Worker<'a>],
    copies: usize,
    /// In order.
    keys: &'a [u64],
}

impl Reader<'_> {
    fn state(&self, aggregate: &Aggregate, entries: &Entries) -> Box<dyn Accumulator> {
        match (aggregate, entries.floats) {
            (Aggregate::Extremes { .. }, _) => {
                let mut zones = vec![Zone::ANY; self.keys.len()];
                for &(end, word) in &entries.ends {
                    let mut reaches = vec![0; zones.len()];
                    self.fold(word, &mut reaches, |most, reach| *most = reach.max(*most));
                    zones.iter_mut().zip(reaches).for_each(|(zone, reach)| *end.of(zone) = reach as i64 ^ end.flip());
                }
                let without_values =
                    zones.iter_mut().zip(self.counts::<Nothing>(entries)).filter(|(_, it)| it.count == 0);
                without_values.for_each(|(zone, _)| *zone = Zone::EMPTY);
                Box::new(Extremes { zones })
            }
            (Aggregate::SumFloat, Some(word)) => {
                let mut states = self.counts::<f64>(entries);
                self.fold(word, &mut states, |state, bits| state.sum += f64::from_bits(bits));
                Box::new(Sums { states })
            }
            // The distances may wrap where their sum with the least values doesn't.
            (Aggregate::Sum(_), ..) => self.exact(entries, |sum: i64, more| sum.wrapping_add(more as i64)),
            (Aggregate::SumWide(_), ..) => self.exact(entries, |sum: i128, more| sum + more),
            _ => Box::new(Sums { states: self.counts::<Nothing>(entries) }),
        }
    }

    fn counts<T: Total>(&self, entries: &Entries) -> Vec<Counted<T>> {
        let (mut states, field) =
            (vec![Counted::default(); self.keys.len()], entries.count.unwrap_or(self.slot.tops[0]));
        self.fold_field(field, &mut states, |state, count| state.count += count as i64);
        states
    }

    fn exact<T: Total>(&self, entries: &Entries, add: impl Fn(T, i128) -> T) -> Box<dyn Accumulator> {
        let mut states = self.counts::<T>(entries);
        for &(term, field) in &entries.terms {
            let unit = 1u64 << term.low_bit;
            self.fold_field(field, &mut states, |state, sum| {
                state.sum = add(state.sum, i128::from(sum) * i128::from(unit))
            });
        }
        let min = entries.terms.first().map_or(0, |(term, _)| i128::from(term.min));
        states.iter_mut().for_each(|state| state.sum = add(state.sum, i128::from(state.count) * min));
        Box::new(Sums { states })
    }

    fn fold_field<S>(&self, field: Field, states: &mut [S], fold: impl Fn(&mut S, u64)) {
        self.fold(field.word, states, |state, word| fold(state, field.of(word)));
    }

    /// Folds into each key's state one word of its slots, and each earlier filling of that word.
    fn fold<S>(&self, word: usize, states: &mut [S], fold: impl Fn(&mut S, u64)) {
        let Some((&first, &last)) = self.keys.first().zip(self.keys.last()) else { return };
        let width = self.slot.shape.width();
        let step = width * self.copies;
        for Slots { words, full, .. } in self.workers.iter().map(|worker| &worker.slots) {
            for words in (word..step).step_by(width).map(|first| &words[first..]) {
                states.iter_mut().zip(self.keys).for_each(|(state, &key)| fold(state, words[key as usize * step]));
            }
            let from = |key: u64| full.partition_point(|&(place, _)| place < key as usize * step);
            for &(place, full) in full[from(first)..from(last + 1)].iter().filter(|(place, _)| place % width == word) {
                fold(&mut states[self.keys.partition_point(|&key| key < (place / step) as u64)], full);
            }
        }
    }
}
