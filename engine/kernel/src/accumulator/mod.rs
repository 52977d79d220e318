//! Aggregate states, one for each group.
//!
//! An accumulator never sees a null or a filter: those rows are gone before it is called. So it doesn't know whether
//! a sum of zero had any rows. Whoever needs to know also counts them.

mod distinct;
mod fold;
mod moments;
mod quantile;

use std::any::Any;
use std::sync::Arc;

pub(crate) use distinct::{Bitmaps, Pairs};
pub(crate) use fold::{Count, Folded, Max, Min, Sum, SumFloat, SumWide};
pub(crate) use moments::MomentSums;
pub use moments::Moments;
pub use quantile::Quantile;
pub(crate) use quantile::Values;

use crate::{Budget, Stop, Zone};

/// What to compute from a feed.
#[derive(Clone)]
pub enum Aggregate {
    /// The number of rows.
    Count,
    /// The sum of integers, which the zones prove to fit 64 bits.
    Sum,
    /// The sum of integers, in 128 bits.
    SumWide,
    /// The sum of floats.
    SumFloat,
    /// The least value.
    Min,
    /// The greatest value.
    Max,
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
    /// An accumulator without groups, fit for at most `groups` of them over `rows` rows.
    pub(crate) fn accumulator(&self, groups: u64, rows: u64, budget: &Budget) -> Box<dyn Accumulator> {
        match self {
            Self::Count => Box::new(Count::default()),
            Self::Sum => Box::new(Folded::<Sum>::default()),
            Self::SumWide => Box::new(Folded::<SumWide>::default()),
            Self::SumFloat => Box::new(Folded::<SumFloat>::default()),
            Self::Min => Box::new(Folded::<Min>::default()),
            Self::Max => Box::new(Folded::<Max>::default()),
            Self::Moments { floats } => Box::new(MomentSums::new(*floats)),
            Self::Distinct(zone) => {
                let bytes = (zone.span() / 64 + 1).saturating_mul(8).saturating_mul(groups);
                let on_all_threads = bytes.saturating_mul(budget.pool().threads() as u64 + 1);
                match bytes <= 8 * rows && usize::try_from(on_all_threads).is_ok_and(|bytes| budget.affords(bytes)) {
                    true => Box::new(Bitmaps::new(*zone)),
                    false => Box::new(Pairs::default()),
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
