//! Gives the operators and casts of a statement Ashlar's types while DataFusion is still planning it.
//!
//! Later would be too late: `VALUES`, recursive CTEs and correlated subqueries copy the types that they first see.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunctionDefinition;
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawAggregateExpr, RawBinaryExpr, RawWindowExpr, TypePlanner,
};
use datafusion::logical_expr::{AggregateUDF, Expr, ExprSchemable, Operator, binary_expr};

use super::ast::{self, BinaryOperator};
use super::intrinsic::Intrinsic;

#[derive(Debug)]
pub(crate) struct Dialect;

impl ExprPlanner for Dialect {
    fn plan_binary_op(&self, expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let operator = match expr.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::Modulo => Operator::Modulo,
            BinaryOperator::PGBitwiseShiftLeft => Operator::BitwiseShiftLeft,
            BinaryOperator::PGBitwiseShiftRight => Operator::BitwiseShiftRight,
            BinaryOperator::BitwiseAnd => Operator::BitwiseAnd,
            BinaryOperator::BitwiseOr => Operator::BitwiseOr,
            BinaryOperator::BitwiseXor => Operator::BitwiseXor,
            _ => return Ok(PlannerResult::Original(expr)),
        };
        // A name that is still unknown, or a param without a type, is for DataFusion to report or to infer.
        let is_typed = |side: &Expr| !matches!(side, Expr::Placeholder(_)) && side.get_type(schema).is_ok();
        if !(is_typed(&expr.left) && is_typed(&expr.right)) {
            return Ok(PlannerResult::Original(expr));
        }
        Ok(PlannerResult::Planned(
            super::arithmetic::rewrite(binary_expr(expr.left, operator, expr.right), schema)?.data,
        ))
    }

    fn plan_aggregate(&self, mut call: RawAggregateExpr) -> Result<PlannerResult<RawAggregateExpr>> {
        to_floats(&call.func, &mut call.args);
        Ok(PlannerResult::Original(call))
    }

    fn plan_window(&self, mut call: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        if let WindowFunctionDefinition::AggregateUDF(function) = &mut call.func_def {
            to_floats(function, &mut call.args);
            *function = super::window::sliding(function);
        }
        Ok(PlannerResult::Original(call))
    }
}

/// Whether an aggregate of numbers is a float. DataFusion's would cut a decimal's digits short.
pub(super) fn gives_floats(name: &str) -> bool {
    matches!(name, "avg" | "median" | "percentile_cont")
}

fn to_floats(function: &AggregateUDF, arguments: &mut [Expr]) {
    if let Some(first) = arguments.first_mut().filter(|_| gives_floats(function.name())) {
        *first = Intrinsic::Float.call(vec![std::mem::take(first)]);
    }
}

impl TypePlanner for Dialect {
    fn plan_type_field(&self, written: &ast::DataType) -> Result<Option<FieldRef>> {
        use ast::DataType::{Float, Float4, Int, Int4, Integer, Real};
        let wide = match written {
            Int(_) | Integer(_) | Int4(_) => DataType::Int64,
            Float(_) | Float4 | Real => DataType::Float64,
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", wide, true))))
    }
}
