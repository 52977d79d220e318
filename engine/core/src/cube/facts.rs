//! The retrieval of facts: keys, conditions and aggregates in, and states that can still be merged out.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use ashlar_kernel::{Aggregated, Digit, Part, Predicate, Regrouping, Reservation, Scan, Stop, Strategy, Zone};

use super::gather::Gathered;
use super::model::FACTS;
use super::recipe::{Purpose, Recipe, ScanStates};
use super::{Attribute, Condition, Points, View};
use crate::Result;
use crate::expr::Aggregate;
use crate::remote::Overrun;

pub(crate) struct FactsRequest<'a> {
    /// The deepest level of each hierarchy to group by. Its code decides those above it.
    pub keys: &'a [Attribute],
    pub conditions: &'a [Arc<Condition>],
    pub aggregates: &'a [Arc<Aggregate<Attribute>>],
    /// More locations than this stop the budget.
    pub max_locations: u64,
    pub strategy: Option<Strategy>,
}

/// The locations that facts reach, in member order, with their states.
pub(crate) enum Facts {
    Scanned(Scanned),
    Gathered(Gathered),
}

/// Those of this engine's own rows.
pub(crate) struct Scanned {
    pub keys: Vec<Attribute>,
    pub points: Arc<Points>,
    pub from_rollup: bool,
    pub(super) states: Aggregated,
    pub(super) recipes: Arc<Vec<Recipe>>,
    pub(super) _reservation: Reservation,
}

/// What a scan makes of the rows that its filter leaves.
pub(super) struct ScanPlan<'a> {
    pub keys: &'a [Attribute],
    pub aggregates: &'a [Arc<Aggregate<Attribute>>],
    pub purpose: Purpose,
    pub max_locations: u64,
    pub strategy: Option<Strategy>,
}

impl View<'_> {
    pub fn facts(&self, request: &FactsRequest) -> Result<Facts> {
        if !self.is_remote() {
            return self.own_facts(request, Purpose::Query).map(Facts::Scanned);
        }
        let gathered = self.gather(std::slice::from_ref(request), [None; 2])?.map_err(Overrun::into_error);
        Facts::Gathered(gathered?.remove(0)).within(request.max_locations, self)
    }

    /// The same on a data node, with states that can be [exported](Self::export).
    pub fn share_of_facts(&self, request: &FactsRequest) -> Result<Scanned> {
        self.own_facts(request, Purpose::Share)
    }

    /// For some locations at the grouping `from`, the codes at a coarser one.
    pub(super) fn coarser_codes(&self, from: &[Attribute], points: &Points, to: &[Attribute]) -> Result<Vec<Vec<u32>>> {
        let climb = |&key: &Attribute| {
            let own = from.iter().position(|own| own.decides(key)).expect("a finer grouping has every hierarchy");
            self.ancestors(from[own], &points.codes[own], key)
        };
        to.iter().map(climb).collect()
    }

    fn own_facts(&self, request: &FactsRequest, purpose: Purpose) -> Result<Scanned> {
        if let Some(facts) = self.facts_from_rollup(request)? {
            return Ok(facts);
        }
        let FactsRequest { keys, conditions, aggregates, max_locations, strategy } = *request;
        let filter = self.lower_all(conditions.iter().map(|condition| &condition.test))?;
        self.scan(&ScanPlan { keys, aggregates, purpose, max_locations, strategy }, filter.predicates, &filter.bounds)
    }

    /// Scans with a filter for each part, which holds the codes of some levels within `bounds`.
    pub(super) fn scan(
        &self,
        plan: &ScanPlan,
        filters: Vec<Predicate>,
        bounds: &[(Attribute, Zone)],
    ) -> Result<Scanned> {
        let ScanPlan { keys, aggregates, purpose, max_locations, strategy } = *plan;
        let levels = keys.iter().map(|&key| self.level(key)).collect::<Result<Vec<_>>>()?;
        let digits = keys.iter().map(|&key| self.digit(key, bounds)).collect::<Result<_>>()?;
        let mut states = ScanStates::new(self, purpose);
        let recipes = states.add_all(aggregates)?;
        let parts = self.parts(FACTS).zip(filters).enumerate().map(|(index, (part, filter))| Part {
            filter,
            feeds: states.feeds.iter().map(|(_, feeds)| feeds[index].clone()).collect(),
            ..part.to_scan(levels.iter().map(|level| level.parts[index].key()).collect())
        });
        let scan = Scan { parts: parts.collect(), digits, aggregates: states.states, max_locations, strategy };
        Scanned::new(self, keys, scan.run(self.budget)?, Arc::new(recipes))
    }

    /// The codes that `key` can have, given those that the filter leaves in the levels of its hierarchy.
    fn digit(&self, key: Attribute, bounds: &[(Attribute, Zone)]) -> Result<Digit> {
        if let Attribute::Values { .. } = key {
            let (members, level) = (self.codes_left(key.level(), bounds)?, self.level(key.level())?);
            let codes = level.by_value()?.codes.get(members.start as usize..members.end as usize).unwrap_or_default();
            return Ok(Digit::from(codes.iter().min().map_or(0, |&it| it)..=codes.iter().max().map_or(0, |&it| it)));
        }
        self.codes_left(key, bounds).map(|codes| Digit::from(codes.start..=codes.end.saturating_sub(1)))
    }

    fn codes_left(&self, key: Attribute, bounds: &[(Attribute, Zone)]) -> Result<Range<u32>> {
        let mut codes = 0..self.dictionary(key)?.len() as u32;
        for &(level, zone) in bounds.iter().filter(|(level, zone)| level.is_beside(key) && !zone.is_empty()) {
            let mut left = zone.min as u32..zone.max as u32 + 1;
            for beneath in key.path().skip(level.depth() + 1) {
                left = self.dictionary(beneath)?.under(left);
            }
            if level.depth() > key.depth() {
                let ends = self.ancestors(level, &[left.start, left.end - 1], key)?;
                left = ends[0]..ends[1] + 1;
            }
            codes = codes.start.max(left.start)..codes.end.min(left.end);
        }
        Ok(codes)
    }
}

