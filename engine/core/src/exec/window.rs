//! Lays out the windows of `cumulative` and `moving`.
//!
//! Locations that differ only in the step form a line. With the lines end to end, every location has a position, every
//! window is a stretch of positions, and the windows move only forward. So each value is read once, however many windows
//! it is in.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::Array;

use super::Execution;
use super::derive::{Operator, Prepared};
use crate::Result;
use crate::cube::{NONE, Points, Steps, present, select};
use crate::plan::{Call, Frame, Span, Term, Window};

fn position(line: u32, place: u32) -> u64 {
    u64::from(line) << 32 | u64::from(place)
}

impl Execution<'_> {
    pub(super) fn window(&mut self, call: &Call, points: &Points, from: &Frame, window: &Window) -> Result<Prepared> {
        let Window { earlier, current, stand_in, level, span, summary } = *window;
        let (to, steps) = (&self.plan.frames[earlier], self.space.steps(self.view, level, call.part)?);
        let key = to.key_beside(level).expect("the frame reaches the level");
        let (moved, rows) = self.extend(points, from, to, stand_in)?;
        let (lines, line_of) = without(&moved, key).distinct();
        let place_of: Vec<_> = moved.codes[key].iter().map(|&code| steps.place(code)).collect();
        let mut ends: Vec<_> = present(&place_of)
            .into_iter()
            .map(|at| (position(line_of[at as usize], place_of[at as usize]), at))
            .collect();
        ends.sort_unstable();

        let firsts = self.first_places(&steps, window)?;
        let stretch = |&(end, _): &(u64, u32)| {
            let first = match span {
                Span::Since(_) => firsts.get(end as u32 as usize).copied().unwrap_or(0),
                Span::Last(members) => (end as u32).saturating_sub(members - 1),
            };
            position((end >> 32) as u32, first)..end + u64::from(earlier == current)
        };
        let stretches: Vec<_> = ends.iter().map(stretch).collect();
        let mut covered = stretches.clone();
        covered.dedup_by(|next, kept| (next.start <= kept.end).then(|| kept.end = next.end).is_some());
        let (positions, read) = match self.only_facts(call, earlier)? {
            Some(facts) => self.reached_positions(&facts, key, &lines, &steps, &covered)?,
            None => self.all_positions(call, earlier, key, &lines, &steps, &covered)?,
        };

        let (mut start, mut end) = (0, 0);
        let among_positions = |stretch: &Range<u64>| {
            start += positions[start..].iter().take_while(|&&position| position < stretch.start).count();
            end += positions[end..].iter().take_while(|&&position| position < stretch.end).count();
            start as u32..end as u32
        };
        let windows = stretches.iter().map(among_positions).collect();
        let (mut readings, mut places) = (vec![(earlier, read)], vec![NONE; points.len]);
        ends.iter().zip(0..).for_each(|(&(_, at), place)| places[rows[at as usize] as usize] = place);
        if current != earlier {
            readings.push((current, self.keep(moved.select(&ends.iter().map(|&(_, at)| at).collect::<Vec<_>>()))?));
        }
        Ok(Prepared { readings, operator: Operator::Summarise(summary, windows), places })
    }

    /// If a window restarts under a level: for each step, the place of the first under the same member of it.
    fn first_places(&self, steps: &Steps, window: &Window) -> Result<Vec<u32>> {
        let Span::Since(Some(within)) = window.span else { return Ok(Vec::new()) };
        let (ancestors, mut firsts) =
            (self.space.ancestors(self.view, window.level, &steps.codes, within)?, Vec::new());
        ancestors
            .chunk_by(|a, b| a == b)
            .for_each(|run| firsts.extend(std::iter::repeat_n(firsts.len() as u32, run.len())));
        Ok(firsts)
    }

    /// The locations of one retrieval of facts, if the measure is null everywhere else. Then the gaps needn't be read.
    fn only_facts(&self, call: &Call, frame: usize) -> Result<Option<Arc<Points>>> {
        fn over_nothing(
            term: &Term,
            known: &mut hashbrown::HashMap<usize, arrow::array::ArrayRef>,
        ) -> Option<arrow::array::ArrayRef> {
            if !known.contains_key(&term.id()) {
                let value = match term {
                    Term::Aggregate(_, aggregate) => aggregate.over_nothing().ok()?.to_array().ok()?,
                    Term::Measure(measure) if !measure.expr.is_volatile() => measure
                        .evaluate(
                            measure.inputs.iter().map(|term| over_nothing(term, known)).collect::<Option<_>>()?,
                            1,
                        )
                        .ok()?,
                    _ => return None,
                };
                known.insert(term.id(), value);
            }
            Some(known[&term.id()].clone())
        }
        let is_null =
            over_nothing(&Term::Measure(call.measure.clone()), &mut Default::default()).is_some_and(|it| it.is_null(0));
        let mut sources = call.measure.leaves().into_iter().map(|term| self.plan.source(frame, term));
        let only = sources.next().filter(|&first| is_null && sources.all(|other| other == first));
        let retrievals = &self.plan.retrievals;
        let has_every_key = |&source: &usize| {
            retrievals[source].kind() == crate::RetrievalKind::Facts
                && self.plan.frames[retrievals[source].frame].keys == self.plan.frames[frame].keys
        };
        Ok(only.filter(has_every_key).map(|source| self.held[source].points.clone()))
    }

    /// Those of `facts` that lie in `covered`, in order of position.
    fn reached_positions(
        &mut self,
        facts: &Arc<Points>,
        key: usize,
        lines: &Points,
        steps: &Steps,
        covered: &[Range<u64>],
    ) -> Result<(Vec<u64>, Arc<Points>)> {
        let _scratch = self.view.budget.reserve(facts.len * (40 + 8 * facts.codes.len()))?;
        let positions = without(facts, key)
            .places_in(lines)
            .into_iter()
            .zip(&facts.codes[key])
            .map(|(line, &code)| position(line, steps.place(code)));
        let mut found: Vec<_> = positions.zip(0..).collect();
        found.sort_unstable();
        let mut covered = covered.iter().peekable();
        found.retain(|(position, _)| {
            while covered.next_if(|stretch| stretch.end <= *position).is_some() {}
            covered.peek().is_some_and(|stretch| stretch.contains(position))
        });
        let (positions, rows): (_, Vec<_>) = found.into_iter().unzip();
        Ok((positions, self.subset(facts, &rows)?))
    }

    /// Every position in `covered`. The calls within the measure will have as many locations, so they are asked first.
    fn all_positions(
        &mut self,
        call: &Call,
        frame: usize,
        key: usize,
        lines: &Points,
        steps: &Steps,
        covered: &[Range<u64>],
    ) -> Result<(Vec<u64>, Arc<Points>)> {
        let count: u64 = covered.iter().map(|stretch| stretch.end - stretch.start).sum();
        call.measure
            .calls()
            .try_for_each(|inner| self.admit(self.plan.source(frame, &Term::Call(inner.clone())), count))?;
        let _scratch = self.view.budget.reserve((count as usize).saturating_mul(16 + 4 * lines.codes.len()))?;
        let positions: Vec<u64> = covered.iter().cloned().flatten().collect();
        let mut points = lines.select(&positions.iter().map(|position| (position >> 32) as u32).collect::<Vec<_>>());
        points
            .codes
            .insert(key, select(&steps.codes, &positions.iter().map(|&position| position as u32).collect::<Vec<_>>()));
        Ok((positions, self.keep(points)?))
    }
}

/// The locations with one key left out.
fn without(points: &Points, key: usize) -> Points {
    let others = points.codes.iter().enumerate().filter(|&(other, _)| other != key);
    Points { len: points.len, codes: others.map(|(_, codes)| codes.clone()).collect() }
}
