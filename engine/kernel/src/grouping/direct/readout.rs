//! Adds up the threads' slots for a range of keys, and gives the locations among them their ordinary states.

use std::ops::Range;

use super::slot::{Entries, Field, Readout, Slot};
use super::{Job, Worker};
use crate::accumulator::{Counted, Extremes, MomentSums, Nothing, Sums, Total};
use crate::aggregated::Piece;
use crate::flags::retain;
use crate::{Accumulator, Aggregate, Stop, Zone};

pub(super) fn piece(job: &Job, slot: &Slot, workers: &[Worker], keys: Range<usize>) -> Result<Piece, Stop> {
    let mut reached = vec![false; keys.len()];
    for worker in workers {
        let slots = worker.tally.words[keys.start * slot.width()..].chunks_exact(slot.width());
        reached.iter_mut().zip(slots).for_each(|(reached, slot)| *reached |= slot[0] != 0);
    }
    let mut keys: Vec<u64> = (keys.start as u64..keys.end as u64).collect();
    retain(&mut keys, &reached);
    keys.shrink_to_fit();

    let reader = Reader { slot, workers, keys: &keys };
    let state = |((aggregate, _), readout): (&(Aggregate, usize), &Readout)| match *readout {
        Readout::Feed(feed) => reader.state(aggregate, &slot.entries[feed]),
        Readout::Moments(number) => {
            Box::new(MomentSums::gather(workers.iter().map(|worker| &worker.moments[number]), &keys))
        }
    };
    let states = job.scan.aggregates.iter().zip(&slot.readouts).map(state).collect();
    Piece { words: vec![keys], states, reservation: job.budget.reserve(0)? }.sealed()
}

struct Reader<'a> {
    slot: &'a Slot,
    workers: &'a [Worker<'a>],
    /// In order.
    keys: &'a [u64],
}

impl Reader<'_> {
    fn state(&self, aggregate: &Aggregate, entries: &Entries) -> Box<dyn Accumulator> {
        match (aggregate, entries.floats, entries.extremes) {
            (Aggregate::Extremes, _, Some(word)) => {
                let mut zones = vec![Zone::EMPTY; self.keys.len()];
                self.fold(word, &mut zones, |zone, min| zone.min = zone.min.min(min as i64));
                self.fold(word + 1, &mut zones, |zone, max| zone.max = zone.max.max(max as i64));
                Box::new(Extremes { zones })
            }
            (Aggregate::SumFloat, Some(word), _) => {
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
        let width = self.slot.width();
        for Worker { tally, .. } in self.workers {
            states
                .iter_mut()
                .zip(self.keys)
                .for_each(|(state, &key)| fold(state, tally.words[key as usize * width + word]));
            let from = |key: u64| tally.full.partition_point(|&(place, _)| place < key as usize * width);
            for &(place, full) in
                tally.full[from(first)..from(last + 1)].iter().filter(|(place, _)| place % width == word)
            {
                fold(&mut states[self.keys.partition_point(|&key| key < (place / width) as u64)], full);
            }
        }
    }
}
