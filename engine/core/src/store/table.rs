//! A table: what never changes about it, and one state of its rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use ashlar_dsl::{ColumnType, TableDefinition, same_name};

use super::{Cache, Part, Segment, SourceFile, Stored, naming_bad_row};
use crate::expr::{self, Language, Params, Scalar, Scope};
use crate::rules::{Decision, used_by};
use crate::source::Layout;
use crate::types::{arrow_type, scalar};
use crate::{Error, Result, Timestamp, names};
use ashlar_kernel::{Budget, Predicate, ValueSet, Zone};

pub(crate) struct TableSchema {
    pub definition: TableDefinition,
    /// The columns that rows arrive with.
    pub layout: Layout,
    /// Those, and the stamp if it has one: all that isn't computed.
    pub given: SchemaRef,
    /// Those, and then the computed ones.
    pub columns: SchemaRef,
    pub key: Vec<usize>,
    pub time: Option<usize>,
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
        let check_unused = |fields: &[FieldRef], column| match fields.iter().any(|it| same_name(it.name(), column)) {
            true => Err(Error::Query("the table already has a column of this name".into())),
            false => Ok(()),
        };
        let (mut given, mut computed) = (layout.schema.fields().to_vec(), Vec::new());
        if let Some(stamp) = &definition.stamp {
            check_unused(&fields, stamp).map_err(|error| error.in_model(&["tables", name, "stamp"]))?;
            let field = Arc::new(Field::new(stamp, arrow_type(ColumnType::Timestamp), true));
            given.push(field.clone());
            fields.push(field);
        }
        for (column, text) in &definition.columns {
            let compile = || {
                check_unused(&fields, column)?;
                language.compile_stored(text, &mut TableScope { table: name, fields: &fields })
            };
            let scalar = compile().map_err(|error| error.in_model(&["tables", name, "columns", column]))?;
            fields.push(Arc::new(Field::new(column, scalar.data_type.clone(), true)));
            computed.push(scalar);
        }
        let scope = TableScope { table: name, fields: &fields };
        let key = definition.key.iter().map(|column| scope.find(column)).collect::<Result<_>>();
        let key = key.map_err(|error| error.in_model(&["tables", name, "key"]))?;
        let time = definition.time.as_deref().map(|column| scope.find_time(column)).transpose();
        let time = time.map_err(|error| error.in_model(&["tables", name, "time"]))?;
        let nulls = fields.iter().map(|field| Stored::encode(&new_null_array(field.data_type(), 1)));
        let missing = Segment::new(nulls.collect::<Result<_>>()?, 0).into();
        let [given, columns] = [given, fields].map(|fields| Arc::new(Schema::new(fields)));
        Ok(Self { definition, layout, given, columns, key, time, computed, missing })
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// The place of a column that must be a date or a timestamp.
    pub fn time_column(&self, name: &str) -> Result<usize> {
        TableScope { table: self.name(), fields: self.columns.fields() }.find_time(name)
    }

    /// Rows that have the layout's columns, with `stamp` added if the table has one. Rows that have theirs keep it.
    pub fn stamped(&self, batch: &RecordBatch, stamp: Timestamp) -> Result<RecordBatch> {
        if batch.num_columns() == self.given.fields().len() {
            return Ok(batch.clone());
        }
        let stamps = scalar(&stamp.into()).to_array_of_size(batch.num_rows())?;
        Ok(RecordBatch::try_new(self.given.clone(), [batch.columns(), &[stamps]].concat())?)
    }

    /// The columns of rows that have the given ones, and then the computed ones. To check rows, any stamp will do.
    pub fn with_computed(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let mut arrays = self.stamped(batch, Timestamp(0))?.columns().to_vec();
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
        for ((new, old), column) in self.computed.iter().zip(&before.computed).zip(self.given.fields().len()..) {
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

    /// What a column is computed from, if it is.
    pub fn formula(&self, column: usize) -> Option<&Scalar<usize>> {
        self.computed.get(column.checked_sub(self.given.fields().len())?)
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

    fn find_time(&self, name: &str) -> Result<usize> {
        let column = self.find(name)?;
        match self.fields[column].data_type() {
            DataType::Date32 | DataType::Timestamp(..) => Ok(column),
            _ => Err(Error::Query(format!("`{name}` must be a date or a timestamp"))),
        }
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
        let ids = Arc::new(ValueSet::new(ranges, false));
        self.select(budget, |segment| Ok(Predicate::In(segment.ids.clone(), ids.clone())))
    }

    /// Whether the row at a place in a part came from a source file, rather than from a commit.
    pub fn is_from_a_file(&self, row: (u32, u32)) -> bool {
        let id = self.id_of(row);
        self.files.iter().flat_map(|file| &file.ids).any(|ids| ids.contains(&id))
    }
}
