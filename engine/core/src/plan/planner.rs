//! Builds the graph of a query's retrievals, sharing those that are needed twice.

use std::cmp::Reverse;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::{BoundQuery, Call, Frame, Grouping, Measure, Origin, Plan, Retrieval, Scan, Shown, Step, Term};
use crate::cube::{Attribute, Condition, Space, View};
use crate::{Error, Result};

const MAX_RETRIEVALS: usize = 10_000;

pub(super) struct Planner<'a> {
    pub view: &'a View<'a>,
    pub space: &'a mut Space,
    axes: Vec<Attribute>,
    pub frames: Vec<Frame>,
    frame_numbers: HashMap<(Vec<Attribute>, Vec<usize>), usize>,
    retrievals: Vec<Retrieval>,
    numbers: HashMap<(usize, Identity), usize>,
    sources: HashMap<(usize, usize), usize>,
    /// By the frame that asked. Working one out takes time by the square of the levels, and each measure asks.
    scans: HashMap<(Origin, usize), usize>,
    /// Conditions that planning has made, by what they were made from, so that equal frames are seen to be.
    pub made: HashMap<String, Arc<Condition>>,
    /// The query's measure that is being planned, the calls that it is within, and what it has visited.
    measure: Option<String>,
    callers: Vec<Arc<Call>>,
    visited: HashSet<usize>,
}

/// What tells the retrievals of one frame apart.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Scan(Origin, Vec<Attribute>),
    Replica(usize),
    Union(Vec<usize>),
    Call(usize),
}

impl Plan {
    pub fn new(query: BoundQuery, view: &View, space: &mut Space) -> Result<Self> {
        let (frames, frame_numbers, retrievals, numbers, sources, made, measure, callers, visited) = Default::default();
        let axes = query.axes.clone();
        let mut planner = Planner {
            view,
            space,
            axes,
            frames,
            frame_numbers,
            retrievals,
            numbers,
            sources,
            scans: HashMap::new(),
            made,
            measure,
            callers,
            visited,
        };

        let having = query.having.iter().map(|having| ("having", having));
        let measures: Vec<_> =
            query.measures.iter().map(|(name, measure)| (name.as_str(), measure)).chain(having).collect();
        let parts = planner.parts_of(measures.iter().map(|(_, measure)| &***measure));
        let mut rows = Vec::new();
        for Grouping { keys, slices } in &query.groupings {
            let frame = planner.frame(keys.clone(), query.conditions.clone());
            let sliced_frame = planner.frame(keys.clone(), [&query.conditions[..], slices].concat());
            rows.push(Shown { frame, sliced_frame, retrieval: planner.reach(frame, &parts)? });
        }
        for (place, (name, measure)) in measures.into_iter().enumerate() {
            (planner.measure, planner.visited) = (Some(name.into()), HashSet::new());
            let own_parts = planner.parts_of([&**measure]);
            for &shown in &rows {
                planner.need(shown.retrieval);
                own_parts
                    .iter()
                    .filter(|part| parts.contains(part))
                    .try_for_each(|&part| planner.reach(shown.frame, &[part]).map(drop))?;
                planner.read(measure, query.frame_of(place, shown), (shown.retrieval, 1))?;
            }
        }
        let order = planner.order();
        Ok(Self {
            query,
            frames: planner.frames,
            retrievals: planner.retrievals,
            rows,
            order,
            sources: planner.sources,
        })
    }
}

