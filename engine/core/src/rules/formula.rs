//! A cell that is SQL over the inputs.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, new_null_array};
use arrow::datatypes::{DataType, FieldRef, Fields, Float64Type};

use super::{Decision, Rows};
use crate::expr::{Params, Scalar, Scope, exact_cast};
use crate::types::type_name;
use crate::{Error, Result, names, runtime, source};

pub(super) struct Formula {
    scalar: Scalar<usize>,
    gives: DataType,
}

impl Formula {
    /// Compiles `sql`, and tries it on a row of nulls.
    pub fn new(sql: &str, gives: &DataType, decision: &Decision) -> Result<Self> {
        let inputs = decision.inputs.fields();
        let scalar = runtime::with_deep_stack(|| decision.language.compile_stored(sql, &mut Inputs(inputs)))?;
        if !may_become(&scalar.data_type, gives) {
            let (own, wanted) = (type_name(&scalar.data_type), type_name(gives));
            return Err(Error::Rules(format!("it must give {wanted}, not {own}")));
        }
        let formula = Self { scalar, gives: gives.clone() };
        let nulls = Rows(inputs.iter().map(|input| new_null_array(input.data_type(), 1).into()).collect());
        formula.evaluate(&nulls, &[0]).map(|_| formula)
    }

    /// Its value in some of the rows. A decimal is rounded to its scale; nothing else loses a digit.
    pub fn evaluate(&self, rows: &Rows, some: &[u32]) -> Result<ArrayRef> {
        let inputs = self.scalar.inputs.iter().map(|&input| rows.0[input].take(some)).collect::<Result<_>>()?;
        let values = self.scalar.evaluate(inputs, some.len())?;
        match self.gives {
            DataType::Decimal128(_, scale) => exact_cast(past_halves(values, scale), &self.gives),
            _ => source::exactly(values, &self.gives),
        }
    }
}

/// Moves floats a few steps from zero, so that one that falls just short of a half rounds as the half would. `6.70 *
/// 0.15` is such a float. Large ones stay, since their steps could reach the last place of `scale`.
fn past_halves(values: ArrayRef, scale: i8) -> ArrayRef {
    let Some(floats) = values.as_primitive_opt::<Float64Type>() else { return values };
    let large = 10_f64.powi(12 - i32::from(scale));
    Arc::new(floats.unary::<_, Float64Type>(|it| if it.abs() < large { it * (1.0 + 4.0 * f64::EPSILON) } else { it }))
}

/// Whether values of one type can mean the same in another.
pub(super) fn may_become(from: &DataType, to: &DataType) -> bool {
    let is_time = |it: &DataType| matches!(it, DataType::Date32 | DataType::Timestamp(..));
    from == to || (from.is_numeric() && to.is_numeric()) || (is_time(to) && (is_time(from) || *from == DataType::Utf8))
}

struct Inputs<'a>(&'a Fields);

impl Scope for Inputs<'_> {
    type Input = usize;

    fn name(&mut self, name: &str) -> Result<(usize, FieldRef)> {
        let input = names::find("input", name, self.0.iter().map(|field| field.name().as_str()))?;
        Ok((input, self.0[input].clone()))
    }

    fn params(&self) -> &Params<'_> {
        &Params::NONE
    }
}
