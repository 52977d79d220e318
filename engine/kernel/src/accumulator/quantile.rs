//! Keeps every value of each group, for exact medians and quantiles.
//!
//! Values lie in shared chunks, so merging workers or subtotals copies none of them.

use std::sync::Arc;

use super::{Accumulator, Groups, spans};
use crate::Stop;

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

/// A chunk is closed at this size, so that growing never copies much.
const CHUNK_VALUES: usize = 8192;

#[derive(Default)]
pub(crate) struct Values {
    open: Vec<Vec<i64>>,
    closed: Vec<Vec<Arc<Vec<i64>>>>,
    /// How many values there are.
    added: usize,
}

impl Values {
    fn close(&mut self, group: usize, next_capacity: usize) {
        let chunk = std::mem::replace(&mut self.open[group], Vec::with_capacity(next_capacity));
        self.closed[group].push(Arc::new(chunk));
    }

    /// Each group with each of its values.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (u32, i64)> {
        let chunks = self.closed.iter().zip(0..).flat_map(|(chunks, group)| chunks.iter().map(move |it| (group, it)));
        chunks.flat_map(|(group, chunk)| chunk.iter().map(move |&value| (group, value)))
    }

    /// The `p` quantile of one group, if it has any values.
    pub(crate) fn quantile(&self, group: usize, p: f64) -> Option<Quantile> {
        let chunks = &self.closed[group];
        let count: usize = chunks.iter().map(|chunk| chunk.len()).sum();
        let place = p * count.checked_sub(1)? as f64;
        let (first, last) = (place.floor() as usize, place.ceil() as usize);
        let (skipped, mut values) = around(chunks, count, p)
            .filter(|(skipped, values)| *skipped <= first && last < skipped + values.len())
            .unwrap_or_else(|| (0, chunks.iter().flat_map(|chunk| chunk.iter().copied()).collect()));
        let (_, &mut below, larger) = values.select_nth_unstable(first - skipped);
        let above = if last > first { *larger.iter().min()? } else { below };
        Some(Quantile { below, above, fraction: place.fract() })
    }
}

/// The values near the `p` quantile of a sample, which almost surely include the true one, and how many are smaller.
fn around(chunks: &[Arc<Vec<i64>>], count: usize, p: f64) -> Option<(usize, Vec<i64>)> {
    const SAMPLE: usize = 4096;
    /// Four standard deviations of a quantile's place in the sample.
    const MARGIN: usize = 128;
    if count < 8 * SAMPLE {
        return None;
    }
    let mut sample: Vec<i64> = chunks.iter().flat_map(|chunk| chunk.iter()).step_by(count / SAMPLE).copied().collect();
    sample.sort_unstable();
    let middle = (p * sample.len() as f64) as usize;
    let low = middle.checked_sub(MARGIN).map_or(i64::MIN, |at| sample[at]);
    let high = sample.get(middle + MARGIN).copied().unwrap_or(i64::MAX);
    let (mut smaller, mut near, mut buffer) = (0, Vec::new(), [0; 1024]);
    for values in chunks.iter().flat_map(|chunk| chunk.chunks(1024)) {
        let mut kept = 0;
        for &value in values {
            buffer[kept % 1024] = value;
            kept += usize::from(value.wrapping_sub(low) as u64 <= high.abs_diff(low));
            smaller += usize::from(value < low);
        }
        near.extend_from_slice(&buffer[..kept]);
    }
    Some((smaller, near))
}

impl Accumulator for Values {
    fn empty(&self) -> Box<dyn Accumulator> {
        Box::new(Self::default())
    }

    fn grow(&mut self, groups: usize) {
        self.open.resize(groups, Vec::new());
        self.closed.resize(groups, Vec::new());
    }

    fn update(&mut self, groups: Groups, lanes: &[Vec<i64>]) -> Result<(), Stop> {
        let values = &lanes[0][..];
        self.added += values.len();
        match groups {
            Groups::Runs(runs) => spans(runs).for_each(|(group, rows)| {
                if self.open[group].len() + rows.len() > CHUNK_VALUES {
                    self.close(group, CHUNK_VALUES);
                }
                self.open[group].extend_from_slice(&values[rows]);
            }),
            each => each.for_each(|group, row| {
                if self.open[group].len() >= CHUNK_VALUES {
                    self.close(group, CHUNK_VALUES);
                }
                self.open[group].push(values[row]);
            }),
        }
        Ok(())
    }

    fn seal(&mut self) -> Result<(), Stop> {
        for group in 0..self.open.len() {
            if !self.open[group].is_empty() {
                self.close(group, 0);
            }
        }
        Ok(())
    }

    fn merge(&mut self, other: &dyn Accumulator, to: &[u32]) -> Result<(), Stop> {
        let other = other.cast::<Self>();
        other.closed.iter().zip(to).for_each(|(chunks, &group)| self.closed[group as usize].extend_from_slice(chunks));
        self.added += other.added;
        Ok(())
    }

    /// An estimate: chunks are a quarter empty, and each group has its vectors.
    fn bytes(&self) -> usize {
        self.added * 10 + self.closed.len() * 128
    }
}
