//! Small random cubes with gaps in them, and random nestings of the functions that move through one.

use ashlar_cube::ColumnType::{self, Date, Int, Text, Timestamp};
use ashlar_cube::Value;
use fastrand::Rng;

use super::{one_in, pick};
use crate::naive::Operator::*;
use crate::naive::{
    Aggregate, Expr, Field, Fold, Formula, Function, Hierarchy, Join, Journey, Level, LevelAt, Move, Slicing, Source,
    Space, Table, Targets, World, order,
};

/// A calendar's levels, the days since 1970 on which its facts may start, and how many days they span.
const CALENDARS: &[(&[&str], &[i64], i64)] = &[
    (&["year", "quarter", "month"], &[19_600, 19_723], 800),
    // Over a new year, and over the end of February with and without a leap day.
    (&["year", "month", "day"], &[19_700, 19_750, 20_115], 65),
    // 2020 has a week 53.
    (&["iso_year", "iso_week"], &[18_230, 18_590], 430),
    // Over the clocks going forward, their going back, and a new year.
    (&["year", "month", "day", "hour"], &[19_812, 20_022, 20_088], 2),
    (&["year", "month"], &[-300, 19_900], 1_000),
    (&["year", "quarter", "month", "day"], &[19_780, 20_050], 70),
];

/// A cube of a few dozen facts. Successive seeds go through the calendars.
pub fn space(seed: usize, rng: &mut Rng) -> Space {
    let (parts, starts, days) = CALENDARS[seed % CALENDARS.len()];
    let (start, hourly) = (pick(rng, starts), parts.contains(&"hour"));
    let moment = |rng: &mut Rng| match hourly {
        true => Value::Timestamp((start * 48 - 12 + rng.i64(0..days * 48)) * 1_800_000_000),
        false => Value::Date((start + rng.i64(0..days)) as i32),
    };
    let numbers = |range: std::ops::Range<i64>| range.map(Value::Int).collect::<Vec<_>>();
    let words = |words: &[&str]| words.iter().map(|&word| Value::from(word)).collect::<Vec<_>>();
    let columns = vec![
        ("sold_at", if hourly { Timestamp } else { Date }, (0..16).map(|_| moment(rng)).collect()),
        // Store 9 doesn't exist, and nothing is sold in stores 0 to 2.
        ("store", Int, numbers(3..10)),
        ("brand", Text, words(&["Oak", "d'Or", "elm"])),
        ("grade", Int, numbers(1..4)),
        ("channel", Text, words(&["shop", "web"])),
        ("draft", Int, numbers(1..4)),
        ("half", Int, numbers(1..3)),
        ("amount", Int, numbers(-3..30)),
    ];
    let count = pick(rng, &[1, 6, 25, 40, 40, 60]);
    let facts = table(rng, "sales", &columns, count);
    let columns = [
        ("store_id", Int, numbers(0..1)),
        ("country", Text, words(&["ES", "FR", "IT", "PT"])),
        ("town", Text, words(&["east", "north", "west"])),
    ];
    let mut stores = table(rng, "stores", &columns, 9);
    (0..).zip(&mut stores.rows).for_each(|(key, row)| row[0] = Value::Int(key));

    let mut world = World { facts, joins: vec![Join { table: stores, on: "store" }], hierarchies: Vec::new() };
    let field = |name| Expr::Field(world.field(name));
    let plain = |name| Level { name, source: Source::Expression(field(name)), sort_by: None };
    let part = |&name: &&'static str| Level { name, source: Source::PartOf(world.field("sold_at")), sort_by: None };
    let best_first =
        Level { sort_by: Some(Expr::Constant(0.into()).binary(Subtract, field("grade"))), ..plain("grade") };
    let hierarchies = [
        ("calendar", parts.iter().map(part).collect()),
        ("place", vec![plain("country"), plain("town")]),
        ("goods", vec![plain("brand"), best_first]),
        ("route", vec![plain("channel")]),
        ("drafts", vec![plain("draft"), plain("half")]),
    ];
    world.hierarchies = hierarchies.map(|(name, levels)| Hierarchy { name, levels }).into();
    let mut space = Space::new(world);
    if one_in(rng, 3) {
        let axis = space.axes.len() - 1;
        let default = rng.choice(&space.axes[axis].steps[1]).map(|path| path[0].0.clone());
        space.slicing = default.map(|default| Slicing { axis, default: rng.bool().then_some(default) });
    }
    space
}