impl Planner<'_> {
    /// The number of a frame.
    pub fn frame(&mut self, mut keys: Vec<Attribute>, conditions: Vec<Arc<Condition>>) -> usize {
        keys.sort_by_key(|key| (self.axes.iter().position(|axis| axis.is_beside(*key)).unwrap_or(usize::MAX), *key));
        let mut addresses: Vec<_> = conditions.iter().map(|condition| Arc::as_ptr(condition).addr()).collect();
        addresses.sort_unstable();
        addresses.dedup();
        *self.frame_numbers.entry((keys.clone(), addresses)).or_insert_with(|| {
            self.frames.push(Frame { keys, conditions });
            self.frames.len() - 1
        })
    }

    /// Plans the reading of a measure in a frame, at no more locations than a retrieval has, times so many.
    /// Returns the retrievals that it reads.
    pub fn read(&mut self, measure: &Measure, frame: usize, demand: (usize, u64)) -> Result<Vec<usize>> {
        let mut reads = Vec::new();
        for term in measure.leaves() {
            let source = match term {
                Term::Aggregate(origin, aggregate) => {
                    let source = self.scan(*origin, frame)?;
                    if let Step::Scan(Scan { aggregates, .. }) = &mut self.retrievals[source].step {
                        aggregates.extend(
                            (!aggregates.iter().any(|it| Arc::ptr_eq(it, aggregate))).then(|| aggregate.clone()),
                        );
                    }
                    source
                }
                Term::Call(call) => self.call(call, frame, demand)?,
                Term::Measure(_) => unreachable!("a measure is no leaf"),
            };
            self.sources.insert((frame, term.id()), source);
            reads.push(source);
        }
        Ok(reads)
    }

    /// The parts of a combined cube that some measures use, or all that may be read if they use none. Any other cube is its own part.
    pub fn parts_of<'m>(&self, measures: impl IntoIterator<Item = &'m Measure>) -> Vec<Option<usize>> {
        let mut parts: Vec<_> = measures.into_iter().flat_map(Measure::parts).map(Some).collect();
        parts.sort_unstable();
        parts.dedup();
        match (parts.is_empty(), self.view.cube.parts.len()) {
            (false, _) => parts,
            (true, 0) => vec![None],
            (true, all) => (0..all).map(Some).filter(|&part| self.view.part(part).check_allowed().is_ok()).collect(),
        }
    }

    /// The retrieval of the locations that the facts of `parts` reach in a frame.
    pub fn reach(&mut self, frame: usize, parts: &[Option<usize>]) -> Result<usize> {
        let mut each = Vec::new();
        for &part in parts {
            let facts = self.scan(Origin { part, table: None }, frame)?;
            let lacks_some = self.frames[self.retrievals[facts].frame].keys.len() < self.frames[frame].keys.len();
            each.push(if lacks_some {
                self.add(frame, Identity::Replica(facts), vec![facts], || Step::Replicate)?
            } else {
                facts
            });
        }
        if let [only] = each[..] {
            Ok(only)
        } else {
            self.add(frame, Identity::Union(each.clone()), each, || Step::Unite)
        }
    }

    /// The retrieval of the aggregates of `origin`, by those levels and under those conditions of a frame that it has.
    fn scan(&mut self, origin: Origin, frame: usize) -> Result<usize> {
        self.view.budget.check()?;
        let number = self.scans.get(&(origin, frame)).copied().map_or_else(|| self.new_scan(origin, frame), Ok)?;
        self.scans.insert((origin, frame), number);
        self.need(number);
        Ok(number)
    }

    fn new_scan(&mut self, origin: Origin, frame: usize) -> Result<usize> {
        let (cube, frame, holder) = (self.view.cube, &self.frames[frame], self.view.part(origin.part));
        origin.table.map_or_else(|| holder.check_allowed(), |table| holder.measure_table(table).map(drop))?;
        let part = origin.part.map(|part| &cube.parts[part]);
        let table = origin.table.map(|table| &part.map_or(cube, |part| &part.cube).measure_tables[table]);
        let own = |level: Attribute| {
            let level = part.map_or(Some(level), |part| part.own(level))?;
            table.map_or(Some(level), |table| table.column_of(level))
        };
        let candidates =
            frame.keys.iter().flat_map(|key| key.path().filter(move |level| table.is_some() || level == key));
        let (levels, keys): (Vec<_>, Vec<_>) = candidates.filter_map(|level| Some((level, own(level)?))).unzip();
        let translate = |condition: &Arc<Condition>| match origin == Origin::default() {
            true => Some((condition.clone(), condition.clone())),
            false => Some((condition.clone(), Arc::new(condition.translated(own)?))),
        };
        let (applied, conditions): (Vec<_>, Vec<_>) = frame.conditions.iter().filter_map(translate).unzip();
        let mut deepest = levels.clone();
        deepest.retain(|level| !levels.iter().any(|other| other != level && other.decides(*level)));
        let frame = self.frame(deepest, applied);
        let identity = Identity::Scan(origin, levels.clone());
        let scan = Scan { origin, own: Frame { keys, conditions }, levels, aggregates: Vec::new(), finer: None };
        self.add(frame, identity, Vec::new(), || Step::Scan(scan))
    }

    fn call(&mut self, call: &Arc<Call>, frame: usize, demand: (usize, u64)) -> Result<usize> {
        let unplanned = || Step::Derive(call.clone(), super::Derivation::Nowhere, Vec::new());
        let number = self.add(frame, Identity::Call(Arc::as_ptr(call).addr()), Vec::new(), unplanned)?;
        let mut planned = None;
        if self.visited.insert(number) {
            self.callers.push(call.clone());
            let (derivation, mut reads) = crate::runtime::with_deep_stack(|| self.derive(call, frame, number))?;
            self.callers.pop();
            reads.sort_unstable();
            reads.dedup();
            (self.retrievals[number].reads, planned) = (reads, Some(derivation));
        }
        if let Step::Derive(_, derivation, demands) = &mut self.retrievals[number].step {
            demands.extend((!demands.contains(&demand)).then_some(demand));
            planned.into_iter().for_each(|planned| *derivation = planned);
        }
        Ok(number)
    }

    fn add(
        &mut self,
        frame: usize,
        identity: Identity,
        reads: Vec<usize>,
        step: impl FnOnce() -> Step,
    ) -> Result<usize> {
        self.view.budget.check()?;
        let number = *self.numbers.entry((frame, identity)).or_insert_with(|| {
            let called_by = self.callers.last().cloned();
            self.retrievals.push(Retrieval { frame, step: step(), measures: Vec::new(), called_by, reads });
            self.retrievals.len() - 1
        });
        if self.retrievals.len() > MAX_RETRIEVALS {
            return Err(Error::Query(
                "a query may have at most 10,000 retrievals; nest fewer functions, or take fewer subtotals".into(),
            ));
        }
        self.need(number);
        Ok(number)
    }

    /// Notes that the measure being planned needs a retrieval.
    fn need(&mut self, retrieval: usize) {
        let measures = &mut self.retrievals[retrieval].measures;
        measures.extend(self.measure.clone().filter(|name| measures.last() != Some(name)));
    }

    /// Orders the retrievals, and lets each scan that can merge the states of the nearest finer one instead.
    fn order(&mut self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.retrievals.len()).collect();
        order.sort_by_key(|&number| match &self.retrievals[number].step {
            Step::Scan(scan) => (0, Reverse(scan.own.keys.iter().map(|key| key.depth() + 1).sum())),
            Step::Replicate => (1, Reverse(0)),
            Step::Unite => (2, Reverse(0)),
            Step::Derive(call, ..) => (3, Reverse(call.height)),
        });
        for (place, &number) in order.iter().enumerate() {
            let finer = order[..place].iter().copied().rfind(|&other| self.refines(other, number));
            if let Retrieval { step: Step::Scan(scan), reads, .. } = &mut self.retrievals[number] {
                (scan.finer, *reads) = (finer, finer.into_iter().collect());
            }
        }
        order
    }

    /// Whether one scan has all the states of another, at locations that each lie within one of the other's.
    fn refines(&self, fine: usize, coarse: usize) -> bool {
        let (fine, coarse) = (&self.retrievals[fine], &self.retrievals[coarse]);
        let (Step::Scan(has), Step::Scan(wants)) = (&fine.step, &coarse.step) else { return false };
        fn includes<T>(all: &[Arc<T>], some: &[Arc<T>]) -> bool {
            some.iter().all(|one| all.iter().any(|other| Arc::ptr_eq(one, other)))
        }
        let (ours, theirs) = (&self.frames[fine.frame].conditions, &self.frames[coarse.frame].conditions);
        has.origin == wants.origin
            && wants.own.keys.iter().all(|&key| has.own.keys.iter().any(|own| own.decides(key)))
            && includes(&has.aggregates, &wants.aggregates)
            && includes(ours, theirs)
            && includes(theirs, ours)
    }
}
