//! One sheet of an xlsx workbook, as a block of text.

use std::fs::File;
use std::io::BufReader;
use std::ops::Range;
use std::path::Path;

use ashlar_dsl::{TableDefinition, same_name};
use calamine::{DataRef, Dimensions, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use super::block::Origin;
use super::grid::{HEAD_ROWS, Header, Row, Rows};
use super::{ALL_COLUMNS, Visit, data, decode, listed};
use crate::Result;

type Workbook = Xlsx<BufReader<File>>;

const FORMAT: &str = "an xlsx workbook";
/// The most that a sheet can have.
const MAX_COLUMNS: u32 = 16_384;

/// Where the value of a merged cell is.
#[derive(PartialEq)]
pub(super) enum Merged {
    /// In its first cell, as the file has it.
    Once,
    /// In each of its cells, if it lies beneath the header.
    Repeat,
}

pub(super) fn scan<T>(table: &TableDefinition, file: &Path, merged: Merged, visit: Visit<T>) -> Result<T> {
    let file = File::open(file).map_err(data)?;
    let mut workbook = decode(FORMAT, || Workbook::new(BufReader::new(file)))?;
    let sheet = choose_sheet(table, &mut workbook)?;
    let read = |workbook: &mut Workbook| {
        let mut grid = decode(FORMAT, || rows(table, workbook, &sheet, usize::MAX))?;
        let margin =
            grid.iter().filter_map(|row| row.cells.iter().position(|cell| !cell.is_empty())).min().unwrap_or(0);
        grid.iter_mut().for_each(|row| drop(row.cells.drain(..margin)));
        // A sheet has no short rows, only empty cells.
        let width = grid.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let head = HEAD_ROWS.saturating_add(table.header_line.unwrap_or(0));
        grid.iter_mut().take(head).for_each(|row| row.cells.resize(width, String::new()));

        let header = Header::find(table, "row", &grid[..head.min(grid.len())])?;
        if merged == Merged::Repeat {
            for region in decode(FORMAT, || workbook.merge_cells_by_sheet_name(&sheet))? {
                repeat(&mut grid[header.rows..], region, margin..margin + width);
            }
        }
        let mut rows = Rows::new(table, &header, ALL_COLUMNS, true, Some(|| Ok(grid.len())))?;
        for Row { number, cells } in &grid {
            let cell = |column: usize| cells.get(column).map_or("", String::as_str);
            rows.push(*number, width, cell).map_err(|cause| data(format!("row {number}: {cause}")))?;
        }
        drop(grid);
        let origin = if table.decimal_comma.is_some() { Origin::Tabs } else { Origin::Typed };
        rows.visit(origin, &|number| format!("row {number}"), visit)
    };
    read(&mut workbook).map_err(|error| error.within(format!("sheet `{sheet}`")))
}

/// Copies the first cell of a region to the others. `rows` hold the sheet's `columns`.
fn repeat(rows: &mut [Row], Dimensions { start, end }: Dimensions, columns: Range<usize>) {
    let top = rows.binary_search_by_key(&(start.0 as usize + 1), |row| row.number).ok();
    let Some(top) = top.filter(|_| columns.contains(&(start.1 as usize)) && start.1 <= end.1) else { return };
    let merged = start.1 as usize - columns.start..columns.end.min(end.1 as usize + 1) - columns.start;
    let value = rows[top].cells.get(merged.start).cloned().unwrap_or_default();
    for row in rows[top..].iter_mut().take_while(|row| row.number <= end.0 as usize + 1) {
        row.cells.resize(columns.len(), String::new());
        row.cells[merged.clone()].fill(value.clone());
    }
}

/// The sheet that the table names, or else the only one that is visible and has something in it.
fn choose_sheet(table: &TableDefinition, workbook: &mut Workbook) -> Result<String> {
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    if let Some(wanted) = &table.sheet {
        let names = || sheets.iter().map(|sheet| &sheet.name);
        let missing = || data(format!("it has no sheet `{wanted}`; its sheets are {}", listed(names())));
        return names().find(|name| same_name(name, wanted)).cloned().ok_or_else(missing);
    }
    let mut used = Vec::new();
    for sheet in sheets.into_iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
        if !decode(FORMAT, || rows(table, workbook, &sheet.name, 1))?.is_empty() {
            used.push(sheet.name);
        }
    }
    match &used[..] {
        [] => Err(data("it is empty, without even a header")),
        [only] => Ok(only.clone()),
        [first, ..] => Err(data(format!("it has the sheets {}; pick one, as in `sheet = \"{first}\"`", listed(&used)))),
    }
}

/// The first rows of a sheet that aren't blank.
///
/// Cells are streamed, since a dense range would be vast if one stray cell lay far from the rest.
fn rows(table: &TableDefinition, workbook: &mut Workbook, sheet: &str, max_rows: usize) -> Result<Vec<Row>, XlsxError> {
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    let mut rows: Vec<Row> = Vec::new();
    while let Some(cell) = cells.next_cell()? {
        let text = text(cell.get_value(), table.decimal_comma == Some(true));
        if text.is_empty() {
            continue;
        }
        let (row, column) = cell.get_position();
        if column >= MAX_COLUMNS {
            return Err(XlsxError::Unexpected("a cell lies beyond the last column"));
        }
        let (number, column) = (row as usize + 1, column as usize);
        if rows.last().is_none_or(|last| last.number != number) {
            if rows.len() == max_rows {
                break;
            }
            rows.push(Row { number, cells: Vec::new() });
        }
        let cells = &mut rows.last_mut().expect("the cell's row was just added").cells;
        cells.resize(cells.len().max(column + 1), String::new());
        cells[column] = text;
    }
    Ok(rows)
}

/// With `decimal_comma`, numbers are written like those that people have typed as text beside them.
fn text(cell: &DataRef, decimal_comma: bool) -> String {
    match cell {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) if decimal_comma => number_text(*number).replace('.', ","),
        DataRef::Float(number) => number_text(*number),
        DataRef::Bool(truth) => truth.to_string(),
        DataRef::SharedString(text) => text.trim().into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.trim().into(),
        DataRef::DateTime(moment) => moment_text(moment),
        DataRef::Error(error) => error.to_string(),
    }
}

/// A fraction gets the 15 digits that a spreadsheet shows, so that 0.1 + 0.2 fits a column of decimals.
fn number_text(number: f64) -> String {
    if number.abs() >= 2f64.powi(53) {
        format!("{number:e}")
    } else if number.fract() == 0.0 {
        number.to_string()
    } else {
        format!("{number:.14e}").parse().unwrap_or(number).to_string()
    }
}

fn moment_text(moment: &ExcelDateTime) -> String {
    const DAYS_TO_YEAR_10000: f64 = 2_958_466.0;
    let days = moment.as_f64();
    if !(0.0..DAYS_TO_YEAR_10000).contains(&days) {
        return number_text(days);
    }
    match moment.as_datetime().filter(|_| moment.is_datetime() && days >= 1.0) {
        Some(moment) => moment.to_string().trim_end_matches(" 00:00:00").into(),
        // A time of day, or a duration.
        None => {
            let seconds = (days * 86_400.0).round() as u64;
            format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
        }
    }
}
