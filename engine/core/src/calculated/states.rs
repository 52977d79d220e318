//! Takes a grouping's aggregates apart into states that can be merged, and puts them together again.
//!
//! Each state is itself an aggregate, so SQL works them out: `avg` is a sum and a count, and `stddev` adds a variance.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array};
use arrow::compute::is_null;
use arrow::compute::kernels::numeric::add;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, cast, lit};
use indexmap::IndexMap;

use crate::expr::{Language, is_standard};
use crate::store::values::{Atom, Atoms};
use crate::types::normal_type;
use crate::{Error, Result};

pub(super) struct States {
    /// Each state's aggregate, once.
    calls: IndexMap<Expr, Merge>,
    /// For each aggregate of the statement.
    results: Vec<Finish>,
}

/// How the states of two sets of rows make that of both. Numbers are the places of other states.
#[derive(Clone, Copy, PartialEq)]
enum Merge {
    Add,
    Least,
    Greatest,
    /// That of a population.
    Variance(Mean),
    Never,
}

#[derive(Clone, Copy)]
enum Finish {
    AsItIs(usize),
    Mean(Mean),
    Variance { variance: usize, count: usize, sample: bool, root: bool },
}

#[derive(Clone, Copy, PartialEq)]
struct Mean {
    sum: usize,
    count: usize,
}

impl States {
    /// The place of the state that counts each group's rows.
    pub const ROWS: usize = 0;

    pub fn of(aggregate: &Aggregate, language: &Language) -> Result<Self> {
        let call = |name: &str, argument: Expr, filter: Option<Box<Expr>>| {
            let function = language.sql_aggregate(name).filter(is_standard);
            let function = function.ok_or_else(|| Error::Query(format!("`{name}` has been replaced")))?;
            let call = AggregateFunction::new_udf(function, vec![argument], false, filter, Vec::new(), None);
            Result::<_>::Ok(Expr::AggregateFunction(call))
        };
        let mut calls = IndexMap::from([(call("count", lit(1i64), None)?, Merge::Add)]);
        let mut state = |call: Expr, merge| calls.insert_full(call, merge).0;
        let mut results = Vec::new();
        for whole in aggregate.aggr_expr.iter().map(|it| it.clone().unalias_nested().data) {
            let Expr::AggregateFunction(AggregateFunction { func, params }) = &whole else {
                results.push(Finish::AsItIs(state(whole, Merge::Never)));
                continue;
            };
            let is_plain = !params.distinct && params.order_by.is_empty() && is_standard(func);
            let types =
                params.args.iter().map(|it| it.get_type(aggregate.input.schema())).collect::<Result<Vec<_>, _>>()?;
            let is_of_number = matches!(&types[..], [only] if only.is_numeric());
            results.push(match if is_plain { func.name() } else { "" } {
                "count" => Finish::AsItIs(state(whole.clone(), Merge::Add)),
                "sum" if is_of_number => Finish::AsItIs(state(whole.clone(), Merge::Add)),
                "min" | "grouping" => Finish::AsItIs(state(whole.clone(), Merge::Least)),
                "max" => Finish::AsItIs(state(whole.clone(), Merge::Greatest)),
                name @ ("avg" | "var" | "var_pop" | "stddev" | "stddev_pop") if is_of_number => {
                    let value = params.args[0].clone();
                    let float = if types[0] == DataType::Float64 {
                        value.clone()
                    } else {
                        cast(value.clone(), DataType::Float64)
                    };
                    let sum = state(call("sum", float, params.filter.clone())?, Merge::Add);
                    let count = state(call("count", value.clone(), params.filter.clone())?, Merge::Add);
                    if name == "avg" {
                        Finish::Mean(Mean { sum, count })
                    } else {
                        let variance =
                            state(call("var_pop", value, params.filter.clone())?, Merge::Variance(Mean { sum, count }));
                        Finish::Variance {
                            variance,
                            count,
                            sample: !name.ends_with("_pop"),
                            root: name.starts_with("stddev"),
                        }
                    }
                }
                _ => Finish::AsItIs(state(whole.clone(), Merge::Never)),
            });
        }
        Ok(Self { calls, results })
    }

    /// The aggregates that give the states. Each has a name of its own, since DataFusion's names leave casts out.
    pub fn calls(&self) -> Vec<Expr> {
        self.calls.keys().zip(1..).map(|(call, number)| call.clone().alias(format!("#state {number}"))).collect()
    }

