//! Rollups: the states of some aggregates at a fixed grouping, kept for each segment of the facts.
//!
//! A retrieval that a rollup covers merges those cells in place of scanning. It counts its own locations, never the
//! cells, so no verdict changes. When rows are removed, the cells that held them are scanned again: nothing is ever
//! subtracted, so no float drifts and no maximum outlives its row.

use std::sync::Arc;

use arrow::array::AsArray;
use ashlar_kernel::{Aggregated, Predicate, Regrouping, Removed, ValueSet, Zone};
use parking_lot::Mutex;

use super::facts::{FactsRequest, ScanPlan, Scanned};
use super::level::Level;
use super::model::FACTS;
use super::recipe::{Purpose, Recipe};
use super::view::Extent;
use super::{Attribute, Condition, View};
use crate::Result;
use crate::expr::{Aggregate, Native};
use crate::rules::used_by;
use crate::store::values::pick;
use crate::store::{Part, is_about_rows, wait_for};

pub(crate) struct Rollup {
    pub keys: Vec<Attribute>,
    pub aggregates: Vec<Arc<Aggregate<Attribute>>>,
}

/// A rollup over one part.
struct Cells {
    /// The rows that they leave out.
    removed: Arc<Removed>,
    /// For each key, each cell's code among the segment's own members.
    codes: Vec<Vec<u32>>,
    states: Aggregated,
    recipes: Arc<Vec<Recipe>>,
}

type CellsByPart = Vec<Arc<Cells>>;

impl Rollup {
    /// Keeps those of `aggregates` whose states are small, and the same whenever they are worked out.
    pub fn new(keys: Vec<Attribute>, mut aggregates: Vec<Arc<Aggregate<Attribute>>>) -> Self {
        aggregates.retain(|aggregate| {
            let small = !matches!(aggregate.native, None | Some((Native::CountDistinct | Native::Quantile(_), _)));
            // The least or greatest text is DataFusion's to find, and one such state would leave the rollup no cells.
            let of_numbers = aggregate.general.is_none() || aggregate.data_type.is_numeric();
            small && of_numbers && aggregate.is_steady()
        });
        Self { keys, aggregates }
    }

    /// The place of the key that decides `attribute`.
    fn key_of(&self, attribute: Attribute) -> Option<usize> {
        self.keys.iter().position(|key| key.decides(attribute))
    }

    fn covers(&self, request: &FactsRequest) -> bool {
        let tests = || request.conditions.iter().map(|condition| &condition.test);
        tests().flat_map(|test| &test.inputs).chain(request.keys).all(|&attribute| self.key_of(attribute).is_some())
            && !tests().any(|test| test.expr.is_volatile())
            && request.aggregates.iter().all(|wanted| self.aggregates.iter().any(|own| own.identity == wanted.identity))
    }
}