/// A measure table at some of the space's levels, with members that the facts lack.
pub fn targets(rng: &mut Rng, space: &Space) -> Targets {
    let [top, second] = [0, 1].map(|depth| space.axes[0].levels[depth].name);
    let choices: [&[&str]; 5] =
        [&[top, "country"], &[top, second], &["country", "town", "channel"], &["town", second], &["brand", "draft"]];
    let levels: Vec<_> = pick(rng, &choices).iter().map(|name| space.world.field(name)).collect();
    let column = |(level, name): (&Field, &'static str)| {
        let mut values: Vec<_> = space.facts.iter().take(8).map(|fact| fact[level.place].clone()).collect();
        let is_text = ["country", "town", "channel", "brand"].contains(&level.name);
        values.push(if is_text { "IT".into() } else { Value::Int(if level.name == top { 2_031 } else { 2 }) });
        (name, if is_text { Text } else { Int }, values)
    };
    let mut columns: Vec<_> = levels.iter().zip(["one", "two", "three"]).map(column).collect();
    columns.push(("goal", Int, (0..50).map(Value::Int).collect()));
    Targets { table: table(rng, "targets", &columns, 14), levels }
}

/// Rows drawn from each column's values. Half of the columns have some nulls too.
pub fn table(
    rng: &mut Rng,
    name: &'static str,
    columns: &[(&'static str, ColumnType, Vec<Value>)],
    rows: usize,
) -> Table {
    let null_shares: Vec<_> = columns.iter().map(|_| pick(rng, &[0.0, 0.12])).collect();
    let mut cell = |values: &[Value], null_share| if rng.f64() < null_share { Value::Null } else { pick(rng, values) };
    let mut row = || columns.iter().zip(&null_shares).map(|(column, &share)| cell(&column.2, share)).collect();
    let rows = (0..rows).map(|_| row()).collect();
    Table { name, columns: columns.iter().map(|column| (column.0, column.1)).collect(), rows }
}

/// A query of `space`. It keeps coming back to two hierarchies, since a function is null along one that isn't there.
pub fn journey(rng: &mut Rng, space: &Space) -> Journey {
    let main = if rng.bool() { 0 } else { rng.usize(..space.axes.len()) };
    let other = (main + rng.usize(1..space.axes.len())) % space.axes.len();
    let mut guide = Guide { rng, space, favourites: [main, other] };
    let mut by = Vec::new();
    for axis in [main, other] {
        if !one_in(guide.rng, if axis == main { 5 } else { 2 }) {
            by.push(LevelAt { axis, depth: guide.depth(axis).max(guide.depth(axis)) });
        }
    }
    guide.rng.shuffle(&mut by);
    let conditions = (0..pick(guide.rng, &[0, 1, 1, 2])).flat_map(|_| guide.conditions()).collect();
    let measures = (0..guide.rng.usize(1..=2)).map(|_| {
        let depth = pick(guide.rng, &[1, 2, 2, 3, 3]);
        guide.formula(depth, false)
    });
    Journey { measures: measures.collect(), by, conditions, subtotals: one_in(rng, 3) }
}

struct Guide<'a> {
    rng: &'a mut Rng,
    space: &'a Space,
    favourites: [usize; 2],
}

impl Guide<'_> {
    /// One condition, or several that pick a member out.
    fn conditions(&mut self) -> Vec<Expr> {
        let (level, date) = (self.level(), self.space.world.field("sold_at"));
        let (field, other) = (self.space.field(level), self.space.field(self.level()));
        match self.rng.u8(..10) {
            0 | 1 => {
                let fact = pick(self.rng, &self.space.facts);
                let held = |it: &Field| Expr::Field(*it).binary(Equal, Expr::Constant(fact[it.place].clone()));
                self.space.axes[level.axis].levels[..level.depth].iter().map(held).collect()
            }
            2 | 3 => vec![self.test(date)],
            4 => vec![self.test(self.space.world.field("amount"))],
            5 => vec![self.test(field).binary(Or, self.test(other))],
            6 => vec![self.test(date).binary(Or, self.test(field))],
            _ => vec![self.test(field)],
        }
    }

    fn test(&mut self, field: Field) -> Expr {
        let mut values = [self.sample(field), self.sample(field)];
        values.sort_by(order);
        let (subject, [low, high]) = (Expr::Field(field), values);
        match self.rng.u8(..8) {
            _ if high == Value::Null && self.rng.bool() => Expr::IsNull(subject.into()),
            _ if high == Value::Null => Expr::Not(Expr::IsNull(subject.into()).into()),
            0 => Expr::In(subject.into(), vec![low, high]),
            1 | 2 => Expr::Between(subject.into(), low, high),
            3 | 4 => subject.binary(pick(self.rng, &[Equal, AtMost, Below]), Expr::Constant(high)),
            _ => subject.binary(pick(self.rng, &[Equal, Unequal, AtLeast, Above]), Expr::Constant(low)),
        }
    }

    /// Calls nested `depth` deep. A rank needs an `exact` measure, since rounding would decide its ties.
    fn formula(&mut self, depth: usize, exact: bool) -> Formula {
        if depth == 0 {
            return self.aggregate(exact);
        }
        let (call, is_rank) =
            if one_in(self.rng, 10) { (Move::Rank(self.axis()), true) } else { (self.call(exact), false) };
        let call = Formula::Call(self.formula(depth - 1, exact || is_rank).into(), call);
        match one_in(self.rng, 8) {
            true => {
                Formula::Binary(self.formula(depth - 1, exact).into(), pick(self.rng, &[Add, Subtract]), call.into())
            }
            false => call,
        }
    }

    fn call(&mut self, exact: bool) -> Move {
        let LevelAt { axis, depth } = self.level();
        let mut axes: Vec<_> = (0..self.rng.usize(..3)).map(|_| self.axis()).collect();
        axes.dedup();
        match self.rng.u8(..12) {
            0 => Move::Parent(axis),
            1 => Move::Total(axes),
            2 => Move::Unfiltered(axes),
            3 | 4 => {
                let level = LevelAt { axis, depth };
                let steps = &self.space.axes[axis].steps[depth];
                let Some(step) = self.rng.choice(steps) else { return Move::Parent(axis) };
                let value = match (&step[depth - 1].0, one_in(self.rng, 8)) {
                    (Value::Text(_), true) => "nowhere".into(),
                    (_, true) => 31.into(),
                    (value, false) => value.clone(),
                };
                Move::At(level, value)
            }
            5..=7 => Move::Shift(LevelAt { axis, depth }, pick(self.rng, &[-1, -1, -1, 1, 1, -2, 3, 0])),
            8 => Move::Cumulative(self.fold(exact), axis, if self.rng.bool() { 0 } else { depth }),
            9 => Move::Moving(self.fold(exact), axis, pick(self.rng, &[1, 2, 3, 3, 7, 40])),
            _ => {
                let second = Some(self.level()).filter(|level| level.axis != axis);
                Move::Across(self.fold(exact), [LevelAt { axis, depth }].into_iter().chain(second).collect())
            }
        }
    }

    fn fold(&mut self, exact: bool) -> Fold {
        use Function::*;
        let folds = [Sum, Sum, Sum, Count, Min, Max, Avg, Median, Quantile(0.25), Stddev].map(Fold::Plain);
        pick(self.rng, &[&[Fold::First, Fold::Last], &folds[..if exact { 6 } else { folds.len() }]].concat())
    }

    fn aggregate(&mut self, exact: bool) -> Formula {
        use Function::*;
        let functions = [Sum, Sum, Sum, Count, Count, Max, CountDistinct, Avg];
        let function = pick(self.rng, &functions[..functions.len() - usize::from(exact)]);
        if self.space.targets.is_some() && !one_in(self.rng, 4) {
            return Formula::Targets(function);
        }
        Formula::Facts(Aggregate {
            function,
            arguments: vec![Expr::Field(self.space.world.field("amount"))],
            filter: None,
        })
    }

    fn axis(&mut self) -> usize {
        let ([main, other], any) = (self.favourites, self.rng.usize(..self.space.axes.len()));
        pick(self.rng, &[main, main, main, main, other, other, any])
    }

    fn depth(&mut self, axis: usize) -> usize {
        self.rng.usize(1..=self.space.axes[axis].levels.len())
    }

    fn level(&mut self) -> LevelAt {
        let axis = self.axis();
        LevelAt { axis, depth: self.depth(axis) }
    }

    fn sample(&mut self, field: Field) -> Value {
        self.space.facts[self.rng.usize(..self.space.facts.len())][field.place].clone()
    }
}
