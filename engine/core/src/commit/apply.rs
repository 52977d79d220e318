//! Applies the changes of a commit to a draft, as rows added and rows removed.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{Field, Schema};
use ashlar_dsl::{Filter, column};
use ashlar_kernel::rank_tuples;

use super::change::{Action, NewRows};
use super::{Change, Clash, Draft};
use crate::cube::{Attribute, Condition, Prefer, RowScope, View};
use crate::expr::{self, Params, Scalar};
use crate::store::values::{pick, ranks};
use crate::store::{Stored, TableSchema};
use crate::{Error, Result, names, source};

/// How many rows are encoded in one task.
const TASK_ROWS: usize = 1 << 17;

impl Draft<'_> {
    /// Applies `changes` in order.
    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) -> Result<()> {
        self.is_commit = true;
        for (Change { table, action }, number) in changes.into_iter().zip(1..) {
            let index = names::find("table", &table, self.snapshot.tables.iter().map(|table| table.schema.name()))?;
            self.act(index, action).map_err(|error| error.within(format_args!("change {number}, to `{table}`")))?;
        }
        Ok(())
    }

    fn act(&mut self, table: usize, action: Action) -> Result<()> {
        let schema = self.table(table).schema.clone();
        match action {
            Action::Append(rows) => self.add_batches(table, &[read(rows, &schema)?], Clash::Refuse),
            Action::Upsert(_) if schema.key.is_empty() => {
                Err(Error::Query("an upsert needs the table to have a `key`".into()))
            }
            Action::Upsert(rows) => {
                self.add_batches(table, &[last_of_each_key(read(rows, &schema)?, &schema)?], Clash::Replace)
            }
            Action::Delete(filter) => self.matching(table, &filter).map(|rows| self.remove(table, rows)),
            Action::Purge(before) => match &schema.definition.time {
                Some(time) => self.act(table, Action::Delete(column(time).lt(before))),
                None => Err(Error::Query("a purge needs the table to have a `time` column".into())),
            },
            Action::Update(set, filter) => {
                let (assignments, rows) = (self.assignments(table, &set)?, self.matching(table, &filter)?);
                let tasks = rows.chunk_by(|a, b| a.0 == b.0).flat_map(|rows| rows.chunks(TASK_ROWS));
                let updated = self.budget.pool().map_each(tasks, |rows| self.updated(table, &assignments, rows))?;
                self.remove(table, rows);
                self.add_batches(table, &updated, Clash::Refuse)
            }
        }
    }

    fn add_batches(&mut self, table: usize, batches: &[RecordBatch], clash: Clash) -> Result<()> {
        let rows =
            self.load(table, |loader| loader.encode_all(batches, self.budget.pool(), |batch, _| Ok(batch.clone())))?;
        self.add(table, rows, clash, false)
    }

    /// The part and the place of each live row that passes `filter`.
    fn matching(&self, table: usize, filter: &Filter) -> Result<Vec<(u32, u32)>> {
        let (cube, (text, listed)) = (&self.core.plain_cubes[table], filter.to_sql());
        let conditions =
            Condition::bind_all(&text, cube, &self.core.language, &Params { named: None, listed: &listed })?;
        View::new(cube, &self.snapshot, self.budget).matching(&conditions)
    }

    /// For each column that rows arrive with, the expression that gives its new value.
    fn assignments(&self, table: usize, set: &[(String, String)]) -> Result<Vec<Scalar<Attribute>>> {
        let (cube, fields) = (&self.core.plain_cubes[table], self.table(table).schema.layout.schema.fields());
        let mut assigned = vec![None; fields.len()];
        for (name, text) in set {
            let column = names::find("column that can be set", name, fields.iter().map(|field| field.name().as_str()))?;
            let mut scope = RowScope::new(cube, Prefer::OnlyColumns, &Params::NONE);
            if assigned[column].replace(self.core.language.compile(expr::parse(text)?, &mut scope)?).is_some() {
                return Err(Error::Query(format!("`{name}` is set twice")));
            }
        }
        let kept = |column| cube.scalar(Attribute::Column { source: 0, column });
        assigned.into_iter().enumerate().map(|(column, scalar)| scalar.map_or_else(|| kept(column), Ok)).collect()
    }

    /// The rows that replace some rows of one part.
    fn updated(&self, table: usize, assignments: &[Scalar<Attribute>], rows: &[(u32, u32)]) -> Result<RecordBatch> {
        let (state, view) = (self.table(table), View::new(&self.core.plain_cubes[table], &self.snapshot, self.budget));
        let (segment, places) =
            (&state.parts[rows[0].0 as usize].segment, rows.iter().map(|row| row.1).collect::<Vec<_>>());
        let evaluate = |scalar: &Scalar<Attribute>| {
            scalar.evaluate(Stored::take_each(&view.fact_columns(segment, &scalar.inputs)?, &places)?, places.len())
        };
        let (arrays, wanted) =
            (assignments.iter().map(evaluate).collect::<Result<Vec<_>>>()?, &state.schema.layout.schema);
        let fields = wanted
            .fields()
            .iter()
            .zip(&arrays)
            .map(|(field, it)| Field::new(field.name(), it.data_type().clone(), true));
        source::conform(&RecordBatch::try_new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), arrays)?, wanted)
    }
}

/// New rows in the table's own types. One whose key has a null is refused by its number.
fn read(rows: NewRows, schema: &TableSchema) -> Result<RecordBatch> {
    let batch = match rows {
        NewRows::Arrow(batch) => source::conform(&batch, &schema.layout.schema)?,
        NewRows::Json(rows) => {
            source::from_json_rows(&rows.iter().map(|row| &**row).collect::<Vec<_>>(), &schema.layout.schema)?
        }
    };
    for (column, values) in batch.columns().iter().enumerate().filter(|(column, _)| schema.key.contains(column)) {
        if let Some(row) = values.nulls().and_then(|nulls| nulls.iter().position(|valid| !valid)) {
            let name = schema.columns.field(column).name();
            return Err(Error::Data(format!("row {}: the key column `{name}` is null", row + 1)));
        }
    }
    Ok(batch)
}

/// Drops each row whose key a later one has, as if the rows had been upserted one by one.
fn last_of_each_key(batch: RecordBatch, schema: &TableSchema) -> Result<RecordBatch> {
    if batch.num_rows() < 2 {
        return Ok(batch);
    }
    let columns = schema.with_computed(&batch)?;
    let keys = schema.key.iter().map(|&column| ranks(&columns[column])).collect::<Result<Vec<_>>>()?;
    let (numbers, count) = rank_tuples(&keys.iter().map(Vec::as_slice).collect::<Vec<_>>(), batch.num_rows());
    if count == batch.num_rows() {
        return Ok(batch);
    }
    let mut last = vec![0; count];
    numbers.into_iter().zip(0..).for_each(|(number, row)| last[number as usize] = row);
    last.sort_unstable();
    let columns = batch.columns().iter().map(|values| pick(values, last.clone())).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}
