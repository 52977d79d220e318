//! Runs the groupings of a statement, the innermost first, and counts each of their sets as a retrieval.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, UInt64Type};
use ashlar_kernel::{Reservation, Stop};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::NullEquality;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Aggregate, Distinct, Expr, Filter, JoinType, LogicalPlan};
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::replace_distinct_aggregate::ReplaceDistinctWithAggregate;
use hashbrown::HashMap;

use super::handover::{self, Handover};
use super::meter::Meter;
use super::relation::provider;
use super::widened::Widened;
use super::{Reading, Source, contenders, gauge, measure, operators, rows, subquery};
use crate::cube::View;
use crate::engine::Core;
use crate::exec::Limits;
use crate::expr::{Params, each_step, exact_cast};
use crate::render::Count;
use crate::{Error, LevelSize, Result, RetrievalKind, RetrievalStats, Stats, batch};

/// What a row takes at most, for each key of a [widened](Widened) table: a value and a code.
const BYTES_PER_KEY: usize = 12;

pub(super) struct Stages<'a> {
    core: &'a Core,
    reading: &'a Arc<Reading>,
    limits: &'a Limits,
    params: &'a Params<'a>,
    /// Whether to run nothing, and leave each grouping without rows.
    pub is_dry: bool,
    /// If it is there, each grouping is described in it.
    pub report: Option<Vec<String>>,
    pub stats: Stats,
    /// The groupings so far, each with the addresses of what it scans, which equal plans may differ in.
    done: Vec<((Aggregate, Vec<usize>), LogicalPlan)>,
    /// For their rows.
    memory: Vec<Reservation>,
}

impl<'a> Stages<'a> {
    pub fn new(core: &'a Core, reading: &'a Arc<Reading>, limits: &'a Limits, params: &'a Params<'a>) -> Self {
        let (stats, done, memory) = Default::default();
        Self { core, reading, limits, params, is_dry: false, report: None, stats, done, memory }
    }

    /// What is left of a plan once its groupings have given way to their rows.
    pub fn run(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        self.step(plan, false)
    }

    /// `UNION`, `INTERSECT` and `EXCEPT` drop repeated rows with a step that nobody wrote, and that doesn't count.
    fn step(&mut self, plan: LogicalPlan, is_implied: bool) -> Result<LogicalPlan> {
        self.reading.budget.check()?;
        subquery::refuse_empty_groups(&plan)?;
        let is_union =
            matches!(&plan, LogicalPlan::Distinct(Distinct::All(it)) if matches!(**it, LogicalPlan::Union(_)));
        let mut implies = match &plan {
            LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull => {
                matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
            }
            _ => false,
        };
        let mut descend =
            |input, is_implied| Ok(Transformed::yes(crate::runtime::with_deep_stack(|| self.step(input, is_implied))?));
        let plan = plan.map_subqueries(|it| descend(it, false))?.data;
        match plan.map_children(|input| descend(input, std::mem::take(&mut implies)))?.data {
            implied @ LogicalPlan::Distinct(Distinct::All(_)) if is_implied || is_union => Ok(implied),
            LogicalPlan::Distinct(Distinct::All(input)) => {
                let keys = input.schema().columns().into_iter().map(Expr::Column).collect();
                self.grouping(Aggregate::try_new(input, keys, Vec::new())?)
            }
            on @ LogicalPlan::Distinct(Distinct::On(_)) => {
                let state = operators::state(self.reading, &Meter::new(&self.reading.budget)?)?;
                self.outermost(ReplaceDistinctWithAggregate::new().rewrite(on, &state)?.data)
            }
            LogicalPlan::Aggregate(grouping) => self.grouping(grouping),
            step if subquery::spans_rows(&step) && is_dependent(&step) && !step.all_out_ref_exprs().is_empty() => {
                let refusal =
                    "a correlated subquery can't hold a window function or OFFSET; use a join and PARTITION BY";
                Err(Error::Query(refusal.into()))
            }
            LogicalPlan::Limit(limit) if !self.is_dry => contenders::narrowed(limit, self.reading),
            LogicalPlan::Filter(filter) => Ok(subquery::with_unknowns(filter)?),
            other => Ok(other),
        }
    }

    /// Runs the first grouping beneath the top of a plan, whose own input is done.
    fn outermost(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        match plan {
            LogicalPlan::Aggregate(grouping) => self.grouping(grouping),
            other => Ok(other.map_children(|input| Ok(Transformed::yes(self.outermost(input)?)))?.data),
        }
    }

