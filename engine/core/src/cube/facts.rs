//! The retrieval of facts: keys, conditions and aggregates in, and states that can still be merged out.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use ashlar_kernel::{Aggregated, Digit, Part, Predicate, Regrouping, Reservation, Scan, Strategy, Zone};

use super::model::FACTS;
use super::recipe::{Recipe, ScanStates};
use super::{Attribute, Condition, Points, View};
use crate::Result;
use crate::expr::Aggregate;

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
pub(crate) struct Facts {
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
    /// Whether the states must be mergeable with those of a scan of other rows.
    pub uniform: bool,
    pub max_locations: u64,
    pub strategy: Option<Strategy>,
}

impl View<'_> {
    pub fn facts(&self, request: &FactsRequest) -> Result<Facts> {
        if let Some(facts) = self.facts_from_rollup(request)? {
            return Ok(facts);
        }
        let FactsRequest { keys, conditions, aggregates, max_locations, strategy } = *request;
        let filter = self.lower_all(conditions.iter().map(|condition| &condition.test))?;
        self.scan(
            &ScanPlan { keys, aggregates, uniform: false, max_locations, strategy },
            filter.predicates,
            &filter.bounds,
        )
    }

    /// Scans with a filter for each part, which holds the codes of some levels within `bounds`.
    pub(super) fn scan(&self, plan: &ScanPlan, filters: Vec<Predicate>, bounds: &[(Attribute, Zone)]) -> Result<Facts> {
        let ScanPlan { keys, aggregates, uniform, max_locations, strategy } = *plan;
        let levels = keys.iter().map(|&key| self.level(key)).collect::<Result<Vec<_>>>()?;
        let digits = keys.iter().map(|&key| self.digit(key, bounds)).collect::<Result<_>>()?;
        let mut states = ScanStates::new(self, uniform);
        let (recipes, witness) = (states.add_all(aggregates)?, states.witness);
        let parts = self.parts(FACTS).zip(filters).enumerate().map(|(index, (part, filter))| Part {
            filter,
            feeds: states.feeds.iter().map(|(_, feeds)| feeds[index].clone()).collect(),
            ..part.to_scan(levels.iter().map(|level| level.parts[index].key()).collect())
        });
        let scan = Scan { parts: parts.collect(), digits, aggregates: states.states, witness, max_locations, strategy };
        Facts::new(self, keys, scan.run(self.budget)?, Arc::new(recipes))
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

    pub fn locations(&self) -> usize {
        self.states.locations()
    }

    pub fn rows_scanned(&self) -> u64 {
        self.states.rows_scanned()
    }

    /// The same facts at a coarser grouping, made from these states without a scan.
    pub fn coarsen(&self, view: &View, keys: &[Attribute], max_locations: u64) -> Result<Self> {
        let _reservation = view.budget.reserve(self.locations() * keys.len() * 4)?;
        let climb = |&key: &Attribute| {
            let own = self.keys.iter().position(|own| own.decides(key)).expect("a finer grouping has every hierarchy");
            view.ancestors(self.keys[own], &self.points.codes[own], key)
        };
        let codes = keys.iter().map(climb).collect::<Result<Vec<_>>>()?;
        let facts =
            Self::merged(view, keys, &[Regrouping { codes: &codes, ..self.whole() }], &self.recipes, max_locations)?;
        Ok(Self { from_rollup: self.from_rollup, ..facts })
    }

    /// The value at each location of an aggregate that was asked for.
    pub fn values(&self, aggregate: &Aggregate<Attribute>, view: &View) -> Result<ArrayRef> {
        if !self.states.is_reached() {
            return Ok(aggregate.over_nothing()?.to_array_of_size(self.locations())?);
        }
        let recipe = self.recipes.iter().find(|recipe| recipe.aggregate.identity == aggregate.identity);
        recipe.expect("the plan asked for each aggregate that is read").values(&self.states, view.budget)
    }
}
