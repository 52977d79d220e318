//! Counts, sums, minima and maxima: states of one number.

use super::{Accumulator, Groups, spans};
use crate::simd::vectorised;
use crate::{Stop, from_ordered};

/// An associative way to combine values.
pub(crate) trait Fold: 'static {
    type State: Copy + Send + Sync;
    const EMPTY: Self::State;

    fn lift(value: i64) -> Self::State;
    fn combine(a: Self::State, b: Self::State) -> Self::State;
}

macro_rules! fold {
    ($name:ident: $state:ty = $empty:expr, $lift:expr, $combine:expr) => {
        pub(crate) struct $name;

        impl Fold for $name {
            type State = $state;
            const EMPTY: $state = $empty;

            #[inline(always)]
            fn lift(value: i64) -> $state {
                $lift(value)
            }

            #[inline(always)]
            fn combine(a: $state, b: $state) -> $state {
                $combine(a, b)
            }
        }
    };
}

fold!(Sum: i64 = 0, i64::from, std::ops::Add::add);
fold!(SumWide: i128 = 0, i128::from, std::ops::Add::add);
fold!(SumFloat: f64 = 0.0, from_ordered, std::ops::Add::add);
fold!(Min: i64 = i64::MAX, i64::from, i64::min);
fold!(Max: i64 = i64::MIN, i64::from, i64::max);

pub(crate) struct Folded<F: Fold> {
    pub states: Vec<F::State>,
}

impl<F: Fold> Default for Folded<F> {
    fn default() -> Self {
        Self { states: Vec::new() }
    }
}

/// Folds in 16 independent lanes, since the compiler may not reorder floats itself.
#[inline(always)]
fn fold_run<F: Fold>(state: F::State, values: &[i64]) -> F::State {
    let (chunks, rest) = values.as_chunks::<16>();
    let mut lanes = [F::EMPTY; 16];
    for chunk in chunks {
        for (lane, &value) in lanes.iter_mut().zip(chunk) {
            *lane = F::combine(*lane, F::lift(value));
        }
    }
    rest.iter().map(|&value| F::lift(value)).chain(lanes).fold(state, F::combine)
}

impl<F: Fold> Accumulator for Folded<F> {
    fn empty(&self) -> Box<dyn Accumulator> {
        Box::new(Self::default())
    }

    fn grow(&mut self, groups: usize) {
        self.states.resize(groups, F::EMPTY);
    }

    fn update(&mut self, groups: Groups, lanes: &[Vec<i64>]) -> Result<(), Stop> {
        let (states, values) = (&mut self.states[..], &lanes[0][..]);
        match groups {
            Groups::Runs(runs) => vectorised! {
                for (group, rows) in spans(runs) {
                    states[group] = fold_run::<F>(states[group], &values[rows]);
                }
            },
            Groups::Each(groups) => {
                for (&group, &value) in groups.iter().zip(values) {
                    let state = &mut states[group as usize];
                    *state = F::combine(*state, F::lift(value));
                }
            }
        }
        Ok(())
    }

    fn merge(&mut self, other: &dyn Accumulator, to: &[u32]) -> Result<(), Stop> {
        for (&state, &group) in other.cast::<Self>().states.iter().zip(to) {
            self.states[group as usize] = F::combine(self.states[group as usize], state);
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.states.capacity() * size_of::<F::State>()
    }
}

/// A sum of ones.
#[derive(Default)]
pub(crate) struct Count(pub Folded<Sum>);

impl Accumulator for Count {
    fn empty(&self) -> Box<dyn Accumulator> {
        Box::new(Self::default())
    }

    fn grow(&mut self, groups: usize) {
        self.0.grow(groups);
    }

    fn update(&mut self, groups: Groups, _: &[Vec<i64>]) -> Result<(), Stop> {
        let counts = &mut self.0.states[..];
        match groups {
            Groups::Runs(runs) => runs.iter().for_each(|run| counts[run.group as usize] += i64::from(run.len)),
            Groups::Each(groups) => groups.iter().for_each(|&group| counts[group as usize] += 1),
        }
        Ok(())
    }

    fn merge(&mut self, other: &dyn Accumulator, to: &[u32]) -> Result<(), Stop> {
        self.0.merge(&other.cast::<Self>().0, to)
    }

    fn bytes(&self) -> usize {
        self.0.bytes()
    }
}
