//! Keeps every value of each group, for exact medians and quantiles.
//!
//! Values lie in shared chunks, each sorted by group once it is full. So a group costs no allocation, and merging
//! workers or subtotals copies no value.

use std::sync::Arc;

use super::{Accumulator, Groups, spans};
use crate::Stop;
use crate::flags::{pack_flags, set_bits};
use crate::rank::deal;
use crate::simd::vectorised;

/// Where a quantile falls among a group's sorted values.
#[derive(Debug, Clone, Copy)]
pub struct Quantile {
    /// The value at or before it.
    pub below: i64,
    /// The value at or after it.
    pub above: i64,
    /// How far it is from the one to the other, from 0 to 1.
    pub fraction: f64,
}

/// A chunk is full once it has this many values for each group, within these bounds.
const STRETCH_VALUES: usize = 32;
const CHUNK_VALUES: (usize, usize) = (1 << 14, 1 << 24);

/// Neighbouring values of one group.
#[derive(Clone, Copy, Default)]
struct Stretch {
    group: u32,
    chunk: u32,
    start: u32,
    end: u32,
}

#[derive(Default)]
pub(crate) struct Values {
    groups: usize,
    chunks: Vec<Arc<Vec<i64>>>,
    chunk_bytes: usize,
    stretches: Vec<Stretch>,
    /// Once sealed, where each group's stretches start.
    starts: Vec<u32>,
    /// The values for the next chunk that came in runs, and the group and the place of each run.
    in_runs: (Vec<i64>, Vec<Stretch>),
    /// Those that came one by one, and their groups.
    loose: (Vec<i64>, Vec<u32>),
}

impl Values {
    fn close_chunks(&mut self) {
        let (values, runs) = &self.in_runs;
        if !values.is_empty() {
            let (firsts, runs) = deal(self.groups, runs.iter().map(|&run| (run.group as usize, run)));
            let (mut starts, mut sorted) = (vec![0], Vec::with_capacity(values.len()));
            for own in firsts.windows(2).map(|at| &runs[at[0] as usize..at[1] as usize]) {
                own.iter().for_each(|run| sorted.extend_from_slice(&values[run.start as usize..run.end as usize]));
                starts.push(sorted.len() as u32);
            }
            self.add_chunk(&starts, sorted);
        }
        let (values, groups) = &self.loose;
        if !values.is_empty() {
            // Among few groups, neighbours would queue for the same cursor. So each group has several.
            let turns = if self.groups <= 256 { 8 } else { 1 };
            let buckets = groups.iter().enumerate().map(|(row, &group)| group as usize * turns + (row & (turns - 1)));
            let (starts, sorted) = deal(self.groups * turns, buckets.zip(values.iter().copied()));
            self.add_chunk(&starts.into_iter().step_by(turns).collect::<Vec<_>>(), sorted);
        }
        self.in_runs.0.clear();
        self.in_runs.1.clear();
        self.loose.0.clear();
        self.loose.1.clear();
    }

    /// Adds values in the order of their groups, given where each group's start.
    fn add_chunk(&mut self, starts: &[u32], values: Vec<i64>) {
        let chunk = self.chunks.len() as u32;
        let stretches =
            starts.windows(2).zip(0..).map(|(at, group)| Stretch { group, chunk, start: at[0], end: at[1] });
        self.stretches.extend(stretches.filter(|stretch| stretch.start < stretch.end));
        self.chunk_bytes += 8 * values.len();
        self.chunks.push(values.into());
    }

    fn values_of(&self, stretch: &Stretch) -> &[i64] {
        &self.chunks[stretch.chunk as usize][stretch.start as usize..stretch.end as usize]
    }

    /// Each group with each of its values.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (u32, i64)> {
        self.stretches.iter().flat_map(|stretch| self.values_of(stretch).iter().map(|&value| (stretch.group, value)))
    }

    /// The `p` quantile of one group, if it has any values. `scratch` saves an allocation.
    pub(crate) fn quantile(&self, group: usize, p: f64, scratch: &mut Vec<i64>) -> Option<Quantile> {
        let stretches = &self.stretches[*self.starts.get(group)? as usize..*self.starts.get(group + 1)? as usize];
        let slices = || stretches.iter().map(|stretch| self.values_of(stretch));
        let count: usize = slices().map(<[_]>::len).sum();
        let place = p * count.checked_sub(1)? as f64;
        let (first, last) = (place as usize, place as usize + usize::from(place > place as usize as f64));
        let skipped =
            around(slices, count, p, scratch).filter(|&skipped| skipped <= first && last < skipped + scratch.len());
        let skipped = skipped.unwrap_or_else(|| {
            scratch.clear();
            slices().for_each(|values| scratch.extend_from_slice(values));
            0
        });
        let (_, &mut below, larger) = scratch.select_nth_unstable(first - skipped);
        let above = if last > first { *larger.iter().min()? } else { below };
        Some(Quantile { below, above, fraction: place - first as f64 })
    }
}

