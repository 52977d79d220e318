//! Turns the arguments of aggregates into the kernel's inputs, one for each part of the facts.
//!
//! Arithmetic and `CASE` run in the kernel where the columns' ranges prove that nothing can overflow. An expression on members is
//! evaluated once for each member. Only what is left is evaluated row by row.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use ashlar_kernel::{Arithmetic, Computed, Input, Lane, Predicate, Stop, Zone};
use datafusion::logical_expr::{BinaryExpr, Case, Cast, Expr, Operator};

use super::model::FACTS;
use super::{Attribute, View};
use crate::Result;
use crate::expr::{Scalar, as_canonical, as_exact, as_quotient};
use crate::store::Stored;
use crate::store::ranks;
use crate::store::values::{fits_lane, to_lane, valid_flags};

/// An argument, for the kernel.
pub(super) struct Argument {
    pub inputs: Vec<Input>,
    /// Holds every value.
    pub zone: Zone,
}

/// An expression that DataFusion evaluates on the rows that the kernel asks for.
pub(super) struct RowWise {
    pub scalar: Scalar<Attribute>,
    pub columns: Vec<Stored>,
}

impl Computed for RowWise {
    fn compute(&self, rows: &[u32]) -> Result<Lane, Stop> {
        let values = self.scalar.evaluate(Stored::take_each(&self.columns, rows)?, rows.len());
        let values = values.map_err(|error| error.within(format_args!("with {}", self.scalar.input_names())))?;
        Ok(to_lane(&values).expect("only types that fit a lane are computed"))
    }
}

