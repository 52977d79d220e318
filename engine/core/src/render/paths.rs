//! Reads where each row of a result stands: its member at each level, or a total over that level.
//!
//! A total and a null member are both null in their column. Only `_grouping` tells them apart, and only this module
//! reads it.

use std::cmp::Ordering;
use std::fmt::{self, Write};
use std::ops::Range;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;

use super::column::{Cell, Column};
use super::text::{Escaped, Literal, NULL, TOTAL};
use crate::Cells;

pub(super) struct Paths<'a> {
    levels: Vec<(&'a str, Column)>,
    grouping: Option<&'a [i64]>,
}

impl<'a> Paths<'a> {
    pub(super) fn new(cells: &'a Cells) -> Self {
        let grouping = cells.batch.columns().last().filter(|_| cells.subtotals);
        Self {
            levels: cells.named_columns(0..cells.level_count()),
            grouping: grouping.map(|column| &column.as_primitive::<Int64Type>().values()[..]),
        }
    }

    pub(super) fn has_totals(&self) -> bool {
        self.grouping.is_some()
    }

    pub(super) fn name(&self, level: usize) -> &'a str {
        self.levels[level].0
    }

    /// The names of some levels, as a heading.
    pub(super) fn heading(&self, levels: Range<usize>) -> String {
        Escaped(&levels.map(|level| self.name(level)).collect::<Vec<_>>().join(" / ")).to_string()
    }

    pub(super) fn is_numeric(&self, level: usize) -> bool {
        self.levels[level].1.is_numeric()
    }

    pub(super) fn is_total(&self, row: usize, level: usize) -> bool {
        self.grouping.is_some_and(|grouping| grouping[row] >> (self.levels.len() - 1 - level) & 1 == 1)
    }

    pub(super) fn member(&self, row: usize, level: usize) -> Cell<'_> {
        self.levels[level].1.get(row)
    }

    /// The levels of `hierarchy` at which `row` has a member.
    pub(super) fn path(&self, row: usize, hierarchy: &Range<usize>) -> Range<usize> {
        hierarchy.start..hierarchy.clone().find(|&level| self.is_total(row, level)).unwrap_or(hierarchy.end)
    }

    /// Orders two rows by their values at `levels`, a total before its children.
    pub(super) fn compare(&self, a: usize, b: usize, levels: impl IntoIterator<Item = usize>) -> Ordering {
        let compare_at = |level| match (self.is_total(a, level), self.is_total(b, level)) {
            (false, false) => self.member(a, level).compare(&self.member(b, level)),
            (a_is_total, b_is_total) => b_is_total.cmp(&a_is_total),
        };
        levels.into_iter().map(compare_at).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    /// Writes what a table calls `row` at a level of `hierarchy`. A total is labelled once, where its path ends.
    pub(super) fn write_label(
        &self,
        row: usize,
        level: usize,
        hierarchy: &Range<usize>,
        out: &mut String,
    ) -> fmt::Result {
        match level.cmp(&self.path(row, hierarchy).end) {
            Ordering::Less => write_value(&self.member(row, level), out),
            Ordering::Equal => out.write_str(TOTAL),
            Ordering::Greater => Ok(()),
        }
    }
}

/// Writes a value in full, as a table shows it.
pub(super) fn write_value(cell: &Cell<'_>, out: &mut String) -> fmt::Result {
    match cell {
        Cell::Null => out.write_str(NULL),
        Cell::Text(text) => write!(out, "{}", Literal(text)),
        Cell::List { .. } | Cell::Struct { .. } => write!(out, "{}", Escaped(&cell.to_string())),
        _ => write!(out, "{cell}"),
    }
}

impl Cells {
    /// Some of the columns, with their names.
    pub(super) fn named_columns(&self, columns: Range<usize>) -> Vec<(&str, Column)> {
        let name = |index| self.batch.schema_ref().field(index).name().as_str();
        columns.map(|index| (name(index), Column::new(self.batch.column(index)))).collect()
    }
}