    fn grouping(&mut self, grouping: Aggregate) -> Result<LogicalPlan> {
        let plan = LogicalPlan::Aggregate(grouping.clone());
        if is_dependent(&plan) {
            return self.count_dependent(&grouping).map(|()| plan);
        }
        let identity = (grouping, scanned(&plan));
        if let Some((_, rows)) = self.done.iter().find(|(other, _)| *other == identity) {
            return Ok(rows.clone());
        }
        let (grouping, name) = (&identity.0, format!("grouping {}", self.done.len() + 1));
        let batches = match self.on_kernel(grouping, &name)? {
            Some(batches) => batches,
            None => self.on_operators(grouping, &name)?,
        };
        self.memory.push(self.reading.budget.reserve(batch::bytes(&batches))?);
        let rows = rows::named(&name, &grouping.schema, batches)?;
        self.done.push((identity, rows.clone()));
        Ok(rows)
    }

    fn on_kernel(&mut self, grouping: &Aggregate, name: &str) -> Result<Option<Vec<RecordBatch>>> {
        let Some(relation) = handover::relation_under(&grouping.input) else { return Ok(None) };
        let view = self.reading.view(relation.source)?;
        if let Some(handover) = Handover::new(grouping, relation, view.cube, &[])? {
            return self.hand_over(&handover, &view, name).map(Some);
        }
        // Every row gets its period and its codes before any is grouped, so a limit would stop that late.
        let is_limited = self.limits.room(0).is_some() || view.budget.max_bytes().is_some();
        if is_limited || !matches!(relation.source, Source::Table(_)) {
            return Ok(None);
        }
        let periods = handover::period_keys(grouping, relation, view.cube)?;
        let bytes = view.fact_count()? as usize * BYTES_PER_KEY * grouping.group_expr_len()?;
        if periods.is_empty() || bytes > self.core.memory.capacity().saturating_sub(self.core.memory.used()) / 2 {
            return Ok(None);
        }
        let Some(mut wide) = Widened::new(&view, periods)? else { return Ok(None) };
        let Some(handover) = Handover::new(grouping, relation, &wide.cube, &wide.keys)? else { return Ok(None) };
        let _memory = wide.fill(&view, bytes)?;
        self.hand_over(&handover, &View::new(&wide.cube, &wide.snapshot, view.budget), name).map(Some)
    }

    fn hand_over(&mut self, handover: &Handover, view: &View, name: &str) -> Result<Vec<RecordBatch>> {
        handover.plan(view, (self.core, self.limits, self.stats.locations), self.params, |execution| {
            let batches = if self.is_dry { Vec::new() } else { handover.rows(execution)? };
            if let Some(report) = &mut self.report {
                report.push(format!("{name} is a kernel grouping:\n{}", indented(&execution.explain()?.to_string())));
            }
            self.stats.add(execution.stats());
            Ok(batches)
        })
    }

    fn on_operators(&mut self, grouping: &Aggregate, name: &str) -> Result<Vec<RecordBatch>> {
        refuse_measures(grouping)?;
        if let Some(report) = &mut self.report {
            let steps = operators::explain(LogicalPlan::Aggregate(grouping.clone()), self.reading)?;
            report.push(format!("{name} is a DataFusion grouping:\n{}", indented(&steps)));
        }
        if self.is_dry {
            return Ok(Vec::new());
        }
        let (sets, budget) = (handover::sets_of(grouping)?, &self.reading.budget);
        let (room, mut aggregates) = (self.limits.room(self.stats.locations), grouping.aggr_expr.clone());
        // With more groups than every set has room for, one of them has too many.
        let max_groups = room.filter(|_| !sets[0].is_empty()).map(|it| it.locations.saturating_mul(sets.len() as u64));
        aggregates.extend(max_groups.map(|max| gauge::call(max, budget)));
        let gauged = Aggregate::try_new(grouping.input.clone(), grouping.group_expr.clone(), aggregates)?;
        let outcome =
            operators::collect_as(LogicalPlan::Aggregate(gauged), grouping.schema.inner().clone(), self.reading);
        if let (Some(Stop::Locations), Some(finest)) = (budget.stopped(), sets.iter().max()) {
            self.count(grouping, finest, u64::MAX)?;
        }

        let (batches, mut sizes) = (outcome?, HashMap::new());
        for batch in &batches {
            if grouping.group_expr_len()? == sets[0].len() {
                *sizes.entry(0).or_default() += batch.num_rows() as u64;
            } else {
                let ids = exact_cast(batch.column(sets[0].len()).clone(), &DataType::UInt64)?;
                ids.as_primitive::<UInt64Type>().values().iter().for_each(|&id| *sizes.entry(id).or_default() += 1);
            }
        }
        for (index, (set, id)) in sets.iter().zip(handover::ids(&sets)).enumerate() {
            if !sets[..index].contains(set) {
                self.count(grouping, set, sizes.get(&id).copied().unwrap_or(0))?;
            }
        }
        Ok(batches)
    }

