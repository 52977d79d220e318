//! Puts conditions in the shapes that the kernel can test directly: a bare column against constants of its own type.
//!
//! Each rewrite gives the same true, false or null for every row.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator, binary_expr, lit};

use crate::types::normal_type;

/// Rewrites one coerced node, whose children are done.
pub(super) fn rewrite(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(match expr {
        Expr::Not(inner) => negated(*inner),
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            joined(*left, op, *right)
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.negate().is_some() => {
            let (mut subject, op, mut other) = match op.swap().filter(|_| left.as_literal().is_some()) {
                Some(swapped) => (*right, swapped, *left),
                None => (*left, op, *right),
            };
            if op.returns_null_on_null() && other.as_literal().is_some_and(ScalarValue::is_null) {
                return Ok(lit(ScalarValue::Boolean(None)));
            }
            unwrap_cast(&mut subject, std::slice::from_mut(&mut other), schema)?;
            binary_expr(subject, op, other)
        }
        Expr::InList(mut test) => {
            unwrap_cast(&mut test.expr, &mut test.list, schema)?;
            Expr::InList(test)
        }
        other => other,
    })
}

fn negated(condition: Expr) -> Expr {
    match condition {
        Expr::Not(inner) => *inner,
        Expr::IsNull(inner) => Expr::IsNotNull(inner),
        Expr::IsNotNull(inner) => Expr::IsNull(inner),
        Expr::InList(test) => Expr::InList(InList { negated: !test.negated, ..test }),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => negated(*left).or(negated(*right)),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => negated(*left).and(negated(*right)),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if let Some(opposite) = op.negate() => {
            binary_expr(*left, opposite, *right)
        }
        other => Expr::Not(other.into()),
    }
}

/// `AND` or `OR`, less a side that is true or false. Equalities of one column under `OR` become a list.
fn joined(left: Expr, op: Operator, right: Expr) -> Expr {
    let decisive = op == Operator::Or;
    match (left, right) {
        (Expr::Literal(ScalarValue::Boolean(Some(truth)), _), other)
        | (other, Expr::Literal(ScalarValue::Boolean(Some(truth)), _)) => {
            if truth == decisive {
                lit(truth)
            } else {
                other
            }
        }
        (left, right) => match choices(&left).zip(choices(&right)) {
            Some(((column, these), (same, those))) if op == Operator::Or && column == same => {
                column.clone().in_list([these, those].concat(), false)
            }
            _ => binary_expr(left, op, right),
        },
    }
}

/// The column and the constants, if `test` says that the one is among the others.
fn choices(test: &Expr) -> Option<(&Expr, &[Expr])> {
    let (subject, list) = match test {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => (left, std::slice::from_ref(&**right)),
        Expr::InList(InList { expr, list, negated: false }) => (expr, &list[..]),
        _ => return None,
    };
    (subject.try_as_col().is_some() && list.iter().all(|it| it.as_literal().is_some())).then_some((subject, list))
}

/// Takes a lossless cast off `subject`, if each of `others` is a constant that the narrower type holds exactly.
fn unwrap_cast(subject: &mut Expr, others: &mut [Expr], schema: &DFSchema) -> Result<()> {
    while let Expr::Cast(Cast { expr: inner, field }) = subject {
        let (narrow, wide) = (inner.get_type(schema)?, field.data_type());
        let narrowed = |other: &Expr| {
            let constant = other.as_literal()?;
            constant.cast_to(&narrow).ok().filter(|it| it.cast_to(wide).is_ok_and(|back| back == *constant))
        };
        let constants = is_lossless(&narrow, wide).then(|| others.iter().map(narrowed).collect::<Option<Vec<_>>>());
        let Some(constants) = constants.flatten() else { break };
        others.iter_mut().zip(constants).for_each(|(other, constant)| *other = lit(constant));
        *subject = std::mem::take(&mut **inner);
    }
    Ok(())
}

/// Whether a cast keeps all values apart and in order.
fn is_lossless(from: &DataType, to: &DataType) -> bool {
    let digits = |data_type: &DataType| match *data_type {
        DataType::Int64 => Some((19, 0)),
        DataType::Decimal128(precision, scale) => Some((i16::from(precision) - i16::from(scale), scale)),
        _ => None,
    };
    let is_utc = |it: &DataType| matches!(it, DataType::Timestamp(TimeUnit::Microsecond, zone) if zone.is_none() || *it == normal_type(it));
    match digits(from).zip(digits(to)) {
        // Coercion stops at 38 digits, though the values may need more.
        Some((own, new)) => own.1 <= new.1 && (own.0 <= new.0 || matches!(to, DataType::Decimal128(38, _))),
        None => (*from == DataType::Date32 || is_utc(from)) && is_utc(to),
    }
}
