//! Summarises windows that move only forward, in time that follows the values and not the windows' widths.
//!
//! Nothing is ever subtracted from a running total, so a large value that has left a window leaves no trace in it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal256Array, Float64Array, Int64Array};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, i256};

use crate::cube::{NONE, interpolate};
use crate::expr::exact_cast;
use crate::plan::Summary;
use crate::store::ranks;
use crate::store::values::spread;
use crate::{Error, Result};

/// The windows over some values, nulls aside.
struct Windows<'a> {
    values: &'a dyn Array,
    ranges: &'a [Range<u32>],
    /// Where the values start of which each window has one more, after its range.
    extras: Option<usize>,
}

pub(super) fn summarise(
    summary: Summary,
    values: &ArrayRef,
    ranges: &[Range<u32>],
    extras: Option<usize>,
) -> Result<ArrayRef> {
    let windows = Windows { values, ranges, extras };
    let pick = |rows: Vec<Option<usize>>| {
        spread(values, &rows.iter().map(|row| row.map_or(NONE, |row| row as u32)).collect::<Vec<_>>())
    };
    let floats = || exact_cast(values.clone(), &DataType::Float64).map(|it| it.as_primitive::<Float64Type>().clone());
    let counts = || windows.fold(|_| 1, |a, b| a + b).into_iter().map(|count| count.unwrap_or(0i64));
    Ok(match summary {
        Summary::Count => Arc::new(counts().collect::<Int64Array>()),
        Summary::First => pick(windows.fold(|row| row, |first, _| first))?,
        Summary::Last => pick(windows.fold(|row| row, |_, last| last))?,
        Summary::Min | Summary::Max => {
            let order = ranks(values)?;
            pick(
                windows.fold(|row| row, |a, b| if (order[a] < order[b]) == (summary == Summary::Min) { a } else { b }),
            )?
        }
        Summary::Sum => match (windows.sums(), values.data_type()) {
            (sums, DataType::Int64) => exact_cast(sums, &DataType::Int64).map_err(|_| Error::overflow("the sum"))?,
            (sums, DataType::Decimal128(_, scale)) => exact_cast(sums, &DataType::Decimal128(38, *scale))?,
            (sums, _) => sums,
        },
        Summary::Average => {
            let sums = exact_cast(windows.sums(), &DataType::Float64)?;
            let means =
                sums.as_primitive::<Float64Type>().iter().zip(counts()).map(|(sum, count)| Some(sum? / count as f64));
            Arc::new(means.collect::<Float64Array>())
        }
        Summary::Deviation => {
            // A count, a mean and a sum of squared distances from it.
            let merge = |(n, a, x): (f64, f64, f64), (m, b, y): (f64, f64, f64)| {
                (n + m, a + (b - a) * m / (n + m), x + y + (b - a) * (b - a) * n * m / (n + m))
            };
            let floats = floats()?;
            let moments = windows.fold(|row| (1.0, floats.value(row), 0.0), merge).into_iter();
            Arc::new(
                moments
                    .map(|it| it.filter(|it| it.0 > 1.0).map(|(n, _, squares)| (squares / (n - 1.0)).sqrt()))
                    .collect::<Float64Array>(),
            )
        }
        Summary::Quantile(p) => Arc::new(windows.quantiles(&floats()?, p)?),
    })
}

