//! A result with the paths of one level across the top.
//!
//! Every value of the result appears exactly once, and none is computed here: a subtotal is a row that the query made.

use std::fmt;
use std::io::{self, Write};
use std::ops::Range;

use ashlar_dsl::same_name;
use hashbrown::HashMap;

use super::axis::Axis;
use super::column::Cell;
use super::csv::CsvWriter;
use super::grid::write_grid;
use super::paths::Paths;
use super::table::{Labels, Measure, write_footnote};
use super::text::{Escaped, TOTAL};
use super::{Count, buffered};
use crate::{Cells, Error, Result};

/// As many as a spreadsheet has. With no bound, a sparse result would print as the square of its size.
const MAX_COLUMNS: usize = 16_384;

/// A result laid out by [`Cells::pivot`]. Displaying it prints a table.
pub struct Pivot<'a> {
    cells: &'a Cells,
    paths: Paths<'a>,
    measures: Vec<Measure<'a>>,
    /// The levels across the top.
    top: Range<usize>,
    /// The levels down the side, by hierarchy.
    side: Vec<Range<usize>>,
    /// For each line, a row of the result that is on it.
    lines: Vec<usize>,
    /// For each path across the top, a row of the result that is under it.
    columns: Vec<usize>,
    /// The row of the result at a line and a column.
    rows: HashMap<(usize, usize), usize>,
}

impl Cells {
    /// Lays the result out with the paths of `level` across the top, each subtotal to the right of its children.
    ///
    /// The levels above `level` go across with it, and all others stay down the side. It fails if the result lacks the
    /// level, has no measure, or would be more than 16,384 columns wide.
    pub fn pivot(&self, level: &str) -> Result<Pivot<'_>> {
        let (paths, measures) = (Paths::new(self), Measure::all(self));
        let pivoted = find_level(&paths, self.level_count(), level)?;
        if measures.is_empty() {
            return Err(Error::Query("a pivot table needs a measure to fill it, such as `count(*) as n`".into()));
        }
        let (mut top, mut side) = (0..0, self.hierarchies.clone());
        if let Some(hierarchy) = side.iter_mut().find(|hierarchy| hierarchy.contains(&pivoted)) {
            top = hierarchy.start..pivoted + 1;
            hierarchy.start = top.end;
        }
        side.retain(|hierarchy| !hierarchy.is_empty());

        let mut across = Axis::new(self, &paths, std::slice::from_ref(&top))?;
        let width = across.len() * measures.len();
        if width > MAX_COLUMNS {
            return Err(Error::Query(format!(
                "a pivot table on `{level}` would have {} columns, and the limit is {}; pivot on a coarser level, or \
                 add a filter",
                Count(width as u64),
                Count(MAX_COLUMNS as u64)
            )));
        }
        let mut down = Axis::new(self, &paths, &side)?;
        // Only the lines follow `order_by`: a ranking mustn't put 2026 before 2025 because every city grew.
        if self.sorted_by.iter().any(|column| !top.contains(column)) {
            down.order_by_first_appearance();
        }
        across.put_totals_last(&paths, &top);

        let rows = down.entries.into_iter().zip(across.entries).zip(0..).collect();
        Ok(Pivot { cells: self, paths, measures, top, side, lines: down.first_rows, columns: across.first_rows, rows })
    }
}

/// Finds a level by its name in the result, or by the longer one that a query may have given it.
fn find_level(paths: &Paths<'_>, level_count: usize, name: &str) -> Result<usize> {
    let mut spellings = std::iter::successors(Some(name), |name| Some(name.split_once('.')?.1));
    let found = spellings.find_map(|name| (0..level_count).find(|&level| same_name(paths.name(level), name)));
    found.ok_or_else(|| {
        let known: Vec<_> = (0..level_count).map(|level| paths.name(level)).collect();
        let choice =
            if known.is_empty() { "it has none".into() } else { format!("its levels are {}", known.join(", ")) };
        Error::Query(format!("the result has no level `{name}` to pivot on; {choice}"))
    })
}

impl Pivot<'_> {
    /// Writes the table as CSV, in the manner of [`Cells::write_csv`].
    ///
    /// A column is headed by its path, and by its measure if there are several: `2026 / 1 / revenue`. A line's total is
    /// labelled `Total`, and a last column, `_grouping`, tells it from a member of that name.
    pub fn write_csv(&self, out: impl Write) -> io::Result<()> {
        let levels = || self.side.iter().cloned().flatten();
        let grouped = self.paths.has_totals() && !self.side.is_empty();
        let mut headings: Vec<_> = levels().map(|level| self.paths.name(level).to_owned()).collect();
        for (column, measure) in self.value_columns() {
            let mut parts = self.heading(column, measure).map_err(io::Error::other)?;
            parts.retain(|part| !part.is_empty());
            headings.push(parts.join(" / "));
        }
        headings.extend(grouped.then(|| "_grouping".into()));

        buffered(out, |out| {
            let mut csv = CsvWriter::new(out, &headings)?;
            for (line, &row) in self.lines.iter().enumerate() {
                let is_total = |level| self.paths.is_total(row, level);
                let label =
                    |level| if is_total(level) { Cell::Text(TOTAL.into()) } else { self.paths.member(row, level) };
                let values = self.value_columns().map(|(column, measure)| {
                    self.rows.get(&(line, column)).map_or(Cell::Null, |&row| measure.values.get(row))
                });
                let grouping = || Cell::Int(levels().fold(0, |bits, level| bits << 1 | i64::from(is_total(level))));
                csv.write_line(levels().map(label).chain(values).chain(grouped.then(grouping)))?;
            }
            Ok(())
        })
    }

    fn value_columns(&self) -> impl Iterator<Item = (usize, &Measure<'_>)> {
        (0..self.columns.len()).flat_map(|column| self.measures.iter().map(move |measure| (column, measure)))
    }

    /// A label for each level across the top, and then the measure's name unless it is the only one.
    fn heading(&self, column: usize, measure: &Measure<'_>) -> Result<Vec<String>, fmt::Error> {
        let mut parts = vec![String::new(); self.top.len()];
        for (level, part) in self.top.clone().zip(&mut parts) {
            self.paths.write_label(self.columns[column], level, &self.top, part)?;
        }
        parts.extend((self.measures.len() > 1).then(|| Escaped(measure.name).to_string()));
        Ok(parts)
    }
}

impl fmt::Display for Pivot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut columns = Labels { paths: &self.paths, hierarchies: &self.side, rows: &self.lines }.columns();
        for (column, measure) in self.value_columns() {
            let row_on = move |line| self.rows.get(&(line, column)).copied();
            columns.push(measure.column(self.heading(column, measure)?, row_on));
        }
        let names: Vec<_> = self.measures.iter().map(|measure| measure.name).collect();
        write!(f, "{} by {}", Escaped(&names.join(", ")), self.paths.heading(self.top.clone()))?;
        if !columns.is_empty() {
            f.write_str("\n\n")?;
            write_grid(f, &columns, self.lines.len())?;
        }
        write_footnote(f, self.cells)
    }
}

impl fmt::Debug for Pivot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pivot").field("cells", self.cells).field("top", &self.top).finish_non_exhaustive()
    }
}
