//! One run of a recurring analytic: which rows are its window's, and what it writes.
//!
//! The cursor is a row id and the last window's end. A row that was there at the last run is taken by the window that
//! holds its time. A row that has come since is taken by this run, unless its time is yet to come. So each is taken once.

use std::sync::Arc;

use arrow::datatypes::DataType;
use ashlar_dsl::{DerivedTable, LateRows, RecurringAnalytic, Value, WriteMode};
use ashlar_kernel::{Predicate, Zone};
use indexmap::IndexMap;

use crate::commit::Replaced;
use crate::cube::{CubeModel, View};
use crate::derived::{Cursor, Extent, Fingerprint, Job, Place, Waiting, Window, Work, Write};
use crate::expr::{Language, Params};
use crate::plan::bind_filter;
use crate::sql::Statement;
use crate::store::{Segment, Stored, TableSchema, TableState};
use crate::types::MICROS_PER_DAY;
use crate::{Error, Result, RunRecord, Timestamp};

/// Checks an analytic on opening, and plans its statement for the sake of its columns.
pub(crate) fn check(
    job: &DerivedTable,
    analytic: &RecurringAnalytic,
    source: &Arc<TableSchema>,
    tables: &[Arc<TableSchema>],
    language: &Language,
) -> Result<Statement> {
    let bounds = bounds(Window { start: Some(Timestamp(0)), end: Timestamp(MICROS_PER_DAY) });
    time_column(analytic, source).map_err(|error| error.in_model(&job.path_to("timestamp")))?;
    if let Some(filter) = &analytic.filter {
        let cube = CubeModel::plain(source, tables, language)?;
        bind_filter(filter, &cube, language, Some(&bounds)).map_err(|error| error.in_model(&job.path_to("where")))?;
    }
    let statement = Statement::plan(&analytic.sql, language, tables, &Params::named(&bounds));
    statement.map_err(|error| error.in_model(&job.path_to("sql")))
}

pub(crate) fn run(
    job: &Job,
    analytic: &RecurringAnalytic,
    before: &Cursor,
    work: &Work,
    run: &mut RunRecord,
) -> Result<(Vec<Write>, Cursor)> {
    let window = run.window.expect("an analytic runs only when it is due");
    let (source, catalog, bounds) = (job.sources[0], &work.snapshot.catalog, bounds(window));
    let (whole, start) = (work.table(source), window.start);
    let (time, mut taken) = (time_column(analytic, &whole.schema)?, whole.clone());
    let narrowed = |table: &TableState, test: &dyn Fn(&Segment) -> Predicate| {
        work.only(table, &table.select(work.budget, |segment| Ok(test(segment)))?)
    };

    let mut cursor = Cursor::default();
    cursor.set_place_in(whole, Place { extent: Extent::of(whole), ..Place::default() });
    if let Some(time) = time {
        let (next_id, timing) =
            (before.place_in(whole).map(|place| place.extent.next_id), timing(&whole.schema, time)?);
        let first_id = match next_id.and(before.waiting.as_ref()) {
            Some(waiting) if waiting.timing != timing => return Err(moved_times()),
            Some(waiting) => waiting.first_id,
            None => next_id.unwrap_or(0),
        };
        taken = narrowed(whole, &|segment| {
            let since = |id, start, null| {
                Predicate::All(vec![
                    segment.ids_from(id),
                    between(&segment.columns[time], start, Some(window.end), null),
                ])
            };
            Predicate::Any(vec![since(first_id, start, false), since(next_id.unwrap_or(0), None, true)])
        })?;
        let is_waiting = whole.greatest(time, work.budget)?
            >= Some(first_from(whole.schema.columns.field(time).data_type(), window.end));
        cursor.waiting = is_waiting.then_some(Waiting { first_id, timing });
    }
    if let Some(filter) = &analytic.filter {
        let (cube, snapshot) = (&catalog.plain_cubes[source], work.with([(source, &taken)]));
        let conditions = bind_filter(filter, cube, &catalog.language, Some(&bounds))?;
        taken = work.only(&taken, &View::new(cube, &snapshot, work.budget).matching(&conditions)?)?;
    }
    if let Some(time) = time {
        let is_late =
            |segment: &Segment| Ok(between(&segment.columns[time], None, start.or(Some(Timestamp(i64::MIN))), true));
        run.late_rows = taken.select(work.budget, is_late)?.len() as u64;
        if analytic.late == LateRows::Skip && run.late_rows > 0 {
            taken = narrowed(&taken, &|segment| between(&segment.columns[time], start, None, false))?;
        }
    }
    run.rows_read = taken.rows();
    let statement =
        Statement::plan(&analytic.sql, &catalog.language, &work.snapshot.schemas(), &Params::named(&bounds))?;
    let rows = work.run(statement.plan, &work.with([(source, &taken)]), &work.table(job.table).schema.columns)?;
    let replaced = match analytic.write {
        WriteMode::Append => Replaced::Nothing,
        WriteMode::Replace => Replaced::Everything,
        WriteMode::Upsert => Replaced::SameKeys,
    };
    Ok((vec![Write { table: job.table, replaced, rows }], cursor))
}

fn bounds(Window { start, end }: Window) -> IndexMap<String, Value> {
    let start = start.map_or(Value::NullTimestamp, Value::from);
    [("window_start".into(), start), ("window_end".into(), end.into())].into()
}

fn time_column(analytic: &RecurringAnalytic, source: &TableSchema) -> Result<Option<usize>> {
    analytic.timestamp.as_deref().map(|name| source.time_column(name)).transpose()
}

fn timing(source: &TableSchema, time: usize) -> Result<String> {
    let mut fingerprint = Fingerprint::default();
    fingerprint.add_columns(source, [time].into())?;
    Ok(fingerprint.finish())
}

fn moved_times() -> Error {
    let refusal = "its `timestamp`, or what computes that, has changed while rows were waiting for their time, so they can't \
                   be told from those already taken; change it back until a run leaves none waiting, or rename the \
                   analytic to start afresh";
    Error::Query(refusal.into())
}

/// The test for times from `start` up to but not including `end`, and for null if `null`.
fn between(times: &Stored, start: Option<Timestamp>, end: Option<Timestamp>, null: bool) -> Predicate {
    let first_from = |time| first_from(&times.data_type, time);
    let last = end.map_or(Some(i64::MAX), |end| first_from(end).checked_sub(1));
    times.within(last.map_or(Zone::EMPTY, |max| Zone { min: start.map_or(i64::MIN, first_from), max }), null)
}

/// The first stored date or timestamp that is not before a time. A date is its midnight in UTC.
fn first_from(data_type: &DataType, Timestamp(micros): Timestamp) -> i64 {
    let unit = if *data_type == DataType::Date32 { MICROS_PER_DAY } else { 1 };
    micros.div_euclid(unit) + i64::from(micros.rem_euclid(unit) > 0)
}
