//! The last steps of a query: interleave the subtotals, apply `having`, order and cut, and only then turn codes into
//! values.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, Int32Array, Int64Array, RecordBatch, RecordBatchOptions,
};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Field, Schema};
use ashlar_kernel::{Lane, rank_tuples};

use super::order::{SortKeys, first_rows};
use crate::cells::MemberOrder;
use crate::cube::{Attribute, View, select};
use crate::plan::BoundQuery;
use crate::store::values::{from_lane, null_buffer, pick, to_lane};
use crate::{Cells, Result, Stats};

/// The rows of one grouping, in member order.
pub(crate) struct Rows {
    pub len: usize,
    pub keys: Vec<Attribute>,
    pub codes: Vec<Vec<u32>>,
    pub measures: Vec<ArrayRef>,
    /// The verdicts of `having`.
    pub kept: Option<ArrayRef>,
}

/// One hierarchy's part of the rows.
struct Axis {
    level: Attribute,
    /// Each row's member of `level`. A shorter path has the first member beneath it.
    codes: Vec<u32>,
    /// How many levels each row's path has. Empty if all are whole.
    lengths: Vec<u32>,
}

/// The code of a level that a row's path doesn't reach.
const TOTAL: u32 = u32::MAX;

pub(super) fn cells(query: &BoundQuery, groupings: Vec<Rows>, view: &View, stats: Stats) -> Result<Cells> {
    let all: usize = groupings.iter().map(|rows| rows.len).sum();
    let rearranged = query.subtotals || query.having.is_some() || !query.order_by.is_empty();
    let row_bytes = 8 * (query.measures.len() + query.axes.len() + 2 * query.order_by.len() + 4);
    let mut memory = view.budget.reserve(if rearranged { all * row_bytes } else { 0 })?;

    let stack =
        |column: &dyn Fn(&Rows) -> &ArrayRef| concat(&groupings.iter().map(|it| &**column(it)).collect::<Vec<_>>());
    let mut measures =
        (0..query.measures.len()).map(|at| stack(&|rows| &rows.measures[at])).collect::<Result<Vec<_>, _>>()?;
    let kept = query
        .having
        .is_some()
        .then(|| stack(&|rows| rows.kept.as_ref().expect("every grouping was tested")))
        .transpose()?;
    let mut axes = stack_axes(query, groupings, view)?;

    let (mut len, mut total_rows) = (all, all);
    if rearranged || query.offset > 0 || query.top.is_some() {
        let mut rows = if query.subtotals { member_order(&axes, all) } else { (0..all as u32).collect() };
        if let Some(kept) = kept.as_ref().map(|kept| kept.as_boolean()) {
            rows.retain(|&row| kept.is_valid(row as usize) && kept.value(row as usize));
        }
        total_rows = rows.len();
        let end = query.top.map_or(total_rows, |top| total_rows.min(query.offset.saturating_add(top)));
        if !query.order_by.is_empty() {
            let keys = query
                .order_by
                .iter()
                .map(|&(column, descending)| sort_keys(column, descending, &axes, &measures, all, view));
            rows = first_rows(&rows, &keys.collect::<Result<Vec<_>>>()?, end);
        }
        let rows = &rows[query.offset.min(end)..end];
        for axis in &mut axes {
            axis.codes = select(&axis.codes, rows);
            axis.lengths = if query.subtotals { select(&axis.lengths, rows) } else { Vec::new() };
        }
        measures = measures.iter().map(|values| pick(values, rows.to_vec())).collect::<Result<_>>()?;
        len = rows.len();
    }

    let (mut columns, mut hierarchies, mut member_orders) = (Vec::new(), Vec::new(), Vec::new());
    let grouping = query.subtotals.then(|| grouping(&axes, len));
    for axis in axes {
        memory.grow(len * 8 * (axis.level.depth() + 1))?;
        let first = columns.len();
        for level in axis.level.path() {
            let may_be_null = !axis.lengths.is_empty() || view.reaches_null(axis.level, level)?;
            columns.push(level_column(level, len, axis.codes_in(level, view)?, may_be_null, view)?);
        }
        hierarchies.push(first..columns.len());
        let levels = axis.level.path().map(|level| view.dictionary(level)).collect::<Result<Vec<_>>>()?;
        let has_sort_keys = levels.iter().any(|members| members.sort_keys.is_some());
        member_orders.push(has_sort_keys.then(|| MemberOrder { levels, codes: axis.codes.into() }));
    }
    columns.extend(measures.into_iter().chain(grouping));
    let fields =
        query.columns.iter().zip(&columns).map(|(name, values)| Field::new(name, values.data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let batch =
        RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(len)))?;
    let sorted_by = query.order_by.iter().map(|&(column, _)| column).collect();
    Ok(Cells {
        batch,
        hierarchies,
        member_orders,
        sorted_by,
        subtotals: query.subtotals,
        total_rows,
        version: view.snapshot.version,
        stats,
    })
}

