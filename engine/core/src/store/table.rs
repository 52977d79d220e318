//! A table: what never changes about it, and one state of its rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use ashlar_dsl::{TableDefinition, same_name};

use super::{Cache, Part, Segment, SourceFile, Stored, naming_bad_row};
use crate::expr::{self, Language, Params, Scalar, Scope};
use crate::rules::{Decision, used_by};
use crate::source::Layout;
use crate::{Error, Result, names};
use ashlar_kernel::{Budget, Zone};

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
        let is_time = |column: &String| match fields[scope.find(column)?].data_type() {
            DataType::Date32 | DataType::Timestamp(..) => Ok(()),
            _ => Err(Error::Query(format!("`{column}` must be a date or a timestamp"))),
        };
        definition.time.iter().try_for_each(is_time).map_err(|error| error.in_model(&["tables", name, "time"]))?;
        let nulls = fields.iter().map(|field| Stored::encode(&new_null_array(field.data_type(), 1)));
        let missing = Segment::new(nulls.collect::<Result<_>>()?, 0).into();
        Ok(Self { definition, layout, columns: Arc::new(Schema::new(fields)), key, computed, missing })
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// The columns of rows that have the layout's, and then the computed ones.
    pub fn with_computed(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let mut arrays = batch.columns().to_vec();
        for scalar in &self.computed {
            let inputs = scalar.inputs.iter().map(|&column| arrays[column].clone()).collect();
            arrays.push(self.compute(arrays.len(), inputs, batch.num_rows())?);
        }
        Ok(arrays)
    }

    /// The decision tables that a column calls.
    pub fn rules_of(&self, column: usize) -> Vec<Arc<Decision>> {
        self.formula(column).map_or_else(Vec::new, |scalar| used_by(&scalar.expr))
    }

    /// The same table in `language`, if a column calls rules that are no longer among its `decisions`.
    pub fn rebound(&self, decisions: &[Arc<Decision>], language: &Language) -> Result<Option<Self>> {
        let mut called = self.computed.iter().flat_map(|scalar| used_by(&scalar.expr));
        let is_outdated = called.any(|called| !decisions.iter().any(|it| Arc::ptr_eq(it, &called)));
        is_outdated.then(|| Self::bind(self.definition.clone(), self.layout.clone(), language)).transpose()
    }

    /// The columns whose values may differ from those under the rules of `before`, in order.
    pub fn changed_columns(&self, before: &Self) -> Vec<usize> {
        let mut changed = Vec::new();
        for ((new, old), column) in self.computed.iter().zip(&before.computed).zip(self.layout.schema.fields().len()..)
        {
            if new.expr != old.expr || new.inputs.iter().any(|input| changed.contains(input)) {
                changed.push(column);
            }
        }
        changed
    }

    /// A segment with some computed columns worked out again. It shares the others.
    pub fn recomputed(&self, segment: &Segment, changed: &[usize], budget: &Budget) -> Result<Segment> {
        let mut columns = segment.columns.clone();
        for &column in changed {
            let scalar = self.formula(column).expect("only computed columns change");
            let inputs: Vec<_> = scalar.inputs.iter().map(|&input| columns[input].clone()).collect();
            let explain = |rows: &[u32]| {
                let attempt = |some: Range<usize>| {
                    self.compute(column, Stored::take_each(&inputs, &rows[some.clone()])?, some.len()).map(drop)
                };
                naming_bad_row(rows.len(), attempt, |at| self.name_stored_row(segment, rows[at]))
            };
            columns[column] = Stored::derive(scalar, &inputs, segment.rows(), budget, explain)?;
        }
        Ok(segment.with_columns(columns))
    }

    fn formula(&self, column: usize) -> Option<&Scalar<usize>> {
        self.computed.get(column.checked_sub(self.layout.schema.fields().len())?)
    }

    fn compute(&self, column: usize, inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let place = || format!("table `{}`, column `{}`", self.name(), self.columns.field(column).name());
        let values = self.formula(column).expect("the column is computed").evaluate(inputs, rows);
        values.map_err(|error| error.in_data().within(place()))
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
    /// The id of the next row to arrive.
    pub next_id: u64,
    pub files: Arc<Vec<SourceFile>>,
    pub cache: Cache,
}

impl TableState {
    pub fn empty(schema: Arc<TableSchema>) -> Self {
        Self { schema, parts: Vec::new(), next_id: 0, files: Arc::default(), cache: Cache::default() }
    }

    /// A copy to make the next state from. It shares the segments, and starts with nothing cached.
    pub fn fork(&self) -> Self {
        let Self { schema, parts, next_id, files, .. } = self;
        Self {
            schema: schema.clone(),
            parts: parts.clone(),
            next_id: *next_id,
            files: files.clone(),
            cache: Cache::default(),
        }
    }

    pub fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.live_rows() as u64).sum()
    }

    /// The part and the place of each live row whose id is in one of `ranges`.
    pub fn rows_with_ids(&self, ranges: Vec<Zone>, budget: &Budget) -> Result<Vec<(u32, u32)>> {
        let mut rows = Vec::new();
        for (part, index) in self.parts.iter().zip(0..) {
            rows.extend(part.rows_with_ids(ranges.clone(), budget)?.into_iter().map(|row| (index, row)));
        }
        Ok(rows)
    }

    /// Whether the row at a place in a part came from a source file, rather than from a commit.
    pub fn is_from_a_file(&self, (part, row): (u32, u32)) -> bool {
        let id = self.parts[part as usize].segment.ids.get(row as usize).expect("every row has an id") as u64;
        self.files.iter().flat_map(|file| &file.ids).any(|ids| ids.contains(&id))
    }
}
