//! Evaluates a measure at a set of locations, column-wise, from the retrievals that have its terms.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use datafusion::common::ScalarValue;
use hashbrown::HashMap;

use super::Execution;
use crate::Result;
use crate::cube::Points;
use crate::expr::widest_constant;
use crate::plan::{Measure, Scan, Step, Term};
use crate::store::values::fits_lane;
use crate::store::values::{pick, spread};

/// Reads measures at some locations of one frame. It evaluates each term, and matches up each retrieval, once.
pub(super) struct Reader<'r, 'a> {
    execution: &'r mut Execution<'a>,
    frame: usize,
    points: &'r Arc<Points>,
    known: HashMap<usize, ArrayRef>,
    /// For each retrieval, the place there of each location. `None` if they are its own.
    places: HashMap<usize, Option<Vec<u32>>>,
}

impl<'a> Execution<'a> {
    /// Tells the calls in a measure that they will be read at these locations.
    pub(super) fn demand(&mut self, measure: &Measure, frame: usize, points: &Arc<Points>) {
        for call in measure.calls() {
            self.held[self.plan.source(frame, &Term::Call(call.clone()))].demands.push(points.clone());
        }
    }

    pub(super) fn reader<'r>(&'r mut self, frame: usize, points: &'r Arc<Points>) -> Reader<'r, 'a> {
        Reader { execution: self, frame, points, known: HashMap::new(), places: HashMap::new() }
    }

    /// A term's values at all the locations of its retrieval.
    fn whole(&mut self, source: usize, term: &Term) -> Result<ArrayRef> {
        let held = &mut self.held[source];
        if let (Term::Aggregate(_, aggregate), Some(facts), None) = (term, &held.facts, held.values.get(&term.id())) {
            let values = facts.values(aggregate, self.view)?;
            self.memory.grow(values.get_buffer_memory_size())?;
            held.values.insert(term.id(), values);
        }
        Ok(held.values[&term.id()].clone())
    }

    /// Locations of a frame as a scan has them: with only its hierarchies, or for a measure table its levels' values.
    fn as_scanned(&mut self, scan: &Scan, frame: usize, points: &Points) -> Result<Points> {
        let frame = &self.plan.frames[frame];
        let column = |&level| {
            let key = frame.key_beside(level).expect("a scan has no hierarchy that its frame lacks");
            let codes = self.space.ancestors(self.view, frame.keys[key], &points.codes[key], level)?;
            if scan.origin.table.is_some() { self.space.value_numbers(self.view, level, &codes) } else { Ok(codes) }
        };
        Ok(Points { len: points.len, codes: scan.levels.iter().map(column).collect::<Result<_>>()? })
    }
}

impl Reader<'_, '_> {
    /// Goes on in a frame that has the same keys.
    pub fn in_frame(&mut self, frame: usize) -> &mut Self {
        if std::mem::replace(&mut self.frame, frame) != frame {
            self.known.clear();
        }
        self
    }

    pub fn measure(&mut self, measure: &Arc<Measure>) -> Result<ArrayRef> {
        self.term(&Term::Measure(measure.clone()))
    }

    fn term(&mut self, term: &Term) -> Result<ArrayRef> {
        if let Some(values) = self.known.get(&term.id()) {
            return Ok(values.clone());
        }
        self.execution.view.budget.check()?;
        let values = match term {
            Term::Measure(measure) if let Some(only) = measure.as_input() => return self.term(only),
            Term::Measure(measure) => {
                let inputs = crate::runtime::with_deep_stack(|| {
                    measure.inputs.iter().map(|it| self.term(it)).collect::<Result<_>>()
                })?;
                let copied = if fits_lane(&measure.data_type) { 0 } else { widest_constant(&measure.expr) };
                let _copies = self.execution.view.budget.reserve(copied.saturating_mul(self.points.len))?;
                measure.evaluate(inputs, self.points.len)?
            }
            leaf => {
                let source = self.execution.plan.source(self.frame, leaf);
                let whole = self.execution.whole(source, leaf)?;
                let Some(places) = self.places(source)? else { return Ok(whole) };
                match leaf {
                    Term::Aggregate(_, aggregate) => spread_or(&whole, places, &aggregate.over_nothing()?)?,
                    _ => spread(&whole, places)?,
                }
            }
        };
        self.execution.memory.grow(values.get_buffer_memory_size())?;
        self.known.insert(term.id(), values.clone());
        Ok(values)
    }

    fn places(&mut self, source: usize) -> Result<Option<&[u32]>> {
        if !self.places.contains_key(&source) {
            let (plan, among) = (self.execution.plan, self.execution.held[source].points.clone());
            let same = Arc::ptr_eq(&among, self.points);
            let scratch_bytes = (self.points.len + among.len) * (24 + 8 * among.codes.len());
            let _scratch = self.execution.view.budget.reserve(if same { 0 } else { scratch_bytes })?;
            let places = match &plan.retrievals[source].step {
                _ if same => None,
                Step::Scan(scan) => Some(self.execution.as_scanned(scan, self.frame, self.points)?.places_in(&among)),
                _ => Some(self.points.places_in(&among)),
            };
            self.places.insert(source, places);
        }
        Ok(self.places[&source].as_deref())
    }
}

/// The entries of `values` at `places`, and `missing` for `NONE`.
fn spread_or(values: &dyn Array, places: &[u32], missing: &ScalarValue) -> Result<ArrayRef> {
    let with_missing = concat(&[values, &missing.to_array()?])?;
    pick(&with_missing, places.iter().map(|&place| place.min(values.len() as u32)).collect())
}
