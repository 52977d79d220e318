//! One refresh of a calculated table. Afterwards the table equals its statement run from scratch.
//!
//! The rows that the statement gives for the new source rows and the new groups are added, and those that it gives for the
//! removed rows and the old groups are found by value and taken out. Where that can't be done, it is run whole.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use ashlar_dsl::Incremental;

use super::Calculation;
use super::analysis::Flow;
use super::news::{News, Side};
use crate::commit::Replaced;
use crate::derived::{Cursor, Job, Work, Write};
use crate::store::unpaired;
use crate::{Error, Reason, Result, RunMode, RunRecord};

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
    let patched = match patchable.filter(|flow| !is_all_new(flow)).map(|flow| refresh.patch(flow)) {
        // A sum of some rows may overflow where that of all doesn't.
        None | Some(Err(Error::Overflow(_))) => None,
        Some(outcome) => outcome?,
    };
    let is_repairable = patched.is_some() || patchable.is_some_and(is_all_new);
    run.reasons.extend((!is_repairable && run.reasons.is_empty()).then_some(Reason::Unsupported));
    run.mode = Some(match is_repairable {
        true if run.reasons.is_empty() => RunMode::Incremental,
        true => RunMode::Repair,
        false => RunMode::Full,
    });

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
            changed = self.exchange(&[output.batch(&output.schema.columns, &work.all_rows(output)?)?], rows.clone())?;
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
        if old.iter().all(|batch| batch.num_rows() == 0) {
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