fn stack_axes(query: &BoundQuery, mut groupings: Vec<Rows>, view: &View) -> Result<Vec<Axis>> {
    if !query.subtotals {
        let codes = query.axes.iter().zip(groupings.remove(0).codes);
        return Ok(codes.map(|(&level, codes)| Axis { level, codes, lengths: Vec::new() }).collect());
    }
    let stack = |&level: &Attribute| {
        let path = level.path().map(|level| view.dictionary(level)).collect::<Result<Vec<_>>>()?;
        let mut axis = Axis { level, codes: Vec::new(), lengths: Vec::new() };
        for rows in &groupings {
            let own = rows.keys.iter().position(|key| key.is_beside(level));
            let length = own.map_or(0, |own| rows.keys[own].depth() + 1);
            let descend = |&code: &u32| path[length..].iter().fold(code, |code, level| level.under(code..code).start);
            axis.codes.extend(own.iter().flat_map(|&own| rows.codes[own].iter().map(descend)));
            axis.lengths.extend(std::iter::repeat_n(length as u32, rows.len));
            axis.codes.resize(axis.lengths.len(), 0);
        }
        Ok(axis)
    };
    query.axes.iter().map(stack).collect()
}

/// The rows in member order. A total shares its code with its first child, and its shorter path puts it before.
fn member_order(axes: &[Axis], len: usize) -> Vec<u32> {
    let columns: Vec<&[u32]> = axes.iter().flat_map(|axis| [&axis.codes[..], &axis.lengths]).collect();
    let mut rows = vec![0; len];
    rank_tuples(&columns, len).0.into_iter().zip(0..).for_each(|(place, row)| rows[place as usize] = row);
    rows
}

impl Axis {
    /// A function from a row to its code in `level`, or `TOTAL`.
    fn codes_in(&self, level: Attribute, view: &View) -> Result<impl Fn(usize) -> u32 + Sync> {
        let climb = view.climber(self.level, level, self.codes.len())?;
        let (codes, lengths, depth) = (&self.codes[..], &self.lengths[..], level.depth() as u32);
        Ok(move |row: usize| match lengths.get(row) {
            Some(&length) if length <= depth => TOTAL,
            _ => climb(codes[row]),
        })
    }
}

fn sort_keys(
    column: usize,
    descending: bool,
    axes: &[Axis],
    measures: &[ArrayRef],
    len: usize,
    view: &View,
) -> Result<SortKeys> {
    let levels: Vec<_> = axes.iter().flat_map(|axis| axis.level.path().map(move |level| (axis, level))).collect();
    let Some(&(axis, level)) = levels.get(column) else {
        let values = measures.get(column - levels.len()).cloned().unwrap_or_else(|| grouping(axes, len));
        return SortKeys::new(&values, descending);
    };
    let members = view.dictionary(level)?;
    let by_member = SortKeys::new(members.sort_keys.as_ref().unwrap_or(&members.values), descending)?;
    Ok(by_member.spread(&view.budget.tabulate(len, axis.codes_in(level, view)?)?))
}

/// SQL's `GROUPING` over the level columns: a bit for each that the row's paths don't reach.
fn grouping(axes: &[Axis], len: usize) -> ArrayRef {
    let mut bits = vec![0i64; len];
    for axis in axes {
        let levels = axis.level.depth() as u32 + 1;
        bits.iter_mut()
            .zip(&axis.lengths)
            .for_each(|(bits, length)| *bits = *bits << levels | ((1u64 << (levels - length)) - 1) as i64);
    }
    Arc::new(Int64Array::from(bits))
}

/// The values of a level or a column, in rows that are grouped by it: by its path, or else by its bare values.
pub(super) fn key_column(rows: &Rows, level: Attribute, view: &View) -> Result<ArrayRef> {
    let own = |level: Attribute| Some((rows.keys.iter().position(|key| key.decides(level))?, level));
    let (key, level) = own(level).or_else(|| own(level.values())).expect("the rows are grouped by it");
    let (codes, climb) = (&rows.codes[key], view.climber(rows.keys[key], level, rows.len)?);
    level_column(level, rows.len, |row| climb(codes[row]), view.reaches_null(rows.keys[key], level)?, view)
}

/// The values of `len` members of a level, given each one's code or `TOTAL`.
fn level_column(
    level: Attribute,
    len: usize,
    code: impl Fn(usize) -> u32 + Sync,
    may_be_null: bool,
    view: &View,
) -> Result<ArrayRef> {
    let (values, mut valid) = (view.dictionary(level)?.values.clone(), Vec::new());
    if may_be_null {
        let nulls = values.nulls();
        let is_valid = |code: u32| code != TOTAL && nulls.is_none_or(|nulls| nulls.is_valid(code as usize));
        valid = view.budget.tabulate(len, |row| is_valid(code(row)))?;
    }
    let plentiful = len >= values.len();
    if let Some(table) = plentiful.then(|| to_lane(&values)).flatten() {
        let lane = view.budget.tabulate(len, |row| table.values.get(code(row) as usize).copied().unwrap_or(0))?;
        return Ok(from_lane(Lane { values: lane, valid }, values.data_type()));
    }
    let nulls = null_buffer(valid);
    let keys = Int32Array::new(view.budget.tabulate(len, |row| (code(row) as i32).max(0))?.into(), nulls.clone());
    Ok(match values.data_type() {
        DataType::Utf8 if plentiful && !view.is_restricted() => {
            // SAFETY: every key that is not null is a code of this level, and so a place in its values. Checking that
            // would be a serial pass over the whole result.
            Arc::new(unsafe { DictionaryArray::new_unchecked(keys, values) })
        }
        // A few rows should not keep a large dictionary alive, and a role's must not bring the members that it hides.
        DataType::Utf8 => Arc::new(DictionaryArray::try_new(
            Int32Array::new((0..len as i32).collect(), nulls),
            take(&values, &keys, None)?,
        )?),
        _ => take(&values, &keys, None)?,
    })
}
