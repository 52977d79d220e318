//! Counts and sums.
//!
//! Every sum also counts its rows. Beside the addition that costs a sixth more, where a pass of its own would cost the
//! same again, and it settles averages, null sums and `count(*)` at once.

use std::ops::Add;

use super::{Accumulator, Groups, interleaved, merged, spans};
use crate::simd::vectorised;
use crate::{Stop, from_ordered};

/// What a sum is kept in.
pub trait Total: Copy + Default + Add<Output = Self> + Send + Sync + 'static {
    /// The total of one value.
    fn of(value: i64) -> Self;

    /// The total of many.
    #[inline(always)]
    fn of_all(values: &[i64]) -> Self {
        values.iter().fold(Self::default(), |total, &value| total + Self::of(value))
    }
}

impl Total for i64 {
    #[inline(always)]
    fn of(value: i64) -> Self {
        value
    }
}

impl Total for i128 {
    #[inline(always)]
    fn of(value: i64) -> Self {
        value.into()
    }
}

impl Total for f64 {
    #[inline(always)]
    fn of(value: i64) -> Self {
        from_ordered(value)
    }

    /// Adds in 16 independent lanes, since the compiler may not reorder floats itself.
    #[inline(always)]
    fn of_all(values: &[i64]) -> Self {
        let (chunks, rest) = values.as_chunks::<16>();
        let mut lanes = [0.0; 16];
        for chunk in chunks {
            lanes.iter_mut().zip(chunk).for_each(|(lane, &value)| *lane += Self::of(value));
        }
        rest.iter().map(|&value| Self::of(value)).chain(lanes).fold(0.0, Self::add)
    }
}

/// The total of an accumulator that only counts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Nothing;

impl Total for Nothing {
    #[inline(always)]
    fn of(_: i64) -> Self {
        Self
    }
}

impl Add for Nothing {
    type Output = Self;

    #[inline(always)]
    fn add(self, _: Self) -> Self {
        Self
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Counted<T> {
    pub sum: T,
    pub count: i64,
}

#[derive(Default)]
pub(crate) struct Sums<T> {
    pub states: Vec<Counted<T>>,
}

impl<T: Total> Accumulator for Sums<T> {
    fn empty(&self) -> Box<dyn Accumulator> {
        Box::new(Self::default())
    }

    fn grow(&mut self, groups: usize) {
        self.states.resize(groups, Counted::default());
    }

    fn update(&mut self, groups: Groups, lanes: &[Vec<i64>]) -> Result<(), Stop> {
        let values = lanes.first().map_or(&[][..], Vec::as_slice);
        let states = &mut self.states[..];
        let mut add = |group: u32, sum: T, count: i64| {
            let state = &mut states[group as usize];
            *state = Counted { sum: state.sum + sum, count: state.count + count };
        };
        match groups {
            Groups::Runs(runs) => vectorised! {
                for (group, rows) in spans(runs) {
                    add(group as u32, T::of_all(values.get(rows.clone()).unwrap_or_default()), rows.len() as i64);
                }
            },
            Groups::Each(groups) if size_of::<T>() == 0 => interleaved(groups, |_, group| add(group, T::default(), 1)),
            Groups::Each(groups) => interleaved(groups, |row, group| add(group, T::of(values[row]), 1)),
        }
        Ok(())
    }

    fn merge(&mut self, other: &dyn Accumulator, to: &[u32]) -> Result<(), Stop> {
        for (other, group) in merged(&other.cast::<Self>().states, to) {
            let own = &mut self.states[group];
            *own = Counted { sum: own.sum + other.sum, count: own.count + other.count };
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.states.capacity() * size_of::<Counted<T>>()
    }
}
