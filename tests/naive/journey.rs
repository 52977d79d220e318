//! The nine functions by their definitions: one location at a time, each asking for the locations that it reads.

use std::collections::BTreeMap;

use ashlar_cube::{GetAggregatesQuery, Value};

use super::space::holds_null;
use super::standpoint::{Condition, Standpoint};
use super::{Expr, Fold, Formula, LevelAt, Move, Row, Sorted, Space, Targets, calendar, order};

/// A query whose measures move through the cube.
#[derive(Debug, Clone)]
pub struct Journey {
    /// No two are of one hierarchy.
    pub by: Vec<LevelAt>,
    pub measures: Vec<Formula>,
    /// None is an `and` at its top.
    pub conditions: Vec<Expr>,
    pub subtotals: bool,
}

impl Journey {
    pub fn query(&self, space: &Space) -> GetAggregatesQuery {
        let measures = self.measures.iter().enumerate().map(|(place, it)| format!("{} as m{place}", it.sql(space)));
        let by = self.by.iter().map(|&level| space.field(level).name);
        let mut query = GetAggregatesQuery::default().by(by).measures(measures);
        query.filter = self.conditions.iter().map(|it| it.to_string().into()).reduce(ashlar_cube::Filter::and);
        query.subtotals = self.subtotals;
        query
    }

    pub fn rows(&self, space: &Space) -> Vec<Row> {
        let (top, by) = self.start(space);
        let mut groupings = vec![Vec::new()];
        for level in &by {
            let shortest = if self.subtotals { space.kept_depth(level.axis) } else { level.depth };
            let extend = |start: &Vec<_>, depth| [&start[..], &[LevelAt { depth, ..*level }]].concat();
            groupings =
                (shortest..=level.depth).flat_map(|depth| groupings.iter().map(move |it| extend(it, depth))).collect();
        }
        let is_grand_total = |grouping: &[LevelAt]| grouping.iter().all(|level| level.depth == 0);
        let locations = |it: &Vec<_>| if is_grand_total(it) { vec![top.clone()] } else { top.beneath(space, it) };
        let mut locations: Vec<_> = groupings.iter().flat_map(locations).collect();
        locations.sort_by_cached_key(|here| here.rank(space, &by));

        let mut traveller = Traveller { space, seen: BTreeMap::new() };
        let row = |here: &Standpoint| {
            let cells = || by.iter().flat_map(|level| (0..level.depth).map(|depth| here.paths[level.axis].get(depth)));
            let mut row: Row = cells().map(|step| step.map(|step| step.0.clone()).into()).collect();
            row.extend(self.measures.iter().map(|measure| traveller.value(measure, here)));
            let grouping = cells().fold(0, |bits, step| 2 * bits + i64::from(step.is_none()));
            row.extend(self.subtotals.then_some(Value::Int(grouping)));
            row
        };
        locations.iter().map(row).collect()
    }

    /// The grand total's standpoint and the levels to group by, once the slice is settled.
    fn start(&self, space: &Space) -> (Standpoint, Vec<LevelAt>) {
        let mut conditions: Vec<_> = self.conditions.iter().cloned().map(Condition::new).collect();
        let mut by = self.by.clone();
        if let Some(slicing) = space.slicing.as_ref().filter(|it| by.iter().all(|level| level.axis != it.axis)) {
            let top = LevelAt { axis: slicing.axis, depth: 1 };
            if conditions.iter().any(|it| it.mentions.contains(&space.field(top).place)) {
                by.push(top);
            } else {
                let last = || space.axes[top.axis].steps[1].last().map(|path| path[0].0.clone());
                let slice = Condition::holding(space, top, &slicing.default.clone().or_else(last).into());
                conditions.push(slice);
            }
        }
        (Standpoint { paths: vec![Vec::new(); space.axes.len()], conditions }, by)
    }
}

struct Traveller<'a> {
    space: &'a Space,
    /// Values so far. Without them, three nested windows would take the cube of the calendar's length.
    seen: BTreeMap<(*const Formula, Standpoint), Value>,
}