    /// An aggregate that can't be merged, for a message.
    pub fn unmergeable(&self) -> Option<String> {
        self.calls.iter().find(|(_, merge)| **merge == Merge::Never).map(|(call, _)| match call {
            Expr::AggregateFunction(call) if call.params.distinct => format!("`{}(distinct …)`", call.func.name()),
            Expr::AggregateFunction(call) => format!("`{}`", call.func.name()),
            other => format!("`{other}`"),
        })
    }

    /// The statement's aggregates.
    pub fn finish(&self, states: &[ArrayRef]) -> Vec<ArrayRef> {
        let rows = 0..states[Self::ROWS].len();
        let result = |finish: &Finish| match *finish {
            Finish::AsItIs(state) => states[state].clone(),
            Finish::Mean(mean) => floats(rows.clone().map(|row| mean.at(states, row).map(|(_, mean)| mean))),
            Finish::Variance { variance, count, sample, root } => floats(rows.clone().map(|row| {
                let count = count_at(&states[count], row);
                let freedom = Some(count - f64::from(u8::from(sample))).filter(|&freedom| freedom > 0.0)?;
                let variance = float_at(&states[variance], row)? * (count / freedom);
                Some(if root { variance.sqrt() } else { variance })
            })),
        };
        self.results.iter().map(result).collect()
    }

    /// Merges each row of `new` with the same row of `old`, which is all null for a group that had no rows.
    pub fn merge(&self, old: &[ArrayRef], new: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let merge = |(state, merge): (usize, &Merge)| {
            let (a, b) = (&old[state], &new[state]);
            let both = match *merge {
                Merge::Add => exact_sum(a, b)?,
                Merge::Least => choose(a, b, |a, b| a <= b)?,
                Merge::Greatest => choose(a, b, |a, b| a >= b)?,
                Merge::Variance(mean) => floats((0..a.len()).map(|row| {
                    let ((count_a, mean_a), (count_b, mean_b)) = (mean.at(old, row)?, mean.at(new, row)?);
                    let (share_a, share_b) = (count_a / (count_a + count_b), count_b / (count_a + count_b));
                    let within = share_a * float_at(a, row)? + share_b * float_at(b, row)?;
                    Some(within + share_a * share_b * (mean_a - mean_b).powi(2))
                })),
                Merge::Never => unreachable!("such groups are worked out again"),
            };
            Ok(zip(&is_null(a)?, b, &zip(&is_null(b)?, a, &both)?)?)
        };
        self.calls.values().enumerate().map(merge).collect()
    }
}

impl Mean {
    /// The count and the mean in one row of `states`, unless it has no values.
    fn at(self, states: &[ArrayRef], row: usize) -> Option<(f64, f64)> {
        let count = count_at(&states[self.count], row);
        float_at(&states[self.sum], row).map(|sum| (count, sum / count))
    }
}

/// The type in which a key or a state is kept. No column holds a duration or a time of day, so those are their ticks.
pub(super) fn stored_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Duration(_) | DataType::Time64(_) => DataType::Int64,
        other => normal_type(other),
    }
}

fn exact_sum(a: &ArrayRef, b: &ArrayRef) -> Result<ArrayRef> {
    let sum = add(a, b)?;
    if let Some(decimals) = sum.as_primitive_opt::<Decimal128Type>() {
        decimals.validate_decimal_precision(decimals.precision()).map_err(|_| Error::overflow("a sum"))?;
    }
    Ok(sum)
}

/// In each row, the value of `a` if it `wins`, and otherwise that of `b`.
fn choose(a: &ArrayRef, b: &ArrayRef, wins: fn(Atom, Atom) -> bool) -> Result<ArrayRef> {
    let (of_a, of_b) = (Atoms::of(a)?, Atoms::of(b)?);
    let wins: BooleanArray = (0..a.len()).map(|row| Some(wins(of_a.get(row), of_b.get(row)))).collect();
    Ok(zip(&wins, a, b)?)
}

fn floats(values: impl Iterator<Item = Option<f64>>) -> ArrayRef {
    Arc::new(values.collect::<Float64Array>())
}

fn float_at(values: &ArrayRef, row: usize) -> Option<f64> {
    values.is_valid(row).then(|| values.as_primitive::<Float64Type>().value(row))
}

fn count_at(counts: &ArrayRef, row: usize) -> f64 {
    counts.as_primitive::<Int64Type>().value(row) as f64
}
