//! Picks rows: whole pages and blocks by their zones where it can, and otherwise row by row.
//!
//! A predicate is true or not. SQL's unknown is settled by whoever builds it.

use std::cell::Cell;
use std::sync::Arc;

use crate::block::BLOCK_ROWS;
use crate::flags::merge;
use crate::input::Spare;
use crate::selection::Selection;
use crate::simd::vectorised;
use crate::{Column, Computed, Input, Lane, Stop, ValueSet, Zone};

/// A test of rows.
#[derive(Clone)]
pub enum Predicate {
    /// The column's value is in the set.
    In(Arc<Column>, Arc<ValueSet>),
    /// Two inputs that can't fail compare so, and neither is null.
    Compare(Comparison, Box<[Input; 2]>),
    /// Every term holds. A term sees only the rows that passed those before it.
    All(Vec<Predicate>),
    /// Some term holds. A term sees only the rows that failed those before it.
    Any(Vec<Predicate>),
    /// The computed value is neither zero nor null.
    Computed(Arc<dyn Computed>),
}

/// How the first of two inputs must compare with the second.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Comparison {
    Equal,
    Unequal,
    Below,
    AtMost,
}

impl Predicate {
    /// The predicate that every row passes.
    pub const ALWAYS: Self = Self::All(Vec::new());

    /// The predicate that all `terms` hold. Neighbours that test one column, as the ends of a range do, become one.
    pub fn all(mut terms: Vec<Self>) -> Self {
        terms.dedup_by(|next, kept| match (next, kept) {
            (Self::In(column, set), Self::In(same, kept)) if Arc::ptr_eq(column, same) => {
                kept.intersection(set).map(|both| *kept = both.into()).is_some()
            }
            _ => false,
        });
        if terms.len() == 1 { terms.remove(0) } else { Self::All(terms) }
    }

    /// Whether any part of it is computed, and so slow, and able to fail.
    pub fn is_computed(&self) -> bool {
        match self {
            Self::In(..) | Self::Compare(..) => false,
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
            Self::Compare(..) | Self::Computed(_) => return None,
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

    /// Clears in `valid` the selected rows that fail. An empty `valid` stands for all set.
    pub(crate) fn narrow(&self, selection: Selection, valid: &mut Vec<bool>) -> Result<(), Stop> {
        if self.judge_block(selection.block) == Some(true) {
            return Ok(());
        }
        // What may fail must see only the selected rows. For the rest, that isn't worth the marking.
        let mask = &mut [!self.is_computed(); BLOCK_ROWS][..selection.block_rows];
        if self.is_computed() {
            selection.for_each(|_, row| mask[row] = true);
        }
        self.refine(selection.block, mask).map(|()| selection.narrow(valid, mask))
    }

    /// Clears the flags of the rows of a block that fail.
    pub(crate) fn refine(&self, block: usize, mask: &mut [bool]) -> Result<(), Stop> {
        match (self.judge_block(block), self) {
            (Some(true), _) => {}
            (Some(false), _) => mask.fill(false),
            (None, Self::In(column, set)) => set.refine(column.block_of_scan(block), mask),
            (None, Self::Compare(comparison, sides)) => compare(*comparison, sides, block, mask)?,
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

fn compare(comparison: Comparison, sides: &[Input; 2], block: usize, mask: &mut [bool]) -> Result<(), Stop> {
    #[inline(always)]
    fn keep(mask: &mut [bool], left: &Lane, right: &Lane, test: impl Fn(i64, i64) -> bool) {
        let pairs = left.values.iter().zip(&right.values);
        vectorised!(mask.iter_mut().zip(pairs).for_each(|(keep, (&a, &b))| *keep &= test(a, b)));
    }
    thread_local! {
        /// A predicate is shared, so its buffers are the thread's.
        static SPARE: Cell<Spare> = Cell::default();
    }
    let (all, mut spare) = (Selection::all(block, mask.len()), SPARE.take());
    spare.lend(all.len, |left, spare| {
        spare.lend(all.len, |right, spare| {
            sides[0].read(all, &mut left.values, &mut left.valid, spare)?;
            sides[1].read(all, &mut right.values, &mut left.valid, spare)?;
            merge(mask, &left.valid, |keep, valid| keep & valid);
            match comparison {
                Comparison::Equal => keep(mask, left, right, |a, b| a == b),
                Comparison::Unequal => keep(mask, left, right, |a, b| a != b),
                Comparison::Below => keep(mask, left, right, |a, b| a < b),
                Comparison::AtMost => keep(mask, left, right, |a, b| a <= b),
            }
            Ok::<_, Stop>(())
        })
    })?;
    SPARE.set(spare);
    Ok(())
}
