//! Lines up columns of text.
//!
//! Each cell is formatted twice, once to measure it and once to write it, so that a table of any length takes the
//! memory of one line.

use std::fmt::{self, Write};
use std::iter::repeat_n;

use unicode_width::UnicodeWidthStr;

const GAP: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Align {
    Left,
    /// To the right, with the decimal points in line.
    Point,
}

/// Writes the cell on a line into an empty string.
type WriteCell<'a> = dyn Fn(usize, &mut String) -> fmt::Result + 'a;

pub(super) struct GridColumn<'a> {
    /// From the top down. A heading shorter than its neighbours sits at the bottom.
    heading: Vec<String>,
    align: Align,
    write_cell: Box<WriteCell<'a>>,
}

impl<'a> GridColumn<'a> {
    pub(super) fn new(
        heading: Vec<String>,
        align: Align,
        write_cell: impl Fn(usize, &mut String) -> fmt::Result + 'a,
    ) -> Self {
        Self { heading, align, write_cell: Box::new(write_cell) }
    }

    fn measure(&self, lines: usize) -> Result<Extent, fmt::Error> {
        let mut width = self.heading.iter().map(|text| text.width()).max().unwrap_or(0);
        let (mut whole, mut fraction, mut cell) = (0, 0, String::new());
        for line in 0..lines {
            cell.clear();
            (self.write_cell)(line, &mut cell)?;
            match self.fraction_width(&cell) {
                Some(own) => (whole, fraction) = (whole.max(cell.len() - own), fraction.max(own)),
                None => width = width.max(cell.width()),
            }
        }
        Ok(Extent { width: width.max(whole + fraction), fraction })
    }

    /// How much of `cell` is the point and what follows it. `None` unless it is a number.
    fn fraction_width(&self, cell: &str) -> Option<usize> {
        let is_number = self.align == Align::Point && cell.ends_with(|c: char| c.is_ascii_digit());
        is_number.then(|| cell.find(['.', 'e']).map_or(0, |point| cell.len() - point))
    }

    /// Adds `text` to a line, with `margin` spaces to its right if the column is one of numbers.
    fn place(&self, text: &str, width: usize, margin: usize, line: &mut String) {
        let spare = width - text.width();
        let before = if self.align == Align::Left { 0 } else { spare - margin };
        line.extend(repeat_n(' ', before));
        line.push_str(text);
        line.extend(repeat_n(' ', spare - before + GAP));
    }
}

struct Extent {
    width: usize,
    fraction: usize,
}

/// Writes the headings, a rule and `lines` lines of cells, with no line break after the last.
pub(super) fn write_grid(out: &mut impl Write, columns: &[GridColumn<'_>], lines: usize) -> fmt::Result {
    let extents = columns.iter().map(|column| column.measure(lines)).collect::<Result<Vec<_>, _>>()?;
    let (mut text, mut cell) = (String::new(), String::new());

    let height = columns.iter().map(|column| column.heading.len()).max().unwrap_or(0);
    for from_bottom in (0..height).rev() {
        text.clear();
        for (column, extent) in columns.iter().zip(&extents) {
            let heading = column.heading.iter().nth_back(from_bottom).map_or("", String::as_str);
            column.place(heading, extent.width, 0, &mut text);
        }
        writeln!(out, "{}", text.trim_end())?;
    }
    let rules: Vec<_> = extents.iter().map(|extent| "─".repeat(extent.width)).collect();
    out.write_str(&rules.join(&" ".repeat(GAP)))?;

    for line in 0..lines {
        text.clear();
        for (column, extent) in columns.iter().zip(&extents) {
            cell.clear();
            (column.write_cell)(line, &mut cell)?;
            let margin = column.fraction_width(&cell).map_or(0, |own| extent.fraction - own);
            column.place(&cell, extent.width, margin, &mut text);
        }
        write!(out, "\n{}", text.trim_end())?;
    }
    Ok(())
}
