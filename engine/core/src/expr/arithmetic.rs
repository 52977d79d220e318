//! Where Ashlar's arithmetic differs from DataFusion's: nothing wraps, `/` gives a float, division by zero is null,
//! and casts are 64 bits wide.
//!
//! The operators become function calls before anything is simplified, since folding constants would wrap too.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Datum, Float64Array, Int64Array};
use arrow::compute::kernels::{cmp, numeric};
use arrow::compute::{binary, nullif, try_binary};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use arrow::error::ArrowError;
use ashlar_kernel::Arithmetic;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    BinaryExpr, Cast, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, TryCast, Volatility, binary_expr, cast, lit,
};
use datafusion::physical_expr_common::datum::apply;

use super::comparison::decimal;
use crate::types::{normal_type, type_name};

/// Rewrites one node, whose children are done.
pub(super) fn rewrite(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    use Operator::*;
    let widen = |narrow: &DataType| matches!(narrow, DataType::Int32 | DataType::Float32).then(|| normal_type(narrow));
    Ok(Transformed::yes(match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Plus | Minus | Multiply | Divide | Modulo), right }) => {
            operate(*left, op, *right, schema)?
        }
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (BitwiseShiftLeft | BitwiseShiftRight | BitwiseAnd | BitwiseOr | BitwiseXor),
            right,
        }) => on_bits(*left, op, *right, schema)?,
        Expr::Negative(inner) if inner.get_type(schema)?.is_integer() => operate(lit(0i64), Minus, *inner, schema)?,
        Expr::Cast(Cast { expr, field }) if let Some(wide) = widen(field.data_type()) => {
            Expr::Cast(Cast::new(expr, wide))
        }
        Expr::TryCast(TryCast { expr, field }) if let Some(wide) = widen(field.data_type()) => {
            Expr::TryCast(TryCast::new(expr, wide))
        }
        other => return Ok(Transformed::no(other)),
    }))
}

fn operate(left: Expr, operator: Operator, right: Expr, schema: &DFSchema) -> Result<Expr> {
    let types = [left.get_type(schema)?, right.get_type(schema)?];
    if types.iter().any(DataType::is_temporal) {
        // DataFusion turns days into seconds with a product that wraps, though not from 32 bits.
        let days = |side: Expr, own: &DataType| match own.is_integer() && types.contains(&DataType::Date32) {
            true => cast(side, DataType::Int32),
            false => side,
        };
        return Ok(binary_expr(days(left, &types[0]), operator, days(right, &types[1])));
    }
    if !types.iter().all(|it| it.is_numeric() || it.is_null()) {
        return plan_err!("`{operator}` needs numbers, not {} and {}", type_name(&types[0]), type_name(&types[1]));
    }
    if let Some(value) = of_written_numbers(&left, operator, &right) {
        return Ok(lit(value));
    }
    let floats = operator == Operator::Divide || types.iter().any(DataType::is_floating);
    let [left_type, right_type] = types.map(|it| match it {
        _ if floats => DataType::Float64,
        DataType::Null => DataType::Int64,
        other => normal_type(&other),
    });
    let coercer = BinaryTypeCoercer::new(&left_type, &operator, &right_type);
    let ((left_type, right_type), result) = (coercer.get_input_types()?, coercer.get_result_type()?);
    let (left, right) = (left.cast_to(&left_type, schema)?, right.cast_to(&right_type, schema)?);
    if floats && !matches!(operator, Operator::Divide | Operator::Modulo) {
        return Ok(binary_expr(left, operator, right));
    }
    Ok(call(operator, result, vec![left, right]))
}

/// DataFusion would drop a number's fraction first, and its shifts wrap.
fn on_bits(left: Expr, operator: Operator, right: Expr, schema: &DFSchema) -> Result<Expr> {
    let int = |side: Expr| match side.get_type(schema)? {
        own if own.is_integer() || own.is_null() => side.cast_to(&DataType::Int64, schema),
        other => plan_err!("`{operator}` needs ints, not {}", type_name(&other)),
    };
    let (left, right) = (int(left)?, int(right)?);
    Ok(match operator {
        Operator::BitwiseShiftLeft | Operator::BitwiseShiftRight => call(operator, DataType::Int64, vec![left, right]),
        _ => binary_expr(left, operator, right),
    })
}

/// Works out constants with a point as they were written, and rounds once. In floats, `0.06 + 0.01` is short of `0.07`.
fn of_written_numbers(left: &Expr, operator: Operator, right: &Expr) -> Option<f64> {
    let written = |side: &Expr| match side.as_literal()? {
        ScalarValue::Float64(Some(float)) => decimal(&float.to_string()),
        ScalarValue::Int64(Some(int)) => decimal(&int.to_string()),
        _ => None,
    };
    [left, right].into_iter().find(|side| matches!(side.as_literal(), Some(ScalarValue::Float64(_))))?;
    let (left, right) = (written(left)?, written(right)?);
    let exact = match operator {
        Operator::Plus => left.add_checked(right),
        Operator::Minus => left.sub_checked(right),
        Operator::Multiply => left.mul_checked(right),
        _ => return None,
    };
    let ScalarValue::Decimal128(Some(digits), _, scale) = exact.ok()? else { return None };
    format!("{digits}e{}", -i16::from(scale)).parse().ok()
}

