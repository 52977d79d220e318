//! Aggregate states, one for each group.
//!
//! An accumulator never sees a null or a filter: those rows are gone before it is called.

mod bitmaps;
mod extremes;
mod moments;
mod pairs;
mod quantile;
mod sum;

use std::any::Any;
use std::sync::Arc;

pub(crate) use bitmaps::Bitmaps;
pub(crate) use extremes::Extremes;
pub(crate) use moments::MomentSums;
pub use moments::Moments;
pub(crate) use pairs::Pairs;
pub use quantile::Quantile;
pub(crate) use quantile::Values;
pub use sum::Total;
pub(crate) use sum::{Counted, Nothing, Sums};

use crate::{Budget, Stop, Zone};

/// What to compute from a feed.
#[derive(Clone)]
pub enum Aggregate {
    /// The number of rows.
    Count,
    /// The number of rows, and the sum of integers within the zone, which is proven to fit 64 bits.
    Sum(Zone),
    /// The same, in 128 bits.
    SumWide(Zone),
    /// The same for floats.
    SumFloat,
    /// A zone that holds the values, and is empty without any.
    Extremes {
        /// Whether it must start at the least of them.
        least: bool,
        /// Whether it must end at the greatest.
        greatest: bool,
    },
    /// The [`Moments`] of one or two inputs.
    Moments {
        /// Whether they are floats.
        floats: bool,
    },
    /// The number of distinct values, all within the zone.
    Distinct(Zone),
    /// Every value, for [`Quantile`]s.
    Values,
    /// Anything else, given as an accumulator without groups.
    Foreign(Arc<dyn Accumulator>),
}

impl Aggregate {
    /// Whether its state includes the number of rows.
    pub fn counts(&self) -> bool {
        matches!(self, Self::Count | Self::Sum(_) | Self::SumWide(_) | Self::SumFloat)
    }

    /// An accumulator without groups, fit for at most `groups` of them over `rows` rows.
    pub(crate) fn accumulator(&self, groups: u64, rows: u64, budget: &Budget) -> Box<dyn Accumulator> {
        match self {
            Self::Count => Box::new(Sums::<Nothing>::default()),
            Self::Sum(_) => Box::new(Sums::<i64>::default()),
            Self::SumWide(_) => Box::new(Sums::<i128>::default()),
            Self::SumFloat => Box::new(Sums::<f64>::default()),
            Self::Extremes { .. } => Box::new(Extremes::default()),
            Self::Moments { floats } => Box::new(MomentSums::new(*floats, 0)),
            Self::Distinct(zone) => {
                // Even without a group, there may come to be a grand total.
                let bytes = (zone.span() / 64 + 1).saturating_mul(8).saturating_mul(groups.max(1));
                let on_all_threads = bytes.saturating_mul(budget.pool().threads() as u64 + 1);
                match bytes <= 8 * rows && usize::try_from(on_all_threads).is_ok_and(|bytes| budget.affords(bytes)) {
                    true => Box::new(Bitmaps::new(*zone)),
                    false => Box::new(Pairs::new(rows, budget)),
                }
            }
            Self::Values => Box::new(Values::default()),
            Self::Foreign(accumulator) => accumulator.empty(),
        }
    }
}

/// The states of one aggregate.
pub trait Accumulator: Any + Send + Sync {
    /// One like this, without groups.
    fn empty(&self) -> Box<dyn Accumulator>;

    /// Adds groups without rows, until there are `groups`.
    fn grow(&mut self, groups: usize);

    /// Adds rows, given as a lane for each input.
    fn update(&mut self, groups: Groups, lanes: &[Vec<i64>]) -> Result<(), Stop>;

    /// Ends the adding and merging, so that the states can be read and merged elsewhere.
    fn seal(&mut self) -> Result<(), Stop> {
        Ok(())
    }

    /// Adds each group of `other`, which is sealed and like this, to the group that `to` gives for it.
    /// Where states are of a fixed size, that may be `u32::MAX` for a group without rows.
    fn merge(&mut self, other: &dyn Accumulator, to: &[u32]) -> Result<(), Stop>;

    /// The memory that it holds.
    fn bytes(&self) -> usize;
}

impl dyn Accumulator {
    /// The accumulator as its own type, which the caller knows.
    pub fn cast<A: Accumulator>(&self) -> &A {
        self.try_cast().expect("an accumulator is read as the type that its aggregate made")
    }

    pub(crate) fn try_cast<A: Accumulator>(&self) -> Option<&A> {
        (self as &dyn Any).downcast_ref()
    }
}

/// The group of each of some rows.
#[derive(Clone, Copy)]
pub enum Groups<'a> {
    /// Stretches of rows that share a group, which fold as vectors.
    Runs(&'a [Run]),
    /// One for each row.
    Each(&'a [u32]),
}

/// Neighbouring rows of one group.
#[derive(Debug, Clone, Copy)]
pub struct Run {
    /// The group.
    pub group: u32,
    /// How many rows.
    pub len: u32,
}

impl Groups<'_> {
    /// Calls `visit` with each row's group and place.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(usize, usize)) {
        match self {
            Self::Runs(runs) => spans(runs).for_each(|(group, rows)| rows.for_each(|row| visit(group, row))),
            Self::Each(groups) => groups.iter().enumerate().for_each(|(row, &group)| visit(group as usize, row)),
        }
    }
}

/// Each run's group and rows.
#[inline(always)]
pub(crate) fn spans(runs: &[Run]) -> impl Iterator<Item = (usize, std::ops::Range<usize>)> {
    let mut end = 0;
    runs.iter().map(move |run| {
        end += run.len as usize;
        (run.group as usize, end - run.len as usize..end)
    })
}

/// Stands for a group that a merge leaves out.
pub(crate) const NO_GROUP: u32 = u32::MAX;

/// The states that a merge takes, each with the group that it goes to.
fn merged<'a, S>(states: &'a [S], to: &'a [u32]) -> impl Iterator<Item = (&'a S, usize)> {
    states.iter().zip(to).filter(|(_, group)| **group != NO_GROUP).map(|(state, &group)| (state, group as usize))
}

/// Rows this far apart take turns.
pub(crate) const TURN_ROWS: usize = 256;

/// Calls `visit` with each row's place and group, taking turns between four stretches of the rows.
///
/// Clustering makes neighbours share a group, and each would have to wait for the state that the one before it stores.
#[inline(always)]
pub(crate) fn interleaved(groups: &[u32], mut visit: impl FnMut(usize, u32)) {
    let (rounds, rest) = groups.as_chunks::<{ 4 * TURN_ROWS }>();
    for (round, groups) in rounds.iter().enumerate() {
        for row in 0..TURN_ROWS {
            let first = round * groups.len() + row;
            visit(first, groups[row]);
            visit(first + TURN_ROWS, groups[row + TURN_ROWS]);
            visit(first + 2 * TURN_ROWS, groups[row + 2 * TURN_ROWS]);
            visit(first + 3 * TURN_ROWS, groups[row + 3 * TURN_ROWS]);
        }
    }
    for (row, &group) in (groups.len() - rest.len()..).zip(rest) {
        visit(row, group);
    }
}
