//! A compiled expression that gives a value for each row of its inputs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, DFSchemaRef};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{Expr, ExprSchemable, cast};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use super::intrinsic::canonical;
use super::language::{OPTIONS, Planned};
use super::simplify::Simplifier;
use crate::types::{normal_type, type_name};
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct Scalar<I> {
    /// Coerced and simplified. Its columns are the fields of `schema`.
    pub expr: Expr,
    /// One for each field, and each is used.
    pub inputs: Vec<I>,
    /// One of Ashlar's types, where there is one for it.
    pub data_type: DataType,
    /// Whether the same inputs always give the same value, as they don't with `now()`.
    pub is_steady: bool,
    schema: DFSchemaRef,
    physical: Arc<dyn PhysicalExpr>,
}

impl<I: Clone> Planned<I> {
    /// Compiles `expr`, which is simplified, and over this expression's inputs.
    pub(super) fn scalar(&self, expr: Expr) -> Result<Scalar<I>> {
        if expr.exists(|expr| Ok(matches!(expr, Expr::AggregateFunction(_))))? {
            return Err(Error::Query("an aggregate can only stand in a measure, and not inside another".into()));
        }
        Ok(Scalar { is_steady: self.changing.is_none(), ..Scalar::new(expr, &self.schema, &self.inputs)? })
    }

    pub(super) fn condition(&self, expr: Expr) -> Result<Scalar<I>> {
        match expr.get_type(&self.schema)? {
            DataType::Boolean => self.scalar(expr),
            DataType::Null => self.scalar(Simplifier::new(&self.schema).node(cast(expr, DataType::Boolean))?),
            other => Err(Error::Query(format!("a condition must be true or false, not {}", type_name(&other)))),
        }
    }
}

impl<I: Clone> Scalar<I> {
    /// Compiles an expression that is typed already. There is an input for each field of `schema`.
    pub fn new(expr: Expr, schema: &DFSchemaRef, inputs: &[I]) -> Result<Self> {
        let places: Vec<_> = expr.column_refs().into_iter().filter_map(|it| schema.maybe_index_of_column(it)).collect();
        let used = schema.iter().zip(inputs).enumerate().filter(|(place, _)| places.contains(place));
        let (fields, inputs): (Vec<_>, Vec<_>) =
            used.map(|(_, ((table, field), input))| ((table.cloned(), field.clone()), input.clone())).unzip();
        let schema = match fields.len() == schema.fields().len() {
            true => schema.clone(),
            false => Arc::new(DFSchema::new_with_metadata(fields, Default::default())?),
        };
        let physical = create_physical_expr(&expr, &schema, &execution_props(), &Default::default())?;
        Ok(Self { data_type: normal_type(&expr.get_type(&schema)?), is_steady: true, expr, inputs, schema, physical })
    }

    /// The expression that is just `input`.
    pub fn input(input: I, field: &Field) -> Result<Self> {
        let field = Field::new(field.name(), field.data_type().clone(), true);
        let column = Expr::Column(Column::new_unqualified(field.name()));
        Self::new(column, &Arc::new(DFSchema::try_from(Schema::new(vec![field]))?), &[input])
    }

    /// Compiles a part of this expression, or something built round one, which needs no coercion.
    pub fn with_expr(&self, expr: Expr) -> Result<Self> {
        Ok(Self { is_steady: self.is_steady, ..Self::new(expr, &self.schema, &self.inputs)? })
    }

    /// The same expression with `replace` of one input, which keeps its type, in place of that input.
    pub fn substitute(&self, input: &I, replace: impl Fn(Expr) -> Expr) -> Result<Self>
    where
        I: PartialEq,
    {
        let replaced = self.expr.clone().transform_up(|expr| match &expr {
            Expr::Column(column) if self.input_of(column) == input => Ok(Transformed::yes(replace(expr))),
            _ => Ok(Transformed::no(expr)),
        });
        self.with_expr(replaced?.data)
    }

    /// The same expression over other inputs of the same types, if each has one.
    pub fn with_inputs(&self, other: impl Fn(&I) -> Option<I>) -> Option<Self> {
        Some(Self { inputs: self.inputs.iter().map(other).collect::<Option<_>>()?, ..self.clone() })
    }

    /// The input that a column of this expression stands for.
    pub fn input_of(&self, column: &Column) -> &I {
        &self.inputs[self.schema.index_of_column(column).expect("each column is an input")]
    }

    /// The input that this is, if it is nothing more.
    pub fn as_input(&self) -> Option<&I> {
        self.expr.try_as_col().map(|column| self.input_of(column))
    }

    /// Its inputs, for a message.
    pub fn input_names(&self) -> String {
        self.schema.fields().iter().map(|field| format!("`{}`", field.name())).collect::<Vec<_>>().join(", ")
    }

    /// The type of a part of this expression.
    pub fn type_of(&self, part: &Expr) -> Result<DataType> {
        Ok(part.get_type(&self.schema)?)
    }

    /// The values for `rows` rows, given an array for each input.
    pub fn evaluate(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let batch = batch(&self.schema, inputs, rows)?;
        let values = guarded(|| Ok(self.physical.evaluate(&batch)?.into_array(rows)?))?;
        exact_cast(values, &self.data_type)
    }
}

/// Runs code that calls functions, DataFusion's or a user's. Some panic on arguments that they didn't expect.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Err(Error::Query(format!("a function failed: {}", cause.unwrap_or("it panicked"))))
    })
}

pub(crate) fn execution_props() -> ExecutionProps {
    let mut props = ExecutionProps::new();
    props.mark_start_execution(OPTIONS.clone());
    props
}

pub(super) fn batch(schema: &DFSchema, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        schema.inner().clone(),
        columns.into_iter().map(canonical).collect(),
        &options,
    )?)
}

/// Casts, and fails where a value doesn't fit.
pub(crate) fn exact_cast(values: ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if values.data_type() == to {
        return Ok(values);
    }
    Ok(cast_with_options(&values, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}
