//! Finds the table in a grid of cells, as a CSV file or a sheet has them: its header, and its rows.
//!
//! The CSV sniffer also counts title rows, but only by their number of cells. That misses a title that a spreadsheet
//! pads with separators, and takes a header for a title when the rows under it are too long.

use std::collections::HashSet;
use std::ops::Range;

use arrow::array::{Array, StringBuilder};
use ashlar_dsl::TableDefinition;

use super::block::{Block, Column, Origin};
use super::evidence::is_word;
use super::{Needed, Visit, data, excerpt};
use crate::Result;

/// How many rows show where the header is.
pub(super) const HEAD_ROWS: usize = 50;
/// How many of them a title may have, if it is as wide as the table.
const TITLE_ROWS: usize = 10;

/// A row that isn't blank, with its cells trimmed.
pub(super) struct Row {
    /// Its line in a file, or its row in a sheet.
    pub number: usize,
    pub cells: Vec<String>,
}

impl Row {
    fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(String::as_str).filter(|cell| !cell.is_empty())
    }

    fn is_comment(&self) -> bool {
        self.cells[0].starts_with("# ")
    }
}

pub(super) fn is_blank<'a>(cells: impl IntoIterator<Item = &'a str>) -> bool {
    cells.into_iter().all(|cell| trimmed(cell).is_empty())
}

/// `str::trim`, with a quick look first, since nearly every cell is trim already.
#[inline]
pub(super) fn trimmed(cell: &str) -> &str {
    match cell.as_bytes() {
        [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => cell,
        _ => cell.trim(),
    }
}

pub(super) struct Header {
    /// Up to the last column that has a name. Others before it are empty.
    names: Vec<String>,
    /// How many cells a row may have: as many as the header, or as most rows. A trailing separator makes them differ.
    widths: [usize; 2],
    /// How many rows that aren't blank come before the data, this one included.
    pub rows: usize,
}

impl Header {
    /// The header among the first rows of a grid. `unit` is what messages call a row.
    pub fn find(table: &TableDefinition, unit: &str, rows: &[Row]) -> Result<Self> {
        let index = match table.header_line {
            _ if rows.is_empty() => return Err(data("it is empty, without even a header")),
            None => locate(unit, &rows[..rows.len().min(HEAD_ROWS)])?,
            Some(0) => {
                let width = usual_width(rows);
                return Ok(Self { names: (0..width).map(stand_in_name).collect(), widths: [width; 2], rows: 0 });
            }
            Some(number) => rows
                .iter()
                .position(|row| row.number == number)
                .ok_or_else(|| data(format!("{unit} {number} is empty, but `header_line` says it is the header")))?,
        };
        let Row { number, cells } = &rows[index];
        if cells.iter().any(|cell| cell.contains('\0')) {
            return Err(data("it isn't text, or its encoding must be named, as in `encoding = \"utf-16le\"`"));
        }
        let named = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let mut seen = HashSet::new();
        if let Some(name) = rows[index].filled().find(|name| !seen.insert(name.to_lowercase())) {
            return Err(data(format!(
                "{unit} {number}: two columns are named `{}`; rename one, or set `header_line` if this is data",
                excerpt(name)
            )));
        }
        let usual = usual_width(&rows[index + 1..]);
        let widths = [cells.len(), if usual >= named { usual } else { cells.len() }];
        Ok(Self { names: cells[..named].into(), widths, rows: index + 1 })
    }

    /// The name of the column, if there is just one.
    pub fn only_name(&self) -> Option<&str> {
        (self.names.len() == 1).then(|| self.names[0].as_str())
    }
}

/// The index of the header: the first row that is too full to be a title.
fn locate(unit: &str, rows: &[Row]) -> Result<usize> {
    let width = usual_width(rows).min(rows.iter().map(|row| row.filled().count()).max().unwrap_or(0));
    let is_title = |row: &Row| {
        let filled = row.filled().count();
        // Data frames are saved with no name over their index.
        let is_frame = filled + 1 == width && row.cells.len() == width && row.cells[0].is_empty();
        (2 * filled <= width && !is_frame) || (row.is_comment() && filled < width)
    };
    let index = rows.iter().position(|row| !is_title(row)).unwrap_or(0);
    let (header, below) = (&rows[index], &rows[index + 1..]);
    let number = header.number;

    // Without a sign that a new table starts here, the "title" may be a header with rows that are too long.
    if let Some(above) = rows[..index].last() {
        let is_set_apart = above.number + 1 < number || above.is_comment();
        let is_padded = above.cells.len() == header.cells.len() && width > 2;
        let heads_values = below.iter().any(|row| !row.filled().all(is_word));
        if !(is_set_apart || (header.filled().all(is_word) && (is_padded || heads_values))) {
            return Err(data(format!(
                "{unit} {number} has more cells than {unit} {}, so it is unclear which is the header; set \
                 `header_line`, or `separator` if the cells are split in the wrong places",
                above.number
            )));
        }
    }

    // A title may be as wide as the table. If its lines stand apart, the next row is one of names that heads values.
    let title_rows = below.iter().take(TITLE_ROWS).zip(number + 1..).position(|(row, next)| row.number > next);
    if let Some([next, values @ ..]) = title_rows.map(|more| &below[more..])
        && values.first().is_some_and(|first| first.number == next.number + 1)
        && next.filled().filter(|cell| is_word(cell) && cell.contains(char::is_alphabetic)).count()
            == header.filled().count()
        && (0..next.cells.len()).any(|at| values.iter().all(|row| row.cells.get(at).is_some_and(|it| is_value(it))))
    {
        return Err(data(format!(
            "{unit} {number} may be a title, with the header in {unit} {}; set `header_line` to the one that names the columns",
            next.number
        )));
    }

    let is_name = |cell: &str| is_word(cell) || cell.parse().is_ok_and(|year: u16| (1900..=2100).contains(&year));
    let is_alike = |(a, b): (&String, &String)| a.is_empty() || b.is_empty() || is_word(a) == is_word(b);
    if let Some(value) = header.filled().find(|cell| !is_name(cell))
        && below.first().is_none_or(|next| header.cells.iter().zip(&next.cells).all(is_alike))
    {
        return Err(data(format!(
            "{unit} {number} should name the columns, but `{value}` looks like data; set `header_line = {number}` if \
             it is the header, or `header_line = 0` if there is none"
        )));
    }
    Ok(index)
}

fn is_value(cell: &str) -> bool {
    !cell.is_empty() && !is_word(cell)
}

/// The commonest number of cells in the first rows; in a tie, the greatest.
fn usual_width(rows: &[Row]) -> usize {
    let widths = || rows.iter().take(HEAD_ROWS).map(|row| row.cells.len());
    widths().max_by_key(|&width| (widths().filter(|&other| other == width).count(), width)).unwrap_or(0)
}

fn stand_in_name(column: usize) -> String {
    format!("column_{}", column + 1)
}

/// Gathers the rows of one part of a grid into a block.
pub(super) struct Rows<'a> {
    header: &'a Header,
    /// Each with its place in a row.
    columns: Vec<(usize, StringBuilder)>,
    /// For each row gathered, what its reader needs to say where it is.
    positions: Vec<usize>,
    /// Which of the rows that aren't blank are data, and how many have come.
    data: Range<usize>,
    seen: usize,
    is_first: bool,
    is_last: bool,
}

