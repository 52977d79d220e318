//! The rules that match each row of a batch.

use std::ops::Range;

/// A list of matches, in order of their rows.
#[derive(Default)]
pub(super) struct Hits {
    /// Each match's row.
    pub rows: Vec<u32>,
    /// Each match's rule, as its place in rule order.
    pub rules: Vec<u32>,
    /// How many cell tests and look-ups it took to find them.
    pub tests: u64,
}

impl Hits {
    pub fn push(&mut self, row: u32, rule: u32) {
        self.rows.push(row);
        self.rules.push(rule);
    }

    /// For each of a batch's `rows` rows, where its matches are in the list.
    pub fn by_row(&self, rows: usize) -> impl Iterator<Item = Range<usize>> {
        (0..rows as u32).scan(0, |next, row| {
            let start = *next;
            *next += self.rows[start..].iter().take_while(|&&own| own == row).count();
            Some(start..*next)
        })
    }
}
