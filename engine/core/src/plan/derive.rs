//! Reduces each of the nine functions to a [`Derivation`]: which frame it reads, and how locations get there.

use std::sync::Arc;

use arrow::array::AsArray;
use ashlar_dsl::DatePart;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use super::call::Function;
use super::planner::Planner;
use super::query::add_axis;
use super::{Among, Call, Derivation, Frame, Motion, Span, StandIn, Window};
use crate::Result;
use crate::cube::{Attribute, Condition};
use crate::types::spell;

/// A derivation, and the retrievals that it reads.
type Planned = (Derivation, Vec<usize>);

const NOWHERE: Planned = (Derivation::Nowhere, Vec::new());

impl Planner<'_> {
    /// Plans a call in a frame, as the retrieval `own`.
    pub(super) fn derive(&mut self, call: &Call, frame: usize, own: usize) -> Result<Planned> {
        let (cube, mut to) = (self.view.cube, self.frames[frame].clone());
        let named = |hierarchies: &[Attribute], level: Attribute| hierarchies.iter().any(|it| it.is_beside(level));
        let (stand_in, motion) = match &call.function {
            Function::Parent(hierarchy) => {
                let has_parent = |&key: &usize| to.keys[key].depth() > 0 || !cube.slices(*hierarchy);
                let Some(key) = to.key_beside(*hierarchy).filter(has_parent) else { return Ok(NOWHERE) };
                let parent = to.keys.remove(key).parent();
                to.keys.extend(parent);
                (None, Motion::Stay)
            }
            Function::Total(hierarchies) => {
                let kept = |key: Attribute| match hierarchies.is_empty() || named(hierarchies, key) {
                    true => cube.slices(key).then(|| key.at_depth(0)),
                    false => Some(key),
                };
                to.keys = to.keys.into_iter().filter_map(kept).collect();
                (None, Motion::Stay)
            }
            Function::Unfiltered(hierarchies) => {
                to.conditions.retain(|it| {
                    let on_levels = it.is_only_on(|level| hierarchies.is_empty() || named(hierarchies, level));
                    let on_date = hierarchies.iter().any(|&hierarchy| cube.date_in(it, hierarchy).is_some());
                    it.is_held || !(on_levels || on_date)
                });
                (None, Motion::Stay)
            }
            Function::At(level, member) => (None, self.hold(call, &mut to, *level, member)?),
            &Function::Shift(level, places) => {
                let stand_in = self.stand_in(call, &mut to, level)?;
                if !to.keys.iter().any(|key| key.decides(level)) {
                    return Ok(NOWHERE);
                }
                lift(&mut to, level);
                to.conditions =
                    to.conditions.iter().map(|it| self.shifted(it, level, places)).collect::<Result<_>>()?;
                (stand_in, Motion::Shift(level, places))
            }
            Function::Window(..) => return self.window(call, to, own),
            Function::Across(summary, levels) => {
                levels.iter().for_each(|&level| add_axis(&mut to.keys, level));
                let (beneath, reads) = self.among(call, to, levels)?;
                return Ok((Derivation::Across { beneath, summary: *summary, order: levels.clone() }, reads));
            }
            Function::Rank(hierarchy) => {
                let Some(key) = to.key_beside(*hierarchy).map(|key| to.keys[key]) else { return Ok(NOWHERE) };
                let (rivals, mut reads) = self.among(call, to, &[key])?;
                reads.extend(self.read(&call.measure, frame, (own, 1))?);
                return Ok((Derivation::Rank { rivals, key }, reads));
            }
        };
        let to = self.frame(to.keys, to.conditions);
        Ok((Derivation::Move { to, stand_in, motion }, self.read(&call.measure, to, (own, 1))?))
    }

    /// Plans the reading of a call's measure at the locations that facts reach in a frame. Returns their retrieval too.
    fn among(&mut self, call: &Call, mut frame: Frame, named: &[Attribute]) -> Result<(Among, Vec<usize>)> {
        let parts = if call.part.is_some() { vec![call.part] } else { self.parts_of([&*call.measure]) };
        // The values are the same all along a hierarchy that the parts lack, even at a member that no other part reaches.
        if call.part.is_some() || call.measure.calls().next().is_none() {
            let has = |part: &Option<usize>, key| part.is_none_or(|part| self.view.cube.parts[part].own(key).is_some());
            frame
                .keys
                .retain(|&key| named.iter().any(|it| it.is_beside(key)) || parts.iter().any(|part| has(part, key)));
        }
        let frame = self.frame(frame.keys, frame.conditions);
        let retrieval = self.reach(frame, &parts)?;
        let reads = self.read(&call.measure, frame, (retrieval, 1))?;
        Ok((Among { retrieval, frame }, [reads, vec![retrieval]].concat()))
    }

    fn window(&mut self, call: &Call, mut to: Frame, own: usize) -> Result<Planned> {
        let Function::Window(summary, hierarchy, span) = call.function else { unreachable!("the call is of a window") };
        let stand_in = self.stand_in(call, &mut to, hierarchy)?;
        let must_reach = if let Span::Since(Some(level)) = span { level } else { hierarchy };
        let Some(&level) = to.keys.iter().find(|key| key.decides(must_reach)) else { return Ok(NOWHERE) };
        lift(&mut to, level);
        let current = self.frame(to.keys.clone(), to.conditions.clone());
        to.conditions.retain(|condition| self.view.cube.date_in(condition, level).is_none());
        let earlier = self.frame(to.keys, to.conditions);

        let steps = self.space.steps(self.view, level, call.part)?.codes.len() as u64;
        let width = if let Span::Last(members) = span { steps.min(members.into()) } else { steps };
        let mut reads = self.read(&call.measure, earlier, (own, width))?;
        if current != earlier {
            reads.extend(self.read(&call.measure, current, (own, 1))?);
        }
        Ok((Derivation::Window(Window { earlier, current, stand_in, level, span, summary }), reads))
    }

    /// Holds a level to a member: in the location if its path gets that far, and otherwise by a condition.
    fn hold(&mut self, call: &Call, to: &mut Frame, level: Attribute, member: &ScalarValue) -> Result<Motion> {
        let lifted: Vec<_> = to.conditions.extract_if(.., |condition| condition.mentions == [level]).collect();
        let reached = to.key_beside(level).map_or(0, |key| to.keys[key].depth() + 1);
        // A longer path is a finer grouping, which only another call could tell from the cheaper condition.
        if reached > level.depth() || reached == level.depth() && call.measure.calls().next().is_some() {
            add_axis(&mut to.keys, level);
            return Ok(Motion::Hold(level, member.clone()));
        }
        let cube = self.view.cube;
        // If the filter already said so, the retrieval is one that the query has anyway.
        let same = cube.scalar(level)?.expr.eq(lit(member.clone()));
        let is_same =
            |it: &Arc<Condition>| it.test.expr == same && (it.is_held || call.measure.calls().next().is_none());
        if let Some(condition) = lifted.into_iter().find(is_same).filter(|_| !member.is_null()) {
            to.conditions.push(condition);
            return Ok(Motion::Stay);
        }
        to.conditions.push(self.make(format!("{level:?} at {member:?}"), || {
            let scalar = cube.scalar(level)?;
            let test =
                scalar.with_expr(binary_expr(scalar.expr.clone(), Operator::IsNotDistinctFrom, lit(member.clone())))?;
            let text = format!("{} = {}", cube.display_name(level), spell(member));
            Ok(Condition { text, test, mentions: vec![level], is_held: true })
        })?);
        Ok(Motion::Stay)
    }

    /// If the conditions on a hierarchy leave one member that is deeper than the frame's path, extends the path to it.
    fn stand_in(&mut self, call: &Call, to: &mut Frame, hierarchy: Attribute) -> Result<Option<StandIn>> {
        let conditions: Vec<_> =
            to.conditions.iter().filter(|it| it.is_only_on(|level| level.is_beside(hierarchy))).collect();
        let deepest = conditions.iter().flat_map(|condition| &condition.mentions).max();
        let Some(&level) = deepest.filter(|&&level| !to.keys.iter().any(|key| key.decides(level))) else {
            return Ok(None);
        };
        let (view, mut left) = (self.view, self.space.steps(self.view, level, call.part)?.codes.clone());
        for Condition { test, .. } in conditions.into_iter().map(|condition| &**condition) {
            let values =
                |&above: &Attribute| self.space.values(view, above, self.space.ancestors(view, level, &left, above)?);
            let Ok(passes) = test.evaluate(test.inputs.iter().map(values).collect::<Result<_>>()?, left.len()) else {
                return Ok(None);
            };
            left = left
                .into_iter()
                .zip(passes.as_boolean())
                .filter_map(|(code, passes)| passes?.then_some(code))
                .collect();
        }
        let [code] = left[..] else { return Ok(None) };
        add_axis(&mut to.keys, level);
        Ok(Some(StandIn { level, code }))
    }

    /// A condition as it applies after a shift. One on the date moves along, and so does one on months under a quarter.
    fn shifted(&mut self, condition: &Arc<Condition>, level: Attribute, places: i64) -> Result<Arc<Condition>> {
        let cube = self.view.cube;
        let Some(month) =
            cube.date_parts(level).map(|parts| month_under_quarter(&parts, level)).filter(|_| places != 0)
        else {
            return Ok(condition.clone());
        };
        let back = places.saturating_neg();
        let beneath = condition.is_only_on(|it| it.is_beside(level) && it.depth() > level.depth());
        let (input, moved): (_, Box<dyn Fn(Expr) -> Expr>) = match (cube.date_in(condition, level), month) {
            (Some((date, calendar)), _) => (date, Box::new(move |date| calendar.moved(date, level.depth(), back))),
            (_, Some(month)) if beneath && condition.mentions.contains(&month) => {
                (month, Box::new(move |month| (month + lit(3 * back.rem_euclid(4) + 11)) % lit(12i64) + lit(1i64)))
            }
            _ => return Ok(condition.clone()),
        };
        self.make(format!("{:p} moved {places} {level:?}", Arc::as_ptr(condition)), || {
            let text = format!("{}, moved by {places} {}", condition.text, cube.display_name(level));
            Ok(Condition { text, test: condition.test.substitute(&input, moved)?, ..Condition::clone(condition) })
        })
    }

    fn make(&mut self, name: String, make: impl FnOnce() -> Result<Condition>) -> Result<Arc<Condition>> {
        if !self.made.contains_key(&name) {
            self.made.insert(name.clone(), Arc::new(make()?));
        }
        Ok(self.made[&name].clone())
    }
}

/// The month beneath `level`, if that is a quarter. It is the one part whose value doesn't give its place in the period.
pub(crate) fn month_under_quarter(parts: &[DatePart], level: Attribute) -> Option<Attribute> {
    let month = parts.iter().position(|&part| part == DatePart::Month)?;
    (parts[level.depth()] == DatePart::Quarter && month > level.depth()).then(|| level.at_depth(month))
}

/// Lifts the conditions that mention only `level` and those above it.
fn lift(frame: &mut Frame, level: Attribute) {
    frame.conditions.retain(|condition| !condition.is_only_on(|other| level.decides(other)));
}
