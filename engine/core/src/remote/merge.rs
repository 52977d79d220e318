//! Merges the nodes' partial states of one aggregate. No value is rounded before it is final.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array};
use arrow::compute::{SortOptions, concat};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int64Type, i256};
use arrow::row::{RowConverter, SortField};
use ashlar_kernel::{Budget, Moments, rank_tuples};

use super::message::garbled;
use crate::cube::{self, Attribute, NONE, interpolate};
use crate::expr::{Aggregate, Native, exact_cast};
use crate::store::ranks;
use crate::store::values::{null_buffer, spread};
use crate::{Error, Result};

/// The states of an aggregate, in a form that has no codes: rows, each of which belongs to a location.
///
/// | Aggregate | Columns |
/// |---|---|
/// | `count`, `min`, `max` | The value. |
/// | `sum`, `avg` | A sum, as a float or as the digits of a decimal, and a count. |
/// | A distinct count | Each value. |
/// | A quantile | Each value as a float, without its decimal point. |
/// | A statistic | A count, two means, and the three sums of products. |
/// | One of DataFusion's | Its states, or the arguments of each row if it needs those in order or distinct. |
pub(crate) struct Partial {
    /// `None` if there is one row for each location, in order.
    pub locations: Option<Vec<u32>>,
    pub columns: Vec<ArrayRef>,
}

/// An aggregate's value at each of `len` locations. The locations of `partials` are places among those.
pub(crate) fn merge(
    aggregate: &Aggregate<Attribute>,
    partials: &[Partial],
    len: usize,
    budget: &Budget,
) -> Result<ArrayRef> {
    let Some(first) = partials.first() else { return Ok(aggregate.over_nothing()?.to_array_of_size(len)?) };
    let bytes =
        partials.iter().flat_map(|it| &it.columns).map(|column| column.get_buffer_memory_size() + 12 * column.len());
    let _memory = budget.reserve(bytes.sum::<usize>() + 48 * len)?;
    let to: Vec<u32> = partials.iter().flat_map(|it| it.locations.iter().flatten().copied()).collect();
    let column = |at: usize| {
        let pieces = partials.iter().map(|it| it.columns.get(at).map(|piece| &**piece).ok_or_else(garbled));
        Some(concat(&pieces.collect::<Result<Vec<_>>>()?)?).filter(|all| all.len() == to.len()).ok_or_else(garbled)
    };
    let columns = (0..first.columns.len()).map(column).collect::<Result<Vec<_>>>()?;
    let Some((native, arguments)) = &aggregate.native else {
        return cube::merge_general(aggregate, &to, &columns, len, budget);
    };
    let rows = Rows { to: &to, columns: &columns, len };
    let unit = arguments.first().map_or(1.0, |argument| cube::unit(&argument.data_type));
    Ok(match *native {
        Native::Count => Arc::new(Int64Array::from(rows.fold::<Int64Type, _>(0, 0, |sum, count| *sum += count)?)),
        Native::Sum | Native::Average => rows.totals(*native == Native::Average, unit, &aggregate.data_type)?,
        Native::Min | Native::Max => rows.extremes(*native == Native::Max)?,
        Native::CountDistinct => rows.distinct_counts()?,
        Native::Quantile(p) => rows.quantiles(p, unit, budget)?,
        Native::Statistic(statistic) => {
            Arc::new(rows.moments()?.into_iter().map(|it| statistic.of(it)).collect::<Float64Array>())
        }
    })
}

/// [`ranks`], also for the types that an expression can have but a level can't, such as durations and lists.
fn ranks_of_any(values: &ArrayRef) -> Result<Vec<u32>> {
    if let Ok(ranked) = ranks(values) {
        return Ok(ranked);
    }
    let options = SortOptions { descending: false, nulls_first: false };
    let converter = RowConverter::new(vec![SortField::new_with_options(values.data_type().clone(), options)])?;
    let rows = converter.convert_columns(std::slice::from_ref(values))?;
    let mut distinct: Vec<_> = rows.iter().collect();
    distinct.sort_unstable();
    distinct.dedup();
    Ok(rows.iter().map(|row| distinct.partition_point(|other| *other < row) as u32).collect())
}

struct Rows<'a> {
    to: &'a [u32],
    columns: &'a [ArrayRef],
    len: usize,
}

