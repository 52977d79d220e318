//! Files that are read whole, and belong to no table: rules, and rows to decide.

use std::io::Cursor;
use std::path::Path;

use arrow::array::{RecordBatch, StringArray};
use arrow::compute::concat_batches;
use ashlar_dsl::{ColumnType, TableDefinition};
use ashlar_kernel::Pool;
use indexmap::IndexMap;

use super::block::{Block, Origin};
use super::paths::{Format, TextFormat};
use super::text::Text;
use super::workbook::Merged;
use super::{data, delimited, files, infer, read, workbook};
use crate::{Error, Result};

/// Cells under a header, as text. An empty one is null.
#[derive(Default)]
pub(crate) struct Grid {
    /// Each with its name, and its cells in one or more pieces.
    pub columns: Vec<(String, Vec<StringArray>)>,
    pub has_semicolons: bool,
}

/// The cells of a CSV file or a sheet. A merged cell repeats its value.
pub(crate) fn grid_of_file(file: &Path, sheet: Option<&str>, pool: &Pool) -> Result<Grid> {
    let mut settings = TableDefinition::default();
    settings.sheet = sheet.map(Into::into);
    let grid = match Format::of(file) {
        Ok(Format::Text(TextFormat::Workbook)) => workbook::scan(&settings, file, Merged::Repeat, &Grid::of_block),
        Ok(Format::Text(format @ (TextFormat::Csv | TextFormat::Tsv))) => {
            Grid::of_text(Text::open(&settings, file)?, format, pool)
        }
        _ => Err(data("its extension is none of .csv, .tsv and .xlsx")),
    };
    grid.map_err(without_settings)
}

pub(crate) fn grid_of_csv(csv: String, pool: &Pool) -> Result<Grid> {
    let mut settings = TableDefinition::default();
    settings.encoding = Some("utf-8".into());
    Grid::of_text(Text::of(&settings, Box::new(Cursor::new(csv)))?, TextFormat::Csv, pool).map_err(without_settings)
}

/// Replaces any advice to change a table's settings, since a grid has none.
fn without_settings(error: Error) -> Error {
    const ADVICE: &str = "save it as UTF-8 with one header, a cell for each column in each row, and quotes round a cell \
                          that holds the separator or a quote";
    match error.to_string().split_once("; ") {
        Some((fault, advice)) if advice.contains("set `") || advice.contains("settings") => {
            data(format!("{fault}; {ADVICE}"))
        }
        _ => error,
    }
}

impl Grid {
    fn of_text(text: Text, format: TextFormat, pool: &Pool) -> Result<Self> {
        let mut blocks = delimited::scan(&TableDefinition::default(), format, text, pool, &Self::of_block)?.into_iter();
        let mut whole = blocks.next().unwrap_or_default();
        for Self { columns, .. } in blocks {
            if columns.iter().map(|(name, _)| name).ne(whole.columns.iter().map(|(name, _)| name)) {
                return Err(data("a column that has cells has no name"));
            }
            whole.columns.iter_mut().zip(columns).for_each(|((_, pieces), (_, more))| pieces.extend(more));
        }
        Ok(whole)
    }

    fn of_block(block: &Block) -> Result<Self> {
        let columns = block.columns.iter().map(|column| (column.name.clone(), vec![column.cells.clone()])).collect();
        Ok(Self { columns, has_semicolons: block.origin == Origin::Semicolons })
    }
}

/// The rows of a file, a folder or a glob, which must have the columns of `types`.
pub(crate) fn read_whole(source: &Path, types: &IndexMap<String, ColumnType>, pool: &Pool) -> Result<RecordBatch> {
    let mut table = TableDefinition::default();
    (table.name, table.source, table.types) = ("rows".into(), Some(source.into()), types.clone());
    let files = files(&table)?;
    let layout = infer(&table, &files, pool).map_err(|error| match error {
        Error::Model(error) => data(error.message).within(source.display()),
        other => other,
    })?;
    let batches = files.iter().map(|file| read(&table, &layout, file, pool, Ok)).collect::<Result<Vec<_>>>()?;
    Ok(concat_batches(&layout.schema, batches.iter().flatten())?)
}
