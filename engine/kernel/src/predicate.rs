//! Picks rows: whole pages and blocks by their zones where it can, and otherwise row by row.
//!
//! A predicate is true or not. SQL's unknown is settled by whoever builds it.

use std::ops::Range;
use std::sync::Arc;

use crate::block::{BLOCK_ROWS, Block, Offset, bit, widen, with_offsets};
use crate::simd::vectorised;
use crate::{Column, Computed, Stop, Zone};

/// A test of rows.
#[derive(Clone)]
pub enum Predicate {
    /// The column's value is in the set.
    In(Arc<Column>, Arc<ValueSet>),
    /// Every term holds. A term sees only the rows that passed those before it.
    All(Vec<Predicate>),
    /// Some term holds. A term sees only the rows that failed those before it.
    Any(Vec<Predicate>),
    /// The computed value is neither zero nor null.
    Computed(Arc<dyn Computed>),
}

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

    /// Whether `value` is in it.
    pub fn contains(&self, value: i64) -> bool {
        !self.overlapping(Zone { min: value, max: value }).is_empty()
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
    fn judge(&self, zone: Zone, has_nulls: bool) -> Option<bool> {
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

    fn refine(&self, block: Block, mask: &mut [bool]) {
        let ranges = self.overlapping(block.zone);
        if let ([range], None) = (ranges, block.validity) {
            return compare(block, *range, mask, |keep, inside| keep & inside);
        }
        let hits = &mut [false; BLOCK_ROWS][..mask.len()];
        if ranges.len() <= FEW_RANGES {
            ranges.iter().for_each(|&range| compare(block, range, hits, |hit, inside| hit | inside));
        } else if self.flags.is_empty() {
            let has = |value| ranges.get(ranges.partition_point(|it| it.max < value)).is_some_and(|it| it.min <= value);
            hits.iter_mut().enumerate().for_each(|(row, hit)| *hit = mask[row] && has(block.value(row)));
        } else {
            let shift = block.zone.min.wrapping_sub(self.hull().min) as u64;
            let has = |offset: u64| self.flags.get(offset.wrapping_add(shift) as usize).is_some_and(|&flag| flag);
            with_offsets!(
                block.offsets,
                offsets => hits.iter_mut().zip(offsets).for_each(|(hit, &offset)| *hit = has(widen(offset))),
                zero => hits.fill(has(0))
            );
        }
        if let Some(valid) = block.validity {
            hits.iter_mut().enumerate().for_each(|(row, hit)| *hit = if bit(valid, row) { *hit } else { self.null });
        }
        merge(mask, hits, |keep, hit| keep & hit);
    }
}

/// Folds into `flags` whether each value is in `range`, which overlaps the block's zone.
#[inline(always)]
fn compare(block: Block, range: Zone, flags: &mut [bool], fold: impl Fn(bool, bool) -> bool + Copy) {
    #[inline(always)]
    fn typed<O: Offset>(offsets: &[O], low: u64, span: u64, flags: &mut [bool], fold: impl Fn(bool, bool) -> bool) {
        let (low, span) = (O::truncate(low), O::truncate(span));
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

#[inline(always)]
fn merge(flags: &mut [bool], others: &[bool], fold: impl Fn(bool, bool) -> bool) {
    vectorised!(flags.iter_mut().zip(others).for_each(|(flag, &other)| *flag = fold(*flag, other)));
}

impl Predicate {
    /// The predicate that every row passes.
    pub const ALWAYS: Self = Self::All(Vec::new());

    /// Whether any part of it is computed, and so slow, and able to fail.
    pub fn is_computed(&self) -> bool {
        match self {
            Self::In(..) => false,
            Self::All(terms) | Self::Any(terms) => terms.iter().any(Self::is_computed),
            Self::Computed(_) => true,
        }
    }

    /// What all rows of a page would say, if the zones tell.
    pub(crate) fn judge_page(&self, page: usize) -> Option<bool> {
        self.judge(&|column| column.page_zone(page))
    }

    /// What all rows of a block would say, if the zones tell.
    #[inline]
    pub(crate) fn judge_block(&self, block: usize) -> Option<bool> {
        self.judge(&|column| column.block_zone(block))
    }

    fn judge(&self, zone_of: &impl Fn(&Column) -> (Zone, bool)) -> Option<bool> {
        let (terms, decisive) = match self {
            Self::In(column, set) => {
                let (zone, has_nulls) = zone_of(column);
                return set.judge(zone, has_nulls);
            }
            Self::Computed(_) => return None,
            Self::All(terms) => (terms, false),
            Self::Any(terms) => (terms, true),
        };
        let mut verdict = Some(!decisive);
        for term in terms {
            match term.judge(zone_of) {
                Some(said) if said == decisive => return Some(decisive),
                Some(_) => {}
                None => verdict = None,
            }
        }
        verdict
    }

    /// Clears the flags of the rows of a block that fail.
    pub(crate) fn refine(&self, block: usize, mask: &mut [bool]) -> Result<(), Stop> {
        match (self.judge_block(block), self) {
            (Some(true), _) => {}
            (Some(false), _) => mask.fill(false),
            (None, Self::In(column, set)) => set.refine(column.block(block), mask),
            (None, Self::All(terms)) => terms.iter().try_for_each(|term| term.refine(block, mask))?,
            (None, Self::Any(terms)) => {
                let (mut undecided, mut passed) = (mask.to_vec(), mask.to_vec());
                for term in terms {
                    passed.copy_from_slice(&undecided);
                    term.refine(block, &mut passed)?;
                    merge(&mut undecided, &passed, |undecided, passed| undecided & !passed);
                }
                merge(mask, &undecided, |keep, failed| keep & !failed);
            }
            (None, Self::Computed(computed)) => {
                let first = (block * BLOCK_ROWS) as u32;
                let rows: Vec<u32> = (first..).zip(&*mask).filter_map(|(row, &keep)| keep.then_some(row)).collect();
                if !rows.is_empty() {
                    let lane = computed.compute(&rows)?;
                    for (at, row) in rows.iter().enumerate() {
                        mask[(row - first) as usize] = lane.get(at).is_some_and(|value| value != 0);
                    }
                }
            }
        }
        Ok(())
    }
}

impl From<Range<usize>> for Zone {
    fn from(codes: Range<usize>) -> Self {
        Self { min: codes.start as i64, max: codes.end as i64 - 1 }
    }
}
