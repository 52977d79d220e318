//! Segments: immutable runs of a table's rows, encoded column by column.

use std::sync::{Arc, OnceLock};

use ashlar_kernel::{Budget, Column, Key, Lane, Predicate, Removed, ValueSet, Zone};

use super::keys::KeyIndex;
use super::{Cache, Encoded, Stored};
use crate::Result;

pub(crate) struct Segment {
    pub columns: Vec<Stored>,
    /// Each row's id, which it keeps through sorting and merging. Rows get them in order of arrival.
    pub ids: Arc<Column>,
    pub cache: Cache,
    pub(super) key_index: OnceLock<KeyIndex>,
}

/// A segment as one state of a table sees it.
#[derive(Clone)]
pub(crate) struct Part {
    pub segment: Arc<Segment>,
    pub removed: Arc<Removed>,
}

impl Segment {
    /// A segment of `columns`, of which there is at least one, with ids from `first_id` on.
    pub fn new(columns: Vec<Stored>, first_id: u64) -> Self {
        let ids = (first_id as i64..).take(columns[0].integers.rows());
        Self::with_ids(columns, Column::encode(Lane { values: ids.collect(), valid: Vec::new() }))
    }

    pub fn with_ids(columns: Vec<Stored>, ids: Column) -> Self {
        Self { columns, ids: Arc::new(ids), cache: Cache::default(), key_index: OnceLock::new() }
    }

    /// The same rows, with other `columns`.
    pub fn with_columns(&self, columns: Vec<Stored>) -> Self {
        Self { columns, ids: self.ids.clone(), cache: Cache::default(), key_index: OnceLock::new() }
    }

    /// Joins encoded batches into segments of at most `max_rows`, whose rows have ids from `first_id` on.
    pub fn assemble(batches: Vec<Encoded>, first_id: u64, max_rows: usize, budget: &Budget) -> Result<Vec<Self>> {
        let numbered = batches.into_iter().flatten().scan(first_id, |next_id, columns| {
            let id = *next_id;
            *next_id += columns[0].integers.rows() as u64;
            Some((columns, id))
        });
        let mut pieces = budget.pool().map_each(numbered, |(columns, id)| Result::<_>::Ok(Self::new(columns, id)))?;
        let lengths: Vec<_> =
            stretches(&pieces.iter().collect::<Vec<_>>(), max_rows).iter().map(|it| it.len()).collect();
        let join = |len: usize| match len {
            1 => Ok(pieces.remove(0)),
            _ => Self::concat(&pieces.drain(..len).collect::<Vec<_>>().iter().collect::<Vec<_>>(), None, budget),
        };
        lengths.into_iter().map(join).collect()
    }

    /// The live rows of one or more parts.
    pub fn merge(parts: &[Part], budget: &Budget) -> Result<Self> {
        let segments: Vec<_> = parts.iter().map(|part| &*part.segment).collect();
        if parts.iter().all(|part| part.removed.count() == 0) {
            return Self::concat(&segments, None, budget);
        }
        let (mut live, mut before) = (Vec::new(), 0);
        for part in parts {
            live.extend(part.select(Predicate::ALWAYS, budget)?.into_iter().map(|row| before + row));
            before += part.segment.rows() as u32;
        }
        Self::concat(&segments, Some(&live), budget)
    }

    /// The memory of its columns.
    pub fn bytes(&self) -> usize {
        self.ids.bytes() + self.columns.iter().map(|it| it.integers.bytes() + it.dictionary_bytes()).sum::<usize>()
    }

    /// The rows of one or more `segments` end to end, or those that `order` picks from that sequence.
    pub fn concat(segments: &[&Self], order: Option<&[u32]>, budget: &Budget) -> Result<Self> {
        let column = |index: usize| {
            Stored::concat(&segments.iter().map(|segment| &segment.columns[index]).collect::<Vec<_>>(), order, budget)
        };
        let columns = (0..segments[0].columns.len()).map(column).collect::<Result<_>>()?;
        let ids: Vec<_> = segments.iter().map(|segment| Key { codes: &segment.ids, map: None }).collect();
        Ok(Self::with_ids(columns, Column::concat(&ids, order, budget)?))
    }

    /// How many rows it has, removed or not.
    pub fn rows(&self) -> usize {
        self.ids.rows()
    }
}

impl Part {
    pub fn live_rows(&self) -> usize {
        self.segment.rows() - self.removed.count()
    }

    /// Its live rows, for the kernel to group by `keys`.
    pub fn to_scan<'a>(&'a self, keys: Vec<Key<'a>>) -> ashlar_kernel::Part<'a> {
        let (rows, removed) = (self.segment.rows(), &self.removed);
        ashlar_kernel::Part { rows, removed, filter: Predicate::ALWAYS, keys, feeds: Vec::new() }
    }

    /// Those of them that pass `filter`.
    pub fn filtered(&self, filter: Predicate) -> ashlar_kernel::Part<'_> {
        ashlar_kernel::Part { filter, ..self.to_scan(Vec::new()) }
    }

    /// Its live rows whose ids are in one of `ranges`.
    pub fn rows_with_ids(&self, ranges: Vec<Zone>, budget: &Budget) -> Result<Vec<u32>> {
        self.select(Predicate::In(self.segment.ids.clone(), Arc::new(ValueSet::new(ranges, false))), budget)
    }

    /// Its live rows that pass `filter`, in order.
    pub fn select(&self, filter: Predicate, budget: &Budget) -> Result<Vec<u32>> {
        Ok(self.filtered(filter).select(budget)?)
    }
}

impl From<Segment> for Part {
    fn from(segment: Segment) -> Self {
        Self { segment: Arc::new(segment), removed: Arc::default() }
    }
}

/// Cuts `segments` into the longest stretches that can each become one segment of at most `max_rows`.
pub(crate) fn stretches<'a, 'b>(segments: &'b [&'a Segment], max_rows: usize) -> Vec<&'b [&'a Segment]> {
    /// Arrow's text has 32-bit offsets.
    const MAX_TEXT_BYTES: usize = 1 << 30;
    let (mut stretches, mut start, mut rows, mut text) = (Vec::new(), 0, 0, 0);
    for (index, segment) in segments.iter().enumerate() {
        let own_text = segment.columns.iter().map(Stored::dictionary_bytes).max().unwrap_or(0);
        if index > start && (rows + segment.rows() > max_rows || text + own_text > MAX_TEXT_BYTES) {
            stretches.push(&segments[start..index]);
            (start, rows, text) = (index, 0, 0);
        }
        rows += segment.rows();
        text += own_text;
    }
    stretches.extend((start < segments.len()).then(|| &segments[start..]));
    stretches
}
