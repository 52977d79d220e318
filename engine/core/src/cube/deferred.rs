//! Feeds an aggregate that must see its rows in order, or each distinct value once.
//!
//! Rows are read and sorted in short runs, which are then merged. So no step is long or large, and the budget is asked
//! between any two.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, UInt32Array};
use arrow::compute::{SortOptions, filter, interleave};
use arrow::datatypes::UInt32Type;
use arrow::row::{RowConverter, Rows, SortField};
use ashlar_kernel::{Budget, Reservation};
use datafusion::logical_expr::GroupsAccumulator;
use hashbrown::HashSet;

use super::Attribute;
use crate::Result;
use crate::expr::General;

const RUN_ROWS: usize = 4096;

/// A row that waits: the number of its group, and its position.
pub(super) type Waiting = (u32, i64);

struct Run {
    /// The numbers of the groups, then what the accumulator takes.
    columns: Vec<ArrayRef>,
    /// The sort keys and then the position, so that ties come out the same whichever thread read them.
    keys: Rows,
    order: Vec<u32>,
}

/// Gives `rows` of `groups` groups to `accumulator`, and returns the memory that covers its states and their values.
///
/// `read` gives the arguments and the sort keys at some positions.
pub(super) fn feed(
    accumulator: &mut dyn GroupsAccumulator,
    general: &General<Attribute>,
    (rows, groups): (&[Waiting], usize),
    read: impl Fn(&[i64]) -> Result<Vec<ArrayRef>>,
    budget: &Budget,
) -> Result<Reservation> {
    let (mut scratch, mut states, mut runs) = (budget.reserve(0)?, budget.reserve(0)?, Vec::new());
    for rows in rows.chunks(RUN_ROWS) {
        budget.check()?;
        let run = Run::new(rows, general, &read)?;
        let values: usize = run.columns.iter().map(|column| column.get_array_memory_size()).sum();
        scratch.grow(values + run.keys.size() + size_of_val(&run.order[..]))?;
        runs.push(run);
    }

    let head = |run: usize, place: usize| {
        let row = *runs[run].order.get(place)? as usize;
        Some(Reverse((runs[run].keys.row(row), run, row, place)))
    };
    let mut heads: BinaryHeap<_> = (0..runs.len()).filter_map(|run| head(run, 0)).collect();
    let mut seen = HashSet::new();
    while !heads.is_empty() {
        budget.check()?;
        let next = std::iter::from_fn(|| {
            let Reverse((_, run, row, place)) = heads.pop()?;
            heads.extend(head(run, place + 1));
            Some((run, row))
        });
        let places: Vec<_> = next.take(RUN_ROWS).collect();
        let gather = |at: usize| interleave(&runs.iter().map(|run| &*run.columns[at]).collect::<Vec<_>>(), &places);
        let mut columns = (0..runs[0].columns.len()).map(gather).collect::<Result<Vec<_>, _>>()?;
        if general.distinct {
            let fresh = unseen(&columns[..=general.function.expressions().len()], &mut seen, &mut scratch)?;
            columns = columns.iter().map(|column| filter(column, &fresh)).collect::<Result<_, _>>()?;
        }
        let numbers: Vec<_> = columns[0].as_primitive::<UInt32Type>().values().iter().map(|&it| it as usize).collect();
        if !numbers.is_empty() {
            accumulator.update_batch(&columns[1..], &numbers, None, groups)?;
            states.resize(2 * accumulator.size())?;
        }
    }
    Ok(states)
}

impl Run {
    fn new(
        rows: &[Waiting],
        general: &General<Attribute>,
        read: impl Fn(&[i64]) -> Result<Vec<ArrayRef>>,
    ) -> Result<Self> {
        let mut rows = rows.to_vec();
        rows.sort_unstable_by_key(|&(_, position)| position);
        let (numbers, positions): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let mut columns = read(&positions)?;
        let first_key = columns.len() - general.order_by.len();
        let mut keys = if general.takes_keys { columns[first_key..].to_vec() } else { columns.split_off(first_key) };
        keys.push(Arc::new(Int64Array::from(positions)));
        let keys = encode(&keys, general.order_by.iter().map(|key| key.options))?;
        let mut order: Vec<_> = (0..numbers.len() as u32).collect();
        order.sort_unstable_by_key(|&row| keys.row(row as usize));
        columns.insert(0, Arc::new(UInt32Array::from(numbers)));
        Ok(Self { columns, keys, order })
    }
}

/// Which rows of `columns` are not yet in `seen`. It adds them.
fn unseen(columns: &[ArrayRef], seen: &mut HashSet<Box<[u8]>>, memory: &mut Reservation) -> Result<BooleanArray> {
    let (rows, mut bytes, table_bytes) = (encode(columns, [])?, 0, seen.allocation_size());
    let is_new = |row: arrow::row::Row| {
        let new = !seen.contains(row.data()) && seen.insert(row.data().into());
        bytes += if new { row.data().len() } else { 0 };
        new
    };
    let fresh: Vec<_> = rows.iter().map(is_new).collect();
    memory.grow(bytes + seen.allocation_size() - table_bytes)?;
    Ok(fresh.into())
}

/// Rows as bytes that compare as the values do. Columns beyond `options` ascend.
fn encode(columns: &[ArrayRef], options: impl IntoIterator<Item = SortOptions>) -> Result<Rows> {
    let options = options.into_iter().chain(std::iter::repeat(SortOptions::default()));
    let fields =
        columns.iter().zip(options).map(|(it, order)| SortField::new_with_options(it.data_type().clone(), order));
    Ok(RowConverter::new(fields.collect())?.convert_columns(columns)?)
}