impl Rows<'_> {
    fn values<T: ArrowPrimitiveType>(&self, column: usize) -> Result<&[T::Native]> {
        Ok(self.columns.get(column).and_then(|it| it.as_primitive_opt::<T>()).ok_or_else(garbled)?.values())
    }

    fn first(&self) -> Result<&ArrayRef> {
        self.columns.first().ok_or_else(garbled)
    }

    /// Folds one column into a state for each location.
    fn fold<T: ArrowPrimitiveType, S: Clone>(
        &self,
        column: usize,
        empty: S,
        add: impl Fn(&mut S, T::Native),
    ) -> Result<Vec<S>> {
        let mut states = vec![empty; self.len];
        self.to.iter().zip(self.values::<T>(column)?).for_each(|(&to, &value)| add(&mut states[to as usize], value));
        Ok(states)
    }

    fn totals(&self, is_average: bool, unit: f64, data_type: &DataType) -> Result<ArrayRef> {
        let counts = self.fold::<Int64Type, _>(1, 0, |sum, count| *sum += count)?;
        let nulls = null_buffer(counts.iter().map(|&count| count > 0).collect());
        let mut floats = if *self.first()?.data_type() == DataType::Float64 {
            self.fold::<Float64Type, _>(0, 0.0, |sum, value| *sum += value)?
        } else {
            let sums =
                self.fold::<Decimal128Type, _>(0, i256::ZERO, |sum, it| *sum = sum.wrapping_add(i256::from_i128(it)))?;
            if !is_average {
                let sums = sums.into_iter().map(i256::to_i128).collect::<Option<Vec<_>>>();
                let scale = if let DataType::Decimal128(_, scale) = data_type { *scale } else { 0 };
                let sums = sums
                    .map(|it| Decimal128Array::new(it.into(), nulls).with_data_type(DataType::Decimal128(38, scale)));
                let sums = sums.filter(|sums| sums.validate_decimal_precision(38).is_ok());
                return sums
                    .and_then(|it| exact_cast(Arc::new(it), data_type).ok())
                    .ok_or_else(|| Error::overflow("the sum"));
            }
            let float =
                |sum: i256| sum.to_i128().map_or_else(|| sum.to_string().parse().unwrap_or(f64::NAN), |it| it as f64);
            sums.into_iter().map(float).collect()
        };
        floats.iter_mut().zip(&counts).filter(|_| is_average).for_each(|(sum, &count)| *sum /= count as f64 * unit);
        Ok(Arc::new(Float64Array::new(floats.into(), nulls)))
    }

    fn extremes(&self, is_max: bool) -> Result<ArrayRef> {
        let (values, mut best) = (self.first()?, vec![NONE; self.len]);
        let order = ranks_of_any(values)?;
        for (row, &to) in self.to.iter().enumerate().filter(|&(row, _)| values.is_valid(row)) {
            let best = &mut best[to as usize];
            *best = if *best == NONE || (order[row] > order[*best as usize]) == is_max { row as u32 } else { *best };
        }
        spread(values, &best)
    }

    fn distinct_counts(&self) -> Result<ArrayRef> {
        let (values, mut counts) = (self.first()?, vec![0i64; self.len]);
        let (pairs, count) = rank_tuples(&[self.to, &ranks_of_any(values)?], self.to.len());
        let mut seen = vec![false; count];
        for (row, (&pair, &to)) in pairs.iter().zip(self.to).enumerate() {
            counts[to as usize] +=
                i64::from(!std::mem::replace(&mut seen[pair as usize], true) && values.is_valid(row));
        }
        Ok(Arc::new(Int64Array::from(counts)))
    }

    fn quantiles(&self, p: f64, unit: f64, budget: &Budget) -> Result<ArrayRef> {
        let mut groups = self.fold::<Float64Type, _>(0, Vec::new(), Vec::push)?;
        let quantile = |values: &mut Vec<f64>| {
            let place = p * values.len().checked_sub(1)? as f64;
            let (_, &mut below, larger) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
            let above = larger.iter().copied().min_by(f64::total_cmp).filter(|_| place.fract() > 0.0).unwrap_or(below);
            Some(interpolate(below, above, place.fract()) / unit)
        };
        let tasks = groups.chunks_mut(self.len.div_ceil(64).max(1));
        let found = budget
            .pool()
            .map_each(tasks, |it| budget.check().map(|()| it.iter_mut().map(quantile).collect::<Vec<_>>()))?;
        Ok(Arc::new(found.into_iter().flatten().collect::<Float64Array>()))
    }

    fn moments(&self) -> Result<Vec<Moments>> {
        let columns = (0..6).map(|column| self.values::<Float64Type>(column)).collect::<Result<Vec<_>>>()?;
        let mut all = vec![Moments::default(); self.len];
        for (row, &to) in self.to.iter().enumerate() {
            let [count, x, y, xx, yy, xy] = std::array::from_fn(|column| columns[column][row]);
            all[to as usize].merge(&Moments { count, means: [x, y], xx, yy, xy });
        }
        Ok(all)
    }
}
