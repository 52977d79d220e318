//! The retrieval of facts: keys, conditions and aggregates in, and states that can still be merged out.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use ashlar_kernel::{Aggregated, Digit, Part, Scan, Strategy, Zone};

use super::model::FACTS;
use super::recipe::{Recipe, ScanStates};
use super::{Attribute, Condition, View};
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
    /// For each key, each location's code.
    pub codes: Vec<Vec<u32>>,
    states: Aggregated,
    recipes: Arc<Vec<Recipe>>,
    /// Whether this is the grand total of a finer retrieval that had no locations.
    unreached: bool,
    _reservation: ashlar_kernel::Reservation,
}

impl View<'_> {
    pub fn facts(&self, request: &FactsRequest) -> Result<Facts> {
        let filter = self.lower_all(request.conditions.iter().map(|condition| &condition.test))?;
        let levels = request.keys.iter().map(|&key| self.level(key)).collect::<Result<Vec<_>>>()?;
        let digits = request.keys.iter().map(|&key| self.digit(key, &filter.bounds)).collect::<Result<_>>()?;
        let mut states = ScanStates::new(self);
        let recipes = states.add_all(request.aggregates)?;
        let row_count = states.counter(None);
        let parts = self.parts(FACTS).zip(filter.predicates).enumerate().map(|(index, (part, filter))| Part {
            filter,
            feeds: states.feeds.iter().map(|(_, feeds)| feeds[index].clone()).collect(),
            ..part.to_scan(levels.iter().map(|level| level.parts[index].key()).collect())
        });
        let FactsRequest { max_locations, strategy, .. } = *request;
        let scan =
            Scan { parts: parts.collect(), digits, aggregates: states.states, row_count, max_locations, strategy };
        Facts::new(self, request.keys, scan.run(self.budget)?, Arc::new(recipes), false)
    }

    /// The codes that `key` can have, given those that the filter leaves in the levels of its hierarchy.
    fn digit(&self, key: Attribute, bounds: &[(Attribute, Zone)]) -> Result<Digit> {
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
        Ok(digit_of(codes))
    }
}

fn digit_of(codes: Range<u32>) -> Digit {
    Digit::from(codes.start..=codes.end.saturating_sub(1))
}

impl Facts {
    fn new(
        view: &View,
        keys: &[Attribute],
        states: Aggregated,
        recipes: Arc<Vec<Recipe>>,
        unreached: bool,
    ) -> Result<Self> {
        let _reservation = view.budget.reserve(states.locations() * keys.len() * 4)?;
        let codes = (0..keys.len()).map(|key| states.codes(key, view.budget)).collect::<Result<_, _>>()?;
        Ok(Self { keys: keys.into(), codes, states, recipes, unreached, _reservation })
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
        let (mut digits, mut codes) = (Vec::new(), Vec::new());
        for &key in keys {
            let own =
                self.keys.iter().position(|own| own.is_beside(key)).expect("a finer grouping has every hierarchy");
            digits.push(digit_of(0..view.dictionary(key)?.len() as u32));
            codes.push(view.ancestors(self.keys[own], &self.codes[own], key)?);
        }
        let codes: Vec<_> = codes.iter().map(Vec::as_slice).collect();
        let states = self.states.regroup(&digits, &codes, max_locations, view.budget)?;
        Self::new(view, keys, states, self.recipes.clone(), self.locations() == 0)
    }

    /// The value at each location of an aggregate that was asked for.
    pub fn values(&self, aggregate: &Aggregate<Attribute>, view: &View) -> Result<ArrayRef> {
        if self.unreached {
            return Ok(aggregate.over_nothing()?.to_array_of_size(self.locations())?);
        }
        let recipe = self.recipes.iter().find(|recipe| recipe.aggregate.identity == aggregate.identity);
        recipe.expect("the plan asked for each aggregate that is read").values(&self.states, view.budget)
    }
}
