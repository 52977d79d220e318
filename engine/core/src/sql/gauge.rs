//! Stops a grouping that DataFusion runs as soon as it has too many groups.
//!
//! Each accumulator is told how many groups its partition has. So one more aggregate, which does nothing else, can
//! watch that number for free. It is a lower bound: the exact count is taken from the result.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::datatypes::DataType;
use ashlar_kernel::{Budget, Stop};
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::ptr_eq::PtrEq;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, Expr, GroupsAccumulator, Signature, Volatility, lit,
};

use crate::Error;

/// An aggregate that stops `budget` at more than `max_groups` groups.
pub(super) fn call(max_groups: u64, budget: &Budget) -> Expr {
    let signature = Signature::any(1, Volatility::Immutable);
    AggregateUDF::from(Gauge { max_groups, budget: Arc::new(budget.clone()).into(), signature }).call(vec![lit(true)])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Gauge {
    max_groups: u64,
    budget: PtrEq<Arc<Budget>>,
    signature: Signature,
}

struct Needle {
    max_groups: u64,
    budget: Budget,
    groups: usize,
}

impl AggregateUDFImpl for Gauge {
    fn name(&self) -> &str {
        "Gauge"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        internal_err!("only a grouping with keys is gauged")
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Needle { max_groups: self.max_groups, budget: Budget::clone(&self.budget), groups: 0 }))
    }
}

impl GroupsAccumulator for Needle {
    fn update_batch(&mut self, _: &[ArrayRef], _: &[usize], _: Option<&BooleanArray>, groups: usize) -> Result<()> {
        self.merge_batch(&[], &[], groups)
    }

    fn merge_batch(&mut self, _: &[ArrayRef], _: &[usize], groups: usize) -> Result<()> {
        self.groups = groups;
        match groups as u64 > self.max_groups {
            true => Err(Error::from(self.budget.stop(Stop::Locations)).into()),
            false => Ok(()),
        }
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let emitted = if let EmitTo::First(groups) = emit { groups } else { self.groups };
        self.groups -= emitted;
        Ok(Arc::new(BooleanArray::new_null(emitted)))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit)?])
    }

    fn convert_to_state(&self, values: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(BooleanArray::new_null(values[0].len()))])
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}
