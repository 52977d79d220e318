//! Binds calls of the functions that read a measure elsewhere in the cube.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::Measure;
use super::measure::MeasureScope;
use crate::cube::Attribute;
use crate::expr::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments};
use crate::expr::dotted;
use crate::names::excerpt;
use crate::types::{self, type_name};
use crate::{Error, Result};

pub(crate) struct Call {
    pub text: String,
    pub function: Function,
    pub measure: Arc<Measure>,
    pub data_type: DataType,
    /// The part of a combined cube in whose measure it stands. It steps over that part's members.
    pub part: Option<usize>,
    /// One more than that of any call within it.
    pub height: usize,
}

/// A hierarchy is given by its top level.
#[derive(Clone, PartialEq)]
pub(crate) enum Function {
    Parent(Attribute),
    Total(Vec<Attribute>),
    Unfiltered(Vec<Attribute>),
    At(Attribute, ScalarValue),
    Shift(Attribute, i64),
    Window(Summary, Attribute, Span),
    Across(Summary, Vec<Attribute>),
    Rank(Attribute),
}

/// Where a window starts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Span {
    /// At the first member, or the first under the same member of this level.
    Since(Option<Attribute>),
    /// So that it has this many members.
    Last(u32),
}

/// What `cumulative`, `moving` and `across` make of a measure's values.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Summary {
    Sum,
    Average,
    Min,
    Max,
    Count,
    Quantile(f64),
    Deviation,
    First,
    Last,
}

const USAGES: [(&str, &str); 9] = [
    ("parent", "m, hierarchy"),
    ("total", "m, hierarchy…"),
    ("unfiltered", "m, hierarchy…"),
    ("at", "m, level, value"),
    ("shift", "m, level, n"),
    ("cumulative", "agg(m), hierarchy [, level]"),
    ("moving", "agg(m), hierarchy, n"),
    ("across", "agg(m), level…"),
    ("rank", "m, hierarchy"),
];

