//! Merges small segments into large ones, and drops removed rows, so that many commits read like one load.
//!
//! A merge changes no row and no version. Like a counter's carry, it joins parts of about one size, so each row is
//! rewritten a number of times that grows with the logarithm of the table.

use std::sync::Arc;

use ashlar_kernel::{Budget, Zone};

use super::Draft;
use crate::Result;
use crate::cube::View;
use crate::engine::Core;
use crate::store::{KeyFinder, Part, Segment, TableState, stretches, wait_for};

/// How eagerly to merge.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    /// Commits keep coming: wait for several parts of a size.
    Busy,
    /// They have paused: leave as few parts as can cheaply be had.
    Idle,
}

/// A part with fewer rows is a crumb. A commit merges crumbs itself, so they can't pile up behind a long merge.
const CRUMB_ROWS: usize = 2048;
/// So many parts of about one size are worth a merge.
const FAN_IN: usize = 8;
/// When idle, all parts up to this size become one. It takes a few dozen milliseconds.
const SMALL_ROWS: usize = 1 << 19;

/// Of the parts that `eligible` accepts, the smallest ones that are worth merging.
fn choose(
    table: &TableState,
    eligible: impl Fn(usize) -> bool,
    effort: Effort,
    segment_rows: usize,
) -> Option<Vec<Part>> {
    let mut parts: Vec<_> = table.parts.iter().filter(|part| eligible(part.segment.rows())).collect();
    parts.sort_by_key(|part| part.live_rows());
    let (mut start, mut rows) = (0, 0);
    for end in 0..=parts.len() {
        let next = parts.get(end).map(|part| part.live_rows());
        if next.is_none_or(|next| next > 2 * rows && (effort == Effort::Busy || next > SMALL_ROWS)) {
            let segments: Vec<_> = parts[start..end].iter().map(|part| &*part.segment).collect();
            let len = stretches(&segments, segment_rows).first().map_or(0, |stretch| stretch.len());
            if len >= if effort == Effort::Idle { 2 } else { FAN_IN } {
                return Some(parts[start..start + len].iter().copied().cloned().collect());
            }
            (start, rows) = (end, 0);
        }
        rows += next.unwrap_or(0);
    }
    parts.into_iter().find(|part| part.removed.count() > part.segment.rows() / 4).map(|part| vec![part.clone()])
}

impl Draft<'_> {
    pub(super) fn merge_crumbs(&mut self) -> Result<()> {
        for table in self.changed() {
            let parts =
                choose(self.table(table), |rows| rows < CRUMB_ROWS, Effort::Busy, self.core.tuning.segment_rows);
            if let Some(parts) = parts {
                self.replace(table, &parts, Segment::merge(&parts, self.budget)?.into())?;
            }
        }
        Ok(())
    }

    /// Puts `merged` in place of the parts that it was made from, less the rows removed from them since. If another
    /// merge has taken one of them, this one is dropped.
    pub(super) fn replace(&mut self, table: usize, parts: &[Part], mut merged: Part) -> Result<()> {
        let is = |a: &Part, b: &Part| Arc::ptr_eq(&a.segment, &b.segment);
        let mut removed_since = Vec::new();
        for old in parts {
            let Some(now) = self.table(table).parts.iter().find(|now| is(now, old)) else { return Ok(()) };
            let ids = old.segment.ids.gather(&now.removed.difference(&old.removed)).values;
            removed_since.extend(ids.into_iter().map(|id| Zone { min: id, max: id }));
        }
        for row in merged.rows_with_ids(removed_since, self.budget)? {
            Arc::make_mut(&mut merged.removed).insert(row as usize);
        }
        self.edit(table, |state| {
            state.parts.retain(|part| !parts.iter().any(|old| is(part, old)));
            state.parts.push(merged);
        });
        Ok(())
    }
}

impl Core {
    /// Makes one merge, outside the writers' lock, if any is worth making. Says whether it did.
    pub fn merge(&self, effort: Effort, budget: &Budget) -> Result<bool> {
        let mut draft = Draft::new(self, &self.head.snapshot(), budget);
        let eligible = |rows| effort == Effort::Idle || rows >= CRUMB_ROWS;
        let choice = (draft.snapshot.all().enumerate())
            .find_map(|(table, state)| Some((table, choose(state, eligible, effort, self.tuning.segment_rows)?)));
        let Some((table, parts)) = choice else { return Ok(false) };
        let _span =
            tracing::debug_span!("merge", table = draft.table(table).schema.name(), parts = parts.len()).entered();

        let merged = Part::from(draft.clustered(table, Segment::merge(&parts, budget)?)?);
        // Whatever commits and queries will ask of the new segment is built before they can see it.
        KeyFinder::new(&draft.table(table).schema, &[]).check_unique(&merged.segment)?;
        draft.edit(table, |state| state.parts = vec![merged.clone()]);
        let only_facts = draft
            .snapshot
            .catalog
            .cubes_of(table)
            .filter(|cube| cube.sources[1..].iter().all(|source| source.table != table));
        for cube in only_facts.filter(|_| effort == Effort::Idle || merged.live_rows() > SMALL_ROWS) {
            View::new(cube, &draft.snapshot, budget).prepare()?;
        }

        let staged = self.head.segment_files.as_ref().map(|files| files.stage(&merged.segment)).transpose()?;

        let mut writer = wait_for(&self.head.writer, budget)?;
        let mut draft = Draft::new(self, &self.head.snapshot(), budget);
        draft.replace(table, &parts, merged)?;
        self.publish(&mut writer, draft.snapshot, staged)?;
        Ok(true)
    }
}