    /// Counts a grouping that runs again for each outer row, or each round of a recursion.
    ///
    /// With keys, it counts as the groups that it has without the conditions that tie it to the outer row.
    fn count_dependent(&mut self, grouping: &Aggregate) -> Result<()> {
        refuse_measures(grouping)?;
        if grouping.group_expr.is_empty() {
            return if self.is_dry { Ok(()) } else { self.count(grouping, &[], 1) };
        }
        let input = LogicalPlan::clone(&grouping.input).transform_up(|step| {
            let LogicalPlan::Filter(Filter { predicate, input, .. }) = step else { return Ok(Transformed::no(step)) };
            let own = conjunction(split_conjunction(&predicate).into_iter().filter(|it| !it.contains_outer()).cloned());
            Ok(Transformed::yes(match own {
                Some(own) => LogicalPlan::Filter(Filter::try_new(own, input)?),
                None => Arc::unwrap_or_clone(input),
            }))
        })?;
        let untied = Aggregate::try_new(input.data.into(), grouping.group_expr.clone(), Vec::new())?;
        match is_dependent(&LogicalPlan::Aggregate(untied.clone())) {
            false => self.grouping(untied).map(drop),
            true if self.limits.room(0).is_none() => Ok(()),
            true => Err(Error::Query(
                "a grouping that reads a recursive CTE's own rows, or whose keys or joins read an outer query, can't \
                 be counted against a location limit; group outside it, or lift the limits"
                    .into(),
            )),
        }
    }

    /// Counts one set of a grouping that the kernel didn't run.
    fn count(&mut self, grouping: &Aggregate, set: &[bool], locations: u64) -> Result<()> {
        let names = || grouping.schema.fields().iter().map(|field| field.name().clone());
        let levels = names().zip(set).filter_map(|(name, &has)| has.then_some(name));
        if let Some(room) = self.limits.room(self.stats.locations).filter(|room| locations > room.locations) {
            let measures = names().skip(grouping.group_expr_len()?).collect();
            let held = Count(self.stats.locations);
            let earlier =
                (room.locations < room.max).then(|| format!("the groupings before this one held {held} locations"));
            let advice = "group by less, or narrow WHERE; LIMIT and HAVING don't help, since they come after the count";
            let advice = earlier.into_iter().chain([advice.into(), format!("raise `{}_limit`", room.limit)]).collect();
            let levels = levels.map(|name| LevelSize { name, members: None }).collect();
            return Err(room.exceeded(RetrievalKind::Facts, levels, measures, advice));
        }
        let retrieval =
            RetrievalStats { kind: RetrievalKind::Facts, levels: levels.collect(), locations, rollup: false };
        self.stats.add(Stats { locations, retrievals: vec![retrieval], ..Stats::default() });
        Ok(())
    }
}

pub(super) fn refuse_measures(grouping: &Aggregate) -> Result<()> {
    let is_measure = |it: &Expr| Ok(matches!(it, Expr::AggregateFunction(call) if measure::named_by(call).is_some()));
    match grouping.aggr_expr.iter().any(|expr| expr.exists(is_measure).unwrap_or(false)) {
        true => Err(measure::misplaced()),
        false => Ok(()),
    }
}

/// Whether a plan reads the row of an outer query, or the last round of a recursion that it is within.
fn is_dependent(plan: &LogicalPlan) -> bool {
    let found = plan.apply(|step| {
        Ok(match step {
            LogicalPlan::Subquery(_) | LogicalPlan::RecursiveQuery(_) => TreeNodeRecursion::Jump,
            LogicalPlan::TableScan(scan) if provider::<CteWorkTable>(scan).is_some() => TreeNodeRecursion::Stop,
            _ if step.contains_outer_reference() => TreeNodeRecursion::Stop,
            _ => TreeNodeRecursion::Continue,
        })
    });
    matches!(found, Ok(TreeNodeRecursion::Stop))
}

fn scanned(plan: &LogicalPlan) -> Vec<usize> {
    let mut sources = Vec::new();
    each_step(plan, |step| {
        if let LogicalPlan::TableScan(scan) = step {
            sources.push(Arc::as_ptr(&scan.source).addr());
        }
    });
    sources
}

pub(super) fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}").trim_end().to_string()).collect::<Vec<_>>().join("\n")
}
