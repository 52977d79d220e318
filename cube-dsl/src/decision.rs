//! Decision tables: business rules, one a row, that expressions call as a function.

use std::fmt;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::cube::repeated;
use crate::{ColumnType, ModelError, Value, same_name, strings};

/// A decision table. Each step of the builder matches a key of the model file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct DecisionTable {
    /// Its name, which is also that of its function.
    #[serde(skip)]
    pub name: String,
    /// The CSV file or workbook that has its rules.
    pub source: Option<PathBuf>,
    /// The sheet to read, in a workbook that has several.
    pub sheet: Option<String>,
    /// The line of the file, or the row of the sheet, that names the columns.
    pub header_line: Option<usize>,
    /// How many rows at the end of the file are no rules, such as a note.
    pub skip_last: Option<usize>,
    /// What separates the cells of the file. Unset, it is detected.
    pub separator: Option<char>,
    /// Whether double quotes may enclose a cell of the file, as they may when this is unset.
    pub quotes: Option<bool>,
    /// The encoding of the file, such as `windows-1252`. Unset, it is detected.
    pub encoding: Option<String>,
    /// Whether `03/04/2026` is 3 April. Unset, the other dates of the rules decide.
    pub day_first: Option<bool>,
    /// Whether `1,5` is one number. Unset, the other numbers of the rules decide.
    pub decimal_comma: Option<bool>,
    /// Its rules, if it has no source: a cell for each input, and then one for each output.
    pub rules: Vec<Vec<String>>,
    /// What the rules test, in the order of the function's arguments.
    pub inputs: IndexMap<String, ColumnType>,
    /// What the rules give.
    pub outputs: IndexMap<String, ColumnType>,
    /// What becomes of the rules that match.
    pub hit: HitPolicy,
    /// The outputs when no rule matches, under a policy that picks one rule.
    pub defaults: IndexMap<String, Value>,
    /// The values of outputs, the best first.
    pub ranking: IndexMap<String, Vec<Value>>,
    /// Whether every cell is compiled and tried on loading, rather than when a row first reaches it.
    pub validate: bool,
}

/// What a decision table makes of the rules that match a row.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HitPolicy {
    /// The only match. Two are an error.
    #[default]
    Unique,
    /// Any match. Two that disagree are an error.
    Any,
    /// The first match in rule order.
    First,
    /// The best match by the ranking.
    Priority,
    /// Every match, in rule order.
    All,
    /// Every match, by the ranking.
    OutputOrder,
    /// The sum of the matches' one output.
    Sum,
    /// The least of them.
    Min,
    /// The greatest of them.
    Max,
    /// How many rules match.
    Count,
}

impl HitPolicy {
    /// Whether it gives the outputs of one rule.
    #[doc(hidden)]
    pub fn picks_one(self) -> bool {
        matches!(self, Self::Unique | Self::Any | Self::First | Self::Priority)
    }

    /// Whether it gives a list.
    #[doc(hidden)]
    pub fn lists(self) -> bool {
        matches!(self, Self::All | Self::OutputOrder)
    }
}

impl fmt::Display for HitPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unique => "unique",
            Self::Any => "any",
            Self::First => "first",
            Self::Priority => "priority",
            Self::All => "all",
            Self::OutputOrder => "output_order",
            Self::Sum => "sum",
            Self::Min => "min",
            Self::Max => "max",
            Self::Count => "count",
        })
    }
}

impl Default for DecisionTable {
    fn default() -> Self {
        Self::new("")
    }
}

impl DecisionTable {
    /// A table without inputs, outputs or rules.
    pub fn new(name: impl Into<String>) -> Self {
        let (source, sheet, rules, inputs, outputs, hit, defaults, ranking) = Default::default();
        let (header_line, skip_last, separator, quotes, encoding, day_first, decimal_comma) = Default::default();
        Self {
            name: name.into(),
            source,
            sheet,
            header_line,
            skip_last,
            separator,
            quotes,
            encoding,
            day_first,
            decimal_comma,
            rules,
            inputs,
            outputs,
            hit,
            defaults,
            ranking,
            validate: true,
        }
    }

    /// Reads the rules from a CSV file or a workbook.
    pub fn with_source(self, file: impl Into<PathBuf>) -> Self {
        Self { source: Some(file.into()), ..self }
    }

    /// Picks the sheet of a workbook.
    pub fn with_sheet(self, sheet: impl Into<String>) -> Self {
        Self { sheet: Some(sheet.into()), ..self }
    }

    /// Says which line is the header, counting from 1.
    pub fn with_header_line(self, line: usize) -> Self {
        Self { header_line: Some(line), ..self }
    }

