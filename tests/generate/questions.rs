//! Random questions about a generated world, each with exactly one right answer.
//!
//! A float's last digits depend on the order of its sum, so a measure that rounds is never compared, ordered by or
//! subtracted from. Arithmetic on facts stays clear of overflow, since an engine may skip rows that don't matter.

use ashlar_cube::Value;
use fastrand::Rng;

use super::{one_in, pick};
use crate::naive::Operator::{self, *};
use crate::naive::{Aggregate, Direction, Expr, Function, Key, Question, Row, Scope, World, order};

/// Columns that are no level.
const COLUMNS: &[&str] = &["sold_on", "serial", "units", "delta", "big", "weight", "price", "area", "cost", "store"];
const INTEGERS: &[&str] = &["units", "delta", "area", "grade", "lot"];
const DECIMALS: &[&str] = &["price", "cost"];
const COMPARISONS: &[Operator] = &[Equal, Unequal, Below, AtMost, Above, AtLeast];

/// A source of questions.
pub struct Questions<'a> {
    pub rng: &'a mut Rng,
    pub world: &'a World,
    /// The world's facts, from which conditions take their values so that they match something.
    pub facts: &'a [Row],
    /// Subtotals are asked for only if they make no more groupings than this.
    pub most_groupings: usize,
}