impl View<'_> {
    /// The values of `scalar` in a lane, if they can all be.
    pub(super) fn argument(&self, scalar: &Scalar<Attribute>) -> Result<Option<Argument>> {
        let proven = self.proven(scalar, &scalar.expr)?;
        if proven.is_some() || !fits_lane(&scalar.data_type) {
            return Ok(proven);
        }
        let row_wise = |part: &crate::store::Part| {
            let columns = self.columns(FACTS, &part.segment, &scalar.inputs)?;
            Ok(Input::Computed(Arc::new(RowWise { scalar: scalar.clone(), columns })))
        };
        Ok(Some(Argument { inputs: self.parts(FACTS).map(row_wise).collect::<Result<_>>()?, zone: Zone::ANY }))
    }

    /// Numbers that are equal just where the values of `scalar` are, for a distinct count.
    pub(super) fn identities(&self, scalar: &Scalar<Attribute>) -> Result<Option<Argument>> {
        if let Some(argument) = self.argument(scalar)? {
            return Ok(Some(argument));
        }
        let [attribute] = scalar.inputs[..] else { return Ok(None) };
        let members = self.dictionary(attribute)?;
        let values =
            scalar.evaluate(vec![members.values.clone()], members.len()).ok().filter(|_| !scalar.expr.is_volatile());
        let Some((numbers, values)) = values.and_then(|values| Some((ranks(&values).ok()?, values))) else {
            return Ok(None);
        };
        let valid = valid_flags(&values);
        self.by_member(attribute, Lane { values: numbers.into_iter().map(i64::from).collect(), valid }).map(Some)
    }

    /// If `scalar` reads the levels of one hierarchy, or one joined column: the deepest, and a value for each member.
    ///
    /// A failure gives `None`, since it may be on a member that no fact of the query reaches.
    pub(super) fn on_members(&self, scalar: &Scalar<Attribute>) -> Result<Option<(Attribute, ArrayRef)>> {
        let Some(&deepest) = scalar.inputs.iter().max() else { return Ok(None) };
        let of_facts = matches!(deepest, Attribute::Column { source: FACTS, .. });
        if of_facts || !scalar.inputs.iter().all(|input| input.is_beside(deepest)) || scalar.expr.is_volatile() {
            return Ok(None);
        }
        let inputs = scalar.inputs.iter().map(|&level| self.ancestor_values(deepest, level)).collect::<Result<_>>()?;
        Ok(scalar.evaluate(inputs, self.dictionary(deepest)?.len()).ok().map(|values| (deepest, values)))
    }

    fn by_member(&self, attribute: Attribute, table: Lane) -> Result<Argument> {
        let known: Vec<i64> = (0..table.values.len()).filter_map(|code| table.get(code)).collect();
        let (table, level) = (Arc::new(table), self.level(attribute)?);
        let own = |map: &Vec<u32>| {
            let valid = map.iter().filter_map(|&code| table.valid.get(code as usize).copied()).collect();
            Arc::new(Lane { values: map.iter().map(|&code| table.values[code as usize]).collect(), valid })
        };
        let lookups = level
            .parts
            .iter()
            .map(|it| Input::Lookup(it.coded.codes.clone(), it.map.as_ref().map_or(table.clone(), own)));
        Ok(Argument { inputs: lookups.collect(), zone: Zone::of(&known) })
    }

    fn constant(&self, value: Option<i64>) -> Argument {
        let inputs = self.parts(FACTS).map(|_| value.map_or(Input::Null, Input::Constant)).collect();
        Argument { inputs, zone: value.map_or(Zone::EMPTY, Zone::point) }
    }

    /// A `CASE` of the type `data_type`, if none of its tests and values can fail.
    fn choice(&self, scalar: &Scalar<Attribute>, case: &Case, data_type: &DataType) -> Result<Option<Argument>> {
        let value = |value: &Expr| match scalar.type_of(value)? == *data_type {
            true => self.proven(scalar, value),
            false => Ok(None),
        };
        let otherwise = case.else_expr.as_deref().map_or_else(|| Ok(Some(self.constant(None))), value)?;
        let Some(Argument { inputs: last, mut zone }) = otherwise else { return Ok(None) };
        let mut arms = vec![Vec::new(); last.len()];
        for (when, then) in &case.when_then_expr {
            let test = case.expr.iter().fold(*when.clone(), |when, subject| Expr::eq(*subject.clone(), when));
            let Some(then) = value(then)?.filter(|_| scalar.type_of(&test).is_ok_and(|it| it == DataType::Boolean))
            else {
                return Ok(None);
            };
            let tests = self.lower_all([&scalar.with_expr(test)?])?.predicates;
            if tests.iter().any(Predicate::is_computed) {
                return Ok(None);
            }
            zone = zone.union(then.zone);
            arms.iter_mut().zip(tests.into_iter().zip(then.inputs)).for_each(|(arms, arm)| arms.push(arm));
        }
        let inputs = arms.into_iter().zip(last).map(|(arms, last)| Input::Choice(arms, last.into())).collect();
        Ok(Some(Argument { inputs, zone }))
    }

    /// `expr`, which is a part of `scalar`, in terms that can't fail.
    pub(super) fn proven(&self, scalar: &Scalar<Attribute>, expr: &Expr) -> Result<Option<Argument>> {
        if let Some(literal) = expr.as_literal() {
            return Ok(to_lane(&literal.to_array()?).map(|lane| self.constant(lane.get(0))));
        }
        if let Some(&Attribute::Column { source: FACTS, column }) = expr.try_as_col().map(|it| scalar.input_of(it)) {
            let columns = || self.parts(FACTS).map(|part| &part.segment.columns[column]);
            return Ok(columns().all(|stored| stored.dictionary.is_none()).then(|| Argument {
                inputs: columns().map(|stored| Input::Column(stored.integers.clone())).collect(),
                zone: columns().fold(Zone::EMPTY, |zone, stored| zone.union(stored.integers.zone())),
            }));
        }
        let reads_facts = |column: &&_| matches!(scalar.input_of(column), Attribute::Column { source: FACTS, .. });
        if !expr.column_refs().iter().any(reads_facts)
            && let Some((level, values)) = self.on_members(&scalar.with_expr(expr.clone())?)?
        {
            return to_lane(&values).map(|table| self.by_member(level, table)).transpose();
        }
        let data_type = scalar.type_of(expr)?;
        let side = |side: &Expr| -> Result<_> { Ok(self.proven(scalar, side)?.zip(Some(scalar.type_of(side)?))) };
        Ok(match expr {
            Expr::Cast(Cast { expr: inner, .. }) => {
                side(inner)?.and_then(|(inner, from)| inner.cast(&from, &data_type))
            }
            Expr::Case(case) => self.choice(scalar, case, &data_type)?,
            // A float's ordered form is canonical already.
            _ if let Some(float) = as_canonical(expr) => self.proven(scalar, float)?,
            _ if let Some([left, right]) = as_quotient(expr) => {
                let sides = self.proven(scalar, left)?.zip(self.proven(scalar, right)?);
                sides.map(|(left, right)| left.zip(right, Zone::ANY, Input::Quotient))
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if data_type == DataType::Float64 => {
                let operator = match op {
                    Operator::Plus => Arithmetic::Add,
                    Operator::Minus => Arithmetic::Subtract,
                    Operator::Multiply => Arithmetic::Multiply,
                    _ => return Ok(None),
                };
                let sides = side(left)?.zip(side(right)?);
                sides.map(|((left, _), (right, _))| left.zip(right, Zone::ANY, |sides| Input::Float(operator, sides)))
            }
            _ if let Some((operator, [left, right])) = as_exact(expr) => {
                // Sums line the decimal points up first, and products don't.
                let aligned = |(side, from): (Argument, DataType)| match operator {
                    Arithmetic::Multiply => Some(side),
                    _ => side.cast(&from, &data_type),
                };
                let sides = side(left)?.and_then(aligned).zip(side(right)?.and_then(aligned));
                sides.and_then(|(left, right)| left.exact(operator, right))
            }
            _ => None,
        })
    }
}

