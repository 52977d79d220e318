//! The rules of a table as text, before any cell has a meaning.

use arrow::array::StringArray;
use ashlar_dsl::{DecisionTable, ModelError, TableDefinition, same_name};
use ashlar_kernel::Pool;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use crate::render::Count;
use crate::source::{self, Grid};
use crate::store::Contents;
use crate::store::folder::reading;
use crate::{Error, Result};

const MAX_RULES: usize = 1_000_000;

/// The state folder stores committed rules like this, so it is part of that format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sheet {
    /// Where it comes from, for messages.
    pub(super) place: String,
    pub(super) columns: Vec<Column>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Column {
    pub name: String,
    /// The distinct cells, trimmed, in order of appearance.
    pub cells: Vec<String>,
    /// Each rule's cell, in file order.
    pub codes: Vec<u32>,
}

/// Where the rules in force come from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// A hash of the rules that the model gave when it was last looked at. When that changes, they win.
    pub given: String,
    /// Whether a commit has replaced those.
    pub is_committed: bool,
}

impl Origin {
    /// That of the rules that the model gives now. Ask before reading them, so that no later edit goes unseen.
    pub fn of(table: &DecisionTable) -> Result<Self> {
        let contents = table.source.as_ref().map(|file| {
            let unreadable = |cause| Error::Data(format!("{}: the rules can't be read: {cause}", file.display()));
            Contents::of(file, None).map(|contents| contents.hash).map_err(unreadable)
        });
        let (given, mut settings) = ((contents.transpose()?, &table.sheet, &table.rules), reading(&settings(table)));
        // Without other settings, the hash is the one that earlier state folders have.
        settings.remove("sheet");
        Ok(Self {
            given: if settings.is_empty() { hash(&given) } else { hash(&(given, settings)) },
            is_committed: false,
        })
    }
}

/// The settings of a table that reads the rules file.
fn settings(table: &DecisionTable) -> TableDefinition {
    let mut it = TableDefinition::default();
    (it.sheet, it.encoding) = (table.sheet.clone(), table.encoding.clone());
    (it.header_line, it.skip_last, it.separator, it.quotes) =
        (table.header_line, table.skip_last, table.separator, table.quotes);
    (it.day_first, it.decimal_comma) = (table.day_first, table.decimal_comma);
    it
}

pub(super) fn hash(data: &impl Serialize) -> String {
    blake3::hash(&serde_json::to_vec(data).expect("it is plain data")).to_string()
}

impl Sheet {
    /// The rules that the model gives: in a file, or in the definition itself.
    pub fn given(table: &DecisionTable, pool: &Pool) -> Result<Self> {
        if let Some(file) = &table.source {
            return Self::new(table, file.display().to_string(), source::grid_of_file(&settings(table), file, pool));
        }
        let column = |(at, name): (usize, &String)| {
            (name.clone(), vec![StringArray::from_iter_values(table.rules.iter().map(|rule| rule[at].trim()))])
        };
        let columns = table.inputs.keys().chain(table.outputs.keys()).enumerate().map(column).collect();
        Self::new(table, format!("the rules of `{}`", table.name), Ok(Grid { columns, ..Grid::default() }))
    }

    /// The rules that a commit brings.
    pub fn committed(table: &DecisionTable, csv: String, pool: &Pool) -> Result<Self> {
        Self::new(table, format!("the committed rules of `{}`", table.name), source::grid_of_csv(csv, pool))
    }

    fn new(table: &DecisionTable, place: String, grid: Result<Grid>) -> Result<Self> {
        let Grid { columns, form } = grid.map_err(|cause| match cause {
            Error::Model(ModelError { keys, message, .. }) => {
                ModelError::new(&["decisions", &table.name, keys.last().map_or("source", |key| key)], message).into()
            }
            other => Error::Rules(format!("{place}: {other}")),
        })?;
        let rules = columns.first().map_or(0, |(_, pieces)| pieces.iter().map(|it| it.iter().len()).sum());
        if rules > MAX_RULES {
            let (max, rules) = (Count(MAX_RULES as u64), Count(rules as u64));
            return Err(Error::Rules(format!("{place}: a decision table may have at most {max} rules, not {rules}")));
        }
        let column = |(name, pieces): (String, Vec<StringArray>)| {
            let mut cells = IndexSet::new();
            let codes = pieces.iter().flatten().map(|cell| cells.insert_full(cell.unwrap_or("")).0 as u32).collect();
            Column { name, cells: cells.into_iter().map(Into::into).collect(), codes }
        };
        let mut sheet = Self { place, columns: columns.into_iter().map(column).collect() };
        sheet.standardise(table, form).map(|()| sheet)
    }

    /// Whether each rule has a cell in each column, as it does unless the sheet comes from a damaged record.
    pub fn is_whole(&self) -> bool {
        let Some(first) = self.columns.first() else { return false };
        let has_cells = |it: &Column| it.codes.iter().all(|&code| (code as usize) < it.cells.len());
        self.columns.iter().all(|column| column.codes.len() == first.codes.len() && has_cells(column))
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_name(&column.name, name))
    }

    /// Whether some cell may call `function`.
    pub(super) fn may_call(&self, function: &str) -> bool {
        let function = function.to_lowercase();
        let mut cells = self.columns.iter().flat_map(|column| &column.cells);
        cells.any(|cell| cell.contains('(') && cell.to_lowercase().contains(&function))
    }

    /// Makes `error` the fault of the cell of the rule at `row`.
    pub(super) fn blame(&self, row: u32, column: usize, error: Error) -> Error {
        let Column { name, cells, codes } = &self.columns[column];
        let cell = crate::names::excerpt(&cells[codes[row as usize] as usize]);
        let error = match error {
            // Rules have no `types` to make a column text with.
            Error::Query(cause) | Error::Data(cause) => {
                Error::Rules(match cause.split_once(", or make the column text") {
                    Some((fault, _)) if fault.contains("day_first") => format!("{fault}, or write it as in 2027-01-31"),
                    _ => cause.clone(),
                })
            }
            other => other,
        };
        error.within(format_args!("{}, rule {}, column `{name}`, cell `{cell}`", self.place, row + 1))
    }
}
