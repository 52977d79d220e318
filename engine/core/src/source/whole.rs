//! Files that are read whole, and belong to no table: models, rules, and rows to decide.

use std::io::Cursor;
use std::path::Path;

use arrow::array::{RecordBatch, StringArray};
use arrow::compute::concat_batches;
use ashlar_dsl::{ColumnType, TableDefinition};
use ashlar_kernel::Pool;
use indexmap::IndexMap;

use super::block::{Block, Origin};
use super::paths::{Format, TextFormat};
use super::text::{Text, lines_end};
use super::workbook::Merged;
use super::{ALL_COLUMNS, data, delimited, files, infer, read, workbook};
use crate::{Error, Result};

/// Cells under a header, as text. An empty one is null.
#[derive(Default)]
pub(crate) struct Grid {
    /// Each with its name, and its cells in one or more pieces.
    pub columns: Vec<(String, Vec<StringArray>)>,
    pub form: Form,
}

/// What the form of a grid says about the numbers that people have typed into it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Form {
    /// Between commas, or from a program: the point is the decimal mark.
    #[default]
    Standard,
    /// Spreadsheets write these where the comma is the decimal mark, and the point marks thousands.
    Semicolons,
    /// A workbook, or tabs: `1,5` may be one number.
    Other,
}

/// The cells of a CSV file or a sheet. A merged cell repeats its value.
pub(crate) fn grid_of_file(settings: &TableDefinition, file: &Path, pool: &Pool) -> Result<Grid> {
    match Format::of(file) {
        Ok(Format::Text(TextFormat::Workbook)) => workbook::scan(settings, file, Merged::Repeat, &Grid::of_block),
        Ok(Format::Text(format @ (TextFormat::Csv | TextFormat::Tsv))) => {
            Grid::of_text(settings, Text::open(settings, file)?, format, pool)
        }
        _ => Err(data("its extension is none of .csv, .tsv and .xlsx")),
    }
}

pub(crate) fn grid_of_csv(csv: String, pool: &Pool) -> Result<Grid> {
    let mut settings = TableDefinition::default();
    settings.encoding = Some("utf-8".into());
    let text = Text::of(&settings, Box::new(Cursor::new(csv)))?;
    let advice = "give it one header, a cell for each column in each row, and quotes round a cell that holds the \
                  separator or a quote";
    Grid::of_text(&settings, text, TextFormat::Csv, pool).map_err(|error| without_settings(error, advice))
}

/// All of a text file, in whatever encoding it has, with `\n` for each line end.
pub(crate) fn read_text(file: &Path) -> Result<String> {
    let chunks = Text::open(&TableDefinition::default(), file)?.chunks(|bytes, _| Ok(lines_end(bytes)));
    let text: Result<String> = chunks.map(|chunk| Ok(chunk?.into_lines()?.text)).collect();
    text.map_err(|error| without_settings(error, "save it as UTF-8"))
}

/// Replaces any advice to change a table's settings, for text that has none.
fn without_settings(error: Error, instead: &str) -> Error {
    match error.to_string().rsplit_once("; ") {
        Some((fault, advice)) if advice.contains("set `") || advice.contains("settings") => {
            data(format!("{fault}; {instead}"))
        }
        _ => error,
    }
}

impl Grid {
    fn of_text(settings: &TableDefinition, text: Text, format: TextFormat, pool: &Pool) -> Result<Self> {
        let mut blocks = delimited::scan(settings, format, text, ALL_COLUMNS, pool, &Self::of_block)?.into_iter();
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
        let form = match block.origin {
            Origin::Commas => Form::Standard,
            Origin::Semicolons => Form::Semicolons,
            Origin::Tabs | Origin::Typed => Form::Other,
        };
        Ok(Self { columns, form })
    }
}

/// The rows of a file, a folder or a glob, which must have the columns of `types`.
pub(crate) fn read_whole(source: &Path, types: &IndexMap<String, ColumnType>, pool: &Pool) -> Result<RecordBatch> {
    let mut table = TableDefinition::default();
    (table.name, table.source, table.types) = ("rows".into(), Some(source.into()), types.clone());
    let files = files(&table)?;
    let rows = infer(&table, &files, pool).and_then(|layout| {
        let batches = files.iter().map(|file| read(&table, &layout, file, pool, Ok)).collect::<Result<Vec<_>>>()?;
        Ok(concat_batches(&layout.schema, batches.iter().flatten())?)
    });
    rows.map_err(|error| match error {
        Error::Model(error) => data(error.message).within(source.display()),
        other => without_settings(other, "correct the file, or make it a table of the model, whose settings can say"),
    })
}