impl Windows<'_> {
    /// Sums of floats as floats, and of exact numbers in a type that can't overflow.
    fn sums(&self) -> ArrayRef {
        let exact = |sums: Vec<Option<i256>>, scale: i8| {
            Decimal256Array::from(sums).with_data_type(DataType::Decimal256(76, scale))
        };
        match self.values.data_type() {
            DataType::Int64 => {
                let values = self.values.as_primitive::<Int64Type>();
                let sums = self.fold(|row| i128::from(values.value(row)), |a, b| a + b);
                Arc::new(arrow::array::Decimal128Array::from(sums).with_data_type(DataType::Decimal128(38, 0)))
            }
            DataType::Decimal128(_, scale) => {
                let values = self.values.as_primitive::<Decimal128Type>();
                Arc::new(exact(self.fold(|row| i256::from_i128(values.value(row)), i256::wrapping_add), *scale))
            }
            _ => {
                let values = self.values.as_primitive::<Float64Type>();
                Arc::new(Float64Array::from(self.fold(|row| values.value(row), |a, b| a + b)))
            }
        }
    }

    /// Combines the values of each window in order.
    ///
    /// A window is split in two. The back is one running total. The front has a total for each start, and is rebuilt
    /// from the back whenever the windows leave it, so each value is combined about twice.
    fn fold<S: Copy>(&self, lift: impl Fn(usize) -> S, combine: impl Fn(S, S) -> S) -> Vec<Option<S>> {
        let nulls = self.values.logical_nulls();
        let item = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| lift(row));
        let join = |a: Option<S>, b: Option<S>| a.zip(b).map(|(a, b)| combine(a, b)).or(a).or(b);
        let (mut front, mut back, mut split, mut end) = (Vec::new(), None, 0, 0);
        let fold = |(index, range): (usize, &Range<u32>)| {
            let (start, wanted_end) = (range.start as usize, range.end as usize);
            if start > split {
                (split, end, back) = (end.max(start), end.max(start), None);
                front.clear();
                (start..split).rev().for_each(|row| front.push(join(item(row), front.last().copied().flatten())));
            }
            back = join(back, (end..wanted_end).filter_map(item).reduce(&combine));
            end = wanted_end;
            let window = join(if start < split { front[split - 1 - start] } else { None }, back);
            join(window, self.extras.and_then(|first| item(first + index)))
        };
        self.ranges.iter().enumerate().map(fold).collect()
    }

    /// Keeps a count of the window's values by rank, in which the nth least is found in logarithmic time.
    fn quantiles(&self, floats: &Float64Array, p: f64) -> Result<Float64Array> {
        let order = ranks(floats)?;
        let mut by_rank = vec![0.0; order.len()];
        let ranked = order.iter().zip(floats).filter_map(|(&rank, value)| Some((rank as usize, value?)));
        ranked.for_each(|(rank, value)| by_rank[rank] = value);
        let mut counts = Counts { tree: vec![0; order.len() + 1], total: 0 };
        let add = |counts: &mut Counts, rows: Range<usize>, change| {
            rows.filter(|&row| floats.is_valid(row)).for_each(|row| counts.add(order[row] as usize, change));
        };
        let mut held = 0..0;
        let quantile = |(index, range): (usize, &Range<u32>)| {
            let (range, extra) =
                (range.start as usize..range.end as usize, self.extras.map_or(0..0, |it| it + index..it + index + 1));
            add(&mut counts, held.start..held.end.min(range.start), -1);
            add(&mut counts, held.end.max(range.start)..range.end, 1);
            add(&mut counts, extra.clone(), 1);
            let place = (counts.total > 0).then(|| p * f64::from(counts.total - 1));
            let value = place
                .map(|it| interpolate(by_rank[counts.nth(it.floor())], by_rank[counts.nth(it.ceil())], it.fract()));
            add(&mut counts, extra, -1);
            held = range;
            value
        };
        Ok(self.ranges.iter().enumerate().map(quantile).collect())
    }
}

/// How many values there are of each rank, as a Fenwick tree.
struct Counts {
    tree: Vec<i32>,
    total: i32,
}

impl Counts {
    fn add(&mut self, rank: usize, change: i32) {
        self.total += change;
        let mut node = rank + 1;
        while node < self.tree.len() {
            self.tree[node] += change;
            node += node & node.wrapping_neg();
        }
    }

    /// The rank of the value that has `place` others before it.
    fn nth(&self, place: f64) -> usize {
        let (mut node, mut before) = (0, place as i32);
        for step in (0..=self.tree.len().ilog2()).rev().map(|power| 1 << power) {
            if let Some(&count) = self.tree.get(node + step).filter(|&&count| count <= before) {
                (node, before) = (node + step, before - count);
            }
        }
        node
    }
}