/// The digits after the point of an exact type.
pub(super) fn scale(data_type: &DataType) -> Option<u32> {
    match data_type {
        DataType::Int64 => Some(0),
        DataType::Decimal128(_, scale) => u32::try_from(*scale).ok(),
        _ => None,
    }
}

/// What the digits of a number of this type are divided by.
pub(crate) fn unit(data_type: &DataType) -> f64 {
    10f64.powi(scale(data_type).unwrap_or(0) as i32)
}

impl Argument {
    pub fn is_nullable(&self) -> bool {
        self.inputs.iter().any(Input::is_nullable)
    }

    /// Widens a number, unless that might round it or overflow.
    pub fn cast(self, from: &DataType, to: &DataType) -> Option<Self> {
        if from == to {
            return Some(self);
        }
        if *to == DataType::Float64 {
            let divisor = 10f64.powi(scale(from)? as i32);
            let inputs = self.inputs.into_iter().map(|input| Input::ToFloat(input.into(), divisor)).collect();
            return Some(Self { inputs, zone: Zone::ANY });
        }
        let factor = 10i64.checked_pow(scale(to)?.checked_sub(scale(from)?)?)?;
        let inputs = vec![Input::Constant(factor); self.inputs.len()];
        let constant = Self { inputs, zone: Zone::point(factor) };
        let scaled = if factor == 1 { self } else { self.exact(Arithmetic::Multiply, constant)? };
        let digits = if let DataType::Decimal128(precision, _) = to { u32::from(*precision) } else { 19 };
        (u128::from(scaled.magnitude()) < 10u128.pow(digits)).then_some(scaled)
    }

    /// No value is further from zero than this.
    pub fn magnitude(&self) -> u64 {
        if self.zone.is_empty() { 0 } else { self.zone.min.unsigned_abs().max(self.zone.max.unsigned_abs()) }
    }

    /// Arithmetic, if no values in the zones make it overflow. The extremes are at their corners.
    fn exact(self, operator: Arithmetic, other: Self) -> Option<Self> {
        let apply = match operator {
            Arithmetic::Add => i64::checked_add,
            Arithmetic::Subtract => i64::checked_sub,
            Arithmetic::Multiply => i64::checked_mul,
        };
        let (a, b) = (self.zone, other.zone);
        let zone = match a.is_empty() || b.is_empty() {
            true => Zone::EMPTY,
            false => {
                Zone::of(&[apply(a.min, b.min)?, apply(a.min, b.max)?, apply(a.max, b.min)?, apply(a.max, b.max)?])
            }
        };
        Some(self.zip(other, zone, |sides| Input::Exact(operator, sides)))
    }

    fn zip(self, other: Self, zone: Zone, combine: impl Fn(Box<[Input; 2]>) -> Input) -> Self {
        let inputs = self.inputs.into_iter().zip(other.inputs).map(|sides| combine(Box::new(sides.into()))).collect();
        Self { inputs, zone }
    }
}