/// A call of Ashlar's own form of an operator, whose sides have the types that it takes.
pub(super) fn call(operator: Operator, result: DataType, sides: Vec<Expr>) -> Expr {
    let signature = Signature::any(2, Volatility::Immutable);
    ScalarUDF::new_from_impl(Checked { operator, result, signature }).call(sides)
}

/// The inverse.
pub(super) fn checked(call: &ScalarFunction) -> Option<(Operator, &DataType)> {
    call.func.inner().downcast_ref::<Checked>().map(|it| (it.operator, &it.result))
}

/// The operator and the operands, if `expr` is exact addition, subtraction or multiplication.
pub(crate) fn as_exact(expr: &Expr) -> Option<(Arithmetic, &[Expr])> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let operator = match checked(call)?.0 {
        Operator::Plus => Arithmetic::Add,
        Operator::Minus => Arithmetic::Subtract,
        Operator::Multiply => Arithmetic::Multiply,
        _ => return None,
    };
    Some((operator, &call.args))
}

/// The operands, which are floats, if `expr` is a division.
pub(crate) fn as_quotient(expr: &Expr) -> Option<&[Expr]> {
    let Expr::ScalarFunction(call) = expr else { return None };
    (checked(call)?.0 == Operator::Divide).then_some(&call.args)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    operator: Operator,
    result: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.operator {
            Operator::Plus => "add",
            Operator::Minus => "subtract",
            Operator::Multiply => "multiply",
            Operator::Divide => "divide",
            Operator::BitwiseShiftLeft => "shift_left",
            Operator::BitwiseShiftRight => "shift_right",
            _ => "remainder",
        }
    }

    /// As it was written, for the name of a column.
    fn schema_name(&self, sides: &[Expr]) -> Result<String> {
        let side = |side: &Expr| match side {
            Expr::ScalarFunction(call) if checked(call).is_some() => {
                format!("({})", side.schema_name())
            }
            _ => side.schema_name().to_string(),
        };
        Ok(sides.iter().map(side).collect::<Vec<_>>().join(&format!(" {} ", self.operator)))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (left, right) = (&call.args[0], &call.args[1]);
        let kernel = match self.operator {
            Operator::Plus => numeric::add,
            Operator::Minus => numeric::sub,
            Operator::Multiply => numeric::mul,
            operator => {
                let arrays = ColumnarValue::values_to_arrays(&call.args)?;
                let kernel = if matches!(operator, Operator::Divide | Operator::Modulo) { divide } else { shift };
                return Ok(kernel(&arrays[0], operator, &arrays[1])?.into());
            }
        };
        apply(left, right, |left: &dyn Datum, right: &dyn Datum| {
            let values = kernel(left, right)?;
            // 128 bits hold a little more than 38 digits.
            if let Some(decimals) = values.as_primitive_opt::<Decimal128Type>() {
                decimals.validate_decimal_precision(decimals.precision())?;
            }
            Ok::<_, ArrowError>(values)
        })
    }
}

/// Multiplies by a power of two, or divides by one and rounds down.
fn shift(values: &ArrayRef, operator: Operator, places: &ArrayRef) -> Result<ArrayRef> {
    let shifted = |value: i64, places: i64| {
        let written = || format!("{value} {operator} {places}");
        match operator {
            _ if places < 0 => Err(ArrowError::ComputeError(format!("{} shifts by a negative number", written()))),
            Operator::BitwiseShiftRight => Ok(value >> places.min(63)),
            _ => i64::try_from(i128::from(value) << places.min(64))
                .map_err(|_| ArrowError::ArithmeticOverflow(written())),
        }
    };
    let all: Int64Array = try_binary(values.as_primitive::<Int64Type>(), places.as_primitive::<Int64Type>(), shifted)?;
    Ok(Arc::new(all))
}

fn divide(left: &ArrayRef, operator: Operator, right: &ArrayRef) -> Result<ArrayRef> {
    let Some((left, right)) = left.as_primitive_opt::<Float64Type>().zip(right.as_primitive_opt::<Float64Type>())
    else {
        let zeros = cmp::eq(right, &ScalarValue::new_zero(right.data_type())?.to_scalar()?)?;
        return Ok(numeric::rem(left, &nullif(right, &zeros)?)?);
    };
    let values: Float64Array = match operator {
        Operator::Divide => binary(left, right, |a, b| a / b)?,
        _ => binary(left, right, |a, b| a % b)?,
    };
    let zeros = arrow::array::BooleanArray::from_unary(right, |divisor| divisor == 0.0);
    Ok(if zeros.true_count() == 0 { Arc::new(values) } else { nullif(&values, &zeros)? })
}
