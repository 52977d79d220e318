//! The result of a scan: locations in key order, with states that can be read or merged into coarser locations.

use crate::accumulator::{Bitmaps, Count, Folded, Max, Min, MomentSums, Pairs, Sum, SumFloat, SumWide, Values};
use crate::key::Layout;
use crate::rank::rank_words;
use crate::{Accumulator, Budget, Digit, Moments, Quantile, Reservation, Stop};

/// Locations and their sealed states.
pub struct Aggregated {
    pub(crate) layout: Layout,
    /// In key order, and never none.
    pub(crate) pieces: Vec<Piece>,
    pub(crate) rows_scanned: u64,
}

/// Some locations and their states.
pub(crate) struct Piece {
    pub words: Vec<Vec<u64>>,
    pub states: Vec<Box<dyn Accumulator>>,
    pub reservation: Reservation,
}

impl Piece {
    pub(crate) fn len(&self) -> usize {
        self.words[0].len()
    }

    /// Seals the states, and settles the reservation at their true size.
    pub(crate) fn sealed(mut self) -> Result<Self, Stop> {
        self.states.iter_mut().try_for_each(|state| state.seal())?;
        let states: usize = self.states.iter().map(|state| state.bytes()).sum();
        self.reservation.resize(states + self.len() * self.words.len() * 8)?;
        Ok(self)
    }

    /// Merges the states of `pieces`, whose keys are now `words`, into one piece in key order.
    pub(crate) fn merge(
        pieces: &[Self],
        words: &[Vec<u64>],
        max_locations: u64,
        budget: &Budget,
    ) -> Result<Self, Stop> {
        let reservation = budget.reserve(words[0].len() * (24 + 8 * words.len()))?;
        let (ranks, words) = rank_words(words);
        if words[0].len() as u64 > max_locations {
            return Err(budget.stop(Stop::Locations));
        }
        let merge = |index: usize| {
            let mut merged = pieces[0].states[index].empty();
            merged.grow(words[0].len());
            let mut to = &ranks[..];
            for piece in pieces {
                budget.check()?;
                merged.merge(&*piece.states[index], to.split_off(..piece.len()).expect("each key has a rank"))?;
            }
            Ok(merged)
        };
        let count = pieces[0].states.len();
        let states = match ranks.len() < crate::PAGE_ROWS {
            true => (0..count).map(merge).collect::<Result<_, _>>()?,
            false => budget.map(count, merge)?,
        };
        Self { words, states, reservation }.sealed()
    }
}

impl Aggregated {
    /// How many locations there are.
    pub fn locations(&self) -> usize {
        self.pieces.iter().map(Piece::len).sum()
    }

    /// The rows in the blocks that the scan could not skip.
    pub fn rows_scanned(&self) -> u64 {
        self.rows_scanned
    }

    /// Merges the locations into coarser ones. `codes` has a column for each of `digits`, and a row for each location.
    pub fn regroup(
        &self,
        digits: &[Digit],
        codes: &[&[u32]],
        max_locations: u64,
        budget: &Budget,
    ) -> Result<Self, Stop> {
        let layout = Layout::new(digits);
        let piece = Piece::merge(&self.pieces, &layout.pack(codes, self.locations()), max_locations, budget)?;
        Self::new(layout, vec![piece], 0).with_grand_total(digits, max_locations, budget)
    }

    pub(crate) fn new(layout: Layout, pieces: Vec<Piece>, rows_scanned: u64) -> Self {
        Self { layout, pieces, rows_scanned }
    }

    /// Without digits there is one location, even if no row reached it.
    pub(crate) fn with_grand_total(
        mut self,
        digits: &[Digit],
        max_locations: u64,
        budget: &Budget,
    ) -> Result<Self, Stop> {
        if digits.is_empty() && self.locations() == 0 {
            let piece = &mut self.pieces[0];
            piece.words[0].push(0);
            piece.states.iter_mut().for_each(|state| state.grow(1));
        }
        if self.locations() as u64 > max_locations { Err(budget.stop(Stop::Locations)) } else { Ok(self) }
    }

    /// Each location's code in one part of the key.
    pub fn codes(&self, digit: usize, budget: &Budget) -> Result<Vec<u32>, Stop> {
        self.collect(budget, |piece| self.layout.unpack(digit, &piece.words))
    }

    /// The values of a count, a distinct count, a 64-bit sum, a minimum or a maximum.
    pub fn integers(&self, aggregate: usize, budget: &Budget) -> Result<Vec<i64>, Stop> {
        if self.pieces[0].states[aggregate].try_cast::<Bitmaps>().is_some() {
            return self.collect(budget, |piece| piece.states[aggregate].cast::<Bitmaps>().counts().into_iter());
        }
        self.collect(budget, |piece| {
            let state = &piece.states[aggregate];
            let values = (state.try_cast::<Count>().map(|count| &count.0.states))
                .or_else(|| state.try_cast::<Folded<Sum>>().map(|sum| &sum.states))
                .or_else(|| state.try_cast::<Folded<Min>>().map(|min| &min.states))
                .or_else(|| state.try_cast::<Folded<Max>>().map(|max| &max.states));
            values.unwrap_or_else(|| &state.cast::<Pairs>().counts).iter().copied()
        })
    }

    /// The values of a 128-bit sum.
    pub fn wide_sums(&self, aggregate: usize, budget: &Budget) -> Result<Vec<i128>, Stop> {
        self.collect(budget, |piece| piece.states[aggregate].cast::<Folded<SumWide>>().states.iter().copied())
    }

    /// The values of a sum of floats.
    pub fn float_sums(&self, aggregate: usize, budget: &Budget) -> Result<Vec<f64>, Stop> {
        self.collect(budget, |piece| piece.states[aggregate].cast::<Folded<SumFloat>>().states.iter().copied())
    }

    /// Each location's moments.
    pub fn moments(&self, aggregate: usize, budget: &Budget) -> Result<Vec<Moments>, Stop> {
        self.collect(budget, |piece| piece.states[aggregate].cast::<MomentSums>().moments())
    }

    /// Each location's `p` quantile, from 0 to 1, if it has any values.
    pub fn quantiles(&self, aggregate: usize, p: f64, budget: &Budget) -> Result<Vec<Option<Quantile>>, Stop> {
        let at_a_time = self.locations().div_ceil(64);
        let mut tasks = Vec::new();
        for piece in &self.pieces {
            let (values, len) = (piece.states[aggregate].cast::<Values>(), piece.len());
            tasks.extend((0..len).step_by(at_a_time.max(1)).map(|first| (values, first..len.min(first + at_a_time))));
        }
        let lengths: Vec<_> = tasks.iter().map(|(_, groups)| groups.len()).collect();
        budget.concat(&lengths, |task| {
            let (values, groups) = tasks[task].clone();
            groups.map(move |group| values.quantile(group, p))
        })
    }

    /// The accumulators of one aggregate, whose groups are the locations in order.
    pub fn accumulators(&self, aggregate: usize) -> impl Iterator<Item = &dyn Accumulator> {
        self.pieces.iter().map(move |piece| &*piece.states[aggregate])
    }

    fn collect<'a, T: Copy + Send, I: Iterator<Item = T>>(
        &'a self,
        budget: &Budget,
        items: impl Fn(&'a Piece) -> I + Sync,
    ) -> Result<Vec<T>, Stop> {
        let lengths: Vec<_> = self.pieces.iter().map(Piece::len).collect();
        budget.concat(&lengths, |index| items(&self.pieces[index]))
    }
}
