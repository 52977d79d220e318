//! Runs a plan under its limits, and builds the result.
//!
//! The facts are retrieved first. Then each derived retrieval, outermost first, learns where it is needed and passes
//! that on to the calls within it, so every count is known before any value is worked out. Values then flow back out.

mod derive;
mod explain;
mod finish;
mod gather;
mod limits;
mod motion;
mod order;
mod replicate;
mod summary;
mod values;
mod window;

use std::sync::Arc;
use std::time::Instant;

use arrow::array::ArrayRef;
use ashlar_kernel::{Reservation, Stop};
use derive::Prepared;
pub(crate) use finish::Rows;
use hashbrown::HashMap;
pub(crate) use limits::{Contexts, Limits};

use crate::cube::{Attribute, Facts, FactsRequest, Points, Space, View};
use crate::engine::Core;
use crate::plan::{Plan, Scan, Step};
use crate::{Cells, NodeStats, Outcome, Result, RetrievalStats, Stats};

/// One query on its way.
pub(crate) struct Execution<'a> {
    plan: &'a Plan,
    view: &'a View<'a>,
    limits: &'a Limits,
    core: &'a Core,
    /// The locations of the statement's earlier groupings.
    spent: u64,
    space: Space,
    /// One for each retrieval.
    outcomes: Vec<Outcome>,
    held: Vec<Held>,
    stats: Stats,
    /// For the locations and values in `held`.
    memory: Reservation,
}

/// What there is so far of one retrieval.
#[derive(Default)]
struct Held {
    /// For a derived one that hasn't run: the sets of locations where it is needed.
    demands: Vec<Arc<Points>>,
    points: Arc<Points>,
    facts: Option<Facts>,
    prepared: Option<Prepared>,
    /// The values at `points`, by the id of the term.
    values: HashMap<usize, ArrayRef>,
}

impl<'a> Execution<'a> {
    pub fn new(plan: &'a Plan, view: &'a View<'a>, space: Space, limits: &'a Limits, core: &'a Core) -> Result<Self> {
        let (outcomes, held) = plan.retrievals.iter().map(|_| (Outcome::NotRun, Held::default())).unzip();
        Ok(Self {
            plan,
            view,
            limits,
            core,
            spent: 0,
            space,
            outcomes,
            held,
            stats: Stats::default(),
            memory: view.budget.reserve(0)?,
        })
    }

    pub fn run(&mut self) -> Result<Cells> {
        self.cells().map_err(|error| self.limits.blame(error, self.view.budget, self.core))
    }

    /// The same, as a grouping of a statement whose earlier ones have `spent` locations.
    pub fn after(self, spent: u64) -> Self {
        Self { spent, ..self }
    }

    /// What the data nodes have done, if the query failed before its result could say.
    pub fn traffic(&self) -> Vec<NodeStats> {
        self.view
            .snapshot
            .link
            .iter()
            .flat_map(|link| link.take_traffic())
            .filter(|_| !self.view.is_restricted())
            .collect()
    }

    /// The counts so far.
    pub fn stats(&self) -> Stats {
        let rows_scanned = (!self.view.is_restricted()).then(|| self.stats.rows_scanned.unwrap_or(0));
        Stats { rows_scanned, ..self.stats.clone() }
    }

    /// The values, in some rows, of a level or a column that they are grouped by.
    pub fn key_column(&mut self, rows: &Rows, level: Attribute) -> Result<ArrayRef> {
        self.memory.grow(rows.len * 8)?;
        finish::key_column(rows, level, self.view)
    }

    fn room(&self) -> Option<limits::Room> {
        self.limits.room(self.spent + self.stats.locations)
    }

    fn cells(&mut self) -> Result<Cells> {
        let groupings = self.rows()?;
        let cells = finish::cells(&self.plan.query, groupings, self.view, self.stats())?;
        self.view.budget.check()?;
        Ok(cells.with_nodes(self.view.snapshot))
    }

    /// Runs the plan, and gives the rows of each grouping.
    pub fn rows(&mut self) -> Result<Vec<Rows>> {
        let (plan, query) = (self.plan, &self.plan.query);
        if self.view.is_remote() {
            self.gather()?;
        }
        let derived = plan.order.partition_point(|&number| !matches!(plan.retrievals[number].step, Step::Derive(..)));
        plan.order[..derived].iter().try_for_each(|&number| self.retrieve(number))?;
        let shown = plan
            .rows
            .iter()
            .map(|&rows| Ok((rows, self.in_member_order(rows.retrieval)?)))
            .collect::<Result<Vec<_>>>()?;
        for (rows, points) in &shown {
            for (place, measure) in query.measures.iter().map(|(_, it)| it).chain(&query.having).enumerate() {
                self.demand(measure, query.frame_of(place, *rows), points);
            }
        }
        plan.order[derived..].iter().try_for_each(|&number| self.retrieve(number))?;
        plan.order[derived..].iter().rev().try_for_each(|&number| self.derive(number))?;

        let mut counts: Vec<_> = plan.order.iter().zip(self.stats.retrievals.drain(..)).collect();
        counts.sort_unstable_by_key(|&(number, _)| number);
        self.stats.retrievals.extend(counts.into_iter().map(|(_, count)| count));

        let mut groupings = Vec::new();
        for (rows, points) in shown {
            let mut reader = self.reader(rows.frame, &points);
            let named = |(place, (name, measure)): (usize, &(String, _))| {
                let values = reader.in_frame(query.frame_of(place, rows)).measure(measure);
                values.map_err(|it| it.within(format_args!("in `{name}`")))
            };
            let measures = query.measures.iter().enumerate().map(named).collect::<Result<_>>()?;
            let kept = query.having.as_ref().map(|having| reader.measure(having)).transpose()?;
            groupings.push((plan.frames[rows.frame].keys.clone(), points, measures, kept));
        }
        self.held.clear();
        let rows = |(keys, points, measures, kept)| {
            let Points { len, codes } = Arc::unwrap_or_clone(points);
            self.memory.grow(len * codes.len() * 4).map(|()| Rows { len, keys, codes, measures, kept })
        };
        Ok(groupings.into_iter().map(rows).collect::<Result<_, _>>()?)
    }

