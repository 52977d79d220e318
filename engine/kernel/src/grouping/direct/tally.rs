//! Works out, as vectors, what each row or run of a block adds to each word of its slot.
//!
//! A row that doesn't count adds zero, which changes no kind of word. So no row has to be taken out.

use super::scatter::{Addends, Slots};
use super::slot::{End, Entries, Field, Slot, Term};
use crate::accumulator::{Total, spans};
use crate::block::BLOCK_ROWS;
use crate::feed::Encoded;
use crate::flags::count_set;
use crate::offsets::{Series, with_offsets};
use crate::selection::Rows;
use crate::simd::vectorised;
use crate::{Groups, from_ordered};

pub(super) struct Tally {
    /// For each word of the slot.
    pub addends: Vec<Addends>,
    /// Which words this block can't change, and so has no addends for.
    pub is_idle: Vec<bool>,
    /// What the rows give, before runs of them are folded.
    of_rows: Vec<u64>,
}

impl Tally {
    pub(super) fn new(slot: &Slot) -> Self {
        Self {
            addends: vec![[0; _]; slot.shape.width()],
            is_idle: vec![false; slot.shape.width()],
            of_rows: vec![0; BLOCK_ROWS],
        }
    }

    /// Starts a block, by counting its rows.
    pub(super) fn begin(&mut self, slot: &Slot, groups: Groups) {
        for (addends, &Field { shift, .. }) in self.addends.iter_mut().zip(&slot.tops) {
            match groups {
                Groups::Each(keys) => vectorised!(addends[..keys.len()].fill(1 << shift)),
                Groups::Runs(runs) => {
                    addends.iter_mut().zip(runs).for_each(|(it, run)| *it = u64::from(run.len) << shift)
                }
            }
        }
    }

    /// Adds what one feed gave.
    pub(super) fn add(&mut self, entries: &Entries, groups: Groups, input: &Encoded, slots: &Slots) {
        entries.count.into_iter().for_each(|field| self.add_count(field, groups, input));
        entries.terms.iter().for_each(|&(term, field)| self.add_term(term, field, groups, input));
        entries.floats.into_iter().for_each(|word| self.add_floats(word, groups, input));
        for &(end, word) in &entries.ends {
            // Once groups have many rows, few blocks have a value beyond those that all of them have seen.
            self.is_idle[word] = input.zone.is_some_and(|zone| end.reach(zone) <= slots.floor(word));
            if !self.is_idle[word] {
                self.add_end(end, word, groups, input);
            }
        }
    }

    fn add_count(&mut self, Field { word, shift, .. }: Field, groups: Groups, &Encoded { valid, len, .. }: &Encoded) {
        let addends = &mut self.addends[word][..len];
        vectorised! {
            match groups {
                Groups::Each(_) if valid.is_empty() => addends.iter_mut().for_each(|it| *it += 1 << shift),
                Groups::Each(_) => addends.iter_mut().zip(valid).for_each(|(it, &valid)| *it += u64::from(valid) << shift),
                Groups::Runs(runs) => for (it, (_, rows)) in addends.iter_mut().zip(spans(runs)) {
                    *it += (if valid.is_empty() { rows.len() } else { count_set(&valid[rows]) } as u64) << shift;
                },
            }
        }
    }

    fn add_term(&mut self, term: Term, Field { word, shift, .. }: Field, groups: Groups, input: &Encoded) {
        let &Encoded { block, rows, valid, len, .. } = input;
        let (addends, base) = (&mut self.addends[word][..len], block.zone.min.wrapping_sub(term.min) as u64);
        match (groups, rows) {
            (Groups::Each(_), _) if valid.is_empty() && term.is_whole => {
                block.combine(rows, addends, move |it, offset| *it += offset.wrapping_add(base) << shift)
            }
            (Groups::Runs(runs), Rows::All | Rows::Spans(_)) if valid.is_empty() && term.is_whole => vectorised! {
                let (mut rest, later) = if let Rows::Spans(spans) = rows { (0..0, spans) } else { (0..len, &[][..]) };
                let mut later = later.iter();
                for (it, run) in addends.iter_mut().zip(runs) {
                    let (mut sum, mut left) = (base.wrapping_mul(run.len.into()), run.len as usize);
                    // A run goes on past a removed row.
                    loop {
                        let own = rest.start..rest.end.min(rest.start + left);
                        (left, rest.start) = (left - own.len(), own.end);
                        sum = sum.wrapping_add(with_offsets!(block.offsets, offsets => offsets.sum(own), zero => 0));
                        if left == 0 {
                            break;
                        }
                        rest = later.next().expect("the runs are of these rows").clone();
                    }
                    *it += sum << shift;
                }
            },
            _ => {
                let terms = input.map(&mut self.of_rows, move |value| term.of(value) << shift);
                vectorised! {
                    match groups {
                        Groups::Each(_) => addends.iter_mut().zip(&*terms).for_each(|(it, term)| *it += term),
                        Groups::Runs(runs) => for (it, (_, rows)) in addends.iter_mut().zip(spans(runs)) {
                            *it += terms[rows].iter().sum::<u64>();
                        },
                    }
                }
            }
        }
    }

    fn add_floats(&mut self, word: usize, groups: Groups, input: &Encoded) {
        let addends = &mut self.addends[word];
        let Groups::Runs(runs) = groups else {
            input.map(addends, |value| from_ordered(value).to_bits());
            return;
        };
        let ordered: &[i64] = bytemuck::cast_slice(input.map(&mut self.of_rows, |value| value as u64));
        vectorised! {
            for (it, (_, rows)) in addends.iter_mut().zip(spans(runs)) {
                *it = f64::of_all(&ordered[rows]).to_bits();
            }
        }
    }

    fn add_end(&mut self, end: End, word: usize, groups: Groups, input: &Encoded) {
        let (addends, flip) = (&mut self.addends[word], end.flip());
        if let (Groups::Runs([_]), Some(zone), true) = (groups, input.zone, input.is_whole) {
            addends[0] = end.reach(zone);
            return;
        }
        let is_each = matches!(groups, Groups::Each(_));
        let reaches =
            input.map(if is_each { &mut addends[..] } else { &mut self.of_rows }, move |value| (value ^ flip) as u64);
        let (Groups::Runs(runs), len) = (groups, reaches.len()) else { return };
        let reaches = &self.of_rows[..len];
        vectorised! {
            for (it, (_, rows)) in addends.iter_mut().zip(spans(runs)) {
                *it = reaches[rows].iter().fold(0, |most, &reach| most.max(reach));
            }
        }
    }
}

impl Encoded<'_> {
    /// Writes to `out` what `addend` makes of each row's value, or zero if the row doesn't count.
    #[inline(always)]
    fn map<'o>(&self, out: &'o mut [u64], addend: impl Fn(i64) -> u64 + Copy) -> &'o mut [u64] {
        let (out, min) = (&mut out[..self.len], self.block.zone.min);
        self.block.combine(self.rows, out, move |it, offset| *it = addend(min.wrapping_add(offset as i64)));
        vectorised!(out.iter_mut().zip(self.valid).for_each(|(it, &valid)| *it &= u64::from(valid).wrapping_neg()));
        out
    }
}
