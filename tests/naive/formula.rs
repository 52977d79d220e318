//! Measures that read other locations, as trees that can be displayed as SQL for the engine.

use ashlar_cube::Value;

use super::{Aggregate, Expr, Field, Function, LevelAt, Operator, Row, Space};

/// A hierarchy is given by its place among the space's axes.
#[derive(Debug, Clone)]
pub enum Formula {
    Facts(Aggregate),
    /// An aggregate of the measure table's values.
    Targets(Function),
    Binary(Box<Formula>, Operator, Box<Formula>),
    Call(Box<Formula>, Move),
}

#[derive(Debug, Clone)]
pub enum Move {
    Parent(usize),
    Total(Vec<usize>),
    Unfiltered(Vec<usize>),
    At(LevelAt, Value),
    Shift(LevelAt, i64),
    /// With the depth of the level under which it starts again, or 0.
    Cumulative(Fold, usize, usize),
    Moving(Fold, usize, usize),
    Across(Fold, Vec<LevelAt>),
    Rank(usize),
}

/// An aggregate of a measure's values.
#[derive(Debug, Clone, Copy)]
pub enum Fold {
    Plain(Function),
    First,
    Last,
}

impl Formula {
    pub fn sql(&self, space: &Space) -> String {
        match self {
            Self::Facts(aggregate) => aggregate.to_string(),
            Self::Targets(function) => Fold::Plain(*function).sql("targets.goal"),
            Self::Binary(left, operator, right) => {
                format!("({} {} {})", left.sql(space), operator.sql(), right.sql(space))
            }
            Self::Call(inner, call) => call.sql(&inner.sql(space), space),
        }
    }
}

impl Move {
    fn sql(&self, m: &str, space: &Space) -> String {
        let axis = |axis: &usize| format!(", {}", space.axes[*axis].name);
        let level = |level: &LevelAt| format!(", {}", space.field(*level).name);
        match self {
            Self::Parent(along) => format!("parent({m}{})", axis(along)),
            Self::Total(axes) => format!("total({m}{})", axes.iter().map(axis).collect::<String>()),
            Self::Unfiltered(axes) => format!("unfiltered({m}{})", axes.iter().map(axis).collect::<String>()),
            Self::At(held, value) => format!("at({m}{}, {})", level(held), Expr::Constant(value.clone())),
            Self::Shift(along, n) => format!("shift({m}{}, {n})", level(along)),
            Self::Cumulative(fold, along, 0) => format!("cumulative({}{})", fold.sql(m), axis(along)),
            &Self::Cumulative(fold, along, depth) => {
                format!("cumulative({}{}{})", fold.sql(m), axis(&along), level(&LevelAt { axis: along, depth }))
            }
            Self::Moving(fold, along, n) => format!("moving({}{}, {n})", fold.sql(m), axis(along)),
            Self::Across(fold, at) => format!("across({}{})", fold.sql(m), at.iter().map(level).collect::<String>()),
            Self::Rank(along) => format!("rank({m}{})", axis(along)),
        }
    }
}

impl Fold {
    /// Folds values that come in member order.
    pub fn apply(self, values: impl Iterator<Item = Value>) -> Value {
        let rows: Vec<Row> = values.filter(|value| *value != Value::Null).map(|value| vec![value]).collect();
        match self {
            Self::First => rows.first().map(|row| row[0].clone()).into(),
            Self::Last => rows.last().map(|row| row[0].clone()).into(),
            Self::Plain(function) => of_value(function).evaluate(&rows.iter().collect::<Vec<_>>()).unwrap(),
        }
    }

    fn sql(self, m: &str) -> String {
        match self {
            Self::First => format!("first({m})"),
            Self::Last => format!("last({m})"),
            Self::Plain(function) => of_value(function).to_string().replace('?', m),
        }
    }
}

/// The aggregate of rows that hold one value.
fn of_value(function: Function) -> Aggregate {
    Aggregate { function, arguments: vec![Expr::Field(Field { name: "?", place: 0 })], filter: None }
}