impl<'a> Rows<'a> {
    /// The last part of a grid comes with a way to `count` its rows that aren't blank.
    pub fn new(
        table: &TableDefinition,
        header: &'a Header,
        needed: Needed,
        is_first: bool,
        count: Option<impl FnOnce() -> Result<usize>>,
    ) -> Result<Self> {
        let is_last = count.is_some();
        let start = if is_first { header.rows.saturating_add(table.skip_first.unwrap_or(0)) } else { 0 };
        let end = match (count, table.skip_last) {
            (Some(count), Some(skipped @ 1..)) => count()?
                .checked_sub(skipped)
                .ok_or_else(|| data(format!("`skip_last = {skipped}` is more rows than can be skipped here")))?,
            _ => usize::MAX,
        };
        let is_needed = |at: usize| header.names[at].is_empty() || needed(&header.names[at]);
        // A table has a column, even if only its rows are counted.
        let first = (0..header.names.len()).find(|&at| is_needed(at)).unwrap_or(0);
        let is_kept = |&at: &usize| is_first || is_last || at == first || is_needed(at);
        let columns =
            (0..header.names.len()).filter(is_kept).map(|at| (at, StringBuilder::with_capacity(0, 0))).collect();
        Ok(Self { header, columns, positions: Vec::new(), data: start..end, seen: 0, is_first, is_last })
    }

    /// Takes the next row of the grid, which has `width` cells, or says what is wrong with it.
    pub fn push<'c>(&mut self, position: usize, width: usize, cell: impl Fn(usize) -> &'c str) -> Result<(), String> {
        let Header { names, widths, rows: header_rows } = self.header;
        let is_data = self.data.contains(&self.seen);
        if is_blank((0..width).map(&cell)) {
            // `""` is the only way for a table of one column to write a null.
            if !(is_data && *widths == [1, 1] && width == 1 && cell(0).is_empty()) {
                return Ok(());
            }
        } else {
            self.seen += 1;
        }
        let cell = |at| trimmed(cell(at));
        // Files that are joined end to end repeat their header.
        let is_header = *header_rows > 0 && names.len() > 1 && (0..width.min(names.len())).map(cell).eq(names);
        if !is_data || is_header {
            return Ok(());
        }
        if !widths.contains(&width) {
            return Err(wrong_width(width, widths[0]));
        }
        for (at, column) in &mut self.columns {
            column.append_option(Some(cell(*at)).filter(|cell| !cell.is_empty()));
        }
        self.positions.push(position);
        (names.len()..width).map(cell).find(|cell| !cell.is_empty()).map_or(Ok(()), |extra| {
            Err(format!(
                "`{}` lies beyond the last of the header's {} columns; name its column, quote a value that holds the \
                 separator, or set `header_line` if the header is further down",
                excerpt(extra),
                names.len()
            ))
        })
    }

    /// Calls `visit` with the rows as a block. `place` turns a row's position into words.
    pub fn visit<T>(self, origin: Origin, place: &dyn Fn(usize) -> String, visit: Visit<T>) -> Result<T> {
        let column = |(index, mut cells): (usize, StringBuilder)| {
            let (name, cells) = (&self.header.names[index], cells.finish());
            let is_spacer = name.is_empty() && cells.null_count() == cells.len();
            let name = if name.is_empty() { stand_in_name(index) } else { name.clone() };
            (!is_spacer).then_some(Column { name, cells, lookalike: None })
        };
        visit(&Block {
            columns: self.columns.into_iter().filter_map(column).collect(),
            rows: self.positions.len(),
            origin,
            under_header: self.is_first,
            at_foot: self.is_last,
            place: &|row| place(self.positions[row]),
        })
    }
}

fn wrong_width(width: usize, expected: usize) -> String {
    let advice = if width < expected {
        "add the missing separators, or if it is a note under the table, set `skip_last` to the number of notes and \
         totals there"
    } else {
        "quote a value that holds the separator, or set `header_line` if the header is further down"
    };
    format!("the row has {width} {} but the header has {expected}; {advice}", if width == 1 { "cell" } else { "cells" })
}
