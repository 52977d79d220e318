//! The rules of a table as text, before any cell has a meaning.

use arrow::array::StringArray;
use ashlar_dsl::{DecisionTable, same_name};
use ashlar_kernel::Pool;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use crate::render::Count;
use crate::source::{self, Grid};
use crate::store::Contents;
use crate::{Error, Result};

const MAX_RULES: usize = 1_000_000;

/// The state folder stores committed rules like this, so it is part of that format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sheet {
    /// Where it comes from, for messages.
    pub(super) place: String,
    /// Whether it comes from a file of semicolons, which spreadsheets write where the comma is the decimal mark.
    pub(super) has_semicolons: bool,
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
        Ok(Self { given: hash(&(contents.transpose()?, &table.sheet, &table.rules)), is_committed: false })
    }
}

pub(super) fn hash(data: &impl Serialize) -> String {
    blake3::hash(&serde_json::to_vec(data).expect("it is plain data")).to_string()
}

impl Sheet {
    /// The rules that the model gives: in a file, or in the definition itself.
    pub fn given(table: &DecisionTable, pool: &Pool) -> Result<Self> {
        if let Some(file) = &table.source {
            return Self::new(file.display().to_string(), source::grid_of_file(file, table.sheet.as_deref(), pool));
        }
        let column = |(at, name): (usize, &String)| {
            (name.clone(), vec![StringArray::from_iter_values(table.rules.iter().map(|rule| rule[at].trim()))])
        };
        let columns = table.inputs.keys().chain(table.outputs.keys()).enumerate().map(column).collect();
        Self::new(format!("the rules of `{}`", table.name), Ok(Grid { columns, has_semicolons: false }))
    }

    /// The rules that a commit brings.
    pub fn committed(table: &DecisionTable, csv: String, pool: &Pool) -> Result<Self> {
        Self::new(format!("the committed rules of `{}`", table.name), source::grid_of_csv(csv, pool))
    }

    fn new(place: String, grid: Result<Grid>) -> Result<Self> {
        let Grid { columns, has_semicolons } = grid.map_err(|cause| Error::Rules(format!("{place}: {cause}")))?;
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
        Ok(Self { place, has_semicolons, columns: columns.into_iter().map(column).collect() })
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

    /// Fails if a cell of numbers has one that reads differently where the comma is the decimal mark.
    pub(super) fn refuse_doubtful_number(&self, cell: &str, is_whole: bool) -> Result<()> {
        let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let is_doubtful = |number: &str| match (number.split_once(','), number.split_once('.')) {
            (Some((whole, rest)), _) => {
                !is_whole && !whole.is_empty() && rest.starts_with(|it: char| it.is_ascii_digit())
            }
            (_, Some((whole, rest))) => {
                (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3 && is_digits(rest)
            }
            _ => false,
        };
        let mut numbers =
            cell.split("..").flat_map(|it| it.split(|it: char| !it.is_ascii_digit() && !",.".contains(it)));
        match self.has_semicolons.then(|| numbers.find(|number| is_doubtful(number))).flatten() {
            Some(number) => Err(Error::Rules(format!(
                "`{number}` has two readings in a file of semicolons; write decimals with a point and not three digits, \
                 thousands with no mark, and alternatives with `||`"
            ))),
            None => Ok(()),
        }
    }

    /// Makes `error` the fault of the cell of the rule at `row`.
    pub(super) fn blame(&self, row: u32, column: usize, error: Error) -> Error {
        let Column { name, cells, codes } = &self.columns[column];
        let cell = crate::names::excerpt(&cells[codes[row as usize] as usize]);
        let error = match error {
            // Rules have none of a table's settings.
            Error::Query(cause) | Error::Data(cause) => Error::Rules(match cause.split_once("; set `day_first`") {
                Some((fault, _)) => format!("{fault}; write it as in 2027-01-31"),
                None => cause.clone(),
            }),
            other => other,
        };
        error.within(format_args!("{}, rule {}, column `{name}`, cell `{cell}`", self.place, row + 1))
    }
}
