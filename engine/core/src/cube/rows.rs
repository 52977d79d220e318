//! Reads the facts themselves, a page at a time: from the segments, or on a query node from the data nodes.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use ashlar_kernel::{Budget, PAGE_ROWS, Predicate, Reservation};

use super::gather::Shares;
use super::{Attribute, Condition, View};
use crate::Result;
use crate::expr::Portable;
use crate::remote::Ask;
use crate::store::{Part, Stored};

/// About so many of a data node's facts make one page here, since each takes a call.
const REMOTE_PAGE_ROWS: u64 = 8 * PAGE_ROWS as u64;

/// Some columns of the facts that pass some conditions. It outlives its view.
pub(crate) struct RowScan {
    types: Vec<DataType>,
    /// For each page, its part or its node, and its number there.
    pages: Vec<(usize, usize)>,
    /// No more rows than this can pass.
    pub at_most: usize,
    source: Source,
}

enum Source {
    Parts(Vec<(Part, Predicate, Vec<Stored>)>),
    Nodes { shares: Arc<Shares>, columns: Vec<Attribute>, conditions: Vec<Arc<Condition>>, pages: Vec<usize> },
}

/// The rows of one page that passed.
pub(crate) struct Page {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
    pub rows_scanned: u64,
}

impl View<'_> {
    pub fn row_scan(&self, columns: &[Attribute], conditions: &[Arc<Condition>]) -> Result<RowScan> {
        let types = columns.iter().map(|&column| self.cube.field(column).data_type().clone()).collect();
        let at_most = self.fact_count()? as usize;
        if let Some(shares) = self.shares.clone() {
            let counts: Vec<_> =
                shares.fact_counts(self)?.iter().map(|it| it.div_ceil(REMOTE_PAGE_ROWS) as usize).collect();
            let pages =
                counts.iter().enumerate().flat_map(|(node, &count)| (0..count).map(move |page| (node, page))).collect();
            let source =
                Source::Nodes { shares, columns: columns.into(), conditions: conditions.into(), pages: counts };
            return Ok(RowScan { types, pages, at_most, source });
        }
        let stored: Vec<_> = columns.iter().map(|&column| self.cube.stored_as(column)).collect();
        let (mut parts, mut pages) = (Vec::new(), Vec::new());
        for (index, (part, filter)) in self.filtered_parts(conditions)?.into_iter().enumerate() {
            pages.extend(part.filtered(filter.clone()).pages().into_iter().map(|page| (index, page)));
            let columns = self.fact_columns(&part.segment, &stored)?;
            parts.push((part, filter, columns));
        }
        Ok(RowScan { types, at_most: at_most.min(pages.len() * PAGE_ROWS), pages, source: Source::Parts(parts) })
    }
}

impl RowScan {
    pub fn pages(&self) -> usize {
        self.pages.len()
    }

    /// Whether reading a page waits for another node.
    pub fn is_remote(&self) -> bool {
        matches!(self.source, Source::Nodes { .. })
    }

    /// The rows of one page, or the first `limit` of them.
    pub fn read(&self, page: usize, limit: Option<usize>, budget: &Budget) -> Result<Page> {
        let (holder, page) = self.pages[page];
        match &self.source {
            Source::Parts(parts) => {
                let (part, filter, columns) = &parts[holder];
                let (mut rows, rows_scanned) = part.filtered(filter.clone()).select_page(page, budget)?;
                rows.truncate(limit.unwrap_or(usize::MAX));
                Ok(Page { columns: Stored::take_each(columns, &rows)?, rows: rows.len(), rows_scanned })
            }
            Source::Nodes { shares, columns, conditions, pages } => {
                let (columns, rows) = shares.rows(holder, budget, |arrays| {
                    let conditions = Portable::of_conditions(conditions, arrays)?;
                    Ok(Ask::Rows { columns: columns.clone(), conditions, chunk: page, chunks: pages[holder], limit })
                })?;
                Ok(Page { columns, rows, rows_scanned: rows as u64 })
            }
        }
    }

    /// The rows of some pages together, how many they are, and the memory that they take.
    pub fn read_some(
        &self,
        pages: impl Iterator<Item = usize>,
        limit: Option<usize>,
        budget: &Budget,
    ) -> Result<(Vec<ArrayRef>, usize, Reservation)> {
        let mut pieces: Vec<_> = self.types.iter().map(|it| vec![new_empty_array(it)]).collect();
        let (mut rows, mut memory) = (0, budget.reserve(0)?);
        for page in pages {
            let page = self.read(page, limit.map(|limit| limit - rows), budget)?;
            memory.grow(3 * page.columns.iter().map(|it| it.get_buffer_memory_size()).sum::<usize>())?;
            pieces.iter_mut().zip(page.columns).for_each(|(pieces, column)| pieces.push(column));
            rows += page.rows;
            if limit == Some(rows) {
                break;
            }
        }
        let columns = pieces.iter().map(|pieces| concat(&pieces.iter().map(|piece| &**piece).collect::<Vec<_>>()));
        Ok((columns.collect::<Result<_, _>>()?, rows, memory))
    }
}
