//! What the values of a source show about its columns.
//!
//! Each value has one narrowest type, and a column's type is the narrowest that holds them all. Evidence from any
//! parts of a source merges into the evidence for the whole, so blocks and files are surveyed in parallel.

use arrow::datatypes::{DataType, Schema};
use ashlar_dsl::{ColumnType, TableDefinition, same_name};
use indexmap::IndexMap;

use super::block::{Block, Column, Origin};
use super::grid::trimmed;
use super::number::{self, Numeral, PHONE_DIGITS};
use super::spelling::{Reading, Spelling};
use super::{data, date, excerpt};
use crate::Result;
use crate::types::column_type;

/// The evidence for each column of a source, in order of first appearance.
#[derive(Default)]
pub(super) struct Survey {
    /// By name in lower case, with the name as first written.
    columns: IndexMap<String, (String, Evidence)>,
}

impl Survey {
    pub fn of_block(table: &TableDefinition, block: &Block) -> Self {
        let spelling = Spelling::of(table);
        let mut survey = Self::default();
        for column in &block.columns {
            let is_text = table.types.iter().any(|(name, to)| *to == ColumnType::Text && same_name(name, &column.name));
            let evidence = if is_text { Evidence::default() } else { Evidence::of(column, &spelling, block.origin) };
            survey.add(&column.name, evidence);
        }
        survey
    }

    pub fn of_schema(schema: &Schema) -> Result<Self> {
        let mut survey = Self::default();
        for (index, field) in schema.fields().iter().enumerate() {
            let stated = column_type(field.data_type()).unwrap_or(ColumnType::Text);
            let types = [(*field.data_type() != DataType::Null).then_some(stated); 2];
            survey.add(field.name(), Evidence { types, ..Evidence::default() });
            if survey.columns.len() == index {
                return Err(data(format!("two columns are named `{}`", field.name())));
            }
        }
        Ok(survey)
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    /// Whether the meaning of any value is for other columns to settle.
    pub fn has_doubts(&self) -> bool {
        let mut votes = self.columns().flat_map(|(_, it)| it.decimal_comma.into_iter().chain([it.day_first]));
        votes.any(|votes| votes.is_asked && votes.needs == [false; 2])
    }

    pub fn columns(&self) -> impl Iterator<Item = (&str, &Evidence)> + Clone {
        self.columns.values().map(|(name, evidence)| (name.as_str(), evidence))
    }

    fn add(&mut self, name: &str, evidence: Evidence) {
        self.columns.entry(name.to_lowercase()).or_insert_with(|| (name.into(), Evidence::default())).1.merge(evidence);
    }
}

impl FromIterator<Survey> for Survey {
    fn from_iter<I: IntoIterator<Item = Survey>>(parts: I) -> Self {
        let mut whole = Self::default();
        let columns = parts.into_iter().flat_map(|part| part.columns.into_values());
        columns.for_each(|(name, evidence)| whole.add(&name, evidence));
        whole
    }
}

/// What the values of one column show.
#[derive(Default)]
pub(super) struct Evidence {
    /// The type if the point is the decimal mark, and if the comma is. `None` while there are only nulls.
    types: [Option<ColumnType>; 2],
    /// The first of the values that are furthest from a number.
    witness: Option<(Oddness, String)>,
    /// Whether any number has spaces in it, and whether any is surely an amount. Spaces alone suggest phone numbers.
    has_spaces: bool,
    has_amounts: bool,
    /// By [`Origin`].
    pub decimal_comma: [Votes; Origin::COUNT],
    pub day_first: Votes,
}

/// How well a value explains why its column is text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Oddness {
    Number,
    Null,
    Code,
    OtherType,
    Word,
}

/// Whether any value needs a convention to fail, and whether any needs it to hold.
#[derive(Clone, Copy, Default)]
pub(super) struct Votes {
    needs: [bool; 2],
    /// Whether any value has two meanings.
    is_asked: bool,
}

impl Votes {
    pub fn and(self, other: Self) -> Self {
        Self { needs: [0, 1].map(|it| self.needs[it] | other.needs[it]), is_asked: self.is_asked | other.is_asked }
    }

    /// What these votes agree on, or if there are none, what the `others` do.
    pub fn verdict(self, others: Self) -> Option<bool> {
        let [fails, holds] = if self.needs == [false; 2] { others.needs } else { self.needs };
        (fails != holds).then_some(holds)
    }

    /// Counts a reading, and returns its meaning if the convention fails and if it holds.
    fn count<T: Copy>(&mut self, reading: Reading<T>) -> [T; 2] {
        match reading {
            Reading::Plain(value) => [value; 2],
            Reading::Either { holds, fails, .. } => {
                self.is_asked = true;
                [fails, holds]
            }
            Reading::Only(needed, value) => {
                self.needs[usize::from(needed)] = true;
                [value; 2]
            }
        }
    }
}