impl Questions<'_> {
    /// A question that groups by anything or nothing.
    pub fn any(&mut self) -> Question {
        let levels = self.world.hierarchies.iter().map(|hierarchy| pick(self.rng, &hierarchy.levels).name);
        let mut names: Vec<_> = levels.collect();
        names.extend(self.rng.choose_multiple(COLUMNS.iter().copied(), 2));
        self.rng.shuffle(&mut names);
        names.truncate(pick(self.rng, &[0, 1, 1, 1, 2, 2, 2, 3, 4]));
        self.by(&names)
    }

    /// A question that groups by these levels and columns, no two of one hierarchy.
    pub fn by(&mut self, names: &[&'static str]) -> Question {
        let by: Vec<_> = names.iter().map(|name| self.world.path(name)).collect();
        let groupings: usize = by.iter().map(|path| path.len() + 1).product();
        let mut question = Question {
            subtotals: (2..=self.most_groupings).contains(&groupings) && self.rng.bool(),
            conditions: (0..pick(self.rng, &[0, 0, 1, 1, 2])).map(|_| self.likely_condition()).collect(),
            offset: if one_in(self.rng, 5) { self.rng.usize(..8) } else { 0 },
            top: one_in(self.rng, 4).then(|| pick(self.rng, &[0, 1, 3, 10, 1_500])),
            by,
            ..Question::default()
        };

        let unranked = |key: &&Key| key.sort_by.is_none();
        let mut sortable: Vec<String> =
            question.by.iter().flatten().filter(unranked).map(|key| key.field.name.into()).collect();
        let mut comparable = vec![self.exact_number()];
        for place in 0..self.rng.usize(usize::from(names.is_empty())..=4) {
            let name = format!("m{place}");
            let (measure, exact, number) = match self.rng.u8(..6) {
                0..=2 => (self.exact_number(), true, true),
                3 => (self.picked_value(), true, false),
                _ => (self.rounded_number(), false, true),
            };
            sortable.extend(exact.then(|| name.clone()));
            comparable.extend((exact && number).then(|| Expr::Measure(name.clone(), measure.clone().into())));
            question.measures.push((name, measure));
        }

        if one_in(self.rng, 4) {
            let (measure, operator) = (pick(self.rng, &comparable), pick(self.rng, COMPARISONS));
            question.having = Some(measure.binary(operator, self.small_integer()));
        }
        self.rng.shuffle(&mut sortable);
        sortable.truncate(pick(self.rng, &[0, 0, 1, 1, 2]));
        let directed = |name| (name, pick(self.rng, &[Direction::Ascending, Direction::Descending]));
        question.order_by = sortable.into_iter().map(directed).collect();
        question
    }

    /// A condition that some fact passes, if a few tries find one. An empty result tests little.
    fn likely_condition(&mut self) -> Expr {
        let some_facts = self.facts.iter().step_by(self.facts.len() / 100 + 1);
        let passed = |it: &Expr| some_facts.clone().any(|fact| matches!(it.holds(Scope::Fact(fact)), Ok(true)));
        (0..2).map(|_| self.condition(2)).find(passed).unwrap_or_else(|| self.condition(2))
    }

    /// A condition on levels and columns, with up to `depth` levels of `and`, `or` and `not`.
    fn condition(&mut self, depth: usize) -> Expr {
        match self.rng.u8(..8) {
            _ if depth == 0 => self.test(),
            0 => self.condition(depth - 1).binary(And, self.condition(depth - 1)),
            1 | 2 => self.condition(depth - 1).binary(Or, self.condition(depth - 1)),
            3 => Expr::Not(self.condition(depth - 1).into()),
            _ => self.test(),
        }
    }

    fn test(&mut self) -> Expr {
        let subject = if one_in(self.rng, 8) { self.integer() } else { self.any_field() };
        let operator = pick(self.rng, COMPARISONS);
        match self.rng.u8(..10) {
            0 => Expr::IsNull(subject.into()),
            1 | 2 => {
                let list = (0..self.rng.usize(1..12)).map(|_| self.sample(&subject)).collect();
                Expr::In(subject.into(), list)
            }
            3 => {
                let mut ends = [self.sample(&subject), self.sample(&subject)];
                ends.sort_by(order);
                let [low, high] = ends;
                Expr::Between(subject.into(), low, high)
            }
            4 => self.field(INTEGERS).binary(operator, self.integer()),
            5 if self.rng.bool() => {
                let product = self.field(&["weight"]).binary(Multiply, self.field(INTEGERS));
                self.field(&["weight"]).binary(operator, product)
            }
            _ => {
                let value = self.sample(&subject);
                subject.binary(operator, Expr::Constant(value))
            }
        }
    }

    /// The value of `subject` in some fact. Null makes for dull conditions, so it gets a second try.
    fn sample(&mut self, subject: &Expr) -> Value {
        let mut draw = || self.rng.choice(self.facts).and_then(|fact| subject.evaluate(Scope::Fact(fact)).ok());
        draw().filter(|value| *value != Value::Null).or_else(draw).unwrap_or(Value::Null)
    }

    /// A measure that is the same number in whatever order the facts come.
    fn exact_number(&mut self) -> Expr {
        match self.rng.u8(..10) {
            0 => self.exact_aggregate().binary(pick(self.rng, &[Add, Subtract, Multiply]), self.exact_aggregate()),
            1 | 2 => {
                let (function, field) =
                    (pick(self.rng, &[Function::Sum, Function::Min, Function::Max]), ["big", "weight"]);
                let argument = self.field(&field);
                self.call(function, [argument])
            }
            _ => self.exact_aggregate(),
        }
    }

    /// An aggregate that gives an integer or a decimal of moderate size.
    fn exact_aggregate(&mut self) -> Expr {
        let (function, argument) = match self.rng.u8(..8) {
            0 => return self.call(Function::Count, []),
            1 => (Function::Count, self.any_field()),
            2 => (Function::CountDistinct, self.any_field()),
            3 => (pick(self.rng, &[Function::Min, Function::Max, Function::CountDistinct]), self.exact_term()),
            _ => (Function::Sum, self.exact_term()),
        };
        self.call(function, [argument])
    }

    /// The least or the greatest value of any type.
    fn picked_value(&mut self) -> Expr {
        let (function, argument) = (pick(self.rng, &[Function::Min, Function::Max]), self.any_field());
        self.call(function, [argument])
    }

    /// A measure that is a float, right to all but its last digits.
    fn rounded_number(&mut self) -> Expr {
        use Function::*;
        match self.rng.u8(..8) {
            0 => self.exact_aggregate().binary(Divide, self.exact_aggregate()),
            1 => {
                // These have exact means, so that a spread of zero is exactly zero.
                let arguments = [self.field(INTEGERS), self.field(&["units", "delta", "weight"])];
                self.call(Corr, arguments)
            }
            2 => {
                let term = self.float_term();
                self.call(Sum, [term])
            }
            _ => {
                let share = pick(self.rng, &[0.0, 0.125, 0.75, 1.0]);
                let function = pick(self.rng, &[Avg, Avg, Median, Quantile(share), Var, Stddev]);
                let term = match function {
                    Var | Stddev => self.field(&["units", "delta", "area", "weight", "price"]),
                    _ if self.rng.bool() => self.float_term(),
                    _ => self.exact_term(),
                };
                self.call(function, [term])
            }
        }
    }

    fn call<const N: usize>(&mut self, function: Function, arguments: [Expr; N]) -> Expr {
        let filter = one_in(self.rng, 4).then(|| self.condition(1));
        Expr::Aggregate(Aggregate { function, arguments: arguments.into(), filter }.into())
    }

    fn exact_term(&mut self) -> Expr {
        match self.rng.u8(..6) {
            0 => self.field(DECIMALS),
            1 => {
                let other = if self.rng.bool() { self.field(DECIMALS) } else { self.field(INTEGERS) };
                self.field(DECIMALS).binary(pick(self.rng, &[Add, Subtract, Multiply]), other)
            }
            2 => self.case(Self::integer),
            _ => self.integer(),
        }
    }

    fn case(&mut self, value: fn(&mut Self) -> Expr) -> Expr {
        let arms = (0..self.rng.usize(1..4)).map(|_| [self.condition(1), value(self)]).collect();
        Expr::Case(arms, self.rng.bool().then(|| value(self).into()))
    }

    fn integer(&mut self) -> Expr {
        let other = match self.rng.u8(..4) {
            0 => self.field(INTEGERS),
            1 => self.small_integer(),
            _ => return self.field(INTEGERS),
        };
        self.field(INTEGERS).binary(pick(self.rng, &[Add, Subtract, Multiply, Remainder]), other)
    }

    fn float_term(&mut self) -> Expr {
        match self.rng.u8(..7) {
            0 | 2 => self.field(&["weight"]),
            3 => self.case(|this| this.field(&["weight"]).binary(Multiply, this.small_integer())),
            1 => self.field(&["weight"]).binary(pick(self.rng, &[Add, Subtract, Multiply]), self.field(INTEGERS)),
            _ => self.field(&["units", "weight", "price"]).binary(Divide, self.field(INTEGERS)),
        }
    }

    fn small_integer(&mut self) -> Expr {
        Expr::Constant(self.rng.i64(-2..6).into())
    }

    fn any_field(&mut self) -> Expr {
        let hierarchy = &self.world.hierarchies[self.rng.usize(..self.world.hierarchies.len())];
        let level = pick(self.rng, &hierarchy.levels).name;
        if one_in(self.rng, 3) { self.field(COLUMNS) } else { self.field(&[level]) }
    }

    fn field(&mut self, names: &[&'static str]) -> Expr {
        Expr::Field(self.world.field(pick(self.rng, names)))
    }
}
