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
    reached: bool,
}

/// Locations on their way into a coarser grouping.
pub struct Regrouping<'a> {
    /// The locations and their states.
    pub from: &'a Aggregated,
    /// Which of them to take, if not all. Only states of a fixed size can be left out.
    pub kept: Option<&'a [bool]>,
    /// For each digit of the new grouping, the code of each location.
    pub codes: &'a [Vec<u32>],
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

    /// Where each state goes, given where each location that is `kept` does.
    fn targets<'a>(&self, kept: Option<&[bool]>, ranks: &mut &'a [u32]) -> Cow<'a, [u32]> {
        let count = kept.map_or(self.len(), |kept| kept.iter().filter(|&&kept| kept).count());
        let ranks = ranks.split_off(..count).expect("each key has a rank");
        let Some(kept) = kept else { return ranks.into() };
        let mut ranks = ranks.iter().copied();
        kept.iter().map(|&kept| kept.then(|| ranks.next()).flatten().unwrap_or(NO_GROUP)).collect()
    }

    /// Merges the states of `pieces` into one piece in key order. `words` has the new key of each location that is kept.
    pub(crate) fn merge(
        pieces: &[(&Self, Option<&[bool]>)],
        words: &[Vec<u64>],
        max_locations: u64,
        budget: &Budget,
    ) -> Result<Self, Stop> {
        let reservation = budget.reserve(words[0].len() * (24 + 8 * words.len()))?;
        let (ranks, words) = rank_words(words);
        let mut rest = &ranks[..];
        let sources: Vec<_> = pieces.iter().map(|&(piece, kept)| (piece, piece.targets(kept, &mut rest))).collect();
        if words[0].len() as u64 > max_locations {
            return Err(budget.stop(Stop::Locations));
        }
        let merge = |index: usize| {
            let mut merged = sources[0].0.states[index].empty();
            merged.grow(words[0].len());
            for (piece, targets) in &sources {
                budget.check()?;
                merged.merge(&*piece.states[index], targets)?;
            }
            Ok(merged)
        };
        let count = sources[0].0.states.len();
        let states = match sources.iter().map(|(piece, _)| piece.len()).sum::<usize>() < crate::PAGE_ROWS {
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

    /// Whether any row passed the filter. If none did, there may still be a grand total.
    pub fn is_reached(&self) -> bool {
        self.reached
    }

    /// The rows in the blocks that the scan could not skip.
    pub fn rows_scanned(&self) -> u64 {
        self.rows_scanned
    }

    /// Merges the locations of one or more results, all with the same aggregates, into a grouping by `digits`.
    pub fn regroup(
        sources: &[Regrouping],
        digits: &[Digit],
        max_locations: u64,
        budget: &Budget,
    ) -> Result<Self, Stop> {
        let layout = Layout::new(digits);
        let (mut pieces, mut words) = (Vec::new(), vec![Vec::new(); layout.words()]);
        for &Regrouping { from, mut kept, codes } in sources {
            let packed = layout.pack(&codes.iter().map(Vec::as_slice).collect::<Vec<_>>(), from.locations());
            for (all, own) in words.iter_mut().zip(packed) {
                all.extend(
                    own.into_iter().enumerate().filter(|&(at, _)| kept.is_none_or(|kept| kept[at])).map(|(_, key)| key),
                );
            }
            pieces.extend(
                from.pieces.iter().map(|piece| (piece, kept.as_mut().and_then(|kept| kept.split_off(..piece.len())))),
            );
        }
        let piece = Piece::merge(&pieces, &words, max_locations, budget)?;
        Self::new(layout, vec![piece], 0).with_grand_total(digits, max_locations, budget)
    }

    pub(crate) fn new(layout: Layout, pieces: Vec<Piece>, rows_scanned: u64) -> Self {
        Self { reached: pieces.iter().any(|piece| piece.len() > 0), layout, pieces, rows_scanned }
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
        self.layout.unpack(digit, &self.pieces.iter().map(|piece| &piece.words[..]).collect::<Vec<_>>(), budget)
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
        self.collect(budget, |piece| piece.states[aggregate].cast::<Extremes>().zones.iter().copied())
    }

    /// Each location's number of distinct values.
    pub fn distinct_counts(&self, aggregate: usize, budget: &Budget) -> Result<Vec<i64>, Stop> {
        let counts = budget.map(self.pieces.len(), |piece| {
            let state = &self.pieces[piece].states[aggregate];
            state.try_cast::<Bitmaps>().map_or_else(|| state.cast::<Pairs>().counts(budget), |it| Ok(it.counts()))
        })?;
        Ok(counts.concat())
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
            let mut scratch = Vec::new();
            groups.map(move |group| values.quantile(group, p, &mut scratch))
        })
    }

    /// Every value that a distinct count or a quantile keeps: their locations, the values, and the memory of both.
    pub fn values(&self, aggregate: usize, budget: &Budget) -> Result<(Vec<u32>, Vec<i64>, Reservation), Stop> {
        let (mut all, mut memory, mut before) = ((Vec::new(), Vec::new()), budget.reserve(0)?, 0);
        for piece in &self.pieces {
            let state = &piece.states[aggregate];
            let mut pairs: Box<dyn Iterator<Item = (u32, i64)>> =
                match (state.try_cast::<Bitmaps>(), state.try_cast::<Pairs>()) {
                    (Some(bitmaps), _) => Box::new(bitmaps.pairs()),
                    (_, Some(pairs)) => Box::new(pairs.pairs()),
                    _ => Box::new(state.cast::<Values>().pairs()),
                };
            loop {
                let len = all.0.len();
                all.extend(pairs.by_ref().take(crate::PAGE_ROWS).map(|(group, value)| (before + group, value)));
                budget.check().and_then(|()| memory.resize(12 * all.0.capacity()))?;
                if all.0.len() == len {
                    break;
                }
            }
            before += piece.len() as u32;
        }
        Ok((all.0, all.1, memory))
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