    /// Leaves out rows at the end of the file.
    pub fn with_skip_last(self, rows: usize) -> Self {
        Self { skip_last: Some(rows), ..self }
    }

    /// Says what separates the cells of a line.
    pub fn with_separator(self, separator: char) -> Self {
        Self { separator: Some(separator), ..self }
    }

    /// Says whether `"` quotes a cell of the file, rather than being part of it.
    pub fn with_quotes(self, quotes: bool) -> Self {
        Self { quotes: Some(quotes), ..self }
    }

    /// Names the encoding of the file.
    pub fn with_encoding(self, encoding: impl Into<String>) -> Self {
        Self { encoding: Some(encoding.into()), ..self }
    }

    /// Says whether `03/04/2026` has the day first.
    pub fn with_day_first(self, day_first: bool) -> Self {
        Self { day_first: Some(day_first), ..self }
    }

    /// Says whether the comma in `1,5` is a decimal point.
    pub fn with_decimal_comma(self, decimal_comma: bool) -> Self {
        Self { decimal_comma: Some(decimal_comma), ..self }
    }

    /// Adds a rule: a cell for each input, and then one for each output.
    pub fn with_rule(mut self, cells: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.rules.push(strings(cells));
        self
    }

    /// Adds an input.
    pub fn with_input(mut self, name: impl Into<String>, column_type: ColumnType) -> Self {
        self.inputs.insert(name.into(), column_type);
        self
    }

    /// Adds an output.
    pub fn with_output(mut self, name: impl Into<String>, column_type: ColumnType) -> Self {
        self.outputs.insert(name.into(), column_type);
        self
    }

    /// Sets the hit policy.
    pub fn with_hit(self, hit: HitPolicy) -> Self {
        Self { hit, ..self }
    }

    /// Sets an output's value for when no rule matches.
    pub fn with_default(mut self, output: impl Into<String>, value: impl Into<Value>) -> Self {
        self.defaults.insert(output.into(), value.into());
        self
    }

    /// Ranks an output's values, the best first.
    pub fn with_ranking(
        mut self,
        output: impl Into<String>,
        values: impl IntoIterator<Item = impl Into<Value>>,
    ) -> Self {
        self.ranking.insert(output.into(), values.into_iter().map(Into::into).collect());
        self
    }

    /// Says whether loading compiles and tries every cell.
    pub fn with_validate(self, validate: bool) -> Self {
        Self { validate, ..self }
    }

    pub(crate) fn check(&self) -> Result<(), ModelError> {
        let refuse = |key: &str, fault: String| Err(ModelError::new(&["decisions", &self.name, key], fault));
        let (hit, folds) = (self.hit, !self.hit.picks_one() && !self.hit.lists());
        let is_number = |it: &ColumnType| matches!(it, ColumnType::Int | ColumnType::Float | ColumnType::Decimal(..));
        let faults = [
            (self.inputs.is_empty(), "inputs", "a decision table needs at least one input".into()),
            (self.outputs.is_empty(), "outputs", "a decision table needs at least one output".into()),
            (self.source.is_some() && !self.rules.is_empty(), "rules", "give `source` or `rules`, not both".into()),
            (self.source.is_none() && self.sheet.is_some(), "sheet", "`sheet` goes with `source`".into()),
            (folds && self.outputs.len() > 1, "hit", format!("the hit policy `{hit}` takes just one output")),
            (hit == HitPolicy::Sum && !self.outputs.values().all(is_number), "hit", "`sum` needs numbers".into()),
        ];
        if let Some((_, key, fault)) = faults.into_iter().find(|(found, ..)| *found) {
            return refuse(key, fault);
        }
        if let Some(name) = repeated(self.inputs.keys().chain(self.outputs.keys()).map(String::as_str)) {
            return refuse("outputs", format!("two inputs or outputs are named `{name}`"));
        }
        let named =
            self.defaults.keys().map(|it| ("defaults", it)).chain(self.ranking.keys().map(|it| ("ranking", it)));
        for (key, name) in named {
            if !self.outputs.keys().any(|output| same_name(output, name)) {
                let known = strings(self.outputs.keys()).join(", ");
                return refuse(key, format!("there is no output `{name}`; choose from {known}"));
            }
        }
        let width = self.inputs.len() + self.outputs.len();
        match self.rules.iter().position(|rule| rule.len() != width) {
            Some(rule) => {
                refuse("rules", format!("rule {} needs {width} cells: the inputs, then the outputs", rule + 1))
            }
            None => Ok(()),
        }
    }
}
