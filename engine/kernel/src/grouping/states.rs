//! Passes what a feed gave to the accumulators that read it, less the rows that don't count.

use super::Job;
use crate::accumulator::spans;
use crate::input::Fed;
use crate::{Accumulator, Groups, Run, Stop};

/// An accumulator for each aggregate of a job.
pub(super) struct States<'a> {
    job: &'a Job<'a>,
    pub accumulators: Vec<Box<dyn Accumulator>>,
    kept_groups: Vec<u32>,
    kept_runs: Vec<Run>,
}

impl<'a> States<'a> {
    pub(super) fn new(job: &'a Job<'a>) -> Self {
        let accumulators = job.blanks.iter().map(|blank| blank.empty()).collect();
        Self { job, accumulators, kept_groups: Vec::new(), kept_runs: Vec::new() }
    }

    pub(super) fn grow(&mut self, groups: usize) {
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.grow(groups));
    }

    pub(super) fn bytes(&self) -> usize {
        self.accumulators.iter().map(|accumulator| accumulator.bytes()).sum()
    }

    pub(super) fn update(&mut self, feed: usize, groups: Groups, fed: &mut Fed) -> Result<(), Stop> {
        let valid = &fed.valid[..];
        let groups = match groups {
            _ if valid.is_empty() => groups,
            Groups::Runs(runs) => {
                let count = |flags: &[bool]| flags.iter().map(|&flag| u32::from(flag)).sum();
                self.kept_runs.clear();
                self.kept_runs
                    .extend(spans(runs).map(|(group, rows)| Run { group: group as u32, len: count(&valid[rows]) }));
                Groups::Runs(&self.kept_runs)
            }
            Groups::Each(groups) => {
                groups.clone_into(&mut self.kept_groups);
                retain(&mut self.kept_groups, valid);
                Groups::Each(&self.kept_groups)
            }
        };
        if !valid.is_empty() {
            fed.lanes.iter_mut().for_each(|lane| retain(lane, valid));
        }
        let readers =
            self.accumulators.iter_mut().zip(&self.job.scan.aggregates).filter(|(_, (_, read))| *read == feed);
        readers.map(|(accumulator, _)| accumulator).try_for_each(|accumulator| accumulator.update(groups, &fed.lanes))
    }
}

/// `Vec::retain` without a branch, since nulls come in no pattern.
fn retain<T: Copy>(values: &mut Vec<T>, keep: &[bool]) {
    let (slots, mut kept) = (&mut values[..keep.len()], 0);
    for (at, &keep) in keep.iter().enumerate() {
        slots[kept] = slots[at];
        kept += usize::from(keep);
    }
    values.truncate(kept);
}
