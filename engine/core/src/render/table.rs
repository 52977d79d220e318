//! A result as a plain table.
//!
//! With subtotals, each hierarchy is one column, in which a member is indented under its parent. That reads right only
//! while every row follows its parent, so rows that `order_by`, `having` or `offset` have parted from theirs get a
//! column for each level, as rows without subtotals do.

use std::fmt::{self, Write};
use std::iter::repeat_n;
use std::ops::Range;

use super::Count;
use super::column::{Cell, Column};
use super::grid::{Align, GridColumn, write_grid};
use super::number::{Rounding, separate_thousands};
use super::paths::{Paths, write_value};
use super::text::{Escaped, TOTAL};
use crate::Cells;

const INDENT: usize = 2;

impl fmt::Display for Cells {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (paths, measures) = (Paths::new(self), Measure::all(self));
        let rows: Vec<_> = (0..self.row_count()).collect();
        let mut columns = Labels { paths: &paths, hierarchies: &self.hierarchies, rows: &rows }.columns();
        columns.extend(measures.iter().map(|measure| measure.column(vec![Escaped(measure.name).to_string()], Some)));
        if columns.is_empty() {
            return write!(f, "({}, no columns)", Count(rows.len() as u64).of("row"));
        }
        write_grid(f, &columns, rows.len())?;
        write_footnote(f, self)
    }
}

/// Says so if a table isn't the whole result, or has nothing in it.
pub(super) fn write_footnote(out: &mut impl Write, cells: &Cells) -> fmt::Result {
    match (cells.row_count() as u64, cells.total_rows() as u64) {
        (_, 0) => write!(out, "\n(no rows)"),
        (shown, total) if shown < total => write!(out, "\n({} of {})", Count(shown), Count(total).of("row")),
        _ => Ok(()),
    }
}

/// The columns at the left of a table, which say where each line stands.
#[derive(Clone, Copy)]
pub(super) struct Labels<'a> {
    pub paths: &'a Paths<'a>,
    pub hierarchies: &'a [Range<usize>],
    /// For each line, the row of the result that it takes its members from.
    pub rows: &'a [usize],
}

impl<'a> Labels<'a> {
    pub(super) fn columns(self) -> Vec<GridColumn<'a>> {
        if self.paths.has_totals() && (0..self.rows.len()).all(|line| self.follows_its_parents(line)) {
            return (0..self.hierarchies.len()).map(|hierarchy| self.outline(hierarchy)).collect();
        }
        let columns_of = |hierarchy: &'a Range<usize>| hierarchy.clone().map(move |level| self.flat(level, hierarchy));
        self.hierarchies.iter().flat_map(columns_of).collect()
    }

    fn flat(self, level: usize, hierarchy: &'a Range<usize>) -> GridColumn<'a> {
        let Self { paths, rows, .. } = self;
        let align = if paths.is_numeric(level) { Align::Point } else { Align::Left };
        GridColumn::new(vec![paths.heading(level..level + 1)], align, move |line, out| {
            paths.write_label(rows[line], level, hierarchy, out)
        })
    }

    fn outline(self, index: usize) -> GridColumn<'a> {
        let (paths, hierarchy) = (self.paths, &self.hierarchies[index]);
        GridColumn::new(vec![paths.heading(hierarchy.clone())], Align::Left, move |line, out| {
            if self.continues(line, index, hierarchy.clone()) {
                return Ok(());
            }
            let path = paths.path(self.rows[line], hierarchy);
            out.extend(repeat_n(' ', INDENT * path.len()));
            match path.last() {
                Some(deepest) => write_value(&paths.member(self.rows[line], deepest), out),
                None => out.write_str(TOTAL),
            }
        })
    }

    /// Whether the members that an outline would leave out of `line` are those of the line above it.
    fn follows_its_parents(self, line: usize) -> bool {
        self.hierarchies.iter().enumerate().all(|(index, hierarchy)| {
            let path = self.paths.path(self.rows[line], hierarchy);
            path.len() <= 1 || self.continues(line, index, path.start..path.end - 1)
        })
    }

    /// Whether `line` is like the one above it in the first `hierarchies` hierarchies, and then at `levels`.
    fn continues(self, line: usize, hierarchies: usize, levels: Range<usize>) -> bool {
        let levels = self.hierarchies[..hierarchies].iter().cloned().flatten().chain(levels);
        line > 0 && self.paths.compare(self.rows[line - 1], self.rows[line], levels).is_eq()
    }
}

/// A measure of a result, and how a table shows it.
pub(super) struct Measure<'a> {
    pub name: &'a str,
    pub values: Column,
    rounding: Rounding,
}

impl<'a> Measure<'a> {
    pub(super) fn all(cells: &'a Cells) -> Vec<Self> {
        let columns =
            cells.named_columns(cells.level_count()..cells.batch.num_columns() - usize::from(cells.subtotals));
        let measure =
            |(name, values): (_, Column)| Self { name, rounding: Rounding::for_column(values.floats()), values };
        columns.into_iter().map(measure).collect()
    }

    /// A column that shows on each line the value in the row `row_on(line)`, or nothing if there is no such row.
    pub(super) fn column(
        &'a self,
        heading: Vec<String>,
        row_on: impl Fn(usize) -> Option<usize> + 'a,
    ) -> GridColumn<'a> {
        let align = if self.values.is_numeric() { Align::Point } else { Align::Left };
        GridColumn::new(heading, align, move |line, out| {
            let Some(row) = row_on(line) else { return Ok(()) };
            match self.values.get(row) {
                Cell::Float(number) if number.is_finite() => self.rounding.write(number, out)?,
                cell => write_value(&cell, out)?,
            }
            if align == Align::Point {
                separate_thousands(out);
            }
            Ok(())
        })
    }
}
