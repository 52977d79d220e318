//! Puts new rules in force: binds the model again, and works out again the stored columns that call them.
//!
//! Levels and rollups need nothing here. They are cached under the rules that they read, and the check that ends the
//! commit codes each level that could fail.

use std::sync::Arc;

use hashbrown::HashSet;

use super::{Clash, Draft};
use crate::Result;
use crate::catalog::Catalog;
use crate::rules::Book;
use crate::store::{Part, Segment, TableSchema, is_about_rows};

/// A table whose computed columns have new rules, with the schema and the parts that it had before them.
pub(super) struct Stale {
    table: usize,
    schema: Arc<TableSchema>,
    parts: Vec<Part>,
}

impl Draft<'_> {
    /// Binds the model under `book`. Rows that arrive from now on follow it; the stored ones wait for [`Self::refresh`].
    pub(super) fn rebind(&mut self, book: Book) -> Result<Vec<Stale>> {
        let (old, language, mut stale) = (self.snapshot.catalog.clone(), book.language(), Vec::new());
        self.is_commit |= !book.changed_since(&old.rules).is_empty();
        for table in 0..self.snapshot.tables.len() {
            let schema = self.table(table).schema.clone();
            if let Some(new) = schema.rebound(&book.decisions, &language)? {
                stale.push(Stale { table, schema, parts: self.table(table).parts.clone() });
                self.edit(table, |state| state.schema = Arc::new(new));
            }
        }
        let schemas = self.snapshot.schemas();
        let cubes = old.cubes.iter().map(|cube| cube.definition.clone()).collect();
        self.snapshot.catalog = Arc::new(Catalog::bind(book, language, &schemas, cubes)?);
        self.has_new_rules = true;
        Ok(stale)
    }

    /// Gives those of the `stale` parts that are still there their new computed columns. Rows keep their ids.
    pub(super) fn recompute(&mut self, stale: Vec<Stale>) -> Result<()> {
        for Stale { table, schema: before, parts } in stale {
            let old: HashSet<_> = parts.iter().map(|part| Arc::as_ptr(&part.segment)).collect();
            let (schema, mut parts) = (self.table(table).schema.clone(), self.table(table).parts.clone());
            let columns = schema.changed_columns(&before);
            for part in parts.iter_mut().filter(|part| old.contains(&Arc::as_ptr(&part.segment))) {
                *part = self.recomputed(part, &schema, &columns)?;
                self.changed[table] = true;
            }
            if !schema.key.iter().any(|column| columns.contains(column)) {
                self.edit(table, |state| state.parts = parts);
                continue;
            }
            self.edit(table, |state| state.parts.clear());
            for part in parts {
                let segment = Segment::merge(&[part], self.budget)?;
                self.clashes(table, &schema, &segment, Clash::Refuse)?;
                self.edit(table, |state| state.parts.push(segment.into()));
            }
        }
        Ok(())
    }

    /// A removed row has no say, so where one may be the cause of a failure, they are dropped and it is tried again.
    fn recomputed(&self, part: &Part, schema: &TableSchema, columns: &[usize]) -> Result<Part> {
        match schema.recomputed(&part.segment, columns, self.budget) {
            Err(error) if is_about_rows(&error) && part.removed.count() > 0 => {
                self.recomputed(&Segment::merge(std::slice::from_ref(part), self.budget)?.into(), schema, columns)
            }
            segment => Ok(Part { segment: Arc::new(segment?), removed: part.removed.clone() }),
        }
    }
}
