//! One refresh of a calculated table. Afterwards the table equals its statement run from scratch.
//!
//! A statement that can be [followed](analysis) is a sum over its sources' rows, with groupings as its only memory. So
//! the rows that it gives for the new source rows and the new groups are added, and those that it gives for the removed
//! rows and the old groups are found by value and taken out. Any other statement is run whole.

mod analysis;
mod grouping;
mod news;
mod states;
mod touched;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use ashlar_dsl::{CalculatedTable, Incremental};
use ashlar_kernel::Predicate;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

use self::analysis::Flow;
use self::grouping::Grouping;
use self::news::{News, Side};
use crate::commit::Replaced;
use crate::derived::{Cursor, Fingerprint, Job, Work, Write, row_total};
use crate::expr::{Language, Params};
use crate::sql::{self, Statement};
use crate::store::{TableSchema, unpaired};
use crate::{Error, Reason, Result, RunMode, RunRecord};

/// A calculated table's statement, planned under one version of the rules.
pub(crate) struct Calculation {
    pub statement: Statement,
    /// Or else the step that can't be followed.
    flow: Result<Flow, String>,
    fingerprint: String,
}

impl Calculation {
    pub fn plan(table: &CalculatedTable, language: &Language, tables: &[Arc<TableSchema>]) -> Result<Self> {
        let statement = Statement::plan(&table.sql, language, tables, &[], &Params::NONE)?;
        let fingerprint = fingerprint(table, &statement, tables)?;
        Ok(Self { flow: Flow::of(&statement, language, tables), statement, fingerprint })
    }

    pub fn groupings(&self) -> &[Grouping] {
        self.flow.as_ref().map_or(&[], |flow| &flow.groupings)
    }

    /// The mode of a refresh after an append, and what keeps that from being incremental.
    pub fn outlook(&self, incremental: Incremental) -> (RunMode, Option<String>) {
        let unmergeable = self.groupings().iter().find(|grouping| grouping.unmergeable.is_some());
        match (&self.flow, unmergeable) {
            _ if incremental == Incremental::Never => (RunMode::Full, Some("`incremental = \"never\"`".into())),
            (Err(step), _) => (RunMode::Full, Some(step.clone())),
            (_, Some(grouping)) => {
                (if grouping.can_redo() { RunMode::Repair } else { RunMode::Full }, grouping.unmergeable.clone())
            }
            (_, None) => (RunMode::Incremental, None),
        }
    }

    /// The flow, if the job has the tables for its states. Under other rules, constants may fold into another plan.
    fn flow(&self, job: &Job, work: &Work) -> Option<&Flow> {
        let stored = job.groups.iter().map(|&table| work.table(table).schema.layout.schema.fields());
        self.flow.as_ref().ok().filter(|flow| flow.groupings.iter().map(|it| it.schema.fields()).eq(stored))
    }

    /// The statement, with each grouping replaced by the groups whose states are given for it.
    fn over_groups(&self, flow: &Flow, states: &[&[RecordBatch]]) -> Result<LogicalPlan> {
        let replaced = self.statement.plan.clone().transform_down(|node| {
            let Some(at) = flow.groupings.iter().position(|grouping| grouping.node == node) else {
                return Ok(Transformed::no(node));
            };
            let groups = states[at].iter().map(|batch| flow.groupings[at].finish(batch)).collect::<Result<_>>()?;
            Ok(Transformed::new(sql::in_memory(node.schema(), groups)?, true, TreeNodeRecursion::Jump))
        });
        Ok(replaced?.data)
    }
}

fn fingerprint(table: &CalculatedTable, statement: &Statement, schemas: &[Arc<TableSchema>]) -> Result<String> {
    let (mut fingerprint, mut expressions) = (Fingerprint::default(), Vec::new());
    fingerprint.add(&table.sql);
    fingerprint.add(format!("{:?}", table.incremental));
    analysis::each_node(&statement.plan, |node| expressions.extend(node.expressions()));
    expressions.iter().try_for_each(|it| fingerprint.add_expression(it, statement.changing.is_none()))?;
    let named: BTreeSet<_> = expressions.iter().flat_map(Expr::column_refs).map(|it| it.name.to_lowercase()).collect();
    for schema in analysis::tables_in(&statement.plan).into_iter().map(|table| &schemas[table]) {
        let fields = schema.columns.fields();
        let used = (0..fields.len()).filter(|&at| named.contains(&fields[at].name().to_lowercase()));
        fingerprint.add_columns(schema, used.collect())?;
    }
    Ok(fingerprint.finish())
}

