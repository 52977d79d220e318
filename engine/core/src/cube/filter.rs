//! Turns conditions into the kernel's predicates, one for each part of the facts.
//!
//! A condition on members is evaluated once for each member, and becomes a set of codes. A comparison of a column with
//! constants becomes ranges, and one of two values is the kernel's if both are. Only what is left is evaluated row by row.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray};
use arrow::compute::prep_null_mask_filter;
use ashlar_kernel::{Column, Comparison, Lane, Predicate, ValueSet, Zone};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::input::RowWise;
use super::level::Level;
use super::model::FACTS;
use super::{Attribute, CubeModel, Prefer, RowScope, View};
use crate::expr::{self, Language, Params, Scalar};
use crate::store::values::{from_lane, to_lane};
use crate::store::{Segment, Stored};
use crate::{Error, Result};

/// One top-level `AND` term of a filter.
#[derive(Clone)]
pub(crate) struct Condition {
    pub text: String,
    pub test: Scalar<Attribute>,
    /// The levels and columns that the text names.
    pub mentions: Vec<Attribute>,
    /// Whether it stands for a part of the location, as the default slice does, so that `unfiltered` keeps it.
    pub is_held: bool,
}

impl Condition {
    /// Whether everything that it mentions passes `test`.
    pub fn is_only_on(&self, test: impl Fn(Attribute) -> bool) -> bool {
        self.mentions.iter().copied().all(test)
    }

    /// The same condition in another cube, if that has all that it mentions.
    pub fn translated(&self, theirs: impl Fn(Attribute) -> Option<Attribute>) -> Option<Self> {
        let mentions = self.mentions.iter().copied().map(&theirs).collect::<Option<_>>()?;
        Some(Self { test: self.test.with_inputs(|&input| theirs(input))?, mentions, ..self.clone() })
    }

    /// The conditions of a filter.
    pub fn bind_all(filter: &str, cube: &CubeModel, language: &Language, params: &Params) -> Result<Vec<Arc<Self>>> {
        let bind = |term| {
            let (text, mut scope) = (params.spell(&term), RowScope::new(cube, Prefer::Levels, params));
            let test = language.compile_condition(term, &mut scope).map_err(|error| match error {
                Error::Query(message) if message.starts_with("there is no level") && !scope.mentioned.is_empty() => {
                    Error::Query(format!("{message}; a text value goes in single quotes"))
                }
                other => other,
            });
            let test = test.map_err(|it| it.within(format_args!("in `{text}`")))?;
            Ok(Arc::new(Self { text, test, mentions: scope.mentioned, is_held: false }))
        };
        expr::conjuncts(expr::parse(filter)?).into_iter().map(bind).collect()
    }
}

/// A test, for the kernel.
pub(super) struct Lowered {
    pub predicates: Vec<Predicate>,
    /// Levels in which every row that passes has a code within a range.
    pub bounds: Vec<(Attribute, Zone)>,
}

impl View<'_> {
    /// The test that all of `tests` pass.
    pub(super) fn lower_all<'t>(&self, tests: impl IntoIterator<Item = &'t Scalar<Attribute>>) -> Result<Lowered> {
        let terms = tests.into_iter().map(|test| self.lower(test)).collect::<Result<Vec<_>>>()?;
        let bounds = terms.iter().flat_map(|term| term.bounds.iter().copied()).collect();
        Ok(Lowered { predicates: self.chain(&terms, Predicate::all), bounds })
    }

    fn lower(&self, test: &Scalar<Attribute>) -> Result<Lowered> {
        if let Some((level, passes)) = self.on_members(test)? {
            let bounds = vec![(level, set_of(passes.as_boolean(), 0, false).hull())];
            return Ok(Lowered { predicates: of_members(&*self.level(level)?, &passes), bounds });
        }
        let predicates = match &test.expr {
            Expr::Literal(truth, _) => {
                let all = *truth == ScalarValue::Boolean(Some(true));
                self.parts(FACTS).map(|_| if all { Predicate::ALWAYS } else { Predicate::Any(Vec::new()) }).collect()
            }
            &Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
                let terms = datafusion::logical_expr::utils::split_binary(&test.expr, op);
                let terms = terms.into_iter().map(|term| test.with_expr(term.clone())).collect::<Result<Vec<_>>>()?;
                if op == Operator::And {
                    return self.lower_all(&terms);
                }
                self.chain(&terms.iter().map(|term| self.lower(term)).collect::<Result<Vec<_>>>()?, Predicate::Any)
            }
            _ => {
                let ranges = ranges(&test.expr).map(Arc::new);
                let on_rows = self.parts(FACTS).map(|part| self.on_rows(test, ranges.as_ref(), &part.segment));
                let on_rows = on_rows.collect::<Result<Vec<_>>>()?;
                match on_rows.iter().any(Predicate::is_computed) {
                    true => self.comparison(test)?.unwrap_or(on_rows),
                    false => on_rows,
                }
            }
        };
        Ok(Lowered { predicates, bounds: Vec::new() })
    }

    /// `test` for each part, if it compares two values that the kernel can work out.
    fn comparison(&self, test: &Scalar<Attribute>) -> Result<Option<Vec<Predicate>>> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &test.expr else { return Ok(None) };
        let (left, comparison, right) = match op {
            _ if test.type_of(left)? != test.type_of(right)? => return Ok(None),
            Operator::Eq => (left, Comparison::Equal, right),
            Operator::NotEq => (left, Comparison::Unequal, right),
            Operator::Lt => (left, Comparison::Below, right),
            Operator::LtEq => (left, Comparison::AtMost, right),
            Operator::Gt => (right, Comparison::Below, left),
            Operator::GtEq => (right, Comparison::AtMost, left),
            _ => return Ok(None),
        };
        let compare = |sides: (_, _)| Predicate::Compare(comparison, Box::new(sides.into()));
        let sides = self.proven(test, left)?.zip(self.proven(test, right)?);
        Ok(sides.map(|(left, right)| left.inputs.into_iter().zip(right.inputs).map(compare).collect()))
    }

    /// Joins terms part by part, with the computed ones last, so that they see the fewest rows.
    fn chain(&self, terms: &[Lowered], join: fn(Vec<Predicate>) -> Predicate) -> Vec<Predicate> {
        let of_part = |(index, _)| {
            let mut own: Vec<_> = terms.iter().map(|term| Predicate::clone(&term.predicates[index])).collect();
            own.sort_by_key(Predicate::is_computed);
            if own.len() == 1 { own.remove(0) } else { join(own) }
        };
        self.parts(FACTS).enumerate().map(of_part).collect()
    }

    fn on_rows(
        &self,
        test: &Scalar<Attribute>,
        ranges: Option<&Arc<ValueSet>>,
        segment: &Segment,
    ) -> Result<Predicate> {
        let columns = self.columns(FACTS, segment, &test.inputs)?;
        if let [column] = &columns[..] {
            let set = ranges
                .filter(|_| column.dictionary.is_none())
                .cloned()
                .or_else(|| on_values(test, column).map(Arc::new));
            if let Some(set) = set {
                return Ok(Predicate::In(column.integers.clone(), set));
            }
        }
        Ok(Predicate::Computed(Arc::new(RowWise { scalar: test.clone(), columns })))
    }
}

