//! The columns of a source: their names, their types and how their values are written.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use ashlar_dsl::{ColumnType, ModelError, TableDefinition, same_name};
use serde::{Deserialize, Serialize};

use super::block::{Block, Origin};
use super::convert::Target;
use super::evidence::{Evidence, Survey, Votes};
use super::spelling::Spelling;
use super::{listed, row_number};
use crate::Result;
use crate::types::{arrow_type, type_name};

/// What a source's rows are read as. It is fixed on opening, and later files must fit it.
#[derive(Clone)]
pub(crate) struct Layout {
    /// Every field is nullable, and has the one Arrow type of its column type.
    pub schema: SchemaRef,
    /// For each column that came out as text, a value that made it so.
    pub text_because: Vec<Option<String>>,
    spellings: Vec<Spelling>,
}

/// What inference found out about one column. The state folder stores it, so it is part of that format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Finding {
    name: String,
    #[serde(rename = "type")]
    type_name: String,
    text_because: Option<String>,
    decimal_comma: [Option<bool>; Origin::COUNT],
    day_first: Option<bool>,
}

impl Layout {
    /// The layout that `types` alone give, for a table without a source.
    pub(crate) fn declared(table: &TableDefinition) -> Self {
        let spelling = Spelling::of(table);
        Self::new(table.types.iter().map(|(name, to)| (field(name, *to), (None, spelling.clone()))))
    }

    /// The layout of batches or of a provider, with the table's `types` applied.
    pub(crate) fn of_arrow(table: &TableDefinition, schema: &Schema) -> Result<Self> {
        Self::of_survey(table, &Survey::of_schema(schema)?)
    }

    pub(super) fn of_survey(table: &TableDefinition, survey: &Survey) -> Result<Self> {
        let names = || survey.columns().map(|(name, _)| name);
        if let Some(unknown) = table.types.keys().find(|declared| !names().any(|name| same_name(name, declared))) {
            let message = format!("the source has no column `{unknown}`; its columns are {}", listed(names()));
            return Err(ModelError::new(&["tables", &table.name, "types", unknown], message).into());
        }

        // A column whose own values show no convention follows the others. Text has no say.
        let settings = Spelling::of(table);
        let voters = survey.columns().filter(|(_, evidence)| evidence.column_type(&settings) != ColumnType::Text);
        let all = |votes: &dyn Fn(&Evidence) -> Votes| {
            voters.clone().map(|(_, evidence)| votes(evidence)).fold(Votes::default(), Votes::and)
        };
        let day_first = all(&|evidence| evidence.day_first);
        let decimal_comma: [_; Origin::COUNT] =
            std::array::from_fn(|origin| all(&|evidence| evidence.decimal_comma[origin]));

        Ok(Self::new(survey.columns().map(|(name, evidence)| {
            let mut spelling = settings.clone();
            spelling.day_first = settings.day_first.or(evidence.day_first.verdict(day_first));
            for (origin, setting) in spelling.decimal_comma.iter_mut().enumerate() {
                *setting = setting.or(evidence.decimal_comma[origin].verdict(decimal_comma[origin]));
            }
            let declared = table.types.iter().find(|(declared, _)| same_name(declared, name)).map(|(_, to)| *to);
            let inferred = evidence.column_type(&spelling);
            let because = evidence.witness().filter(|_| declared.is_none() && inferred == ColumnType::Text);
            (field(name, declared.unwrap_or(inferred)), (because.map(String::from), spelling))
        })))
    }

    /// The layout that had these [`findings`](Self::findings), under the same settings.
    pub(crate) fn of_findings(table: &TableDefinition, findings: Vec<Finding>) -> Option<Self> {
        let settings = Spelling::of(table);
        let column = |Finding { name, type_name, text_because, decimal_comma, day_first }| {
            let mut spelling = settings.clone();
            (spelling.decimal_comma, spelling.day_first) = (decimal_comma, day_first);
            Some((field(&name, type_name.parse().ok()?), (text_because, spelling)))
        };
        Some(Self::new(findings.into_iter().map(column).collect::<Option<Vec<_>>>()?.into_iter()))
    }

    /// All in it that the table's settings don't say.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let columns = self.schema.fields().iter().zip(&self.text_because).zip(&self.spellings);
        let findings = columns.map(|((field, because), spelling)| Finding {
            name: field.name().clone(),
            type_name: type_name(field.data_type()),
            text_because: because.clone(),
            decimal_comma: spelling.decimal_comma,
            day_first: spelling.day_first,
        });
        findings.collect()
    }

    fn new(columns: impl Iterator<Item = (Field, (Option<String>, Spelling))>) -> Self {
        let (fields, (text_because, spellings)): (Vec<_>, _) = columns.unzip();
        Self { schema: Arc::new(Schema::new(fields)), text_because, spellings }
    }

    /// Like [`conform`](super::conform), but with the table's markers of null and its conventions. Messages count
    /// `rows_before` rows before the batch.
    pub(crate) fn conform_at(&self, batch: &RecordBatch, rows_before: usize) -> Result<RecordBatch> {
        self.target().conform(batch, &|row| row_number(rows_before + row))
    }

    pub(super) fn parse(&self, block: &Block) -> Result<RecordBatch> {
        self.target().parse(block)
    }

    fn target(&self) -> Target<'_> {
        Target { schema: &self.schema, spellings: &self.spellings }
    }
}

fn field(name: &str, column_type: ColumnType) -> Field {
    Field::new(name, arrow_type(column_type), true)
}