pub(crate) fn refresh(
    job: &Job,
    incremental: Incremental,
    plan: &Calculation,
    before: &Cursor,
    work: &Work,
    run: &mut RunRecord,
) -> Result<(Vec<Write>, Cursor)> {
    let news = job.sources.iter().map(|&source| News::of(source, before, incremental, work));
    let news = news.collect::<Result<Vec<_>>>()?;
    let flow = plan.flow(job, work);
    let followed = flow.filter(|flow| !news.iter().any(|it| it.is_changed && flow.lookups.contains(&it.table)));
    // The tables may have been emptied, or written under another model, without this cursor's knowing.
    let is_intact =
        before.definition.as_ref() == Some(&plan.fingerprint) && before.written == job.extents(&work.snapshot);

    run.late_rows = news.iter().map(|it| it.late_rows).sum();
    let reasons = [
        (Reason::FirstRun, before.definition.is_none()),
        (Reason::Definition, before.definition.is_some() && !is_intact),
        (Reason::Unsupported, followed.is_none_or(|flow| flow.groupings.iter().any(|it| it.unmergeable.is_some()))),
        (Reason::LateRows, run.late_rows > 0),
        (Reason::Modified, news.iter().any(|it| it.is_modified)),
        (Reason::Purged, news.iter().any(|it| it.is_purged)),
        (Reason::Requested, incremental == Incremental::Never),
    ];
    run.reasons = reasons.into_iter().filter_map(|(reason, holds)| holds.then_some(reason)).collect();

    let refresh = Refresh { job, plan, work, news: &news };
    let patchable = followed.filter(|_| is_intact && incremental != Incremental::Never);
    // If no row that was read is left, every row and group is touched, and a rebuild is the quickest repair.
    let is_all_new = |flow: &Flow| {
        let read = || news.iter().filter(|it| !flow.lookups.contains(&it.table));
        read().all(|it| it.kept_rows == 0) && read().any(|it| it.is_modified || it.is_purged)
    };
    run.mode = Some(match patchable {
        Some(_) if run.reasons.is_empty() => RunMode::Incremental,
        Some(_) => RunMode::Repair,
        None => RunMode::Full,
    });
    let mut patched = None;
    if let Some(flow) = patchable.filter(|flow| !is_all_new(flow)) {
        patched = match refresh.patch(flow) {
            // A sum of some rows may overflow where that of all doesn't.
            Err(Error::Overflow(_)) => None,
            other => other?,
        };
        if patched.is_none() {
            run.mode = Some(RunMode::Full);
            run.reasons.extend(run.reasons.is_empty().then_some(Reason::Unsupported));
        }
    }

    let mut cursor = Cursor::default();
    cursor.definition = Some(plan.fingerprint.clone());
    news.iter().for_each(|it| cursor.set_place_in(work.table(it.table), it.place(patched.is_none())));
    run.rows_read = patched.as_ref().map_or_else(|| refresh.rows_in(&job.sources), |(_, rows_read)| *rows_read);
    Ok((patched.map_or_else(|| refresh.rebuild(flow), |(writes, _)| Ok(writes))?, cursor))
}

struct Refresh<'a> {
    job: &'a Job,
    plan: &'a Calculation,
    work: &'a Work<'a>,
    news: &'a [News],
}

