//! Derived retrievals, in two passes: out from their locations to those that they read, and back with the values.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, new_null_array};
use arrow::compute::concat;

use super::Execution;
use super::summary::summarise;
use crate::Result;
use crate::cube::{Attribute, NONE, Points, present, select};
use crate::plan::{Among, Call, Derivation, Frame, Step, Summary, Term};
use crate::store::ranks;
use crate::store::values::spread;

/// The sets of locations at which a call reads its measure, and what it makes of the values there.
pub(super) struct Prepared {
    /// Each with its frame. Their values are taken end to end.
    pub readings: Vec<(usize, Arc<Points>)>,
    pub operator: Operator,
    /// For each of the call's own locations, its place in what the operator gives, or `NONE` for null.
    pub places: Vec<u32>,
}

pub(super) enum Operator {
    /// Gives the values.
    Copy,
    /// Gives a summary of each window of the first reading, with the same row of the second if there is one. Neither
    /// end of a window is before that of the one before.
    Summarise(Summary, Vec<Range<u32>>),
    /// Gives the rank of each value of the second reading among those of the first that have the same number here.
    Rank(Vec<u32>),
}

impl Execution<'_> {
    /// If a retrieval is derived, works out where it reads its measure, and tells the calls in that.
    pub(super) fn prepare(&mut self, number: usize) -> Result<()> {
        let (plan, points) = (self.plan, self.held[number].points.clone());
        let (frame, Step::Derive(call, derivation, _)) = (plan.retrievals[number].frame, &plan.retrievals[number].step)
        else {
            return Ok(());
        };
        let _scratch = self.view.budget.reserve(points.len * (32 + 12 * points.codes.len()))?;
        let from = &plan.frames[frame];
        let prepared = match derivation {
            Derivation::Nowhere => {
                Prepared { readings: Vec::new(), operator: Operator::Copy, places: vec![NONE; points.len] }
            }
            Derivation::Move { to, stand_in, motion } => {
                let (targets, places) = self.travel(call, &points, (from, &plan.frames[*to]), *stand_in, motion)?;
                Prepared { readings: vec![(*to, self.keep(targets)?)], operator: Operator::Copy, places }
            }
            Derivation::Window(window) => self.window(call, &points, from, window)?,
            Derivation::Across { beneath, summary, order } => self.across(&points, from, *beneath, *summary, order)?,
            Derivation::Rank { rivals, key } => {
                let among = &plan.frames[rivals.frame];
                let parents: Vec<_> =
                    among.keys.iter().filter_map(|&own| if own == *key { own.parent() } else { Some(own) }).collect();
                let (families, own) = self.project(&points, from, &parents)?.distinct();
                let all = self.held[rivals.retrieval].points.clone();
                let theirs = self.project(&all, among, &parents)?.places_in(&families);
                let kept = present(&theirs);
                let readings = vec![(rivals.frame, self.subset(&all, &kept)?), (frame, points.clone())];
                Prepared {
                    readings,
                    operator: Operator::Rank([select(&theirs, &kept), own].concat()),
                    places: (0..points.len as u32).collect(),
                }
            }
        };
        prepared.readings.iter().for_each(|(frame, points)| self.demand(&call.measure, *frame, points));
        self.memory.grow(points.len * 12)?;
        self.held[number].prepared = Some(prepared);
        Ok(())
    }

    fn across(
        &mut self,
        points: &Points,
        from: &Frame,
        beneath: Among,
        summary: Summary,
        order: &[Attribute],
    ) -> Result<Prepared> {
        let all = self.in_member_order(beneath.retrieval)?;
        let _scratch = self.view.budget.reserve(all.len * (32 + 8 * all.codes.len()))?;
        let frame = &self.plan.frames[beneath.frame];
        let shared: Vec<_> = from.keys.iter().copied().filter(|&key| frame.key_beside(key).is_some()).collect();
        let (points, places) = self.project(points, from, &shared)?.distinct();
        let owners = self.project(&all, frame, &shared)?.places_in(&points);
        let mut rows = present(&owners);
        if order.len() > 1 && matches!(summary, Summary::First | Summary::Last) {
            for key in order.iter().rev().filter_map(|&level| frame.key_beside(level)) {
                rows.sort_by_key(|&row| all.codes[key][row as usize]);
            }
        }
        rows.sort_by_key(|&row| owners[row as usize]);
        let mut windows = vec![0..0; points.len];
        for run in rows.chunk_by(|&a, &b| owners[a as usize] == owners[b as usize]) {
            windows[owners[run[0] as usize] as usize].end = run.len() as u32;
        }
        windows.iter_mut().fold(0, |start, window| {
            *window = start..start + window.end;
            window.end
        });
        let readings = vec![(beneath.frame, self.subset(&all, &rows)?)];
        Ok(Prepared { readings, operator: Operator::Summarise(summary, windows), places })
    }

    /// Some rows of a set of locations. If they are all of them in order it is the same set, and needs no matching up.
    pub(super) fn subset(&mut self, all: &Arc<Points>, rows: &[u32]) -> Result<Arc<Points>> {
        if rows.iter().copied().eq(0..all.len as u32) { Ok(all.clone()) } else { self.keep(all.select(rows)) }
    }

    /// Works out the values of a derived retrieval. Those of the calls within it are known.
    pub(super) fn derive(&mut self, number: usize) -> Result<()> {
        let Step::Derive(call, ..) = &self.plan.retrievals[number].step else {
            unreachable!("the retrieval is derived")
        };
        let prepared = self.held[number].prepared.take().expect("every retrieval was prepared");
        let values = self.operate(call, prepared).map_err(|error| error.within(format_args!("in `{}`", call.text)))?;
        self.memory.grow(values.get_buffer_memory_size())?;
        self.held[number].values.insert(Term::Call(call.clone()).id(), values);
        Ok(())
    }

    fn operate(&mut self, call: &Call, Prepared { readings, operator, places }: Prepared) -> Result<ArrayRef> {
        let Some((_, first)) = readings.first() else { return Ok(new_null_array(&call.data_type, places.len())) };
        let read = readings.iter().map(|(frame, points)| self.reader(*frame, points).measure(&call.measure));
        let read = read.collect::<Result<Vec<_>>>()?;
        let values = concat(&read.iter().map(|values| &**values).collect::<Vec<_>>())?;
        let _scratch = self.view.budget.reserve((values.len() + places.len()) * 48)?;
        let given = match operator {
            Operator::Copy => values,
            Operator::Summarise(summary, windows) => {
                summarise(summary, &values, &windows, (read.len() > 1).then_some(first.len))?
            }
            Operator::Rank(families) => rank(&values, &families, first.len)?,
        };
        spread(&given, &places)
    }
}

/// For each value from `rivals` on, one more than the number of greater ones before `rivals` in its family.
fn rank(values: &dyn Array, families: &[u32], rivals: usize) -> Result<ArrayRef> {
    let order = ranks(values)?;
    let key = |row: usize| u64::from(families[row]) << 32 | u64::from(!order[row]);
    let mut sorted: Vec<_> = (0..rivals).filter(|&row| values.is_valid(row)).map(key).collect();
    sorted.sort_unstable();
    let before = |key: u64| sorted.partition_point(|&other| other < key) as i64;
    let rank = |row| values.is_valid(row).then(|| 1 + before(key(row)) - before(key(row) >> 32 << 32));
    Ok(Arc::new((rivals..values.len()).map(rank).collect::<Int64Array>()))
}
