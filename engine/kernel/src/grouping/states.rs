//! Passes what a feed gave to the accumulators that read it, less the rows that don't count.

use super::Job;
use crate::feed::Fed;
use crate::{Accumulator, Groups, Stop};

/// An accumulator for each aggregate of a job.
pub(super) struct States<'a> {
    job: &'a Job<'a>,
    pub accumulators: Vec<Box<dyn Accumulator>>,
}

impl<'a> States<'a> {
    pub(super) fn new(job: &'a Job<'a>) -> Self {
        Self { job, accumulators: job.blanks.iter().map(|blank| blank.empty()).collect() }
    }

    pub(super) fn grow(&mut self, groups: usize) {
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.grow(groups));
    }

    pub(super) fn bytes(&self) -> usize {
        self.accumulators.iter().map(|accumulator| accumulator.bytes()).sum()
    }

    pub(super) fn update(&mut self, feed: usize, groups: Groups, fed: &mut Fed) -> Result<(), Stop> {
        let (groups, lanes) = fed.counted(groups);
        let readers =
            self.accumulators.iter_mut().zip(&self.job.scan.aggregates).filter(|(_, (_, read))| *read == feed);
        readers.map(|(accumulator, _)| accumulator).try_for_each(|accumulator| accumulator.update(groups, lanes))
    }
}
