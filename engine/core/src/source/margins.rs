//! Rows that a report has and a table doesn't: units under the header, and totals at the foot.
//!
//! Either might be data after all, so neither is dropped on a guess. The file is refused until `skip_first` or
//! `skip_last` says which it is.

use arrow::array::Array;
use ashlar_dsl::{TableDefinition, same_name};

use super::block::{Block, Column};
use super::evidence::is_word;
use super::number::Numeral;
use super::spelling::Spelling;
use super::{data, excerpt};
use crate::Result;

/// How many rows show what a column holds, to judge the first row by.
const SAMPLE_ROWS: usize = 1000;
/// Parts of a label that make it a total's, as in `Grand Total` and `Insgesamt`.
const TOTAL_STEMS: [&str; 7] = ["sum of ", "total", "totaal", "gesamt", "合计", "合計", "总计"];
/// Words that do so only when they stand alone.
const TOTALS: [&str; 11] =
    ["all", "overall", "sum", "summe", "somme", "suma", "soma", "summa", "razem", "итого", "всего"];

/// Fails if the first row has only words, where the rows under it have numbers.
pub(super) fn refuse_units(table: &TableDefinition, block: &Block) -> Result<()> {
    if !block.under_header || block.rows < 2 || table.skip_first.is_some() {
        return Ok(());
    }
    let spelling = Spelling::of(table);
    let value = |column, row| cell(column, row).filter(|cell| !spelling.is_null(cell));
    let (mut units, mut labels) = (Vec::new(), 0);
    for column in &block.columns {
        let Some(first) = value(column, 0) else { continue };
        let is_declared = table.types.keys().any(|name| same_name(name, &column.name));
        let mut below = (1..block.rows.min(SAMPLE_ROWS)).filter_map(|row| value(column, row)).peekable();
        if !is_word(first) {
            return Ok(());
        } else if !is_declared && below.peek().is_some() && !below.any(is_word) {
            units.push((first, &column.name));
        } else {
            labels += 1;
        }
    }
    // One odd value in an otherwise ordinary row just makes its column text.
    let is_row_of_units = units.len() > 1 || (labels == 0 && block.columns.len() > 1);
    match units.first().filter(|_| is_row_of_units) {
        Some((unit, name)) => Err(data(format!(
            "{} looks like a row of units, with `{}` under `{name}`; set `skip_first = 1` to leave it out, or \
             `skip_first = 0` if it is data",
            (block.place)(0),
            excerpt(unit)
        ))),
        None => Ok(()),
    }
}

/// A column's sum if the point is its decimal mark, and if the comma is.
type Sums = [f64; 2];

/// Fails if the last row above any notes is labelled as a total, or not at all, and holds the sum of a column.
///
/// Only such a label makes it worth adding up the file, which `rescan` does by mapping a function over its blocks.
pub(super) fn refuse_totals(
    table: &TableDefinition,
    block: &Block,
    rescan: impl FnOnce(&(dyn Fn(&Block) -> Vec<Sums> + Sync)) -> Result<Vec<Vec<Sums>>>,
) -> Result<()> {
    if !block.at_foot || table.skip_last.is_some() {
        return Ok(());
    }
    // A spreadsheet pads a note under the table with separators, so that it passes for a row.
    let is_note = |row| {
        let mut cells = block.columns.iter().filter_map(|column| cell(column, row));
        cells.next().is_some_and(is_word) && cells.next().is_none()
    };
    let Some(last) = (0..block.rows).rfind(|&row| !is_note(row)) else { return Ok(()) };
    let foot = block.rows - last;
    let cells = || block.columns.iter().filter_map(|column| Some((column.name.as_str(), cell(column, last)?)));
    let label = cells().find(|(_, cell)| is_total(cell)).map(|(name, _)| name);
    let numbers: Vec<_> = cells().map(|(name, cell)| (name, amounts(cell))).filter(|(_, it)| *it != [0.0; 2]).collect();
    // Among very few rows, a sum without a label may be a coincidence.
    let is_bare = (last > 2 || !block.under_header)
        && cell(&block.columns[0], last).is_none()
        && !cells().any(|(_, cell)| is_word(cell));
    if numbers.is_empty() || (label.is_none() && !is_bare) {
        return Ok(());
    }

    let sums = rescan(&|block| numbers.iter().map(|(name, _)| sum_above_foot(block, foot, name, label)).collect())?;
    // Rows that were rounded for show don't quite add up to their total.
    let tolerance = if label.is_some() { 1e-2 } else { 1e-9 };
    let is_sum = |&(index, (_, amounts)): &(usize, &(&str, Sums))| {
        let sum = |mark: usize| sums.iter().map(|sums| sums[index][mark]).sum::<f64>();
        (0..2).any(|mark| (sum(mark) - amounts[mark]).abs() < tolerance * amounts[mark].abs())
    };
    match numbers.iter().enumerate().find(is_sum) {
        Some((_, (name, _))) => Err(data(format!(
            "{} looks like a row of totals, which would count every `{name}` twice; set `skip_last = {foot}` to \
             leave it out, or `skip_last = 0` if it is data",
            (block.place)(last)
        ))),
        None => Ok(()),
    }
}

/// The sum of a column, without the file's last `foot` rows and without subtotals, which the `label` column marks.
fn sum_above_foot(block: &Block, foot: usize, name: &str, label: Option<&str>) -> Sums {
    let column = |name: &str| block.columns.iter().find(|column| column.name == name);
    let (numbers, labels) = (column(name), label.and_then(column));
    (0..block.rows.saturating_sub(if block.at_foot { foot } else { 0 }))
        .filter(|&row| !labels.and_then(|labels| cell(labels, row)).is_some_and(is_total))
        .filter_map(|row| cell(numbers?, row))
        .map(amounts)
        .fold([0.0; 2], |sums, amounts| [sums[0] + amounts[0], sums[1] + amounts[1]])
}

fn amounts(cell: &str) -> Sums {
    [false, true].map(|comma| Numeral::parse(cell, comma).and_then(|it| it.float(&mut String::new())).unwrap_or(0.0))
}

fn is_total(cell: &str) -> bool {
    let label = cell.trim_end_matches(':').to_lowercase();
    TOTAL_STEMS.iter().any(|stem| label.contains(stem)) || TOTALS.contains(&label.as_str())
}

fn cell(column: &Column, row: usize) -> Option<&str> {
    column.cells.is_valid(row).then(|| column.cells.value(row))
}