impl Refresh<'_> {
    fn rebuild(&self, flow: Option<&Flow>) -> Result<Vec<Write>> {
        let Self { job, plan, work, .. } = *self;
        let groupings = flow.iter().flat_map(|flow| &flow.groupings);
        let states = groupings.map(|grouping| grouping.states(work, &work.snapshot)).collect::<Result<Vec<_>>>()?;
        let whole = match flow {
            Some(flow) => plan.over_groups(flow, &states.iter().map(Vec::as_slice).collect::<Vec<_>>())?,
            None => plan.statement.plan.clone(),
        };
        let output = work.table(job.table);
        let rows = work.run(whole, &work.snapshot, &output.schema.columns)?;
        let anew = |table, rows| Write { table, replaced: Replaced::Everything, rows };
        let mut changed = None;
        // An analytic would take each rewritten row again, which is worth the comparison.
        if work.core.jobs.has_analytic_of(job.table) {
            let all = output.select(work.budget, |_| Ok(Predicate::ALWAYS))?;
            changed = self.exchange(&[output.batch(&output.schema.columns, &all)?], rows.clone())?;
        }
        let states = job.groups.iter().zip(states.into_iter().chain(std::iter::repeat_with(Vec::new)));
        let states = states.map(|(&table, rows)| anew(table, rows));
        Ok(states.chain([changed.unwrap_or_else(|| anew(job.table, rows))]).collect())
    }

    /// The write that puts `new` in place of `old` in the output, unless that lacks some of `old`.
    ///
    /// A row that comes out as it was stays, and so is no news to what reads this table.
    fn exchange(&self, old: &[RecordBatch], new: Vec<RecordBatch>) -> Result<Option<Write>> {
        let (table, output) = (self.job.table, self.work.table(self.job.table));
        if row_total(old) == 0 {
            return Ok(Some(Write { table, replaced: Replaced::Nothing, rows: new }));
        }
        let schema = &output.schema.columns;
        let (old, new, width) = (concat_batches(schema, old)?, concat_batches(schema, &new)?, schema.fields().len());
        let stale = unpaired(&old, &new, width)?;
        let found = output.find_equal(&stale, width, self.work.budget)?;
        let (replaced, rows) = (Replaced::Ids(output.ids_of(&found)), vec![unpaired(&new, &old, width)?]);
        Ok((found.len() == stale.num_rows()).then_some(Write { table, replaced, rows }))
    }

    /// The writes that change only what the news touches, and the rows read for them. `None` if that can't be told.
    fn patch(&self, flow: &Flow) -> Result<Option<(Vec<Write>, u64)>> {
        let Self { job, plan, work, .. } = *self;
        let mut sides = Vec::new();
        for news in self.news.iter().filter(|it| !flow.lookups.contains(&it.table)) {
            let Some(removed) = news.removed(work)? else { return Ok(None) };
            sides.push((
                Side { table: news.table, rows: removed },
                Side { table: news.table, rows: news.added.clone() },
            ));
        }
        let (removed, added): (Vec<_>, Vec<_>) = sides.into_iter().unzip();
        let mut regrouped = Vec::new();
        for (grouping, &table) in flow.groupings.iter().zip(&job.groups) {
            let Some(groups) = grouping.regroup(work.table(table), &removed, &added, work)? else { return Ok(None) };
            regrouped.push(groups);
        }

        let schema = &work.table(job.table).schema.columns;
        let result = |sides: &[Side], states: Vec<&RecordBatch>| {
            if Side::rows_among(sides, &flow.ungrouped) == 0 && states.iter().all(|it| it.num_rows() == 0) {
                return Ok(Vec::new());
            }
            let states: Vec<_> = states.into_iter().map(std::slice::from_ref).collect();
            work.run(plan.over_groups(flow, &states)?, &Side::snapshot(sides, work), schema)
        };
        let old = result(&removed, regrouped.iter().map(|it| &it.old).collect())?;
        let new = result(&added, regrouped.iter().map(|it| &it.new).collect())?;
        let Some(output) = self.exchange(&old, new)? else { return Ok(None) };

        let followed = Side::rows_among(&added, &flow.ungrouped) + regrouped.iter().map(|it| it.rows_read).sum::<u64>();
        let rows_read = followed + if followed > 0 { self.rows_in(&flow.lookups) } else { 0 };
        let states = job.groups.iter().zip(regrouped);
        let states =
            states.map(|(&table, it)| Write { table, replaced: Replaced::Ids(it.old_ids), rows: vec![it.new] });
        Ok(Some((states.chain([output]).collect(), rows_read)))
    }

    fn rows_in<'t>(&self, tables: impl IntoIterator<Item = &'t usize>) -> u64 {
        tables.into_iter().map(|&table| self.work.table(table).rows()).sum()
    }
}
