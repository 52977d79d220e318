//! Tables and the types of their columns.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize, Serializer};

use crate::ParseError;

/// A table, as the model file describes it.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TableDefinition {
    /// The table's name.
    #[serde(skip)]
    pub name: String,
    /// A file, a folder or a glob.
    pub source: Option<PathBuf>,
    /// The sheet to read, in a workbook that has several.
    pub sheet: Option<String>,
    /// Columns that are unique together, and never null.
    pub key: Vec<String>,
    /// The date or timestamp column that a purge goes by.
    pub time: Option<String>,
    /// A column that the engine adds, with the time of each row's commit.
    pub stamp: Option<String>,
    /// Types that replace the inferred ones. Without a source, the whole schema.
    pub types: IndexMap<String, ColumnType>,
    /// Computed columns: a name, and an expression over the columns before it.
    pub columns: IndexMap<String, String>,
    /// More spellings of null, for columns that would not be text without them.
    pub nulls: Vec<String>,
    /// Whether `03/04/2026` is 3 April. Unset, the table's other dates decide.
    pub day_first: Option<bool>,
    /// Whether `1,234` in a CSV file is a little over one. Unset, the table's other numbers decide.
    pub decimal_comma: Option<bool>,
    /// The line of a CSV file, or the row of a sheet, that names the columns; 0 if none does.
    pub header_line: Option<usize>,
    /// How many rows under the header are no data, such as a row of units.
    pub skip_first: Option<usize>,
    /// How many rows at the end of each CSV file or sheet are no data, such as a row of totals.
    pub skip_last: Option<usize>,
    /// What separates the cells of a CSV file. Unset, it is detected.
    pub separator: Option<char>,
    /// Whether double quotes may enclose a cell of a CSV file, as they may when this is unset.
    pub quotes: Option<bool>,
    /// The encoding of a text file, such as `windows-1252`. Unset, it is detected.
    pub encoding: Option<String>,
}

/// The type of a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub enum ColumnType {
    /// A 64-bit integer.
    Int,
    /// A 64-bit float.
    Float,
    /// An exact number: at most so many digits (1 to 38), and so many of them after the point.
    Decimal(u8, u8),
    /// Unicode text.
    Text,
    /// True or false.
    Bool,
    /// A calendar day, in no time zone.
    Date,
    /// An instant, to the microsecond.
    Timestamp,
}

impl FromStr for ColumnType {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let plain = text.to_lowercase().replace(' ', "");
        let simple = [Self::Int, Self::Float, Self::Text, Self::Bool, Self::Date, Self::Timestamp];
        let decimal = || {
            let (precision, scale) = plain.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
            ((1..=38).contains(&precision) && scale <= precision).then_some(Self::Decimal(precision, scale))
        };
        simple.into_iter().find(|simple| simple.to_string() == plain).or_else(decimal).ok_or_else(|| {
            ParseError(format!(
                "`{text}` is no type; the types are int, float, text, bool, date, timestamp and decimal(p,s), \
                 with p from 1 to 38 and s at most p"
            ))
        })
    }
}

impl TryFrom<String> for ColumnType {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

impl Serialize for ColumnType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Decimal(precision, scale) => return write!(f, "decimal({precision},{scale})"),
            Self::Int => "int",
            Self::Float => "float",
            Self::Text => "text",
            Self::Bool => "bool",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
        })
    }
}