    /// A retrieval's locations in member order. A part's order need not be that of the cube that combines it.
    fn in_member_order(&self, retrieval: usize) -> Result<Arc<Points>> {
        let points = &self.held[retrieval].points;
        Ok(if self.view.cube.parts.is_empty() { points.clone() } else { Arc::new(points.distinct().0) })
    }

    /// Finds a retrieval's locations, and counts them.
    fn retrieve(&mut self, number: usize) -> Result<()> {
        let (retrieval, start) = (&self.plan.retrievals[number], Instant::now());
        let span =
            tracing::debug_span!("retrieval", kind = %retrieval.kind(), locations = tracing::field::Empty).entered();
        self.outcomes[number] = Outcome::Stopped;
        self.held[number].points = match &retrieval.step {
            Step::Scan(scan) => self.scan(number, scan)?,
            Step::Replicate => self.replicate(number)?,
            Step::Unite => {
                self.unite(number, retrieval.reads.iter().map(|&part| self.held[part].points.clone()).collect())?
            }
            Step::Derive(..) => {
                let demands = std::mem::take(&mut self.held[number].demands);
                self.unite(number, demands)?
            }
        };
        let locations = self.held[number].points.len as u64;
        span.record("locations", locations);
        self.stats.locations += locations;
        let rollup = self.held[number].facts.as_ref().is_some_and(|facts| facts.effort().1);
        let levels = self.levels(number).map(|level| self.view.cube.display_name(level)).collect();
        self.stats.retrievals.push(RetrievalStats { kind: retrieval.kind(), levels, locations, rollup });
        self.outcomes[number] = Outcome::Done { locations, elapsed: start.elapsed() };
        self.prepare(number)
    }

    fn scan(&mut self, number: usize, scan: &Scan) -> Result<Arc<Points>> {
        let (room, holder) = (self.room(), self.view.part(scan.origin.part));
        let table = scan.origin.table.map(|table| holder.measure_table(table)).transpose()?;
        let (view, max_locations) = (table.as_ref().unwrap_or(holder), room.map_or(u64::MAX, |room| room.locations));
        let facts = match (self.held[number].facts.take(), scan.finer.and_then(|finer| self.held[finer].facts.as_ref()))
        {
            (Some(gathered), _) => gathered.within(max_locations, view),
            (_, Some(finer)) => finer.coarsen(view, &scan.own.keys, max_locations),
            _ => view.facts(&FactsRequest { max_locations, strategy: self.core.tuning.strategy, ..request(scan) }),
        };
        let facts = match (facts, self.view.budget.stopped(), room) {
            (Err(_), Some(Stop::Locations), Some(room)) => return Err(self.too_large(number, room)?),
            (facts, ..) => facts?,
        };
        *self.stats.rows_scanned.get_or_insert(0) += facts.effort().0;

        let mut points = facts.points().clone();
        if scan.origin != Default::default() {
            let translate = |((&level, &own), codes): ((_, _), &Vec<u32>)| match table {
                Some(_) => {
                    let numbers = self.space.number_values(self.view, level, &view.dictionary(own)?.values)?;
                    Ok(crate::cube::select(&numbers, codes))
                }
                None => self.view.codes_from(holder, level, codes),
            };
            let codes =
                scan.levels.iter().zip(&scan.own.keys).zip(&points.codes).map(translate).collect::<Result<_>>()?;
            points = self.keep(Points { len: points.len, codes })?;
        }
        self.held[number].facts = Some(facts);
        Ok(points)
    }

    /// The locations that are in any of `sets`, none of which has one twice.
    fn unite(&mut self, number: usize, mut sets: Vec<Arc<Points>>) -> Result<Arc<Points>> {
        self.admit(number, sets.iter().map(|set| set.len as u64).max().unwrap_or(0))?;
        sets.sort_by_key(Arc::as_ptr);
        sets.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let points = match &sets[..] {
            [only] => return Ok(only.clone()),
            [] => unreachable!("a retrieval is planned because something reads it"),
            sets => {
                let _scratch = self.view.budget.reserve(sets.iter().map(|set| set.bytes() + 24 * set.len).sum())?;
                Points::stack(&sets.iter().map(|set| &**set).collect::<Vec<_>>()).distinct().0
            }
        };
        self.admit(number, points.len as u64)?;
        self.keep(points)
    }

    /// Fails if a retrieval, which will have at least so many locations, has no room for them.
    fn admit(&mut self, number: usize, locations: u64) -> Result<()> {
        let Some(room) = self.room().filter(|room| locations > room.locations) else {
            return Ok(());
        };
        self.outcomes[number] = Outcome::Stopped;
        Err(self.too_large(number, room)?)
    }

    /// Charges locations to the query until it ends.
    fn keep(&mut self, points: Points) -> Result<Arc<Points>> {
        self.memory.grow(points.bytes())?;
        Ok(Arc::new(points))
    }
}

/// What a scan asks of the facts, under no limit.
fn request(Scan { own, aggregates, .. }: &Scan) -> FactsRequest<'_> {
    FactsRequest { keys: &own.keys, conditions: &own.conditions, aggregates, max_locations: u64::MAX, strategy: None }
}
