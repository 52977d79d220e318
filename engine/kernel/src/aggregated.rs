//! The result of a scan: locations in key order, with states that can be read or merged into coarser locations.

use std::borrow::Cow;

use crate::accumulator::{Bitmaps, Extremes, MomentSums, NO_GROUP, Nothing, Pairs, Sums, Total, Values};
use crate::key::Layout;
use crate::rank::rank_words;
use crate::{Accumulator, Budget, Digit, Moments, Quantile, Reservation, Stop, Zone};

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
    /// The number of states, if they are indexed by key. Otherwise there is one for each location, in the same order.
    pub slots: Option<usize>,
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

    /// Where each state goes, given where each location does.
    fn targets<'a>(&self, ranks: &'a [u32]) -> Cow<'a, [u32]> {
        let Some(slots) = self.slots else { return ranks.into() };
        let mut targets = vec![NO_GROUP; slots];
        self.words[0].iter().zip(ranks).for_each(|(&key, &rank)| targets[key as usize] = rank);
        targets.into()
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
        let mut rest = &ranks[..];
        let targets =
            pieces.iter().map(|piece| piece.targets(rest.split_off(..piece.len()).expect("each key has a rank")));
        let targets: Vec<_> = targets.collect();
        let merge = |index: usize| {
            let mut merged = pieces[0].states[index].empty();
            merged.grow(words[0].len());
            for (piece, to) in pieces.iter().zip(&targets) {
                budget.check()?;
                merged.merge(&*piece.states[index], to)?;
            }
            Ok(merged)
        };
        let count = pieces[0].states.len();
        let states = match ranks.len() < crate::PAGE_ROWS {
            true => (0..count).map(merge).collect::<Result<_, _>>()?,
            false => budget.map(count, merge)?,
        };
        Self { words, slots: None, states, reservation }.sealed()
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

    /// The numbers of rows, from an aggregate that [counts](crate::Aggregate::counts).
    pub fn counts(&self, aggregate: usize, budget: &Budget) -> Result<Vec<i64>, Stop> {
        (self.counts_beside::<Nothing>(aggregate, budget))
            .or_else(|| self.counts_beside::<i64>(aggregate, budget))
            .or_else(|| self.counts_beside::<i128>(aggregate, budget))
            .or_else(|| self.counts_beside::<f64>(aggregate, budget))
            .expect("the aggregate counts")
    }

    fn counts_beside<T: Total>(&self, aggregate: usize, budget: &Budget) -> Option<Result<Vec<i64>, Stop>> {
        self.pieces[0].states[aggregate].try_cast::<Sums<T>>()?;
        Some(self.collect(budget, |piece| piece.states[aggregate].cast::<Sums<T>>().states.iter().map(|it| it.count)))
    }

    /// The values of a sum, in the type that it was kept in.
    pub fn sums<T: Total>(&self, aggregate: usize, budget: &Budget) -> Result<Vec<T>, Stop> {
        self.collect(budget, |piece| piece.states[aggregate].cast::<Sums<T>>().states.iter().map(|state| state.sum))
    }

    /// Each location's least and greatest value.
    pub fn extremes(&self, aggregate: usize, budget: &Budget) -> Result<Vec<Zone>, Stop> {
        self.collect(budget, |piece| piece.states[aggregate].cast::<Extremes>().0.iter().copied())
    }

    /// Each location's number of distinct values.
    pub fn distinct_counts(&self, aggregate: usize, budget: &Budget) -> Result<Vec<i64>, Stop> {
        self.collect(budget, |piece| match piece.states[aggregate].try_cast::<Bitmaps>() {
            Some(bitmaps) => bitmaps.counts().into_iter(),
            None => piece.states[aggregate].cast::<Pairs>().counts.clone().into_iter(),
        })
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
