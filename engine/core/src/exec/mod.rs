//! Runs a plan under its limits, and builds the result.

mod explain;
mod finish;
mod limits;
mod order;

use std::time::Instant;

use arrow::array::{Array, ArrayRef};
use ashlar_kernel::{Reservation, Stop};
use hashbrown::HashMap;
pub(crate) use limits::Limits;

use crate::cube::{Facts, FactsRequest, View};
use crate::plan::{Measure, Plan, Term};
use crate::{Cells, Engine, Outcome, Result, RetrievalKind, RetrievalStats, Stats};
use finish::Rows;

/// One query on its way.
pub(crate) struct Execution<'a> {
    plan: &'a Plan,
    view: &'a View<'a>,
    limits: &'a Limits,
    engine: &'a Engine,
    /// One for each retrieval.
    outcomes: Vec<Outcome>,
    stats: Stats,
}

impl<'a> Execution<'a> {
    pub fn new(plan: &'a Plan, view: &'a View<'a>, limits: &'a Limits, engine: &'a Engine) -> Self {
        Self {
            plan,
            view,
            limits,
            engine,
            outcomes: vec![Outcome::NotRun; plan.retrievals.len()],
            stats: Stats::default(),
        }
    }

    pub fn run(&mut self) -> Result<Cells> {
        self.cells().map_err(|error| self.limits.blame(error, self.view.budget, self.engine))
    }

    fn cells(&mut self) -> Result<Cells> {
        let mut retrieved = Vec::new();
        for index in 0..self.plan.retrievals.len() {
            retrieved.push(self.retrieve(index, &retrieved)?);
        }
        let (query, mut memory) = (&self.plan.query, self.view.budget.reserve(0)?);
        let mut groupings = Vec::new();
        for facts in retrieved {
            let mut values = Values { facts: &facts, view: self.view, known: HashMap::new(), memory: &mut memory };
            let named =
                |(name, measure): &(String, _)| values.of(measure).map_err(|it| it.within(format_args!("in `{name}`")));
            let measures = query.measures.iter().map(named).collect::<Result<_>>()?;
            let kept = query.having.as_ref().map(|having| values.of(having)).transpose()?;
            memory.grow(facts.locations() * facts.keys.len() * 4)?;
            groupings.push(Rows { len: facts.locations(), keys: facts.keys, codes: facts.codes, measures, kept });
        }
        let cells = finish::cells(query, groupings, self.view, self.stats.clone())?;
        self.view.budget.check()?;
        Ok(cells)
    }

    fn retrieve(&mut self, index: usize, earlier: &[Facts]) -> Result<Facts> {
        let (retrieval, start) = (&self.plan.retrievals[index], Instant::now());
        let room = self.limits.room(self.stats.locations);
        let (keys, max_locations) = (&retrieval.keys, room.map_or(u64::MAX, |room| room.locations));
        let span = tracing::debug_span!("retrieval", index, locations = tracing::field::Empty).entered();
        self.outcomes[index] = Outcome::Stopped;
        let facts = match retrieval.finer {
            Some(finer) => earlier[finer].coarsen(self.view, keys, max_locations),
            None => {
                let (conditions, aggregates, strategy) =
                    (&retrieval.conditions, &retrieval.aggregates, self.engine.core.tuning.strategy);
                self.view.facts(&FactsRequest { keys, conditions, aggregates, max_locations, strategy })
            }
        };
        let facts = match (facts, self.view.budget.stopped(), room) {
            (Err(_), Some(Stop::Locations), Some(room)) => return Err(self.too_large(index, room)?),
            (facts, ..) => facts?,
        };
        let locations = facts.locations() as u64;
        self.outcomes[index] = Outcome::Done { locations, elapsed: start.elapsed() };
        span.record("locations", locations);
        self.stats.locations += locations;
        self.stats.rows_scanned += facts.rows_scanned();
        let levels = keys.iter().flat_map(|key| key.path()).map(|level| self.view.cube.display_name(level)).collect();
        self.stats.retrievals.push(RetrievalStats {
            kind: RetrievalKind::Facts,
            levels,
            locations,
            rollup: facts.from_rollup,
        });
        Ok(facts)
    }
}

/// Evaluates measures at the locations of one retrieval, each term once.
struct Values<'a> {
    facts: &'a Facts,
    view: &'a View<'a>,
    known: HashMap<usize, ArrayRef>,
    memory: &'a mut Reservation,
}

impl Values<'_> {
    fn of(&mut self, measure: &std::sync::Arc<Measure>) -> Result<ArrayRef> {
        self.term(&Term::Measure(measure.clone()))
    }

    fn term(&mut self, term: &Term) -> Result<ArrayRef> {
        if let Some(values) = self.known.get(&term.id()) {
            return Ok(values.clone());
        }
        self.view.budget.check()?;
        let len = self.facts.locations();
        let values = match term {
            Term::Measure(measure) if let Some(only) = measure.as_input() => return self.term(only),
            Term::Measure(measure) => {
                measure.evaluate(measure.inputs.iter().map(|it| self.term(it)).collect::<Result<_>>()?, len)?
            }
            Term::Aggregate(aggregate) => self.facts.values(aggregate, self.view)?,
        };
        self.memory.grow(values.get_buffer_memory_size())?;
        self.known.insert(term.id(), values.clone());
        Ok(values)
    }
}