impl View<'_> {
    /// Builds every rollup now rather than in the first query.
    pub(super) fn prepare_rollups(&self) -> Result<()> {
        (0..self.cube.rollups.len()).try_for_each(|rollup| self.cells(rollup).map(drop))
    }

    /// Whether a rollup would serve a request.
    pub fn has_rollup_for(&self, request: &FactsRequest) -> Result<bool> {
        Ok(self.best_rollup(request)?.is_some())
    }

    /// Answers a request from the smallest rollup that covers it, if any does.
    pub(super) fn facts_from_rollup(&self, request: &FactsRequest) -> Result<Option<Scanned>> {
        let Some((rollup, parts)) = self.best_rollup(request)? else { return Ok(None) };
        let levels = rollup.keys.iter().map(|&key| self.level(key)).collect::<Result<Vec<Arc<Level>>>>()?;
        let mut chosen = Vec::new();
        for (index, cells) in parts.iter().enumerate() {
            let codes: Vec<_> =
                levels.iter().zip(&cells.codes).map(|(level, codes)| level.parts[index].translate(codes)).collect();
            let in_level = |attribute: Attribute| {
                let key = rollup.key_of(attribute).expect("the rollup covers the request");
                self.ancestors(rollup.keys[key], &codes[key], attribute)
            };
            let mut kept = vec![true; cells.states.locations()];
            for condition in request.conditions {
                // A condition may fail on a cell that another would have dropped. The scan sorts that out.
                let Some(()) = or_none(self.refine(condition, in_level, &mut kept))? else { return Ok(None) };
            }
            chosen.push((kept, request.keys.iter().map(|&key| in_level(key)).collect::<Result<Vec<_>>>()?));
        }
        let sources = parts.iter().zip(&chosen).map(|(cells, (kept, codes))| Regrouping {
            from: &cells.states,
            kept: Some(kept),
            codes,
        });
        let facts = Scanned::merged(
            self,
            request.keys,
            &sources.collect::<Vec<_>>(),
            &parts[0].recipes,
            request.max_locations,
        )?;
        Ok(Some(Scanned { from_rollup: true, ..facts }))
    }

    /// Clears the flags of the cells that fail a condition.
    fn refine(
        &self,
        condition: &Condition,
        in_level: impl Fn(Attribute) -> Result<Vec<u32>>,
        kept: &mut [bool],
    ) -> Result<()> {
        let passes = match self.on_members(&condition.test)? {
            Some((level, by_member)) => pick(&by_member, in_level(level)?)?,
            None => {
                let inputs =
                    condition.test.inputs.iter().map(|&input| pick(&self.dictionary(input)?.values, in_level(input)?));
                condition.test.evaluate(inputs.collect::<Result<_>>()?, kept.len())?
            }
        };
        kept.iter_mut().zip(passes.as_boolean()).for_each(|(kept, passes)| *kept &= passes == Some(true));
        Ok(())
    }

    fn best_rollup(&self, request: &FactsRequest) -> Result<Option<(&Rollup, CellsByPart)>> {
        let mut usable = Vec::new();
        for (index, rollup) in
            self.cube.rollups.iter().enumerate().filter(|(_, rollup)| self.has_all_facts() && rollup.covers(request))
        {
            usable.extend(self.cells(index)?.filter(|parts| !parts.is_empty()).map(|parts| (rollup, parts)));
        }
        Ok(usable
            .into_iter()
            .min_by_key(|(_, parts)| parts.iter().map(|cells| cells.states.locations()).sum::<usize>()))
    }

    /// A rollup's cells for each part, unless the values of some part are beyond the kernel's states, or an
    /// aggregate fails on one. A failure isn't remembered, since its row may be removed.
    fn cells(&self, index: usize) -> Result<Option<CellsByPart>> {
        let rollup = &self.cube.rollups[index];
        let mut reads = Vec::new();
        for &attribute in rollup.aggregates.iter().flat_map(|aggregate| aggregate.inputs()).chain(&rollup.keys) {
            reads.extend(self.cache_key(FACTS, &*self.cube.path(attribute)?).1);
        }
        // Cells hold their aggregates, and would keep a stamp of the rules themselves alive for ever.
        if rollup.aggregates.iter().any(|aggregate| !used_by(&aggregate.identity).is_empty()) {
            reads.push((&self.snapshot.catalog).into());
        }
        let name = format!("rollup {index} of the cube `{}`", self.cube.name());
        let of_part = |part: &Part| {
            let build = || Ok(Mutex::new(self.scan_cells(rollup, part, None)?));
            let slot = part.segment.cache.get_or_build(&name, &reads, self.budget, build)?;
            let mut cells = wait_for(&slot, self.budget)?;
            if let Some(stale) = cells.as_ref().filter(|cells| !Arc::ptr_eq(&cells.removed, &part.removed)) {
                *cells = self.scan_cells(rollup, part, Some(stale))?;
            }
            Ok(cells.clone())
        };
        Ok(or_none(self.parts(FACTS).map(of_part).collect())?.flatten())
    }

    /// Scans one part: all of it, or only the cells in which its rows differ from those that `stale` was made from.
    fn scan_cells(&self, rollup: &Rollup, part: &Part, stale: Option<&Cells>) -> Result<Option<Arc<Cells>>> {
        // In a table of this part alone, the codes are the segment's own. The cells outlive the query and its memory.
        let (mut alone, budget) = (self.table(FACTS).fork(), self.budget.unmetered());
        alone.parts = vec![part.clone()];
        let view = View::new(self.cube, self.snapshot, &budget).of_facts(Arc::new(alone), Extent::OnePart);

        let mut touched = Vec::new();
        if let Some(stale) = stale {
            let rows = [part.removed.difference(&stale.removed), stale.removed.difference(&part.removed)].concat();
            for &key in &rollup.keys {
                let codes = view.level(key)?.parts[0].coded.codes.clone();
                let members = codes.gather(&rows).values.into_iter().map(|code| Zone { min: code, max: code });
                touched.push((codes, Arc::new(ValueSet::new(members, false))));
            }
        }
        let filter =
            Predicate::All(touched.iter().map(|(codes, set)| Predicate::In(codes.clone(), set.clone())).collect());
        let plan = ScanPlan {
            keys: &rollup.keys,
            aggregates: &rollup.aggregates,
            purpose: Purpose::Rollup,
            max_locations: u64::MAX,
            strategy: None,
        };
        let mut facts = view.scan(&plan, vec![filter], &[])?;
        if !facts.recipes.iter().all(Recipe::is_native) {
            return Ok(None);
        }
        if let Some(stale) = stale {
            let is_touched = |cell: usize| {
                touched.iter().zip(&stale.codes).all(|((_, set), codes)| set.contains(codes[cell].into()))
            };
            let kept: Vec<_> = (0..stale.states.locations()).map(|cell| !is_touched(cell)).collect();
            let sources = [Regrouping { from: &stale.states, kept: Some(&kept), codes: &stale.codes }, facts.whole()];
            facts = Scanned::merged(&view, &rollup.keys, &sources, &facts.recipes, u64::MAX)?;
        }
        let Scanned { points, states, recipes, .. } = facts;
        let codes = Arc::unwrap_or_clone(points).codes;
        Ok(Some(Arc::new(Cells { removed: part.removed.clone(), codes, states, recipes })))
    }
}

/// Turns the failure of an expression into `None`, and passes on a stop of the budget.
fn or_none<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if is_about_rows(&error) => Ok(None),
        other => other.map(Some),
    }
}