impl MeasureScope<'_> {
    /// Binds `call` if it is of one of the nine functions. Its `name` is in lower case.
    pub(super) fn bind_call(&mut self, name: &str, call: &ast::Function) -> Result<Option<Call>> {
        let Some((_, usage)) = USAGES.iter().find(|(known, _)| *known == name) else { return Ok(None) };
        let text = excerpt(&call.to_string());
        let misused = || Error::Query(format!("`{text}` must have the form {name}({usage})"));
        let arguments = arguments(call).ok_or_else(misused)?;
        let (first, rest) = arguments.split_first().ok_or_else(misused)?;
        let (summary, measure) = match name {
            "cumulative" | "moving" | "across" => self.summary(first)?,
            _ => (Summary::First, self.compile((*first).clone())?),
        };
        let hierarchies = || rest.iter().map(|it| self.hierarchy(&name_of(it)?)).collect::<Result<_>>();
        let function = match (name, rest) {
            ("parent", [hierarchy]) => Function::Parent(self.hierarchy(&name_of(hierarchy)?)?),
            ("rank", [hierarchy]) => Function::Rank(self.hierarchy(&name_of(hierarchy)?)?),
            ("total", _) => Function::Total(hierarchies()?),
            ("unfiltered", _) => Function::Unfiltered(hierarchies()?),
            ("at", [level, value]) => self.at(self.level(&name_of(level)?)?, value)?,
            ("shift", [level, n]) => Function::Shift(self.level(&name_of(level)?)?, self.whole_number(n)?),
            ("cumulative", [hierarchy, level @ ..]) if level.len() < 2 => {
                let hierarchy = self.hierarchy(&name_of(hierarchy)?)?;
                let within = level.first().map(|level| self.level_of(hierarchy, &name_of(level)?)).transpose()?;
                Function::Window(summary, hierarchy, Span::Since(within))
            }
            ("moving", [hierarchy, n]) => match self.whole_number(n)? {
                ..1 => return Err(Error::Query(format!("the window of `{text}` must have at least 1 member"))),
                n => Function::Window(
                    summary,
                    self.hierarchy(&name_of(hierarchy)?)?,
                    Span::Last(n.try_into().unwrap_or(u32::MAX)),
                ),
            },
            ("across", [_, ..]) => {
                Function::Across(summary, rest.iter().map(|it| self.level(&name_of(it)?)).collect::<Result<_>>()?)
            }
            _ => return Err(misused()),
        };
        let data_type = match function {
            Function::Rank(_) => Summary::Max.data_type(&measure.data_type).map(|_| DataType::Int64),
            _ => summary.data_type(&measure.data_type),
        };
        let data_type = data_type
            .ok_or_else(|| Error::Query(format!("`{text}` can't work on {}", type_name(&measure.data_type))))?;
        let height = 1 + measure.calls().map(|inner| inner.height).max().unwrap_or(0);
        Ok(Some(Call { text, function, measure, data_type, part: self.part(), height }))
    }

    fn summary(&mut self, call: &Expr) -> Result<(Summary, Arc<Measure>)> {
        let misused = || {
            let known = "sum, avg, min, max, count, median, quantile_cont, stddev, first and last";
            Error::Query(format!(
                "`{}` must be one of {known} over a measure, as in sum(revenue)",
                excerpt(&call.to_string())
            ))
        };
        let Expr::Function(function) = call else { return Err(misused()) };
        let arguments = arguments(function).ok_or_else(misused)?;
        let summary = match (&*function.name.to_string().to_lowercase(), &arguments[..]) {
            ("sum", [_]) => Summary::Sum,
            ("avg", [_]) => Summary::Average,
            ("min", [_]) => Summary::Min,
            ("max", [_]) => Summary::Max,
            ("count", [_]) => Summary::Count,
            ("median", [_]) => Summary::Quantile(0.5),
            ("stddev", [_]) => Summary::Deviation,
            ("first", [_]) => Summary::First,
            ("last", [_]) => Summary::Last,
            ("quantile_cont", [_, p]) => match self.constant(p)?.cast_to(&DataType::Float64) {
                Ok(ScalarValue::Float64(Some(p @ 0.0..=1.0))) => Summary::Quantile(p),
                _ => return Err(Error::Query(format!("a quantile must be from 0 to 1, not `{p}`"))),
            },
            _ => return Err(misused()),
        };
        Ok((summary, self.compile(arguments[0].clone())?))
    }

    fn at(&mut self, level: Attribute, value: &Expr) -> Result<Function> {
        let wanted = self.cube.field(level).data_type().clone();
        let member = types::exactly(&self.constant(value)?, &wanted).ok_or_else(|| {
            Error::Query(format!(
                "`{value}` can't be a member of `{}`, which is {}",
                self.cube.display_name(level),
                type_name(&wanted)
            ))
        })?;
        Ok(Function::At(level, member))
    }

    fn level_of(&self, hierarchy: Attribute, name: &str) -> Result<Attribute> {
        // The hierarchy is known, so a bare name that others have too is not ambiguous here.
        let level = self.cube.level_within(hierarchy, name).map_or_else(|| self.level(name), Ok)?;
        level
            .is_beside(hierarchy)
            .then_some(level)
            .ok_or_else(|| Error::Query(format!("`{name}` is no level of that hierarchy")))
    }

    fn whole_number(&mut self, expr: &Expr) -> Result<i64> {
        match self.constant(expr)? {
            ScalarValue::Int64(Some(number)) => Ok(number),
            _ => Err(Error::Query(format!("`{expr}` must be a whole number"))),
        }
    }

    fn constant(&mut self, expr: &Expr) -> Result<ScalarValue> {
        let quotes = |error: Error| match expr {
            Expr::Identifier(_) => Error::Query(format!("`{expr}` must be a constant; a text goes in single quotes")),
            _ => error,
        };
        let compiled = self.compile(expr.clone()).map_err(quotes)?;
        if !compiled.inputs.is_empty() || compiled.expr.is_volatile() {
            return Err(Error::Query(format!("`{expr}` must be a constant")));
        }
        match compiled.expr.as_literal() {
            Some(ScalarValue::Null) => Ok(ScalarValue::Null),
            _ => Ok(ScalarValue::try_from_array(&compiled.evaluate(Vec::new(), 1)?, 0)?),
        }
    }
}

impl Summary {
    /// The type that it gives for values of a type, if it can take them.
    fn data_type(self, of: &DataType) -> Option<DataType> {
        Some(match (self, of) {
            (Self::Count, _) => DataType::Int64,
            (Self::First | Self::Last, _) => of.clone(),
            (Self::Min | Self::Max, _) => types::column_type(of).map(|_| of.clone())?,
            (_, _) if !of.is_numeric() => return None,
            (Self::Sum, DataType::Decimal128(_, scale)) => DataType::Decimal128(38, *scale),
            (Self::Sum, _) => of.clone(),
            _ => DataType::Float64,
        })
    }
}

/// The arguments of a call that has nothing else: no `DISTINCT`, no `FILTER` and no names.
fn arguments(call: &ast::Function) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let bare = call.filter.is_none() && call.within_group.is_empty() && call.null_treatment.is_none();
    let plain = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    (bare && list.duplicate_treatment.is_none() && list.clauses.is_empty()).then(|| plain.collect())?
}

fn name_of(expr: &Expr) -> Result<String> {
    match expr {
        Expr::Identifier(name) => Ok(name.value.clone()),
        Expr::CompoundIdentifier(parts) => Ok(dotted(parts)),
        _ => Err(Error::Query(format!(
            "`{}` must be the name of a level or a hierarchy, without quotes",
            excerpt(&expr.to_string())
        ))),
    }
}
