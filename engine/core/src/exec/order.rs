//! Puts the rows of a result in order.

use std::cmp::Ordering;

use arrow::array::Array;

use crate::Result;
use crate::store::ranks;
use crate::store::values::{to_lane, valid_flags};

/// Numbers that sort as the rows should by one column, nulls last.
pub(super) struct SortKeys {
    keys: Vec<u64>,
    /// Which rows are not null. Empty if all are.
    valid: Vec<bool>,
}

impl SortKeys {
    pub fn new(values: &dyn Array, descending: bool) -> Result<Self> {
        let flip = if descending { u64::MAX } else { 0 };
        let keys = match to_lane(values) {
            Some(lane) => lane.values.into_iter().map(|value| value as u64 ^ 1 << 63 ^ flip).collect(),
            None => ranks(values)?.into_iter().map(|rank| u64::from(rank) ^ flip).collect(),
        };
        Ok(Self { keys, valid: valid_flags(values) })
    }

    /// The keys of rows that each stand for one of these, or for null if their place is past the end.
    pub fn spread(&self, places: &[u32]) -> Self {
        let keys = places.iter().map(|&place| self.keys.get(place as usize).copied().unwrap_or(0)).collect();
        Self {
            keys,
            valid: places.iter().map(|&place| (place as usize) < self.keys.len() && !self.get(place).0).collect(),
        }
    }

    #[inline]
    fn get(&self, row: u32) -> (bool, u64) {
        match self.valid.get(row as usize) {
            Some(false) => (true, 0),
            _ => (false, self.keys[row as usize]),
        }
    }
}

/// The first `wanted` of `rows` by one or more `columns`. Ties keep their order.
pub(super) fn first_rows(rows: &[u32], columns: &[SortKeys], wanted: usize) -> Vec<u32> {
    type Entry = ((bool, u64), u32);
    let compare = |a: &Entry, b: &Entry| {
        let by = |column: &SortKeys| column.get(rows[a.1 as usize]).cmp(&column.get(rows[b.1 as usize]));
        let by_the_rest = || columns[1..].iter().map(by).find(|order| order.is_ne()).unwrap_or(Ordering::Equal);
        a.0.cmp(&b.0).then_with(by_the_rest).then(a.1.cmp(&b.1))
    };
    // The list is cut back whenever it doubles. After that, most rows lose to its last with one comparison.
    let (mut best, mut worst_kept) = (Vec::new(), None);
    for (&row, place) in rows.iter().zip(0..) {
        let entry = (columns[0].get(row), place);
        if worst_kept.is_none_or(|worst| compare(&entry, &worst).is_lt()) {
            best.push(entry);
        }
        if best.len() > wanted.saturating_mul(2).max(256) {
            worst_kept = Some(*best.select_nth_unstable_by(wanted, compare).1);
            best.truncate(wanted);
        }
    }
    best.sort_unstable_by(compare);
    best.into_iter().take(wanted).map(|(_, place)| rows[place as usize]).collect()
}
