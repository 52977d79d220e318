//! A set of a column's values, which judges a block by its zone or else tests its offsets as they are stored.

use crate::Zone;
use crate::block::{BLOCK_ROWS, Block};
use crate::flags::{merge, unpack_flags};
use crate::offsets::{Offset, Series, with_offsets};
use crate::selection::Rows;
use crate::simd::vectorised;

/// A set of values, and maybe null.
#[derive(Debug, Clone, Default)]
pub struct ValueSet {
    /// In order, and neither overlapping nor touching.
    ranges: Vec<Zone>,
    null: bool,
    /// The same set as flags from the first range on, if the ranges are many and close together.
    flags: Vec<bool>,
}

/// Up to here, comparing with each range as vectors beats a look-up for each row.
const FEW_RANGES: usize = 8;

impl ValueSet {
    /// The values within any of `ranges`, and null if `null`.
    pub fn new(ranges: impl IntoIterator<Item = Zone>, null: bool) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.min);
        ranges.dedup_by(|next, kept| {
            let touches = next.min <= kept.max.saturating_add(1);
            *kept = if touches { kept.union(*next) } else { *kept };
            touches
        });
        let mut set = Self { ranges, null, flags: Vec::new() };
        let hull = set.hull();
        if set.ranges.len() > FEW_RANGES && hull.span() < 4096 * set.ranges.len().min(4096) as u64 {
            set.flags = vec![false; hull.span() as usize + 1];
            for range in &set.ranges {
                set.flags[(range.min - hull.min) as usize..=(range.max - hull.min) as usize].fill(true);
            }
        }
        set
    }

    /// The values that this set lacks, and null if `null`.
    pub fn others(&self, null: bool) -> Self {
        let starts = [Some(i64::MIN)].into_iter().chain(self.ranges.iter().map(|range| range.max.checked_add(1)));
        let ends = self.ranges.iter().map(|range| range.min.checked_sub(1)).chain([Some(i64::MAX)]);
        Self::new(starts.zip(ends).filter_map(|(min, max)| Some(Zone { min: min?, max: max? })), null)
    }

    /// The values in both sets, if those are simple enough for that to be quick.
    pub(crate) fn intersection(&self, other: &Self) -> Option<Self> {
        let common = |a: Zone| other.ranges.iter().map(move |b| Zone { min: a.min.max(b.min), max: a.max.min(b.max) });
        let is_simple = self.ranges.len().max(other.ranges.len()) <= FEW_RANGES;
        is_simple.then(|| Self::new(self.ranges.iter().copied().flat_map(common), self.null && other.null))
    }

    /// Whether `value` is in it.
    pub fn contains(&self, value: i64) -> bool {
        !self.overlapping(Zone::point(value)).is_empty()
    }

    /// Whether null is in it.
    pub fn has_null(&self) -> bool {
        self.null
    }

    /// The range from its least value to its greatest.
    pub fn hull(&self) -> Zone {
        self.ranges.first().zip(self.ranges.last()).map_or(Zone::EMPTY, |(first, last)| first.union(*last))
    }

    #[inline]
    fn overlapping(&self, zone: Zone) -> &[Zone] {
        let from = &self.ranges[self.ranges.partition_point(|range| range.max < zone.min)..];
        &from[..from.partition_point(|range| range.min <= zone.max)]
    }

    #[inline]
    pub(crate) fn judge(&self, zone: Zone, has_nulls: bool) -> Option<bool> {
        if zone.is_empty() {
            return Some(self.null);
        }
        let values = match self.overlapping(zone) {
            [] => false,
            [range] if range.min <= zone.min && zone.max <= range.max => true,
            _ => return None,
        };
        (!has_nulls || self.null == values).then_some(values)
    }

    /// Clears the flags of the rows whose value it lacks.
    pub(crate) fn refine(&self, block: Block, mask: &mut [bool]) {
        let ranges = self.overlapping(block.zone);
        if let ([range], None) = (ranges, block.validity) {
            return compare(block, *range, mask, |keep, inside| keep & inside);
        }
        let hits = &mut [false; BLOCK_ROWS][..mask.len()];
        if matches!(ranges, [range] if range.union(block.zone) == *range) {
            // Only the nulls are in doubt, so the values needn't be read.
            hits.fill(true);
        } else if ranges.len() <= FEW_RANGES {
            ranges.iter().for_each(|&range| compare(block, range, hits, |hit, inside| hit | inside));
        } else if self.flags.is_empty() {
            let has = |value| ranges.get(ranges.partition_point(|it| it.max < value)).is_some_and(|it| it.min <= value);
            hits.iter_mut().enumerate().for_each(|(row, hit)| *hit = mask[row] && has(block.value(row)));
        } else {
            let shift = block.zone.min.wrapping_sub(self.hull().min) as u64;
            let has = |offset: u64| self.flags.get(offset.wrapping_add(shift) as usize).is_some_and(|&flag| flag);
            with_offsets!(
                block.offsets,
                offsets => Rows::All.combine(offsets, hits, |hit, offset| *hit = has(offset)),
                zero => hits.fill(has(0))
            );
        }
        if let Some(valid) = block.validity {
            let null = self.null;
            merge(hits, &unpack_flags(valid), |hit, valid| (hit & valid) | (null & !valid));
        }
        merge(mask, hits, |keep, hit| keep & hit);
    }
}

/// Folds into `flags` whether each value is in `range`, which overlaps the block's zone.
#[inline(always)]
fn compare(block: Block, range: Zone, flags: &mut [bool], fold: impl Fn(bool, bool) -> bool + Copy) {
    #[inline(always)]
    fn typed<S: Series>(offsets: S, low: u64, span: u64, flags: &mut [bool], fold: impl Fn(bool, bool) -> bool) {
        let (low, span) = (S::Offset::truncate(low), S::Offset::truncate(span));
        let offsets = offsets.within(0..flags.len());
        for (flag, offset) in flags.iter_mut().zip(offsets) {
            *flag = fold(*flag, offset.minus(low) <= span);
        }
    }
    let within = Zone { min: range.min.max(block.zone.min), max: range.max.min(block.zone.max) };
    let low = within.min.abs_diff(block.zone.min);
    vectorised! {
        with_offsets!(
            block.offsets,
            offsets => typed(offsets, low, within.span(), flags, fold),
            zero => flags.iter_mut().for_each(|flag| *flag = fold(*flag, true))
        )
    }
}