impl Traveller<'_> {
    fn value(&mut self, m: &Formula, here: &Standpoint) -> Value {
        let key = (std::ptr::from_ref(m), here.clone());
        if let Some(value) = self.seen.get(&key) {
            return value.clone();
        }
        let value = match m {
            Formula::Facts(aggregate) => aggregate.evaluate(&here.facts(self.space)).unwrap(),
            Formula::Targets(function) => Fold::Plain(*function).apply(self.goals(here).into_iter()),
            Formula::Binary(left, operator, right) => {
                operator.apply(&self.value(left, here), &self.value(right, here)).unwrap()
            }
            Formula::Call(inner, call) => self.call(call, inner, here.clone()).into(),
        };
        self.seen.insert(key, value.clone());
        value
    }

    /// The measure table's values, judged by its mapped levels alone.
    fn goals(&self, here: &Standpoint) -> Vec<Value> {
        let Targets { table, levels } = self.space.targets.as_ref().expect("the space has a measure table");
        let is_mapped = |place| levels.iter().any(|level| level.place == place);
        let taken = |row: &&Row| here.takes(self.space, &self.space.row_of(levels.iter().zip(*row)), is_mapped);
        table.rows.iter().filter(taken).map(|row| row[levels.len()].clone()).collect()
    }

    /// `None` where the function itself is null, whatever `m` is.
    fn call(&mut self, call: &Move, m: &Formula, mut here: Standpoint) -> Option<Value> {
        let space = self.space;
        let named = |axes: &[usize], axis| axes.is_empty() || axes.contains(&axis);
        match call {
            &Move::Parent(axis) => {
                here.paths[axis].pop().filter(|_| here.paths[axis].len() >= space.kept_depth(axis))?;
            }
            Move::Total(axes) => {
                for axis in (0..space.axes.len()).filter(|&axis| named(axes, axis)) {
                    here.paths[axis].truncate(space.kept_depth(axis));
                }
            }
            Move::Unfiltered(axes) => {
                let covered = |&place: &usize| space.level_at(place).is_some_and(|level| axes.contains(&level.axis));
                let on_date = |it: &Condition| axes.iter().any(|&axis| it.is_on_date_of(space, axis));
                let lifted = |it: &Condition| axes.is_empty() || it.mentions.iter().all(covered) || on_date(it);
                here = here.without(|it| !it.is_held && lifted(it));
            }
            Move::At(level, value) => {
                here = here.without(|it| it.mentions.iter().all(|&place| place == space.field(*level).place));
                let path = &mut here.paths[level.axis];
                match (path.len() + 1).cmp(&level.depth) {
                    std::cmp::Ordering::Greater => path[level.depth - 1] = Sorted(value.clone()),
                    std::cmp::Ordering::Equal => path.push(Sorted(value.clone())),
                    std::cmp::Ordering::Less => here.conditions.push(Condition::holding(space, *level, value)),
                }
            }
            &Move::Shift(level, n) => here = shifted(space, here, level, n)?,
            &Move::Cumulative(fold, axis, restart) => return self.window(fold, m, &here, axis, restart, usize::MAX),
            &Move::Moving(fold, axis, width) => return self.window(fold, m, &here, axis, 0, width),
            Move::Across(fold, levels) => {
                return Some(fold.apply(here.beneath(space, levels).iter().map(|below| self.value(m, below))));
            }
            &Move::Rank(axis) => return self.rank(m, here, axis),
        }
        Some(self.value(m, &here))
    }

    /// Folds the last `width` members up to the current one, among those that share its first `restart` steps.
    fn window(
        &mut self,
        fold: Fold,
        m: &Formula,
        here: &Standpoint,
        axis: usize,
        restart: usize,
        width: usize,
    ) -> Option<Value> {
        let space = self.space;
        let path = here.path_or_stand_in(space, axis).filter(|path| path.len() >= restart.max(1))?;
        let steps = &space.axes[axis].steps[path.len()];
        let end = 1 + steps.iter().position(|step| *step == path)?;
        let members = steps[end.saturating_sub(width)..end].iter().filter(|step| step[..restart] == path[..restart]);
        let lifted = here.clone().looking_past(space, LevelAt { axis, depth: path.len() });
        Some(fold.apply(members.map(|step| {
            let there = lifted.clone().with_path(axis, step);
            self.value(m, &there.without(|it| *step != path && it.is_on_date_of(space, axis)))
        })))
    }

    fn rank(&mut self, m: &Formula, mut here: Standpoint, axis: usize) -> Option<Value> {
        let own = Some(self.value(m, &here)).filter(|value| *value != Value::Null)?;
        let depth = here.paths[axis].len();
        here.paths[axis].pop()?;
        let siblings = here.beneath(self.space, &[LevelAt { axis, depth }]);
        let values = siblings.iter().map(|sibling| self.value(m, sibling));
        let ahead = values.filter(|value| *value != Value::Null && order(value, &own).is_gt()).count();
        Some(Value::Int(1 + ahead as i64))
    }
}

fn shifted(space: &Space, here: Standpoint, level: LevelAt, n: i64) -> Option<Standpoint> {
    let (axis, LevelAt { depth, .. }) = (&space.axes[level.axis], level);
    let path = here.path_or_stand_in(space, level.axis)?;
    let (upper, deeper) = path.split_at_checked(depth).filter(|_| !holds_null(&path))?;
    let place = axis.steps[depth].iter().position(|step| step == upper)?.checked_add_signed(n as isize)?;
    let mut path = [axis.steps[depth].get(place)?, deeper].concat();
    if let Some(month) = path.get_mut(depth).filter(|_| space.field(level).name == "quarter") {
        month.0 = calendar::month_after_quarters(&month.0, n);
    }
    let mut there = here.with_path(level.axis, &path).looking_past(space, level);
    there.conditions.iter_mut().for_each(|condition| condition.follow(space, level, n));
    Some(there)
}