/// For each part, the test that a row's member is one for which `passes` is true.
pub(super) fn of_members(level: &Level, passes: &dyn Array) -> Vec<Predicate> {
    let passes = passes.as_boolean();
    let shared = Arc::new(set_of(passes, 0, false));
    let of_part = |codes: &Arc<Column>, map: &Option<Vec<u32>>| {
        let own = map
            .as_ref()
            .map(|map| map.iter().map(|&code| passes.is_valid(code as usize) && passes.value(code as usize)));
        Predicate::In(
            codes.clone(),
            own.map_or_else(|| shared.clone(), |own| Arc::new(set_of(&own.collect(), 0, false))),
        )
    };
    level.parts.iter().map(|part| of_part(&part.coded.codes, &part.map)).collect()
}

/// The values from `first` on for which `passes` is true.
fn set_of(passes: &BooleanArray, first: i64, null: bool) -> ValueSet {
    let passes = if passes.null_count() > 0 { &prep_null_mask_filter(passes) } else { passes };
    let range = |(start, end)| Zone { min: first + start as i64, max: first + (end - 1) as i64 };
    ValueSet::new(passes.values().set_slices().map(range), null)
}

/// Tries a test on every value that a column could have, if those are few and none makes it fail.
fn on_values(test: &Scalar<Attribute>, column: &Stored) -> Option<ValueSet> {
    if test.expr.is_volatile() {
        return None;
    }
    if let Some(values) = &column.dictionary {
        return Some(set_of(test.evaluate(vec![values.clone()], values.len()).ok()?.as_boolean(), 0, false));
    }
    let zone =
        Some(column.integers.zone()).filter(|zone| zone.span() < (column.integers.rows() as u64 / 8).min(1 << 16))?;
    let mut lane = Lane { values: (zone.min..=zone.max).chain([0]).collect(), valid: Vec::new() };
    let count = lane.values.len() - 1;
    lane.valid_mut()[count] = false;
    let passes = test.evaluate(vec![from_lane(lane, &column.data_type)], count + 1).ok()?;
    let passes = passes.as_boolean();
    Some(set_of(&passes.slice(0, count), zone.min, passes.is_valid(count) && passes.value(count)))
}

/// The lane values that pass, if `test` compares a bare column with constants.
fn ranges(test: &Expr) -> Option<ValueSet> {
    let point = Zone::point;
    let constant = |expr: &Expr| to_lane(&expr.as_literal()?.to_array().ok()?)?.get(0);
    Some(match test {
        Expr::Column(_) => ValueSet::new([point(1)], false),
        Expr::Not(inner) if inner.try_as_col().is_some() => ValueSet::new([point(0)], false),
        Expr::IsNull(inner) if inner.try_as_col().is_some() => ValueSet::new([], true),
        Expr::IsNotNull(inner) if inner.try_as_col().is_some() => ValueSet::new([Zone::ANY], false),
        Expr::InList(InList { expr, list, negated }) if expr.try_as_col().is_some() => {
            let listed =
                ValueSet::new(list.iter().map(|it| constant(it).map(point)).collect::<Option<Vec<_>>>()?, false);
            if *negated { listed.others(false) } else { listed }
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if left.try_as_col().is_some() => {
            let value = constant(right)?;
            let (up_to, from) = (Zone { min: i64::MIN, max: value }, Zone { min: value, max: i64::MAX });
            let only = |range| ValueSet::new([range], false);
            match op {
                Operator::Eq | Operator::IsNotDistinctFrom => only(point(value)),
                Operator::NotEq => only(point(value)).others(false),
                Operator::IsDistinctFrom => only(point(value)).others(true),
                Operator::LtEq => only(up_to),
                Operator::Gt => only(up_to).others(false),
                Operator::GtEq => only(from),
                Operator::Lt => only(from).others(false),
                _ => return None,
            }
        }
        // What the filter helpers make of `ne`.
        Expr::IsNotTrue(inner) => ranges(inner).map(|set| set.others(!set.has_null()))?,
        _ => return None,
    })
}
