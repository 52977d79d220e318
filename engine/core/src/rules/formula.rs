//! A cell that is SQL over the inputs.

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::{DataType, FieldRef, Fields};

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

    /// Its value in some of the rows. A decimal is rounded to its scale, as a cast would; nothing else loses a digit.
    pub fn evaluate(&self, rows: &Rows, some: &[u32]) -> Result<ArrayRef> {
        let inputs = self.scalar.inputs.iter().map(|&input| rows.0[input].take(some)).collect::<Result<_>>()?;
        let values = self.scalar.evaluate(inputs, some.len())?;
        if self.gives.is_decimal() { exact_cast(values, &self.gives) } else { source::exactly(values, &self.gives) }
    }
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
