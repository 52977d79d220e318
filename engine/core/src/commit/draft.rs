//! The next snapshot in the making, and the two things that can happen to a table: rows are added, and removed.

use std::sync::Arc;

use arrow::array::Array;
use ashlar_kernel::{Budget, PAGE_ROWS};

use crate::cube::{CubeModel, View};
use crate::engine::Core;
use crate::store::{Encoded, KeyFinder, Loader, Segment, Snapshot, TableSchema, TableState, is_about_rows};
use crate::{Error, Result, Timestamp};

pub(crate) struct Draft<'a> {
    pub(super) core: &'a Core,
    pub(super) budget: &'a Budget,
    pub snapshot: Snapshot,
    /// For each table, whether its rows have changed.
    pub(super) changed: Vec<bool>,
    pub(super) has_new_rules: bool,
    /// Whether publishing it makes a new version.
    pub is_commit: bool,
    /// Whether it is to be published, as a `what_if` is not.
    pub(super) is_real: bool,
    pub(super) progress: Report<'a>,
    /// The time that its new rows are stamped with.
    stamp: Timestamp,
}

/// Is told a table's name, the step that it is at, and its rows so far.
pub(crate) type Report<'a> = &'a (dyn Fn(&str, &'static str, u64) + Sync);
pub(crate) const SILENT: Report = &|_, _, _| {};

/// What happens when a new row has the key of a stored one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Clash {
    Refuse,
    Replace,
    /// A row from a commit is replaced, and one from a source file is a fault in the files.
    ReplaceCommitted,
}

/// Why a row goes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Removal {
    /// It is replaced or deleted.
    Change,
    Purge,
}

impl<'a> Draft<'a> {
    pub fn new(core: &'a Core, base: &Snapshot, budget: &'a Budget) -> Self {
        Self {
            core,
            budget,
            snapshot: base.clone(),
            changed: vec![false; base.all().count()],
            has_new_rules: false,
            is_commit: false,
            is_real: false,
            progress: SILENT,
            stamp: [base.least_stamp, core.jobs.closing()].into_iter().flatten().fold(core.clock.now(), Ord::max),
        }
    }

    pub(super) fn table(&self, table: usize) -> &TableState {
        self.snapshot.table(table)
    }

    /// Replaces a table's state by an edited copy.
    pub(super) fn edit(&mut self, table: usize, edit: impl FnOnce(&mut TableState)) {
        let mut state = self.table(table).fork();
        edit(&mut state);
        let Snapshot { tables, internal, .. } = &mut self.snapshot;
        *tables.iter_mut().chain(internal).nth(table).expect("it was just read") = Arc::new(state);
    }

    /// The tables' places, with those that are some cube's facts last, since sorting them reads the others.
    pub fn in_load_order(&self) -> Vec<usize> {
        let mut tables: Vec<_> = (0..self.snapshot.tables.len()).collect();
        tables.sort_by_key(|&table| self.snapshot.catalog.cubes_of(table).next().is_some());
        tables
    }

    /// Encodes rows for a table, with the loader that `read` is given.
    pub fn load<T>(&self, table: usize, read: impl FnOnce(&Loader) -> Result<T>) -> Result<T> {
        let schema = &self.table(table).schema;
        let progress = |rows| (self.progress)(schema.name(), "reading", rows);
        let (segment_rows, stamp) = (self.core.tuning.segment_rows, self.stamp);
        read(&Loader { schema, progress: &progress, segment_rows, stamp, rows_read: 0.into() })
    }

    /// Adds rows, which get the next ids in order. Sorting a few is left to merging, unless `sort_all`.
    pub fn add(&mut self, table: usize, rows: Vec<Encoded>, clash: Clash, sort_all: bool) -> Result<()> {
        let schema = self.table(table).schema.clone();
        for mut segment in
            Segment::assemble(rows, self.table(table).next_id, self.core.tuning.segment_rows, self.budget)?
        {
            if sort_all || segment.rows() >= PAGE_ROWS {
                (self.progress)(schema.name(), "sorting", self.table(table).rows() + segment.rows() as u64);
                segment = self.clustered(table, segment)?;
            }
            let replaced = self.clashes(table, &schema, &segment, clash)?;
            self.remove(table, &replaced, Removal::Change)?;
            self.edit(table, |state| {
                state.next_id += segment.rows() as u64;
                state.parts.push(segment.into());
            });
            self.changed[table] = true;
            if schema.definition.stamp.is_some() {
                self.snapshot.least_stamp = Some(self.stamp);
            }
        }
        Ok(())
    }

