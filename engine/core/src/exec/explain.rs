//! Tells people about a plan: all of it for `explain`, and one retrieval when it breaks a limit.

use super::Execution;
use super::limits::Room;
use crate::cube::{Attribute, View};
use crate::render::Count;
use crate::{Error, Explanation, LocationLimit, PlannedRetrieval, Result, RetrievalKind, RetrievalResultSizeError};

impl Execution<'_> {
    pub fn explain(&self) -> Result<Explanation> {
        self.unstopped(|view| {
            Ok(Explanation {
                cube: view.cube.name().into(),
                retrievals: (0..self.outcomes.len()).map(|index| self.describe(index, view)).collect::<Result<_>>()?,
                intermediate_limit: self.limits.intermediate,
                transient_limit: self.limits.transient,
                run: None,
            })
        })
    }

    /// The error for a retrieval that has more locations than it has room for.
    pub(super) fn too_large(&self, index: usize, Room { limit, max, set_by, .. }: Room) -> Result<Error> {
        self.unstopped(|view| {
            let PlannedRetrieval { kind, levels, measures, at_most, .. } = self.describe(index, view)?;
            let (query, mut advice) = (&self.plan.query, Vec::new());
            if limit == LocationLimit::Transient && self.stats.locations > 0 {
                let (count, held) = (self.stats.retrievals.len(), Count(self.stats.locations));
                advice.push(format!(
                    "the {count} retrieval{} before this one held {held} locations",
                    if count == 1 { "" } else { "s" }
                ));
            }
            advice.extend(coarser(view, &self.plan.retrievals[index].keys)?);
            if query.groupings.len() > 1 && limit == LocationLimit::Transient {
                advice.push(format!(
                    "leave out the subtotals, which make {} groupings",
                    Count(query.groupings.len() as u64)
                ));
            }
            advice.push(match query.top.is_some() || query.having.is_some() {
                true => "narrow the filter; `top` and `having` don't help, since they come after the count".into(),
                false => "narrow the filter".into(),
            });
            let enough = match limit {
                LocationLimit::Intermediate => at_most,
                LocationLimit::Transient => (0..self.outcomes.len())
                    .try_fold(0u64, |sum, index| self.at_most(index, view).map(|bound| sum.saturating_add(bound)))?,
            };
            advice.push(format!("raise `{limit}_limit`; this needs at most {}", Count(enough)));
            let error = RetrievalResultSizeError { limit, max, set_by, kind, levels, measures, advice };
            Ok(Error::RetrievalResultSize(Box::new(error)))
        })
    }

    /// Runs `work` on the same cube and snapshot. If the query's budget has been stopped, it gets a new one.
    fn unstopped<T>(&self, work: impl FnOnce(&View) -> Result<T>) -> Result<T> {
        let fresh = self.engine.core.unlimited();
        work(&self.view.with_budget(if self.view.budget.check().is_ok() { self.view.budget } else { &fresh }))
    }

    fn describe(&self, index: usize, view: &View) -> Result<PlannedRetrieval> {
        let retrieval = &self.plan.retrievals[index];
        Ok(PlannedRetrieval {
            kind: RetrievalKind::Facts,
            levels: retrieval
                .keys
                .iter()
                .flat_map(|key| key.path())
                .map(|level| view.size(level))
                .collect::<Result<_>>()?,
            conditions: retrieval.conditions.iter().map(|condition| condition.text.clone()).collect(),
            computes: retrieval.aggregates.iter().map(|aggregate| aggregate.text.clone()).collect(),
            measures: retrieval.measures.clone(),
            reads: retrieval.finer.into_iter().collect(),
            at_most: self.at_most(index, view)?,
            rollup: self.by_rollup(index, view)?,
            outcome: self.outcomes[index],
        })
    }

    fn by_rollup(&self, index: usize, view: &View) -> Result<bool> {
        let crate::plan::Retrieval { keys, conditions, aggregates, finer, .. } = &self.plan.retrievals[index];
        let request =
            crate::cube::FactsRequest { keys, conditions, aggregates, max_locations: u64::MAX, strategy: None };
        finer.map_or_else(|| view.has_rollup_for(&request), |finer| self.by_rollup(finer, view))
    }

    fn at_most(&self, index: usize, view: &View) -> Result<u64> {
        let keys = &self.plan.retrievals[index].keys;
        let product =
            keys.iter().try_fold(1u64, |product, &key| view.size(key).map(|it| product.saturating_mul(it.members)))?;
        Ok(if keys.is_empty() { 1 } else { product.min(view.fact_count()) })
    }
}

/// How to shrink a grouping: its two largest hierarchies, each one level up.
fn coarser(view: &View, keys: &[Attribute]) -> Result<Vec<String>> {
    let mut sizes = keys.iter().map(|&key| Ok((view.size(key)?, key))).collect::<Result<Vec<_>>>()?;
    sizes.sort_by_key(|(size, _)| std::cmp::Reverse(size.members));
    let advise = |(size, key): (crate::LevelSize, Attribute)| match key.parent() {
        Some(parent) => Ok(format!("group by {} instead of {}", view.size(parent)?, size.name)),
        None => Ok(format!("don't group by {}", size.name)),
    };
    sizes.into_iter().take(2).map(advise).collect()
}
