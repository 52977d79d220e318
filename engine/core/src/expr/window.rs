//! Keeps the digits that DataFusion's window functions would lose.
//!
//! Its sliding sums subtract each float that leaves the frame, so a large or an infinite one spoils all later rows. They
//! also lack `DISTINCT` for most types.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::filter;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{DFSchema, ScalarValue, internal_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, ExprSchemable, ReversedUDAF, Signature,
};
use hashbrown::HashMap;

use super::aggregate::Statistic;
use super::intrinsic::canonical;
use super::is_standard;
use super::spread::Spread;
use crate::{Error, types};

/// Fails if `expr` is a `lag` or a `lead` whose default would be rounded to the type of its values.
pub(super) fn check_default(expr: &Expr, schema: &DFSchema) -> Result<()> {
    if let Expr::WindowFunction(call) = expr
        && let ("lag" | "lead", [values, _, Expr::Literal(default, _)]) = (call.fun.name(), &call.params.args[..])
        && let own = values.get_type(schema)?
        && own.is_numeric()
        && types::exactly(default, &own).is_none()
    {
        return plan_err!("the default {default} is no {}; cast the values first", types::type_name(&own));
    }
    Ok(())
}

/// An aggregate as it is to run over a window.
pub(super) fn sliding(function: &Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    match is_standard(function)
        && (matches!(function.name(), "sum" | "avg") || Statistic::named(function.name()).is_some())
    {
        true => Arc::new(Sliding(function.clone()).into()),
        false => function.clone(),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sliding(Arc<AggregateUDF>);

impl AggregateUDFImpl for Sliding {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(arguments)
    }

    fn create_sliding_accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if let Some(statistic) = Statistic::named(self.name()) {
            return match arguments.is_distinct {
                true => plan_err!("`{}` over a sliding frame can't take `DISTINCT`", self.name()),
                false => Ok(Box::new(Spread::new(statistic))),
            };
        }
        let copies = arguments.is_distinct.then(HashMap::new);
        let total = match arguments.return_type() {
            DataType::Float64 => Total::Floats(Floats { is_mean: self.name() == "avg", ..Floats::default() }),
            _ => Total::Exact(self.0.create_sliding_accumulator(AccumulatorArgs { is_distinct: false, ..arguments })?),
        };
        Ok(Box::new(Frame { copies, total }))
    }
}

#[derive(Debug)]
struct Frame {
    /// Under `DISTINCT`, how often each value is in it.
    copies: Option<HashMap<ScalarValue, i64>>,
    total: Total,
}

#[derive(Debug)]
enum Total {
    Exact(Box<dyn Accumulator>),
    Floats(Floats),
}

impl Frame {
    /// Takes values in if `step` is 1, and out if it is -1.
    fn change(&mut self, values: &ArrayRef, step: i64) -> Result<()> {
        let mut values = canonical(values.clone());
        if let Some(copies) = &mut self.copies {
            let is_only_copy = |row| {
                let value = ScalarValue::try_from_array(&values, row)?;
                let before = copies.remove(&value).unwrap_or(0);
                copies.extend((before + step > 0).then_some((value, before + step)));
                Ok(Some(before.min(before + step) == 0))
            };
            values = filter(&values, &(0..values.len()).map(is_only_copy).collect::<Result<BooleanArray>>()?)?;
        }
        match &mut self.total {
            Total::Exact(total) if step > 0 => total.update_batch(&[values]),
            Total::Exact(total) => total.retract_batch(&[values]),
            Total::Floats(total) => {
                values.as_primitive::<Float64Type>().iter().flatten().try_for_each(|it| total.add(it, step))
            }
        }
    }
}

impl Accumulator for Frame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.change(&values[0], 1)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.change(&values[0], -1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        match &mut self.total {
            Total::Exact(total) => total.evaluate(),
            Total::Floats(total) => Ok(total.value().into()),
        }
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.copies.as_ref().map_or(0, HashMap::allocation_size)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window is never merged")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }
}

/// A sum of floats that is never rounded, so that a value can leave it without a trace.
#[derive(Debug, Default)]
struct Floats {
    is_mean: bool,
    count: i64,
    /// The sum of the finite values is that of these, which share no bit. The smallest is first.
    parts: Vec<f64>,
    /// How many values are each of [`Self::NOT_FINITE`].
    not_finite: [i64; 3],
}

impl Floats {
    const NOT_FINITE: [f64; 3] = [f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

    fn add(&mut self, value: f64, times: i64) -> Result<()> {
        self.count += times;
        if !value.is_finite() {
            self.not_finite[if value.is_nan() { 2 } else { usize::from(value < 0.0) }] += times;
            return Ok(());
        }
        // Each part is replaced by the rounding error of adding it.
        let mut carry = value * times as f64;
        self.parts.retain_mut(|part| {
            let sum = carry + *part;
            let taken = sum - carry;
            (*part, carry) = ((carry - (sum - taken)) + (*part - taken), sum);
            *part != 0.0
        });
        self.parts.push(carry);
        if carry.is_finite() {
            Ok(())
        } else {
            Err(Error::Overflow("a window's sum is too large for a float".into()).into())
        }
    }

    fn value(&self) -> Option<f64> {
        let others = Self::NOT_FINITE.iter().zip(self.not_finite).filter_map(|(it, count)| (count > 0).then_some(it));
        let sum: f64 = self.parts.iter().chain(others).sum();
        (self.count > 0).then(|| if self.is_mean { sum / self.count as f64 } else { sum })
    }
}
