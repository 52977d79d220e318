//! Functions that no user calls. Their arguments are all of one type, and each is worked out once.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{and_kleene, is_not_null};
use arrow::datatypes::{DataType, Float64Type};
use ashlar_kernel::{from_ordered, to_ordered};
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast,
};
use datafusion::physical_expr_common::datum::apply_cmp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Intrinsic {
    Coalesce,
    Between,
    /// See [`canonical`].
    Canonical,
    /// A number as a float, and anything else as it is. It becomes a cast once the type is known.
    Float,
}

impl Intrinsic {
    pub fn of(call: &ScalarFunction) -> Option<Self> {
        call.func.inner().downcast_ref::<Function>().map(|function| function.intrinsic)
    }

    pub fn call(self, arguments: Vec<Expr>) -> Expr {
        let signature = Signature::variadic_any(Volatility::Immutable);
        ScalarUDF::new_from_impl(Function { intrinsic: self, signature }).call(arguments)
    }
}

/// The float that `expr` makes [`canonical`], if that is all it does.
pub(crate) fn as_canonical(expr: &Expr) -> Option<&Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    call.args.first().filter(|_| Intrinsic::of(call) == Some(Intrinsic::Canonical))
}

/// Floats as they are stored: one zero, and one NaN, which is above all numbers. Arrow compares them by their bits.
pub(super) fn canonical(values: ArrayRef) -> ArrayRef {
    let is_odd = |it: &f64| it.is_nan() | (it.to_bits() == (-0f64).to_bits());
    match values.as_primitive_opt::<Float64Type>() {
        Some(floats) if floats.values().iter().any(is_odd) => {
            Arc::new(floats.unary::<_, Float64Type>(|it| from_ordered(to_ordered(it))))
        }
        _ => values,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    intrinsic: Intrinsic,
    signature: Signature,
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        match self.intrinsic {
            Intrinsic::Coalesce => "coalesce",
            Intrinsic::Between => "between",
            Intrinsic::Canonical => "canonical",
            Intrinsic::Float => "float",
        }
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let names: Vec<_> = arguments.iter().map(|argument| argument.schema_name().to_string()).collect();
        Ok(if self.intrinsic == Intrinsic::Float {
            names.concat()
        } else {
            format!("{}({})", self.name(), names.join(","))
        })
    }

    fn simplify(&self, mut arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        if self.intrinsic != Intrinsic::Float {
            return Ok(ExprSimplifyResult::Original(arguments));
        }
        let to = self.return_type(&[context.get_data_type(&arguments[0])?])?;
        Ok(ExprSimplifyResult::Simplified(cast(arguments.swap_remove(0), to)))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(match self.intrinsic {
            Intrinsic::Between => DataType::Boolean,
            Intrinsic::Float if arguments[0].is_numeric() || arguments[0].is_null() => DataType::Float64,
            _ => arguments[0].clone(),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (arguments, rows) = (&call.args, call.number_rows);
        let values = match self.intrinsic {
            Intrinsic::Canonical => canonical(arguments[0].to_array(rows)?),
            Intrinsic::Float => super::exact_cast(arguments[0].to_array(rows)?, call.return_type())?,
            Intrinsic::Coalesce => arguments[1..].iter().try_fold(arguments[0].to_array(rows)?, |found, next| {
                Result::<_>::Ok(zip(&is_not_null(&found)?, &found, &next.to_array(rows)?)?)
            })?,
            Intrinsic::Between => {
                let side = |operator, bound| apply_cmp(operator, &arguments[0], bound)?.into_array(rows);
                let (from, up_to) = (side(Operator::GtEq, &arguments[1])?, side(Operator::LtEq, &arguments[2])?);
                Arc::new(and_kleene(from.as_boolean(), up_to.as_boolean())?)
            }
        };
        Ok(values.into())
    }
}
