//! What has happened to one source since a calculated table last read it.
//!
//! How many of the rows that it read are gone follows from counts alone. The log only says which they were.

use std::sync::Arc;

use ashlar_dsl::Incremental;
use ashlar_kernel::Zone;

use super::analysis::Tables;
use crate::Result;
use crate::derived::{Cursor, Extent, Place, Work};
use crate::store::{Segment, Snapshot, Stored, TableState, Tuples};

pub(super) struct News {
    pub table: usize,
    /// The rows that are new to the reader.
    pub added: Arc<TableState>,
    pub late_rows: u64,
    /// How many of the rows that it has read are left.
    pub kept_rows: u64,
    pub is_changed: bool,
    pub is_modified: bool,
    pub is_purged: bool,
    /// The log's entries for the rows to take out of the result, unless only a rebuild can do that.
    removed: Option<Vec<(u32, u32)>>,
    now: Place,
}

/// The rows of one source that were added, or those that were removed.
pub(super) struct Side {
    pub table: usize,
    pub rows: Arc<TableState>,
}

impl News {
    pub fn of(table: usize, cursor: &Cursor, incremental: Incremental, work: &Work) -> Result<Self> {
        let (source, budget) = (work.table(table), work.budget);
        let log = work.core.jobs.log_of(table).expect("the sources of calculated tables have logs");
        let (seen, log_seen) = (cursor.place_in(source).unwrap_or_default(), work.table(log.table).next_id);
        let latest = source.schema.time.map(|time| source.greatest(time, budget)).transpose()?.flatten();
        let mut now = Place { extent: Extent::of(source), latest, log_seen, log_needed: log_seen };

        let mut added = match seen.extent.next_id {
            0 => source.clone(),
            next_id => work.only(source, &source.select(budget, |segment| Ok(segment.ids_from(next_id)))?)?,
        };
        let kept_rows = source.rows() - added.rows();
        let entries = |first, only_purged| log.entries(&work.snapshot, first, &seen, only_purged, budget);
        let (logged, purged) = (entries(seen.log_seen, false)?, entries(seen.log_seen, true)?.len() as u64);
        let is_logged = kept_rows + logged.len() as u64 == seen.extent.rows;
        let (mut is_modified, is_purged) = (kept_rows + purged < seen.extent.rows, purged > 0);
        let mut removed = is_logged.then_some(logged);

        if incremental == Incremental::IfSupported && is_logged {
            // The result may hold rows as they were long ago, so the log can't say what a purge takes out of it.
            (is_modified, removed) = (false, (!is_purged).then(Vec::new));
            if !source.schema.key.is_empty() {
                now.log_needed = seen.log_needed;
                let read = if added.rows() > 0 { entries(seen.log_needed, false)? } else { Vec::new() };
                match logged_rows(table, &read, work)? {
                    Some(read) => added = without_keys_of(added, &read, work)?,
                    None => removed = None,
                }
            }
        }
        let late_rows = match source.schema.time.zip(seen.latest) {
            Some((time, latest)) => {
                let earlier = latest.checked_sub(1).map_or(Zone::EMPTY, |max| Zone { min: i64::MIN, max });
                added.select(budget, |segment| Ok(segment.columns[time].within(earlier, false)))?.len() as u64
            }
            None => 0,
        };
        let is_changed = cursor.place_in(source).is_some() && now.extent != seen.extent;
        Ok(Self { table, added, late_rows, kept_rows, is_changed, is_modified, is_purged, removed, now })
    }

    /// The rows to take out of the result, unless only a rebuild can do that.
    pub fn removed(&self, work: &Work) -> Result<Option<Arc<TableState>>> {
        self.removed.as_ref().map_or(Ok(None), |entries| logged_rows(self.table, entries, work))
    }

    /// Where the reader stands after this run.
    pub fn place(&self, is_rebuilt: bool) -> Place {
        Place { log_needed: if is_rebuilt { self.now.log_seen } else { self.now.log_needed }, ..self.now }
    }
}

impl Side {
    /// The snapshot in which each source has only these rows.
    pub fn snapshot(sides: &[Self], work: &Work) -> Arc<Snapshot> {
        work.with(sides.iter().map(|side| (side.table, &side.rows)))
    }

    pub fn rows_among(sides: &[Self], tables: &Tables) -> u64 {
        sides.iter().filter(|side| tables.contains(&side.table)).map(|side| side.rows.rows()).sum()
    }
}

/// A state of `table` with the rows of some entries of its log, if their columns can be worked out.
fn logged_rows(table: usize, entries: &[(u32, u32)], work: &Work) -> Result<Option<Arc<TableState>>> {
    let schema = &work.table(table).schema;
    let log = work.table(work.core.jobs.log_of(table).expect("there are entries of it").table);
    let parts = work.budget.pool().map_each(entries.chunks(crate::source::BATCH_ROWS), |entries| {
        work.budget.check()?;
        let columns = schema.with_computed(&log.batch(&schema.given, entries)?)?;
        let segment = Segment::new(columns.iter().map(|it| Stored::encode(it)).collect::<Result<_>>()?, 0);
        work.hold(segment.bytes())?;
        Result::<_>::Ok(segment.into())
    });
    match parts {
        // A column that was added to the model since need not work on rows that were gone by then.
        Err(_) if work.budget.check().is_ok() => Ok(None),
        parts => Ok(Some(Arc::new(TableState { parts: parts?, ..TableState::empty(schema.clone()) }))),
    }
}

fn without_keys_of(rows: Arc<TableState>, others: &TableState, work: &Work) -> Result<Arc<TableState>> {
    if others.parts.is_empty() {
        return Ok(rows);
    }
    let keys = |table: &TableState| {
        let all = work.all_rows(table)?;
        let columns = table.schema.key.iter().map(|&column| table.take(column, &all)).collect::<Result<Vec<_>>>()?;
        Result::<_>::Ok((Tuples::of(&columns, all.len())?, all))
    };
    let ((own, all), (theirs, _)) = (keys(&rows)?, keys(others)?);
    let unread = all.into_iter().zip(own.paired_with(&theirs)).filter_map(|(row, is_read)| (!is_read).then_some(row));
    work.only(&rows, &unread.collect::<Vec<_>>())
}
