//! A location and the conditions in force there: all that a measure's value depends on.

use std::collections::BTreeSet;

use ashlar_cube::Value;

use super::{Expr, LevelAt, Operator, Path, Row, Scope, Sorted, Space, calendar};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Standpoint {
    /// One for each hierarchy.
    pub paths: Vec<Path>,
    pub conditions: Vec<Condition>,
}

#[derive(Debug, Clone)]
pub struct Condition {
    test: std::rc::Rc<(String, Expr)>,
    /// The places in a fact that it mentions.
    pub mentions: BTreeSet<usize>,
    /// Whether it stands for a part of the location: the default slice, or a level that `at` holds.
    pub is_held: bool,
    /// The calendar's shifts that it has moved with, the outermost first.
    shifts: Vec<(LevelAt, i64)>,
}

impl Standpoint {
    /// Whether `row` lies beneath the location and passes, judging only by the places in it that are `known`.
    pub fn takes(&self, space: &Space, row: &Row, known: impl Fn(usize) -> bool) -> bool {
        let mut steps = space.axes.iter().zip(&self.paths).flat_map(|(axis, path)| axis.levels.iter().zip(path));
        steps.all(|(level, step)| !known(level.place) || row[level.place] == step.0)
            && self.conditions.iter().all(|it| !it.mentions.iter().all(|&place| known(place)) || it.passes(space, row))
    }

    pub fn facts<'a>(&self, space: &'a Space) -> Vec<&'a Row> {
        space.facts.iter().filter(|fact| self.takes(space, fact, |_| true)).collect()
    }

    pub fn with_path(mut self, axis: usize, path: &[Sorted]) -> Self {
        self.paths[axis] = path.into();
        self
    }

    pub fn without(mut self, lifted: impl Fn(&Condition) -> bool) -> Self {
        self.conditions.retain(|condition| !lifted(condition));
        self
    }

    /// Without the conditions that mention only `level` and those above it.
    pub fn looking_past(self, space: &Space, level: LevelAt) -> Self {
        self.without(|condition| condition.depth_in(space, level.axis).is_some_and(|depth| depth <= level.depth))
    }

    /// The path in a hierarchy, or the one longer step that the conditions on its levels leave. `None` if that step is
    /// not beneath the path.
    pub fn path_or_stand_in(&self, space: &Space, axis: usize) -> Option<Path> {
        let own = || self.conditions.iter().filter(|it| it.depth_in(space, axis).is_some());
        let depth = own().filter_map(|it| it.depth_in(space, axis)).max().unwrap_or(0);
        if depth > self.paths[axis].len() {
            let passes = |member: &&Path| {
                let row = space.row_of(space.axes[axis].levels.iter().zip(member.iter().map(|step| &step.0)));
                own().all(|it| it.passes(space, &row))
            };
            if let [only] = space.axes[axis].steps[depth].iter().filter(passes).collect::<Vec<_>>()[..] {
                return only.starts_with(&self.paths[axis]).then(|| only.clone());
            }
        }
        Some(self.paths[axis].clone())
    }

    /// The locations that facts reach beneath this one at `levels`, in member order.
    pub fn beneath(&self, space: &Space, levels: &[LevelAt]) -> Vec<Self> {
        let under = |fact: &Row| {
            let mut below = self.clone();
            for &LevelAt { axis, depth } in levels {
                below.paths[axis] = space.axes[axis].path(fact, depth.max(below.paths[axis].len()));
            }
            below
        };
        let mut found: Vec<_> = self.facts(space).into_iter().map(under).collect::<BTreeSet<_>>().into_iter().collect();
        found.sort_by_cached_key(|it| it.rank(space, levels));
        found
    }

    /// A key for member order, hierarchy by hierarchy as in `levels`.
    pub fn rank(&self, space: &Space, levels: &[LevelAt]) -> Vec<Vec<Option<usize>>> {
        levels.iter().map(|level| space.axes[level.axis].rank(&self.paths[level.axis])).collect()
    }
}

impl Condition {
    pub fn new(test: Expr) -> Self {
        let (mentions, test) = (mentions(&test), (test.to_string(), test).into());
        Self { test, mentions, is_held: false, shifts: Vec::new() }
    }

    /// Holds a level to a value.
    pub fn holding(space: &Space, level: LevelAt, value: &Value) -> Self {
        Self {
            is_held: true,
            ..Self::new(Expr::Field(space.field(level)).binary(Operator::Equal, Expr::Constant(value.clone())))
        }
    }

    /// The deepest level that it mentions, if it mentions only levels of this hierarchy.
    pub fn depth_in(&self, space: &Space, axis: usize) -> Option<usize> {
        let depth = |&place: &usize| space.level_at(place).filter(|level| level.axis == axis).map(|level| level.depth);
        self.mentions.iter().map(depth).try_fold(0, |deepest, depth| Some(deepest.max(depth?)))
    }

    /// Whether it mentions only this hierarchy's `date` column.
    pub fn is_on_date_of(&self, space: &Space, axis: usize) -> bool {
        space.axes[axis].date.is_some_and(|date| self.mentions.iter().all(|&place| place == date.place))
    }

    /// Moves with a shift along a calendar, if it is on the date or on months that change their number.
    pub fn follow(&mut self, space: &Space, level: LevelAt, n: i64) {
        let is_beneath = |&place: &usize| space.level_at(place).is_some_and(|it| it.axis == level.axis && it > level);
        let renumbered = space.field(level).name == "quarter" && self.mentions.iter().all(is_beneath);
        if renumbered || self.is_on_date_of(space, level.axis) {
            self.shifts.push((level, n));
        }
    }

    fn passes(&self, space: &Space, row: &Row) -> bool {
        let mut row = std::borrow::Cow::Borrowed(row);
        for &(level, n) in self.shifts.iter().rev() {
            let axis = &space.axes[level.axis];
            let date = axis.date.expect("only a calendar moves conditions").place;
            row.to_mut()[date] = calendar::moved(&row[date], space.field(level).name, -n);
            if let Some(month) = axis.levels.iter().find(|level| level.name == "month") {
                row.to_mut()[month.place] = calendar::month_after_quarters(&row[month.place], -n);
            }
        }
        self.test.1.holds(Scope::Fact(&row)).unwrap()
    }

    fn identity(&self) -> (&str, bool, &[(LevelAt, i64)]) {
        (&self.test.0, self.is_held, &self.shifts)
    }
}

impl PartialEq for Condition {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Condition {}

impl Ord for Condition {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl PartialOrd for Condition {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

fn mentions(test: &Expr) -> BTreeSet<usize> {
    match test {
        Expr::Field(field) => [field.place].into(),
        Expr::Binary(left, _, right) => &mentions(left) | &mentions(right),
        Expr::Not(inner) | Expr::IsNull(inner) | Expr::In(inner, _) | Expr::Between(inner, ..) => mentions(inner),
        _ => BTreeSet::new(),
    }
}
