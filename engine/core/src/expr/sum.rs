//! `sum` for DataFusion's operators, which never wraps.
//!
//! It is DataFusion's own, over a type so wide that no 2⁶⁴ values can fill it. Only the final value must fit.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature};

use super::exact_cast;
use crate::Error;

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct ExactSum(Sum);

/// The type in which values of an exact type are added up.
pub(super) fn wide_type(data_type: &DataType) -> Option<DataType> {
    match *data_type {
        DataType::Int64 | DataType::UInt64 => Some(DataType::Decimal128(38, 0)),
        DataType::Decimal128(..=18, scale) => Some(DataType::Decimal128(38, scale)),
        DataType::Decimal128(_, scale) => Some(DataType::Decimal256(76, scale)),
        _ => None,
    }
}

/// The field of a sum's state, given its argument's.
fn wide_field(argument: &Field, result: &FieldRef) -> FieldRef {
    wide_type(argument.data_type()).map_or(result.clone(), |wide| Arc::new(Field::clone(result).with_data_type(wide)))
}

fn widened<A: ?Sized>(
    arguments: AccumulatorArgs,
    make: impl FnOnce(AccumulatorArgs) -> Result<Box<A>>,
) -> Result<Box<Widened<A>>> {
    let (result, wide) =
        (arguments.return_type().clone(), wide_field(&arguments.expr_fields[0], &arguments.return_field));
    let inner = make(AccumulatorArgs { return_field: wide.clone(), ..arguments })?;
    Ok(Box::new(Widened { inner, wide: wide.data_type().clone(), result }))
}

impl AggregateUDFImpl for ExactSum {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match arguments[0] {
            DataType::UInt64 => Ok(DataType::Int64),
            DataType::Decimal128(_, scale) => Ok(DataType::Decimal128(38, scale)),
            _ => self.0.return_type(arguments),
        }
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let return_field = wide_field(&arguments.input_fields[0], &arguments.return_field);
        self.0.state_fields(StateFieldsArgs { return_field, ..arguments })
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(widened(arguments, |wide| self.0.accumulator(wide))?)
    }

    fn create_sliding_accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(widened(arguments, |wide| self.0.create_sliding_accumulator(wide))?)
    }

    fn groups_accumulator_supported(&self, arguments: AccumulatorArgs) -> bool {
        self.0.groups_accumulator_supported(arguments)
    }

    fn create_groups_accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(widened(arguments, |wide| self.0.create_groups_accumulator(wide))?)
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        self.0.reverse_expr()
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.0.order_sensitivity()
    }
}

#[derive(Debug)]
struct Widened<A: ?Sized> {
    inner: Box<A>,
    wide: DataType,
    result: DataType,
}

impl<A: ?Sized> Widened<A> {
    fn widen(&self, arguments: &[ArrayRef]) -> Result<[ArrayRef; 1]> {
        // Arrow's casts would check each value.
        let digits = match (arguments[0].data_type(), &self.wide) {
            (DataType::Int64, _) => arguments[0].as_primitive::<Int64Type>().unary(i128::from),
            (DataType::Decimal128(..), DataType::Decimal128(..)) => {
                arguments[0].as_primitive::<Decimal128Type>().clone()
            }
            _ => return Ok([exact_cast(arguments[0].clone(), &self.wide)?]),
        };
        Ok([Arc::new(digits.with_data_type(self.wide.clone()))])
    }

    fn narrow(&self, sums: ArrayRef) -> Result<ArrayRef> {
        Ok(exact_cast(sums, &self.result).map_err(|_| Error::overflow("the sum"))?)
    }
}

impl Accumulator for Widened<dyn Accumulator> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.inner.update_batch(&self.widen(values)?)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.inner.retract_batch(&self.widen(values)?)
    }

    fn supports_retract_batch(&self) -> bool {
        self.inner.supports_retract_batch()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.inner.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.inner.merge_batch(states)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let sum = self.inner.evaluate()?.to_array()?;
        ScalarValue::try_from_array(&self.narrow(sum)?, 0)
    }

    fn size(&self) -> usize {
        self.inner.size()
    }
}

impl GroupsAccumulator for Widened<dyn GroupsAccumulator> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        to: &[usize],
        kept: Option<&BooleanArray>,
        groups: usize,
    ) -> Result<()> {
        self.inner.update_batch(&self.widen(values)?, to, kept, groups)
    }

    fn convert_to_state(&self, values: &[ArrayRef], kept: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        self.inner.convert_to_state(&self.widen(values)?, kept)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        self.inner.state(emit)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], to: &[usize], groups: usize) -> Result<()> {
        self.inner.merge_batch(states, to, groups)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let sums = self.inner.evaluate(emit)?;
        self.narrow(sums)
    }

    fn size(&self) -> usize {
        self.inner.size()
    }
}
