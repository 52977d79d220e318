//! Puts the rows of the state folder into a draft, under a model that may have changed since they were saved.
//!
//! No value is ever lost: a model that would lose one is refused, and the draft with it. Only what a refresh can work
//! out again is dropped when its shape changes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::Field;
use ashlar_dsl::{ModelError, same_name};
use ashlar_kernel::{Column, PAGE_ROWS, Predicate};

use super::sync::surviving;
use super::{Clash, Draft};
use crate::store::folder::{ColumnShape, Shape, StoredTable};
use crate::store::{Part, Segment, Stored, TableSchema};
use crate::types::type_name;
use crate::{Error, Result};

impl Draft<'_> {
    /// Gives an empty table its stored rows. Only if its shape has changed are they read, checked and encoded again.
    pub fn restore(&mut self, table: usize, stored: StoredTable) -> Result<()> {
        let StoredTable { shape: before, next_id, files, parts } = stored;
        let schema = self.table(table).schema.clone();
        self.edit(table, |state| (state.parts, state.next_id, state.files) = (parts, next_id, files.clone()));
        let (shape, job) = (Shape::of(&schema), self.core.jobs.of_table(table));
        let is_calculated = job.is_some_and(|job| job.is_calculated());
        let was_calculated = job.map_or(Ok(false), |job| job.has_calculated_rows(&self.snapshot, self.budget))?;
        if is_calculated && !was_calculated && self.table(table).rows() > 0 {
            let cause = Error::Data("they were not calculated, and a refresh would replace them".into());
            return Err(misfit(&["calculated", schema.name()], cause));
        }
        // An analytic's first run takes every row, so it can't start with what a calculated table made of them.
        let is_taken_over = was_calculated && !is_calculated && self.table(table).rows() > 0;
        if shape == before && !is_taken_over {
            return Ok(());
        }
        self.is_commit = true;
        if is_calculated || is_taken_over || table >= self.snapshot.tables.len() {
            self.clear(table);
            return Ok(());
        }
        if schema.definition.source.is_some() {
            // Rows that the coming sync replaces need not fit. With other settings, every file reads differently.
            let is_read_alike = shape.reading == before.reading;
            let kept = if is_read_alike { surviving(&schema.definition, &files)? } else { Vec::new() };
            self.remove_files_but(table, kept.iter())?;
            self.edit(table, |state| state.files = Arc::new(kept));
        }
        let (parts, name) = (self.table(table).parts.clone(), schema.name());
        self.edit(table, |state| state.parts.clear());
        let section = if job.is_some() { "recurring" } else { "tables" };
        for part in parts {
            let segment = self.refitted(&part, &before, &schema).map_err(|it| misfit(&[section, name], it))?;
            self.clashes(table, &schema, &segment, Clash::Refuse).map_err(|it| misfit(&[section, name, "key"], it))?;
            self.edit(table, |state| state.parts.push(segment.into()));
        }
        Ok(())
    }

    /// Checks every cube, since the rows were saved under other ones.
    pub fn check_restored(&mut self) -> Result<()> {
        let cubes = &self.snapshot.catalog.clone().cubes;
        cubes.iter().try_for_each(|cube| self.check_cube(cube).map_err(|it| misfit(&["cubes", cube.name()], it)))
    }

    /// The live rows of a part, with their ids and in their order, in the columns of `schema`.
    fn refitted(&self, part: &Part, before: &Shape, schema: &TableSchema) -> Result<Segment> {
        let live = part.select(Predicate::ALWAYS, self.budget)?;
        let pieces = self.budget.pool().map_each(live.chunks(PAGE_ROWS), |rows| {
            let batch = rearranged(&before.columns, Stored::take_each(&part.segment.columns, rows)?, schema)?;
            let columns = schema.with_computed(&batch).map_err(|error| schema.blame_by_values(error, &batch))?;
            let columns = columns.iter().map(|it| Stored::encode(it)).collect::<Result<_>>()?;
            Result::<_>::Ok(Segment::with_ids(columns, Column::encode(part.segment.ids.gather(rows))))
        })?;
        Segment::concat(&pieces.iter().collect::<Vec<_>>(), None, self.budget)
    }
}

/// The values of the stored `columns`, as rows arrive at `schema`. A new column is null.
fn rearranged(columns: &[ColumnShape], values: Vec<ArrayRef>, schema: &TableSchema) -> Result<RecordBatch> {
    let (fields, rows) = (schema.given.fields(), values[0].len());
    let mut arrays: Vec<_> = fields.iter().map(|field| new_null_array(field.data_type(), rows)).collect();
    for (column, values) in columns.iter().zip(values).filter(|(_, values)| values.null_count() < rows) {
        match fields.iter().position(|field| same_name(field.name(), &column.name)) {
            Some(place) => arrays[place] = converted(values, &fields[place])?,
            None if column.expression.is_some() => {}
            None => return Err(Error::Data(format!("they have values in `{}`, which it drops", column.name))),
        }
    }
    Ok(RecordBatch::try_new(schema.given.clone(), arrays)?)
}

/// Numbers change their type if each stays the same number. Nothing else does.
fn converted(values: ArrayRef, to: &Field) -> Result<ArrayRef> {
    let (from, wanted) = (values.data_type(), to.data_type());
    if from == wanted {
        return Ok(values);
    }
    let candidate = (from.is_numeric() && wanted.is_numeric()).then(|| cast(&values, wanted).ok()).flatten();
    candidate.filter(|it| cast(it, from).is_ok_and(|back| *back == *values)).ok_or_else(|| {
        let (name, from, wanted) = (to.name(), type_name(from), type_name(wanted));
        Error::Data(format!("`{name}` is stored as {from}, and its values can't become {wanted}"))
    })
}

/// Blames a fault in stored rows on the part of the model that `keys` lead to.
fn misfit(keys: &[&str], error: Error) -> Error {
    match error {
        Error::Data(cause) | Error::Query(cause) | Error::Overflow(cause) => {
            let advice = "change the model back, or use a new folder";
            ModelError::new(keys, format!("the model doesn't fit the state folder's rows: {cause}; {advice}")).into()
        }
        other => other,
    }
}
