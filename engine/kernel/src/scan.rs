//! Describes one pass over the segments of a table, and walks the blocks that its filter leaves.

use std::ops::Range;

use crate::block::BLOCK_ROWS;
use crate::column::{cut, page_rows};
use crate::flags::{merge, pick, rows_of, unpack_flags};
use crate::selection::{Rows, Selection};
use crate::{Aggregate, Aggregated, Budget, Digit, Feed, Key, PAGE_ROWS, Predicate, Removed, Stop, Strategy};

/// A grouping of the rows of some segments.
pub struct Scan<'a> {
    /// The segments.
    pub parts: Vec<Part<'a>>,
    /// For each part of the key, the codes that rows passing the filter can have.
    pub digits: Vec<Digit>,
    /// The aggregates, each with the number of the feed that it reads.
    pub aggregates: Vec<(Aggregate, usize)>,
    /// More locations than this end the scan with [`Stop::Locations`].
    pub max_locations: u64,
    /// Overrides the choice of strategy, where the given one can run.
    pub strategy: Option<Strategy>,
}

/// What a scan reads from one segment.
pub struct Part<'a> {
    /// How many rows it has, removed ones included.
    pub rows: usize,
    /// The rows to leave out.
    pub removed: &'a Removed,
    /// The rows to keep.
    pub filter: Predicate,
    /// One for each digit.
    pub keys: Vec<Key<'a>>,
    /// Alike in every part.
    pub feeds: Vec<Feed>,
}

impl<'a> Scan<'a> {
    /// A scan without aggregates or a limit.
    pub fn of(parts: Vec<Part<'a>>, digits: Vec<Digit>) -> Self {
        Self { parts, digits, aggregates: Vec::new(), max_locations: u64::MAX, strategy: None }
    }

    /// Groups the rows. Without digits there is one location, even if no row reaches it.
    pub fn run(&self, budget: &Budget) -> Result<Aggregated, Stop> {
        crate::grouping::run(self, budget)
    }

    /// The pages in which the zones leave a row a chance.
    pub(crate) fn morsels(&self) -> Vec<Morsel<'_>> {
        self.parts.iter().flat_map(Part::morsels).collect()
    }
}

impl Part<'_> {
    /// The rows that pass the filter, in order.
    pub fn select(&self, budget: &Budget) -> Result<Vec<u32>, Stop> {
        let pages = self.pages();
        Ok(budget.map(pages.len(), |index| Ok(self.select_page(pages[index], budget)?.0))?.concat())
    }

    /// The pages in which the zones leave a row a chance.
    pub fn pages(&self) -> Vec<usize> {
        self.morsels().map(|morsel| morsel.rows.start / PAGE_ROWS).collect()
    }

    /// The rows of one page that pass the filter, in order, and how many rows were in the blocks that had to be read.
    pub fn select_page(&self, page: usize, budget: &Budget) -> Result<(Vec<u32>, u64), Stop> {
        let (Some(morsel), mut rows) = (self.morsel(page), Vec::new()) else { return Ok(Default::default()) };
        let scanned = morsel.for_each_block(budget, |selection| {
            rows.reserve(selection.len);
            selection.for_each(|_, row| rows.push((selection.block * BLOCK_ROWS + row) as u32));
            Ok(())
        })?;
        Ok((rows, scanned))
    }

    /// The rows that are removed, or fail the filter.
    pub fn left_out(&self, budget: &Budget) -> Result<Removed, Stop> {
        let pages = budget.map(self.rows.div_ceil(PAGE_ROWS), |page| {
            Ok(Removed::page_without(&self.select_page(page, budget)?.0, page_rows(page, self.rows).len()))
        })?;
        Ok(Removed::of_pages(pages))
    }

    fn morsels(&self) -> impl Iterator<Item = Morsel<'_>> {
        (0..self.rows.div_ceil(PAGE_ROWS)).filter_map(|page| self.morsel(page))
    }

    fn morsel(&self, page: usize) -> Option<Morsel<'_>> {
        match self.filter.judge_page(page) {
            Some(false) => None,
            verdict => Some(Morsel { part: self, rows: page_rows(page, self.rows), all_pass: verdict.is_some() }),
        }
    }
}

/// One page of one part: what a thread takes at a time.
pub(crate) struct Morsel<'a> {
    pub part: &'a Part<'a>,
    pub rows: Range<usize>,
    all_pass: bool,
}

/// With no more removed rows than this, a block is read as the stretches between them.
const FEW_REMOVED: u32 = 24;

impl Morsel<'_> {
    /// The share of its rows that pass, to judge by one block in the middle.
    pub(crate) fn sample(&self, budget: &Budget) -> Result<f64, Stop> {
        let start = self.rows.start + self.rows.len() / 2 / BLOCK_ROWS * BLOCK_ROWS;
        let (block, mut passed) = (Self { rows: start..self.rows.end.min(start + BLOCK_ROWS), ..*self }, 0);
        block.for_each_block(budget, |selection| {
            passed = selection.len;
            Ok(())
        })?;
        Ok(passed as f64 / block.rows.len() as f64)
    }

    /// Calls `visit` with the rows of each block that pass. Returns the rows in the blocks that were not skipped.
    pub(crate) fn for_each_block(
        &self,
        budget: &Budget,
        mut visit: impl FnMut(Selection) -> Result<(), Stop>,
    ) -> Result<u64, Stop> {
        let Part { filter, removed, .. } = self.part;
        let (mut flags, mut picked, mut spans) = ([true; BLOCK_ROWS], [0; BLOCK_ROWS + 8], Vec::new());
        let mut scanned = 0;
        for (block, all, _) in cut(self.rows.clone(), 0) {
            let verdict = if self.all_pass { Some(true) } else { filter.judge_block(block) };
            if verdict == Some(false) {
                continue;
            }
            budget.check()?;
            let (block_rows, removed) = (all.len(), removed.block(block));
            let gone = removed.map_or(0, |words| words.iter().map(|word| word.count_ones()).sum());
            if gone as usize == block_rows {
                continue;
            }
            scanned += block_rows as u64;
            let (rows, len) = if verdict.is_some() && gone == 0 {
                (Rows::All, block_rows)
            } else if verdict.is_some() && gone <= FEW_REMOVED {
                spans.clear();
                let mut start = 0;
                for end in rows_of(removed.unwrap_or_default()).chain([block_rows]) {
                    spans.push(start..end);
                    start = end + 1;
                }
                (Rows::Spans(&spans), block_rows - gone as usize)
            } else {
                let (mask, past_the_end) = flags.split_at_mut(block_rows);
                mask.fill(true);
                past_the_end.fill(false);
                if let Some(words) = removed {
                    merge(mask, &unpack_flags(words), |_, removed| !removed);
                }
                filter.refine(block, mask)?;
                let len = pick(&flags, &mut picked);
                (Rows::Picked(&picked[..len]), len)
            };
            if len > 0 {
                visit(Selection { block, block_rows, rows, len })?;
            }
        }
        Ok(scanned)
    }
}
