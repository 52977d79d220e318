//! Applies the changes of a commit to a draft, as rows added and rows removed.

use std::ops::Range;

use arrow::array::RecordBatch;
use ashlar_dsl::{Filter, column};
use ashlar_kernel::rank_tuples;

use super::change::{Action, NewRows};
use super::{Change, Clash, Draft, Removal};
use crate::cube::{Attribute, Prefer, RowScope, View};
use crate::expr::{self, Params, Scalar};
use crate::plan::bind_filter;
use crate::store::ranks;
use crate::store::values::pick;
use crate::store::{Stored, TableSchema, naming_bad_row};
use crate::{Error, Result, batch, names, source};

impl Draft<'_> {
    /// Applies `changes` in order.
    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) -> Result<()> {
        self.is_commit = true;
        for (Change { table, action, params }, number) in changes.into_iter().zip(1..) {
            let index = match action {
                Action::Rules(_) => self.snapshot.catalog.rules.find(&table)?,
                _ => names::find("table", &table, self.snapshot.tables.iter().map(|table| table.schema.name()))?,
            };
            let params = Params { named: params.as_deref(), listed: &[] };
            self.act(index, action, &params)
                .map_err(|error| error.within(format_args!("change {number}, to `{table}`")))?;
        }
        Ok(())
    }

    fn act(&mut self, table: usize, action: Action, params: &Params) -> Result<()> {
        if let Some(job) = self.core.jobs.of_table(table) {
            let refusal = match action {
                Action::Rules(_) => None,
                _ if job.is_calculated() => Some("a calculated table changes only by a refresh"),
                Action::Delete(_) => None,
                _ => Some("a commit may only delete from the output of an analytic"),
            };
            refusal.map_or(Ok(()), |refusal| Err(Error::Query(refusal.into())))?;
        }
        let schema = || self.table(table).schema.clone();
        match action {
            Action::Append(rows) => self.insert(table, read(rows, &schema())?, Clash::Refuse),
            Action::Upsert(_) if schema().key.is_empty() => {
                Err(Error::Query("an upsert needs the table to have a `key`".into()))
            }
            Action::Upsert(rows) => self.insert(table, read(rows, &schema())?, Clash::Replace),
            Action::Delete(filter) => self.remove(table, &self.matching(table, &filter, params)?, Removal::Change),
            Action::Purge(before) => match &schema().definition.time {
                Some(time) => {
                    self.remove(table, &self.matching(table, &column(time).lt(before), params)?, Removal::Purge)
                }
                None => Err(Error::Query("a purge needs the table to have a `time` column".into())),
            },
            Action::Rules(csv) => {
                let stale =
                    self.rebind(self.snapshot.catalog.rules.with_committed(table, csv, self.budget.pool())?)?;
                self.recompute(stale)
            }
            Action::Update(set, filter) => {
                self.update(table, &self.assignments(table, &set, params)?, &self.matching(table, &filter, params)?)
            }
        }
    }

    /// Adds rows that were given. A bad one goes by its number.
    fn insert(&mut self, table: usize, batch: RecordBatch, clash: Clash) -> Result<()> {
        let schema = self.table(table).schema.clone();
        let kept = if clash == Clash::Replace { last_of_each_key(batch.clone(), &schema) } else { Ok(batch.clone()) };
        let added = kept.and_then(|kept| self.add_batches(table, &[kept], clash));
        added.map_err(|error| schema.blame(error, [batch], |row, _| source::row_number(row)))
    }

    /// Replaces stored rows. A bad one goes by the key that it had.
    fn update(&mut self, table: usize, assignments: &[Scalar<Attribute>], rows: &[(u32, u32)]) -> Result<()> {
        let before = self.snapshot.tables[table].clone();
        let tasks = rows.chunk_by(|a, b| a.0 == b.0).flat_map(|rows| rows.chunks(source::BATCH_ROWS));
        let updated = self.budget.pool().map_each(tasks, |rows| self.updated(table, assignments, rows))?;
        self.remove(table, rows, Removal::Change)?;
        let name = |(part, row): (u32, u32)| before.schema.name_stored_row(&before.parts[part as usize].segment, row);
        let added = self.add_batches(table, &updated, Clash::Refuse);
        added.map_err(|error| before.schema.blame(error, updated, |at, _| name(rows[at])))
    }

    fn add_batches(&mut self, table: usize, batches: &[RecordBatch], clash: Clash) -> Result<()> {
        let rows =
            self.load(table, |loader| loader.encode_all(batches, self.budget.pool(), |batch, _| Ok(batch.clone())))?;
        self.add(table, rows, clash, false)
    }

    /// The part and the place of each live row that passes `filter`.
    fn matching(&self, table: usize, filter: &Filter, params: &Params) -> Result<Vec<(u32, u32)>> {
        let cube = &self.snapshot.catalog.plain_cubes[table];
        let conditions = bind_filter(filter, cube, &self.snapshot.catalog.language, params.named)?;
        View::new(cube, &self.snapshot, self.budget).matching(&conditions)
    }

    /// For each column that rows arrive with, the expression that gives its new value.
    fn assignments(&self, table: usize, set: &[(String, String)], params: &Params) -> Result<Vec<Scalar<Attribute>>> {
        let (cube, fields) =
            (&self.snapshot.catalog.plain_cubes[table], self.table(table).schema.layout.schema.fields());
        let mut assigned = vec![None; fields.len()];
        for (name, text) in set {
            let column = names::find("column that can be set", name, fields.iter().map(|field| field.name().as_str()))?;
            let mut scope = RowScope::new(cube, Prefer::OnlyColumns, params);
            if assigned[column]
                .replace(self.snapshot.catalog.language.compile(expr::parse(text)?, &mut scope)?)
                .is_some()
            {
                return Err(Error::Query(format!("`{name}` is set twice")));
            }
        }
        let kept = |column| cube.scalar(Attribute::Column { source: 0, column });
        assigned.into_iter().enumerate().map(|(column, scalar)| scalar.map_or_else(|| kept(column), Ok)).collect()
    }

    /// The rows that replace some rows of one part.
    fn updated(&self, table: usize, assignments: &[Scalar<Attribute>], rows: &[(u32, u32)]) -> Result<RecordBatch> {
        let (state, view) =
            (self.table(table), View::new(&self.snapshot.catalog.plain_cubes[table], &self.snapshot, self.budget));
        let (segment, places) =
            (&state.parts[rows[0].0 as usize].segment, rows.iter().map(|row| row.1).collect::<Vec<_>>());
        let name = |at: usize| state.schema.name_stored_row(segment, places[at]);
        let evaluate = |scalar: &Scalar<Attribute>| {
            let columns = view.fact_columns(segment, &scalar.inputs)?;
            let attempt =
                |some: Range<usize>| scalar.evaluate(Stored::take_each(&columns, &places[some.clone()])?, some.len());
            naming_bad_row(places.len(), attempt, name)
        };
        let (arrays, wanted) =
            (assignments.iter().map(evaluate).collect::<Result<Vec<_>>>()?, &state.schema.layout.schema);
        let updated = batch::named(wanted.fields().iter().map(|field| field.name()), &arrays, places.len())?;
        source::conform(&updated, wanted, &name)
    }
}

/// New rows in the table's own types.
fn read(rows: NewRows, schema: &TableSchema) -> Result<RecordBatch> {
    match rows {
        NewRows::Arrow(batch) => source::conform(&batch, &schema.layout.schema, &source::row_number),
        NewRows::Json(rows) => {
            source::from_json_rows(&rows.iter().map(|row| &**row).collect::<Vec<_>>(), &schema.layout.schema)
        }
    }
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
