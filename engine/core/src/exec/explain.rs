//! Tells people about a plan: all of it for `explain`, and one retrieval when it breaks a limit.

use std::sync::Arc;

use super::limits::Room;
use super::{Execution, request};
use crate::cube::{Attribute, View};
use crate::plan::{Origin, Scan, Shown, Step};
use crate::render::Count;
use crate::{Error, Explanation, LevelSize, LocationLimit, Outcome, PlannedRetrieval, Result, RetrievalKind};

impl Execution<'_> {
    pub fn explain(&self) -> Result<Explanation> {
        self.unstopped(|view| {
            let bounds = self.bounds(view)?;
            let describe = |number| {
                Ok(PlannedRetrieval { rollup: self.by_rollup(number, view)?, ..self.describe(number, &bounds, view)? })
            };
            Ok(Explanation {
                cube: view.cube.name().into(),
                retrievals: (0..bounds.len()).map(describe).collect::<Result<_>>()?,
                intermediate_limit: self.limits.intermediate,
                transient_limit: self.limits.transient,
                run: None,
            })
        })
    }

    /// The error for a retrieval that has more locations than it has room for.
    pub(super) fn too_large(&self, number: usize, room: Room) -> Result<Error> {
        if self.view.is_remote() {
            let counts =
                |view: &View| Ok(self.levels(number).map_while(|level| view.member_count(level).ok()).collect());
            let members: Vec<_> = self.unstopped(counts)?;
            return Ok(self.too_large_on_nodes(number, room, &members));
        }
        let limit = room.limit;
        self.unstopped(|view| {
            let (bounds, query) = (self.bounds(view)?, &self.plan.query);
            let PlannedRetrieval { kind, levels, measures, at_most, .. } = self.describe(number, &bounds, view)?;
            let mut advice: Vec<_> = self.why(number, &bounds).into_iter().collect();
            if limit == LocationLimit::Transient && self.stats.locations > 0 {
                let (count, held) = (self.stats.retrievals.len(), Count(self.stats.locations));
                advice.push(format!(
                    "the {count} retrieval{} before this one held {held} locations",
                    if count == 1 { "" } else { "s" }
                ));
            }
            advice.extend(self.coarser(number, view)?);
            if query.groupings.len() > 1 && limit == LocationLimit::Transient {
                advice.push(format!(
                    "leave out the subtotals, which make {} groupings",
                    Count(query.groupings.len() as u64)
                ));
            }
            let own = &self.plan.frames[self.plan.retrievals[number].frame].conditions;
            let lifted = query.conditions.iter().filter(|condition| !own.iter().any(|own| Arc::ptr_eq(own, condition)));
            let lifted: Vec<_> = lifted.map(|condition| format!("`{}`", condition.text)).collect();
            match query.top.is_some() || query.having.is_some() {
                _ if levels.is_empty() => {}
                _ if !lifted.is_empty() => {
                    advice.push(format!(
                        "narrow the filter elsewhere, since this retrieval looks past {}",
                        lifted.join(" and ")
                    ));
                }
                true => advice
                    .push("narrow the filter; `top` and `having` don't help, since they come after the count".into()),
                false => advice.push("narrow the filter".into()),
            }
            let all = bounds.iter().fold(self.spent, |sum, &bound| sum.saturating_add(bound));
            let enough = if limit == LocationLimit::Intermediate { at_most } else { all };
            advice.push(format!("raise `{limit}_limit`; this needs at most {}", Count(enough)));
            Ok(room.exceeded(kind, levels, measures, advice))
        })
    }

    /// The levels that a retrieval groups by.
    pub(super) fn levels(&self, number: usize) -> impl Iterator<Item = Attribute> + use<> {
        let retrieval = &self.plan.retrievals[number];
        let levels = match &retrieval.step {
            Step::Scan(scan) if scan.origin.table.is_some() => scan.levels.clone(),
            _ => self.plan.frames[retrieval.frame].keys.iter().flat_map(|key| key.path()).collect(),
        };
        levels.into_iter()
    }

    /// Why a retrieval may be larger than the result.
    fn why(&self, number: usize, bounds: &[u64]) -> Option<String> {
        let retrieval = &self.plan.retrievals[number];
        let size = |&Shown { retrieval: rows, .. }: &Shown| match self.outcomes[rows] {
            Outcome::Done { locations, .. } => locations,
            _ => bounds[rows],
        };
        let rows = Count(self.plan.rows.iter().map(size).fold(0, u64::saturating_add)).of("row");
        Some(match (&retrieval.called_by, retrieval.kind()) {
            (Some(call), _) => format!(
                "the result has at most {rows}, but to work them out `{}` reads all of these locations",
                call.text
            ),
            _ if matches!(retrieval.step, Step::Unite) => {
                "the rows are those of all the parts that the measures use".into()
            }
            (_, RetrievalKind::Table) => "a measure table's locations count even where no fact gives them a row".into(),
            (_, RetrievalKind::Replicated) => {
                "a part's values are repeated for every member of the hierarchies that it lacks".into()
            }
            _ => return None,
        })
    }

    /// How to shrink a grouping: its two largest hierarchies, each one level up.
    fn coarser(&self, number: usize, view: &View) -> Result<Vec<String>> {
        let keys = &self.plan.frames[self.plan.retrievals[number].frame].keys;
        let mut sizes = keys.iter().map(|&key| Ok((view.size(key)?, key))).collect::<Result<Vec<_>>>()?;
        sizes.sort_by_key(|(size, _)| std::cmp::Reverse(size.members));
        let advise = |(size, key): (LevelSize, Attribute)| {
            let shown = self.plan.query.axes.iter().any(|axis| axis.decides(key));
            Ok(match (key.parent(), shown) {
                (Some(parent), true) => format!("group by {} instead of {}", view.size(parent)?, size.name),
                (Some(parent), false) => {
                    format!("let the measure read {} instead of {}", view.size(parent)?, size.name)
                }
                (None, true) => format!("don't group by {}", size.name),
                (None, false) => format!("leave out the measure that reads each {}", size.name),
            })
        };
        sizes.into_iter().take(2).map(advise).collect()
    }

    /// Runs `work` on the same cube and snapshot. If the query's budget has been stopped, it gets a new one.
    fn unstopped<T>(&self, work: impl FnOnce(&View) -> Result<T>) -> Result<T> {
        let fresh = self.core.unlimited();
        work(&self.view.with_budget(if self.view.budget.check().is_ok() { self.view.budget } else { &fresh }))
    }

    fn describe(&self, number: usize, bounds: &[u64], view: &View) -> Result<PlannedRetrieval> {
        let retrieval = &self.plan.retrievals[number];
        Ok(PlannedRetrieval {
            kind: retrieval.kind(),
            levels: self.sizes(number, view)?,
            conditions: self.plan.frames[retrieval.frame]
                .conditions
                .iter()
                .map(|condition| condition.text.clone())
                .collect(),
            computes: match &retrieval.step {
                Step::Scan(scan) => scan.aggregates.iter().map(|aggregate| aggregate.text.clone()).collect(),
                Step::Derive(call, ..) => vec![call.text.clone()],
                Step::Replicate | Step::Unite => Vec::new(),
            },
            measures: retrieval.measures.clone(),
            reads: retrieval.reads.clone(),
            at_most: bounds[number],
            rollup: false,
            outcome: self.outcomes[number],
        })
    }

    /// A retrieval's levels with their member counts, which for a measure table are those of its own columns.
    fn sizes(&self, number: usize, view: &View) -> Result<Vec<LevelSize>> {
        let mut sizes = self.levels(number).map(|level| view.size(level)).collect::<Result<Vec<_>>>()?;
        if let Step::Scan(Scan { origin: Origin { part, table: Some(table) }, own, .. }) =
            &self.plan.retrievals[number].step
        {
            for (size, &column) in sizes.iter_mut().zip(&own.keys) {
                size.members = view.part(*part).measure_table(*table)?.size(column)?.members;
            }
        }
        Ok(sizes)
    }

    fn by_rollup(&self, number: usize, view: &View) -> Result<bool> {
        match &self.plan.retrievals[number].step {
            Step::Scan(Scan { finer: Some(finer), .. }) => self.by_rollup(*finer, view),
            Step::Scan(scan) if scan.origin.table.is_none() => {
                view.part(scan.origin.part).has_rollup_for(&request(scan))
            }
            _ => Ok(false),
        }
    }

    /// An upper bound on each retrieval's locations, from stored counts.
    fn bounds(&self, view: &View) -> Result<Vec<u64>> {
        let product = |view: &View, keys: &mut dyn Iterator<Item = &Attribute>| {
            keys.map(|&key| view.member_count(key))
                .try_fold(1u64, |product, count| count.map(|it| product.saturating_mul(it)))
        };
        let mut bounds = vec![0u64; self.plan.retrievals.len()];
        for &number in &self.plan.order {
            let retrieval = &self.plan.retrievals[number];
            let frame = &self.plan.frames[retrieval.frame];
            bounds[number] = match &retrieval.step {
                _ if frame.keys.is_empty() => 1,
                Step::Scan(Scan { origin, own, .. }) => {
                    let table = origin.table.map(|table| view.part(origin.part).measure_table(table)).transpose()?;
                    let view = table.as_ref().unwrap_or(view.part(origin.part));
                    product(view, &mut own.keys.iter())?.min(view.fact_count()?)
                }
                Step::Replicate => {
                    let (part, own) =
                        (retrieval.reads[0], &self.plan.frames[self.plan.retrievals[retrieval.reads[0]].frame]);
                    bounds[part]
                        .saturating_mul(product(view, &mut frame.keys.iter().filter(|key| !own.keys.contains(key)))?)
                }
                Step::Unite => {
                    let sum = retrieval.reads.iter().fold(0u64, |sum, &part| sum.saturating_add(bounds[part]));
                    sum.min(product(view, &mut frame.keys.iter())?)
                }
                Step::Derive(_, _, demands) => demands
                    .iter()
                    .fold(0u64, |sum, &(other, times)| sum.saturating_add(bounds[other].saturating_mul(times))),
            };
        }
        Ok(bounds)
    }
}