    /// Removes rows, each given by its part and its place there.
    pub(super) fn remove(&mut self, table: usize, rows: &[(u32, u32)], removal: Removal) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        if let Some(log) = self.core.jobs.log_of(table).filter(|_| self.is_real) {
            log.note(self, rows, removal)?;
        }
        self.edit(table, |state| {
            for rows in rows.chunk_by(|a, b| a.0 == b.0) {
                let removed = Arc::make_mut(&mut state.parts[rows[0].0 as usize].removed);
                rows.iter().for_each(|&(_, row)| removed.insert(row as usize));
            }
            state.parts.retain(|part| part.live_rows() > 0);
        });
        self.changed[table] = true;
        Ok(())
    }

    /// Removes every row, and logs none.
    pub(super) fn clear(&mut self, table: usize) {
        if !self.table(table).parts.is_empty() {
            self.edit(table, |state| state.parts.clear());
            self.changed[table] = true;
        }
    }

    /// A segment in the order of the first cube whose facts it holds.
    pub(super) fn clustered(&self, table: usize, segment: Segment) -> Result<Segment> {
        let Some(cube) = self.snapshot.catalog.cubes_of(table).next() else { return Ok(segment) };
        let (columns, ids) = (segment.columns.clone(), segment.ids.clone());
        match View::new(cube, &self.snapshot, self.budget).clustered(segment) {
            // The order is only a hint, and a later change may remove the bad row. If none does, `check` finds it.
            Err(error) if is_about_rows(&error) => Ok(Segment::with_ids(columns, Arc::into_inner(ids).ok_or(error)?)),
            other => other,
        }
    }

    /// Checks a new segment's keys, and finds the stored rows that it replaces.
    pub(super) fn clashes(
        &self,
        table: usize,
        schema: &TableSchema,
        segment: &Segment,
        clash: Clash,
    ) -> Result<Vec<(u32, u32)>> {
        let state = self.table(table);
        let (finder, mut replaced) = (KeyFinder::new(schema, &state.parts), Vec::new());
        finder.check_unique(segment).map_err(|error| null_key(&finder, schema, segment).unwrap_or(error))?;
        for first in
            (0..segment.rows() as u32).step_by(PAGE_ROWS).filter(|_| !schema.key.is_empty() && !state.parts.is_empty())
        {
            self.budget.check()?;
            let rows: Vec<u32> = (first..segment.rows() as u32).take(PAGE_ROWS).collect();
            for (&row, found) in rows.iter().zip(finder.find(&finder.keys_of(segment, &rows)?)?) {
                match (found, clash) {
                    (None, _) => {}
                    (Some(old), Clash::Replace) => replaced.push(old),
                    (Some(old), Clash::ReplaceCommitted) if !state.is_from_a_file(old) => replaced.push(old),
                    (Some(_), _) => return Err(finder.bad_key(segment, row)),
                }
            }
        }
        Ok(replaced)
    }

    /// Checks that every cube can still be built: its required joins match, and its levels can be evaluated.
    pub fn check(&mut self) -> Result<()> {
        for cube in &self.snapshot.catalog.clone().cubes {
            if self.has_new_rules || cube.sources.iter().any(|source| self.changed[source.table]) {
                self.check_cube(cube)?;
            }
        }
        Ok(())
    }

    /// Levels are evaluated on whole segments, so where one fails, the removed rows are dropped and it is tried again.
    pub(super) fn check_cube(&mut self, cube: &CubeModel) -> Result<()> {
        while let Some((table, part)) = View::new(cube, &self.snapshot, self.budget).check()? {
            let parts = [part];
            self.replace(table, &parts, Segment::merge(&parts, self.budget)?.into())?;
        }
        Ok(())
    }

    pub(super) fn changed(&self) -> impl Iterator<Item = usize> + use<> {
        self.changed.clone().into_iter().enumerate().filter_map(|(table, changed)| changed.then_some(table))
    }

    /// The names of those that aren't internal.
    pub fn changed_tables(&self) -> Vec<String> {
        self.changed().filter_map(|table| self.snapshot.tables.get(table)).map(|it| it.schema.name().into()).collect()
    }
}

/// The error for a row of `segment` whose key has a null, if there is one.
fn null_key(finder: &KeyFinder, schema: &TableSchema, segment: &Segment) -> Option<Error> {
    let keys = finder.keys_of(segment, &(0..segment.rows() as u32).collect::<Vec<_>>()).ok()?;
    let row = keys.iter().find_map(|values| values.nulls()?.iter().position(|valid| !valid))? as u32;
    Some(finder.bad_key(segment, row).within(schema.name_stored_row(segment, row)))
}