impl Evidence {
    /// The column's type. With nothing but nulls, it is text.
    pub fn column_type(&self, spelling: &Spelling) -> ColumnType {
        if self.has_spaces && !self.has_amounts {
            return ColumnType::Text;
        }
        self.types[usize::from(spelling.decimal_comma.contains(&Some(true)))].unwrap_or(ColumnType::Text)
    }

    /// A value that keeps the column from being a number.
    pub fn witness(&self) -> Option<&str> {
        self.witness.as_ref().map(|(_, text)| text.as_str())
    }

    fn of(column: &Column, spelling: &Spelling, origin: Origin) -> Self {
        let mut evidence = Self::default();
        if let Some(json) = &column.lookalike {
            evidence.note([Some(ColumnType::Text); 2], Oddness::Code, json);
        }
        for text in column.cells.iter().flatten().map(trimmed) {
            if matches!(evidence.types[0], Some(ColumnType::Int | ColumnType::Float)) && is_small_int(text) {
                evidence.has_amounts |= text.len() < PHONE_DIGITS;
                continue; // The commonest value, and little news in a column of numbers.
            }
            let (types, oddness) = evidence.classify(text, spelling, origin);
            evidence.note(types, oddness, text);
            if oddness == Oddness::Word {
                break; // No later value can change the type, or explain it better.
            }
        }
        evidence
    }

    fn classify(&mut self, text: &str, spelling: &Spelling, origin: Origin) -> ([Option<ColumnType>; 2], Oddness) {
        let (column_type, oddness) = if spelling.is_null(text) {
            return ([None; 2], Oddness::Null);
        } else if let Some(reading) = number::read(text, origin) {
            let numerals = self.decimal_comma[origin as usize].count(reading);
            if !numerals[0].is_code() {
                self.has_spaces = self.has_spaces || numerals[0].is_spaced();
                self.has_amounts = self.has_amounts || numerals[0].is_amount();
                let type_of = |it: Numeral| Some(if it.is_whole() { ColumnType::Int } else { ColumnType::Float });
                return (numerals.map(type_of), Oddness::Number);
            }
            (ColumnType::Text, Oddness::Code)
        } else if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            (ColumnType::Bool, Oddness::OtherType)
        } else if let Some(reading) = date::read(text, spelling.short_years) {
            let [moment, _] = self.day_first.count(reading);
            (if moment.has_time() { ColumnType::Timestamp } else { ColumnType::Date }, Oddness::OtherType)
        } else if number::is_not_finite(text) {
            (ColumnType::Float, Oddness::Number)
        } else {
            (ColumnType::Text, Oddness::Word)
        };
        ([Some(column_type); 2], oddness)
    }

    fn note(&mut self, types: [Option<ColumnType>; 2], oddness: Oddness, text: &str) {
        if self.types != types {
            self.types = [0, 1].map(|mark| self.types[mark].into_iter().chain(types[mark]).reduce(common_type));
        }
        if self.witness.as_ref().is_none_or(|(known, _)| oddness > *known) && !text.is_empty() {
            self.witness = Some((oddness, excerpt(text)));
        }
    }

    fn merge(&mut self, later: Self) {
        let (oddness, text) = later.witness.unwrap_or((Oddness::Null, String::new()));
        self.note(later.types, oddness, &text);
        self.has_spaces |= later.has_spaces;
        self.has_amounts |= later.has_amounts;
        self.decimal_comma = std::array::from_fn(|origin| self.decimal_comma[origin].and(later.decimal_comma[origin]));
        self.day_first = self.day_first.and(later.day_first);
    }
}

/// Whether `text` can be nothing but text, under any convention.
pub(super) fn is_word(text: &str) -> bool {
    Evidence::default().classify(text, &Spelling::default(), Origin::Semicolons).1 == Oddness::Word
}

fn is_small_int(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'] | [b'1'..=b'9', ..])
        && text.len() <= 18
        && text.bytes().all(|it| it.is_ascii_digit())
}

/// The narrowest type that holds the values of both.
fn common_type(a: ColumnType, b: ColumnType) -> ColumnType {
    use ColumnType::*;
    match (a, b) {
        _ if a == b => a,
        (Float, Int | Decimal(..)) | (Int | Decimal(..), Float) => Float,
        (Int, decimal @ Decimal(..)) | (decimal @ Decimal(..), Int) => common_type(Decimal(19, 0), decimal),
        (Decimal(a_precision, a_scale), Decimal(b_precision, b_scale)) => {
            let whole_digits = a_precision.saturating_sub(a_scale).max(b_precision.saturating_sub(b_scale));
            let scale = a_scale.max(b_scale);
            Decimal((whole_digits + scale).min(38), scale)
        }
        (Date, Timestamp) | (Timestamp, Date) => Timestamp,
        _ => Text,
    }
}