impl Facts {
    pub fn points(&self) -> &Arc<Points> {
        match self {
            Self::Scanned(facts) => &facts.points,
            Self::Gathered(facts) => &facts.points,
        }
    }

    /// The rows that were read for them, and whether a rollup served instead.
    pub fn effort(&self) -> (u64, bool) {
        match self {
            Self::Scanned(facts) => (facts.states.rows_scanned(), facts.from_rollup),
            Self::Gathered(facts) => (facts.rows_scanned, facts.from_rollup),
        }
    }

    /// Stops the budget if they have more than `max_locations`.
    pub fn within(self, max_locations: u64, view: &View) -> Result<Self> {
        if self.points().len as u64 > max_locations { Err(view.budget.stop(Stop::Locations).into()) } else { Ok(self) }
    }

    /// The same facts at a coarser grouping, made from these states without a scan.
    pub fn coarsen(&self, view: &View, keys: &[Attribute], max_locations: u64) -> Result<Self> {
        match self {
            Self::Scanned(facts) => facts.coarsen(view, keys, max_locations).map(Self::Scanned),
            Self::Gathered(facts) => Self::Gathered(facts.coarsen(view, keys)?).within(max_locations, view),
        }
    }

    /// The value at each location of an aggregate that was asked for.
    pub fn values(&self, aggregate: &Aggregate<Attribute>, view: &View) -> Result<ArrayRef> {
        match self {
            Self::Scanned(facts) if facts.states.is_reached() => {
                facts.recipe(aggregate).values(&facts.states, view.budget)
            }
            Self::Scanned(facts) => Ok(aggregate.over_nothing()?.to_array_of_size(facts.points.len)?),
            Self::Gathered(facts) => facts.values(aggregate, view),
        }
    }
}

impl Scanned {
    fn new(view: &View, keys: &[Attribute], states: Aggregated, recipes: Arc<Vec<Recipe>>) -> Result<Self> {
        let _reservation = view.budget.reserve(states.locations() * keys.len() * 4)?;
        let codes = (0..keys.len()).map(|key| states.codes(key, view.budget)).collect::<Result<_, _>>()?;
        Ok(Self {
            keys: keys.into(),
            points: Arc::new(Points { len: states.locations(), codes }),
            from_rollup: false,
            states,
            recipes,
            _reservation,
        })
    }

    /// Merges states that `recipes` describe into a grouping by `keys`.
    pub(super) fn merged(
        view: &View,
        keys: &[Attribute],
        sources: &[Regrouping],
        recipes: &Arc<Vec<Recipe>>,
        max_locations: u64,
    ) -> Result<Self> {
        let digits = keys.iter().map(|&key| view.digit(key, &[])).collect::<Result<Vec<_>>>()?;
        Self::new(view, keys, Aggregated::regroup(sources, &digits, max_locations, view.budget)?, recipes.clone())
    }

    /// All of its locations, under their own keys.
    pub(super) fn whole(&self) -> Regrouping<'_> {
        Regrouping { from: &self.states, kept: None, codes: &self.points.codes }
    }

    fn coarsen(&self, view: &View, keys: &[Attribute], max_locations: u64) -> Result<Self> {
        let _reservation = view.budget.reserve(self.points.len * keys.len() * 4)?;
        let codes = view.coarser_codes(&self.keys, &self.points, keys)?;
        let facts =
            Self::merged(view, keys, &[Regrouping { codes: &codes, ..self.whole() }], &self.recipes, max_locations)?;
        Ok(Self { from_rollup: self.from_rollup, ..facts })
    }

    pub(super) fn recipe(&self, aggregate: &Aggregate<Attribute>) -> &Recipe {
        let recipe = self.recipes.iter().find(|recipe| recipe.aggregate.identity == aggregate.identity);
        recipe.expect("the plan asked for each aggregate that is read")
    }
}
