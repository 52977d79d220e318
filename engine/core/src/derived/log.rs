//! The log of a table's removed rows: an internal table with a copy of each one that a calculated table may have read.
//!
//! Merges therefore drop removed rows without regard for cursors. The log is only ever a shortcut: a refresh counts
//! the rows that are gone for itself, and rebuilds its table if the log lacks any.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use arrow::datatypes::DataType;
use ashlar_kernel::{Budget, Predicate, Zone};

use super::{Jobs, Place};
use crate::Result;
use crate::commit::{Draft, Removal, Replaced};
use crate::source::BATCH_ROWS;
use crate::store::{Snapshot, TableSchema, TableState};

pub(crate) struct Log {
    pub source: usize,
    pub table: usize,
    /// No run, ended or under way, has read a row with this id or a later one. It changes only between commits.
    read_to: AtomicU64,
}

/// The log has the source's given columns, and then these. Computed ones are left out, since rules may change them.
const OWN_COLUMNS: [(&str, DataType); 2] = [("#id", DataType::Int64), ("#purged", DataType::Boolean)];

impl Log {
    pub(super) fn new(source: usize, table: usize) -> Self {
        Self { source, table, read_to: 0.into() }
    }

    pub(super) fn columns(source: &TableSchema) -> impl Iterator<Item = (&str, DataType)> {
        let given = source.given.fields().iter().map(|field| (field.name().as_str(), field.data_type().clone()));
        given.chain(OWN_COLUMNS)
    }

    /// Says that a run reads the rows before `next_id`.
    pub(super) fn watch(&self, next_id: u64) {
        self.read_to.fetch_max(next_id, Relaxed);
    }

    /// Copies those of `rows` that have been read, before the draft removes them.
    pub fn note(&self, draft: &mut Draft, rows: &[(u32, u32)], removal: Removal) -> Result<()> {
        let (source, read_to) = (draft.snapshot.table(self.source), self.read_to.load(Relaxed));
        let rows: Vec<_> = rows.iter().copied().filter(|&row| source.id_of(row) < read_to).collect();
        let (mut entries, schema) = (Vec::new(), &draft.snapshot.table(self.table).schema.columns);
        for rows in rows.chunks(BATCH_ROWS) {
            let mut columns = source.batch(&source.schema.given, rows)?.columns().to_vec();
            let ids = Int64Array::from_iter_values(rows.iter().map(|&row| source.id_of(row) as i64));
            let purged = BooleanArray::from(vec![removal == Removal::Purge; rows.len()]);
            columns.extend([Arc::new(ids) as ArrayRef, Arc::new(purged)]);
            entries.extend(draft.encode(self.table, &[RecordBatch::try_new(schema.clone(), columns)?])?);
        }
        draft.write(self.table, Replaced::Nothing, entries)
    }

    /// The entries from the id `first` on, of rows that were there at `place`. With `only_purged`, just those.
    pub fn entries(
        &self,
        snapshot: &Snapshot,
        first: u64,
        place: &Place,
        only_purged: bool,
        budget: &Budget,
    ) -> Result<Vec<(u32, u32)>> {
        snapshot.table(self.table).select(budget, |segment| {
            let [.., id, is_purged] = &segment.columns[..] else { unreachable!("a log has its own columns") };
            Ok(Predicate::All(vec![
                segment.ids_from(first),
                id.within(Zone::from(0..place.extent.next_id as usize), false),
                is_purged.within(Zone::from(usize::from(only_purged)..2), false),
            ]))
        })
    }
}

impl Jobs {
    pub fn log_of(&self, source: usize) -> Option<&Log> {
        self.logs.iter().find(|log| log.source == source)
    }

    /// Goes on from the cursors of a state folder.
    pub fn resume(&self, snapshot: &Snapshot, budget: &Budget) -> Result<()> {
        for log in &self.logs {
            self.places(log, snapshot, budget)?.iter().for_each(|place| log.watch(place.extent.next_id));
        }
        Ok(())
    }

    /// Drops the entries that no cursor needs.
    pub(super) fn trim(&self, log: &Log, draft: &mut Draft, budget: &Budget) -> Result<()> {
        let entries: &TableState = draft.snapshot.table(log.table);
        if entries.parts.is_empty() {
            return Ok(());
        }
        let needed = self.places(log, &draft.snapshot, budget)?.iter().map(|place| place.log_needed).min();
        let unneeded = Zone::from(0..needed.unwrap_or(entries.next_id) as usize);
        draft.write(log.table, Replaced::Ids(vec![unneeded]), Vec::new())
    }

    /// Where the calculated tables stand in the source of `log`.
    fn places(&self, log: &Log, snapshot: &Snapshot, budget: &Budget) -> Result<Vec<Place>> {
        let readers = self.all.iter().filter(|job| job.is_calculated() && job.sources.contains(&log.source));
        let place = |job: &super::Job| Ok(job.cursor(snapshot, budget)?.place_in(snapshot.table(log.source)));
        readers.map(place).filter_map(Result::transpose).collect()
    }
}
