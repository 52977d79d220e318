//! A table: what never changes about it, and one state of its rows.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use ashlar_dsl::{TableDefinition, same_name};

use super::{Cache, Part, Segment, Stamp, Stored};
use crate::expr::{self, Language, Params, Scalar, Scope};
use crate::source::Layout;
use crate::{Error, Result, names};

pub(crate) struct TableSchema {
    pub definition: TableDefinition,
    /// The columns that rows arrive with.
    pub layout: Layout,
    /// Those, and then the computed ones.
    pub columns: SchemaRef,
    pub key: Vec<usize>,
    computed: Vec<Scalar<usize>>,
    /// One row of nulls: what a join finds when it finds nothing.
    pub missing: Part,
}

impl TableSchema {
    pub fn bind(definition: TableDefinition, layout: Layout, language: &Language) -> Result<Self> {
        let name = definition.name.as_str();
        let explained = |(field, because): (&FieldRef, &Option<String>)| expr::explained(field, because.as_deref());
        let mut fields: Vec<FieldRef> =
            layout.schema.fields().iter().zip(&layout.text_because).map(explained).collect();
        if fields.is_empty() {
            return Err(
                Error::Query("a table needs a `source`, or `types` for its columns".into()).in_model(&["tables", name])
            );
        }
        let mut computed = Vec::new();
        for (column, text) in &definition.columns {
            let compile = || {
                if fields.iter().any(|field| same_name(field.name(), column)) {
                    return Err(Error::Query("the table already has a column of this name".into()));
                }
                language.compile_stored(text, &mut TableScope { table: name, fields: &fields })
            };
            let scalar = compile().map_err(|error| error.in_model(&["tables", name, "columns", column]))?;
            fields.push(Arc::new(Field::new(column, scalar.data_type.clone(), true)));
            computed.push(scalar);
        }
        let scope = TableScope { table: name, fields: &fields };
        let key = definition.key.iter().map(|column| scope.find(column)).collect::<Result<_>>();
        let key = key.map_err(|error| error.in_model(&["tables", name, "key"]))?;
        let nulls = fields.iter().map(|field| Stored::encode(&new_null_array(field.data_type(), 1)));
        let missing = Segment::new(nulls.collect::<Result<_>>()?, 0).into();
        Ok(Self { definition, layout, columns: Arc::new(Schema::new(fields)), key, computed, missing })
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// Encodes rows that have the layout's columns, and adds the computed ones.
    pub fn encode(&self, batch: &RecordBatch) -> Result<Vec<Stored>> {
        let mut arrays = batch.columns().to_vec();
        for scalar in &self.computed {
            let inputs = scalar.inputs.iter().map(|&column| arrays[column].clone()).collect();
            let place = || format!("table `{}`, column `{}`", self.name(), self.columns.field(arrays.len()).name());
            arrays.push(scalar.evaluate(inputs, batch.num_rows()).map_err(|error| error.in_data().within(place()))?);
        }
        arrays.iter().map(|array| Stored::encode(array)).collect()
    }
}

/// The names of one table's columns.
struct TableScope<'a> {
    table: &'a str,
    fields: &'a [FieldRef],
}

impl TableScope<'_> {
    fn find(&self, name: &str) -> Result<usize> {
        let columns = self.fields.iter().map(|field| field.name().as_str());
        let bare = name.split_once('.').filter(|(table, _)| same_name(table, self.table)).map(|(_, column)| column);
        let qualified = bare.and_then(|bare| columns.clone().position(|column| same_name(column, bare)));
        qualified.map_or_else(|| names::find("column", name, columns), Ok)
    }
}

impl Scope for TableScope<'_> {
    type Input = usize;

    fn name(&mut self, name: &str) -> Result<(usize, FieldRef)> {
        self.find(name).map(|index| (index, self.fields[index].clone()))
    }

    fn params(&self) -> &Params<'_> {
        &Params::NONE
    }
}

/// The rows of a table at one moment.
pub(crate) struct TableState {
    pub schema: Arc<TableSchema>,
    pub parts: Vec<Part>,
    pub stamp: Stamp,
    pub cache: Cache,
}

impl TableState {
    pub fn new(schema: Arc<TableSchema>, parts: Vec<Part>) -> Self {
        Self { schema, parts, stamp: Stamp::next(), cache: Cache::default() }
    }

    pub fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.live_rows() as u64).sum()
    }
}
