//! Finds the lines and the columns of a pivot table, and puts them in order.
//!
//! A result doesn't carry the keys that its members were sorted by, and neither value order nor order of first
//! appearance can stand in for them: the one puts April before January, and the other puts January last if the first
//! city sold nothing then. So the order is pieced together from the result, in which each city shows a part of it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::paths::Paths;

/// The distinct combinations of members that a result has at some of its levels: its entries.
pub(super) struct Axis {
    /// For each entry, the first row of the result that has it.
    pub first_rows: Vec<usize>,
    /// For each row of the result, its entry.
    pub entries: Vec<usize>,
}

impl Axis {
    /// The entries in value order.
    pub(super) fn new(paths: &Paths<'_>, hierarchies: &[Range<usize>], row_count: usize) -> Self {
        let compare = |a: &usize, b: &usize| paths.compare(*a, *b, hierarchies.iter().cloned().flatten());
        let mut rows: Vec<_> = (0..row_count).collect();
        rows.sort_by(compare);
        let mut axis = Self { first_rows: Vec::new(), entries: vec![0; row_count] };
        for alike in rows.chunk_by(|a, b| compare(a, b).is_eq()) {
            alike.iter().for_each(|&row| axis.entries[row] = axis.first_rows.len());
            axis.first_rows.push(alike[0]);
        }
        axis
    }

    pub(super) fn len(&self) -> usize {
        self.first_rows.len()
    }

    pub(super) fn order_by_first_appearance(&mut self) {
        let mut order: Vec<_> = (0..self.len()).collect();
        order.sort_unstable_by_key(|&entry| self.first_rows[entry]);
        self.reorder(&order);
    }

    /// Orders the entries as they come within each entry of `other`, and as they are wherever that leaves a choice.
    ///
    /// Returns false, and changes nothing, if those orders conflict, as they may after `order_by`.
    pub(super) fn order_as_within(&mut self, other: &Self) -> bool {
        let mut latest = vec![None::<usize>; other.len()];
        let mut followers = vec![Vec::new(); self.len()];
        let mut waits_for = vec![0_usize; self.len()];
        for (&entry, &within) in self.entries.iter().zip(&other.entries) {
            if let Some(previous) = latest[within].replace(entry) {
                followers[previous].push(entry);
                waits_for[entry] += 1;
            }
        }
        let mut ready: BinaryHeap<_> = (0..self.len()).filter(|&entry| waits_for[entry] == 0).map(Reverse).collect();
        let mut order = Vec::with_capacity(self.len());
        while let Some(Reverse(entry)) = ready.pop() {
            order.push(entry);
            for &follower in &followers[entry] {
                waits_for[follower] -= 1;
                if waits_for[follower] == 0 {
                    ready.push(Reverse(follower));
                }
            }
        }
        let consistent = order.len() == self.len();
        if consistent {
            self.reorder(&order);
        }
        consistent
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
