//! Turns the states of a scan into the [`Partial`] that other nodes' can be merged with.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array};
use arrow::compute::{concat, filter, is_not_null};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type};
use ashlar_kernel::{Aggregated, Lane, Moments, from_ordered};

use super::model::FACTS;
use super::recipe::Recipe;
use super::{Attribute, View, general};
use crate::Result;
use crate::expr::{Native, Scalar, exact_cast};
use crate::remote::Partial;
use crate::store::Stored;
use crate::store::ranks;
use crate::store::values::{from_lane, pick};

impl Recipe {
    pub fn partial(&self, states: &Aggregated, view: &View) -> Result<Partial> {
        let (budget, one_each) = (view.budget, |columns| Partial { locations: None, columns });
        let Some((native, scalars)) = &self.aggregate.native else { return general::partial(states, self.state) };
        Ok(match native {
            Native::Count | Native::Min | Native::Max => one_each(vec![self.values(states, budget)?]),
            _ if !self.is_native() => of_rows(*native, scalars, general::waiting(states, self.state), view)?,
            Native::Sum | Native::Average => {
                let sums: ArrayRef = match scalars[0].data_type {
                    DataType::Float64 => Arc::new(Float64Array::from(states.sums::<f64>(self.state, budget)?)),
                    _ => Arc::new(Decimal128Array::from(self.exact_sums(states, budget)?)),
                };
                one_each(vec![sums, Arc::new(Int64Array::from(states.counts(self.state, budget)?))])
            }
            Native::Statistic(_) => one_each(moment_columns(&states.moments(self.state, budget)?)),
            Native::CountDistinct => {
                let (locations, values, _memory) = states.values(self.state, budget)?;
                Partial { locations: Some(locations), columns: vec![view.identified(&scalars[0], values)?] }
            }
            Native::Quantile(_) => {
                let (locations, values, _memory) = states.values(self.state, budget)?;
                let number = if scalars[0].data_type == DataType::Float64 { from_ordered } else { |it| it as f64 };
                let values = Float64Array::from_iter_values(values.into_iter().map(number));
                Partial { locations: Some(locations), columns: vec![Arc::new(values)] }
            }
        })
    }
}

impl View<'_> {
    /// The values that some of a distinct count's [identities](View::identities) stand for.
    fn identified(&self, scalar: &Scalar<Attribute>, identities: Vec<i64>) -> Result<ArrayRef> {
        if self.argument(scalar)?.is_some() {
            return Ok(from_lane(Lane { values: identities, valid: Vec::new() }, &scalar.data_type));
        }
        let members = self.dictionary(scalar.inputs[0])?;
        let (values, mut rows) =
            (scalar.evaluate(vec![members.values.clone()], members.len())?, vec![0; members.len()]);
        ranks(&values)?.into_iter().zip(0..).for_each(|(rank, row)| rows[rank as usize] = row);
        pick(&values, identities.into_iter().map(|rank| rows[rank as usize]).collect())
    }

    /// The values of an expression at some positions of the facts.
    fn values_at(&self, scalar: &Scalar<Attribute>, positions: &[i64]) -> Result<ArrayRef> {
        let mut pieces = vec![arrow::array::new_empty_array(&scalar.data_type)];
        for (part, rows) in general::by_part(positions) {
            let columns = self.fact_columns(&self.table(FACTS).parts[part].segment, &scalar.inputs)?;
            self.budget.check()?;
            pieces.push(scalar.evaluate(Stored::take_each(&columns, &rows)?, rows.len())?);
        }
        Ok(concat(&pieces.iter().map(|piece| &**piece).collect::<Vec<_>>())?)
    }
}

/// For values that were beyond the kernel, such as decimals past 64 bits: each row is a state of its own.
fn of_rows(
    native: Native,
    scalars: &[Scalar<Attribute>],
    (locations, positions): (Vec<u32>, Vec<i64>),
    view: &View,
) -> Result<Partial> {
    let _memory = view.budget.reserve(64 * positions.len())?;
    let mut columns = scalars.iter().map(|scalar| view.values_at(scalar, &positions)).collect::<Result<Vec<_>>>()?;
    let counts = arrow::compute::and(&is_not_null(&columns[0])?, &is_not_null(&columns[columns.len() - 1])?)?;
    columns = columns.iter().map(|column| filter(column, &counts)).collect::<Result<_, _>>()?;
    let locations: Vec<_> =
        locations.into_iter().zip(counts.values()).filter_map(|(it, counts)| counts.then_some(it)).collect();
    let digits = columns[0].as_primitive_opt::<Decimal128Type>().map(|it| it.values().to_vec()).unwrap_or_default();
    let columns = match native {
        Native::Sum | Native::Average => vec![
            Arc::new(Decimal128Array::from(digits)) as _,
            Arc::new(Int64Array::from(vec![1; locations.len()])) as _,
        ],
        Native::Quantile(_) => {
            vec![Arc::new(Float64Array::from_iter_values(digits.into_iter().map(|it| it as f64))) as _]
        }
        Native::Statistic(_) => {
            let floats = |column: &ArrayRef| exact_cast(column.clone(), &DataType::Float64);
            let (x, y) = (floats(&columns[0])?, floats(&columns[columns.len() - 1])?);
            let points = x.as_primitive::<Float64Type>().values().iter().zip(y.as_primitive::<Float64Type>().values());
            moment_columns(
                &points.map(|(&x, &y)| Moments { count: 1.0, means: [x, y], ..Moments::default() }).collect::<Vec<_>>(),
            )
        }
        _ => columns,
    };
    Ok(Partial { locations: Some(locations), columns })
}

fn moment_columns(moments: &[Moments]) -> Vec<ArrayRef> {
    let row = |&Moments { count, means: [x, y], xx, yy, xy }| [count, x, y, xx, yy, xy];
    (0..6).map(|at| Arc::new(Float64Array::from_iter_values(moments.iter().map(|it| row(it)[at]))) as _).collect()
}