/// Puts in `near` the values around the `p` quantile of a sample, which almost surely include the true one, and says
/// how many are smaller.
fn around<'a, I: Iterator<Item = &'a [i64]>>(
    slices: impl Fn() -> I,
    count: usize,
    p: f64,
    near: &mut Vec<i64>,
) -> Option<usize> {
    if count < 8192 {
        return None;
    }
    // This balances the sample's size against that of what it leaves.
    let step = (count as f64).cbrt() as usize;
    let mut skip = 0;
    near.clear();
    for values in slices() {
        near.extend(values.iter().skip(skip).step_by(step));
        skip = (skip + step - values.len() % step) % step;
    }
    // The margin is four standard deviations of a quantile's place in the sample.
    let (middle, margin, len) = ((p * near.len() as f64) as usize, 2 * near.len().isqrt(), near.len());
    let low = middle.checked_sub(margin).map_or(i64::MIN, |at| *near.select_nth_unstable(at).1);
    let high = if middle + margin < len { *near.select_nth_unstable(middle + margin).1 } else { i64::MAX };

    near.clear();
    let (mut smaller, mut within) = (0, [false; 64]);
    vectorised! {
        for values in slices().flat_map(|values| values.chunks(64)) {
            smaller += values.iter().map(|&value| usize::from(value < low)).sum::<usize>();
            within.iter_mut().zip(values).for_each(|(within, &value)| *within = (low <= value) & (value <= high));
            near.extend(set_bits(pack_flags(&within[..values.len()])).map(|row| values[row]));
        }
    }
    Some(smaller)
}

impl Accumulator for Values {
    fn empty(&self) -> Box<dyn Accumulator> {
        Box::new(Self::default())
    }

    fn grow(&mut self, groups: usize) {
        self.groups = groups;
    }

    fn update(&mut self, groups: Groups, lanes: &[Vec<i64>]) -> Result<(), Stop> {
        match groups {
            Groups::Runs(runs) => {
                let ((values, own), at) = (&mut self.in_runs, |row: usize, before: usize| (before + row) as u32);
                own.extend(spans(runs).map(|(group, rows)| Stretch {
                    group: group as u32,
                    chunk: 0,
                    start: at(rows.start, values.len()),
                    end: at(rows.end, values.len()),
                }));
                values.extend_from_slice(&lanes[0]);
            }
            Groups::Each(groups) => {
                self.loose.0.extend_from_slice(&lanes[0]);
                self.loose.1.extend_from_slice(groups);
            }
        }
        if self.in_runs.0.len() + self.loose.0.len()
            >= (STRETCH_VALUES * self.groups).clamp(CHUNK_VALUES.0, CHUNK_VALUES.1)
        {
            self.close_chunks();
        }
        Ok(())
    }

    fn seal(&mut self) -> Result<(), Stop> {
        self.close_chunks();
        (self.in_runs, self.loose) = Default::default();
        (self.starts, self.stretches) = deal(self.groups, self.stretches.iter().map(|&it| (it.group as usize, it)));
        Ok(())
    }

    fn merge(&mut self, other: &dyn Accumulator, to: &[u32]) -> Result<(), Stop> {
        let (other, before) = (other.cast::<Self>(), self.chunks.len() as u32);
        let moved = |&it: &Stretch| Stretch { group: to[it.group as usize], chunk: before + it.chunk, ..it };
        self.stretches.extend(other.stretches.iter().map(moved));
        self.chunks.extend_from_slice(&other.chunks);
        self.chunk_bytes += other.chunk_bytes;
        Ok(())
    }

    fn bytes(&self) -> usize {
        let open = 8 * self.in_runs.0.capacity() + 12 * self.loose.0.capacity();
        self.chunk_bytes + open + size_of::<Stretch>() * self.stretches.capacity() + 4 * self.starts.capacity()
    }
}
