//! The columns of a source: their names, their types and how their values are written.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use ashlar_dsl::{ColumnType, ModelError, TableDefinition, same_name};

use super::block::{Block, Origin};
use super::convert::Target;
use super::evidence::{Evidence, Survey, Votes};
use super::listed;
use super::spelling::Spelling;
use crate::Result;
use crate::types::arrow_type;

/// What a source's rows are read as. It is fixed on opening, and later files must fit it.
#[derive(Clone)]
pub(crate) struct Layout {
    /// Every field is nullable, and has the one Arrow type of its column type.
    pub schema: SchemaRef,
    /// For each column that came out as text, a value that made it so.
    pub text_because: Vec<Option<String>>,
    spellings: Vec<Spelling>,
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

    fn new(columns: impl Iterator<Item = (Field, (Option<String>, Spelling))>) -> Self {
        let (fields, (text_because, spellings)): (Vec<_>, _) = columns.unzip();
        Self { schema: Arc::new(Schema::new(fields)), text_because, spellings }
    }

    /// Like [`conform`](super::conform), but with the table's markers of null and its conventions. Messages count
    /// `rows_before` rows before the batch.
    pub(crate) fn conform_at(&self, batch: &RecordBatch, rows_before: usize) -> Result<RecordBatch> {
        self.target().conform(batch, rows_before)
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
