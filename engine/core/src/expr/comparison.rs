//! Comparisons of unlike types, where DataFusion's coercion would give an answer that nobody meant.
//!
//! `534.70` is a float to the parser, and DataFusion would compare a decimal with the binary fraction nearest to it.
//! It would compare a date with the 2024 that an unquoted `2026-01-01` comes to, and drop the time from a text to
//! compare that with a date.

use arrow::datatypes::DataType;
use ashlar_dsl::ColumnType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Between, BinaryExpr, Case, Expr, ExprSchemable, cast, lit};

use super::intrinsic::{Intrinsic, canonical};
use crate::types::{arrow_type, type_name};

/// Rewrites one node, whose children are done.
pub(super) fn rewrite(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let operands = compared(&mut expr);
    let types = operands.iter().map(|operand| operand.get_type(schema)).collect::<Result<Vec<_>>>()?;
    if let Some(time) = types.iter().find(|it| matches!(it, DataType::Date32 | DataType::Timestamp(..))) {
        if types.iter().any(DataType::is_numeric) {
            return plan_err!(
                "a {} can't be compared with a number; write it in quotes, as in '2027-01-31'",
                type_name(time)
            );
        }
        let has_time = |it: &&mut Expr| {
            it.as_literal().and_then(|it| it.try_as_str().flatten()).is_some_and(|it| it.contains(':'))
        };
        for operand in operands.into_iter().filter(has_time) {
            *operand = cast(std::mem::take(operand), arrow_type(ColumnType::Timestamp));
        }
        return Ok(Transformed::yes(expr));
    }
    if !types.iter().any(DataType::is_decimal) {
        return Ok(Transformed::no(expr));
    }
    let all_written =
        operands.iter().zip(&types).all(|(operand, it)| !it.is_floating() || as_written(operand).is_some());
    for (operand, data_type) in operands.into_iter().zip(types) {
        match as_written(operand) {
            Some(decimal) if all_written => *operand = lit(decimal),
            _ if data_type.is_decimal() && !all_written => *operand = cast(std::mem::take(operand), DataType::Float64),
            _ => {}
        }
    }
    Ok(Transformed::yes(expr))
}

/// Makes the floats that a coerced node compares [`canonical`], as those of columns already are.
pub(super) fn with_canonical_floats(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let operands = match &mut expr {
        Expr::ScalarFunction(call) => {
            let compares = matches!(call.name(), "greatest" | "least" | "nullif" | "make_array" | "array_has");
            call.args.iter_mut().filter(|_| compares).collect()
        }
        other => compared(other),
    };
    for operand in operands {
        if operand.try_as_col().is_none() && operand.get_type(schema)? == DataType::Float64 {
            *operand = match std::mem::take(operand) {
                Expr::Literal(value, _) => lit(ScalarValue::try_from_array(&canonical(value.to_array()?), 0)?),
                computed => Intrinsic::Canonical.call(vec![computed]),
            };
        }
    }
    Ok(expr)
}

/// The operands that a node compares with one another, if any.
fn compared(expr: &mut Expr) -> Vec<&mut Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.negate().is_some() => vec![left, right],
        Expr::Between(Between { expr, low, high, .. }) => vec![expr, low, high],
        Expr::InList(InList { expr, list, .. }) => list.iter_mut().chain([&mut **expr]).collect(),
        Expr::Case(Case { expr: Some(subject), when_then_expr: arms, .. }) => {
            arms.iter_mut().map(|(when, _)| &mut **when).chain([&mut **subject]).collect()
        }
        _ => Vec::new(),
    }
}

/// The decimal with the fewest digits that reads back as this float constant.
fn as_written(expr: &Expr) -> Option<ScalarValue> {
    let Expr::Literal(ScalarValue::Float64(Some(value)), _) = expr else { return None };
    decimal(&value.to_string())
}

/// A number in plain digits as a decimal, if it fits one.
pub(super) fn decimal(text: &str) -> Option<ScalarValue> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let precision = (digits.unsigned_abs().checked_ilog10().unwrap_or(0) as usize + 1).max(fraction.len());
    (precision <= 38).then(|| ScalarValue::Decimal128(Some(digits), precision as u8, fraction.len() as i8))
}
