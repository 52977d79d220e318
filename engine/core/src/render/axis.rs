//! Finds the lines and the columns of a pivot table, and puts them in order.
//!
//! The order is that of the members: by `sort_by` where a level has it, and then by value. A line may stand for members
//! under several parents, as March does with the years across the top. It then goes by the least of their keys.

use std::ops::Range;

use super::paths::Paths;
use crate::{Cells, Result};

/// The distinct combinations of members that a result has at some of its levels: its entries.
pub(super) struct Axis {
    /// For each entry, the first row of the result that has it.
    pub first_rows: Vec<usize>,
    /// For each row of the result, its entry.
    pub entries: Vec<usize>,
}

impl Axis {
    /// The entries in member order, each total before its children.
    pub(super) fn new(cells: &Cells, paths: &Paths<'_>, hierarchies: &[Range<usize>]) -> Result<Self> {
        let row_count = cells.row_count();
        let mut axis = Self { first_rows: (0..row_count.min(1)).collect(), entries: vec![0; row_count] };
        for level in hierarchies.iter().cloned().flatten() {
            axis.split(paths, level, &cells.sort_ranks(level)?);
        }
        Ok(axis)
    }

    /// Divides each entry by the members of one more level.
    fn split(&mut self, paths: &Paths<'_>, level: usize, sort_ranks: &[u32]) {
        let compare =
            |&a: &usize, &b: &usize| self.entries[a].cmp(&self.entries[b]).then_with(|| paths.compare(a, b, [level]));
        let mut rows: Vec<_> = (0..self.entries.len()).collect();
        rows.sort_by(compare);
        let mut entries: Vec<_> = rows.chunk_by(|a, b| compare(a, b).is_eq()).collect();
        entries.sort_by_cached_key(|alike| {
            let least = alike.iter().filter_map(|&row| sort_ranks.get(row)).min();
            (self.entries[alike[0]], least.filter(|_| !paths.is_total(alike[0], level)))
        });
        self.first_rows = entries.iter().map(|alike| alike[0]).collect();
        for (entry, alike) in entries.into_iter().enumerate() {
            alike.iter().for_each(|&row| self.entries[row] = entry);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.first_rows.len()
    }

    pub(super) fn order_by_first_appearance(&mut self) {
        let mut order: Vec<_> = (0..self.len()).collect();
        order.sort_unstable_by_key(|&entry| self.first_rows[entry]);
        self.reorder(&order);
    }

    /// Moves each total from before its children to after them. The axis must be over `hierarchy` alone.
    pub(super) fn put_totals_last(&mut self, paths: &Paths<'_>, hierarchy: &Range<usize>) {
        let is_above = |total: usize, entry: usize| {
            let row = self.first_rows[total];
            paths.compare(row, self.first_rows[entry], paths.path(row, hierarchy)).is_eq()
        };
        let (mut order, mut open) = (Vec::with_capacity(self.len()), Vec::new());
        for entry in 0..self.len() {
            while let Some(finished) = open.pop_if(|total| !is_above(*total, entry)) {
                order.push(finished);
            }
            open.push(entry);
        }
        order.extend(open.into_iter().rev());
        self.reorder(&order);
    }

    fn reorder(&mut self, order: &[usize]) {
        let mut places = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &entry)| places[entry] = place);
        self.first_rows = order.iter().map(|&entry| self.first_rows[entry]).collect();
        self.entries.iter_mut().for_each(|entry| *entry = places[*entry]);
    }
}
