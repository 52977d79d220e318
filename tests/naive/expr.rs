//! Expressions that can be evaluated here, and displayed as SQL for the engine.

use std::fmt;

use ashlar_cube::Value;

use super::{Aggregate, Operator, Overflow, Row};
use crate::check::text;

#[derive(Debug, Clone)]
pub enum Expr {
    Constant(Value),
    Field(Field),
    /// A measure of the query, by its name.
    Measure(String, Box<Expr>),
    Aggregate(Box<Aggregate>),
    Binary(Box<Expr>, Operator, Box<Expr>),
    Not(Box<Expr>),
    IsNull(Box<Expr>),
    In(Box<Expr>, Vec<Value>),
    Between(Box<Expr>, Value, Value),
    /// Conditions with their values, and the value otherwise.
    Case(Vec<[Expr; 2]>, Option<Box<Expr>>),
}

/// A column or a level, and its place in a fact.
#[derive(Debug, Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub place: usize,
}

/// Where an expression is evaluated.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Fact(&'a Row),
    /// A location, as the facts beneath it.
    Location(&'a [&'a Row]),
}

impl Expr {
    pub fn binary(self, operator: Operator, right: Self) -> Self {
        Self::Binary(self.into(), operator, right.into())
    }

    pub fn evaluate(&self, scope: Scope) -> Result<Value, Overflow> {
        match (self, scope) {
            (Self::Constant(value), _) => Ok(value.clone()),
            (Self::Field(field), Scope::Fact(fact)) => Ok(fact[field.place].clone()),
            (Self::Measure(_, measure), Scope::Location(_)) => measure.evaluate(scope),
            (Self::Aggregate(aggregate), Scope::Location(facts)) => aggregate.evaluate(facts),
            (Self::Binary(left, operator, right), _) => operator.apply(&left.evaluate(scope)?, &right.evaluate(scope)?),
            (Self::Not(inner), _) => Operator::Equal.apply(&inner.evaluate(scope)?, &false.into()),
            (Self::IsNull(inner), _) => Ok((inner.evaluate(scope)? == Value::Null).into()),
            (Self::In(inner, list), _) => {
                let value = inner.evaluate(scope)?;
                let or_equal = |found, item| Operator::Or.apply(&found, &Operator::Equal.apply(&value, item)?);
                list.iter().try_fold(false.into(), or_equal)
            }
            (Self::Between(inner, low, high), _) => {
                let value = inner.evaluate(scope)?;
                Operator::And.apply(&Operator::AtLeast.apply(&value, low)?, &Operator::AtMost.apply(&value, high)?)
            }
            (Self::Case(arms, otherwise), _) => {
                for [condition, value] in arms {
                    if condition.holds(scope)? {
                        return value.evaluate(scope);
                    }
                }
                otherwise.as_ref().map_or(Ok(Value::Null), |value| value.evaluate(scope))
            }
            _ => panic!("`{self}` is on the wrong side of an aggregate call"),
        }
    }

    /// Whether this condition is true, rather than false or null.
    pub fn holds(&self, scope: Scope) -> Result<bool, Overflow> {
        Ok(self.evaluate(scope)? == Value::Bool(true))
    }

    /// The facts of which this condition holds.
    pub fn keep<'a>(&self, facts: &[&'a Row]) -> Result<Vec<&'a Row>, Overflow> {
        let kept = facts.iter().map(|&fact| Ok(self.holds(Scope::Fact(fact))?.then_some(fact)));
        kept.filter_map(Result::transpose).collect()
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(value) => f.write_str(&literal(value)),
            Self::Field(field) => f.write_str(field.name),
            Self::Measure(name, _) => f.write_str(name),
            Self::Aggregate(aggregate) => write!(f, "{aggregate}"),
            Self::Binary(left, operator, right) => write!(f, "({left} {} {right})", operator.sql()),
            Self::Not(inner) => write!(f, "(not {inner})"),
            Self::IsNull(inner) => write!(f, "({inner} is null)"),
            Self::In(inner, list) => {
                write!(f, "({inner} in ({}))", list.iter().map(literal).collect::<Vec<_>>().join(", "))
            }
            Self::Between(inner, low, high) => write!(f, "({inner} between {} and {})", literal(low), literal(high)),
            Self::Case(arms, otherwise) => {
                let arms: String =
                    arms.iter().map(|[condition, value]| format!(" when {condition} then {value}")).collect();
                write!(
                    f,
                    "(case{arms}{} end)",
                    otherwise.iter().map(|value| format!(" else {value}")).collect::<String>()
                )
            }
        }
    }
}

fn literal(value: &Value) -> String {
    match value {
        Value::Text(words) => format!("'{}'", words.replace('\'', "''")),
        Value::Date(_) => format!("date '{}'", text(value)),
        Value::Timestamp(_) => format!("'{}'", text(value)),
        _ => text(value),
    }
}
