//! Moves locations from one frame to another, column by column.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;

use super::Execution;
use crate::Result;
use crate::cube::{Attribute, NONE, Points, present, select};
use crate::plan::{Call, Frame, Motion, StandIn, month_under_quarter};

impl Execution<'_> {
    /// The locations of `to` that `points` lie within. A hierarchy that `from` doesn't reach as deep is left at 0.
    pub(super) fn project(&self, points: &Points, from: &Frame, to: &[Attribute]) -> Result<Points> {
        let column = |&key: &Attribute| match from.keys.iter().position(|own| own.decides(key)) {
            Some(own) => self.space.ancestors(self.view, from.keys[own], &points.codes[own], key),
            None => Ok(vec![0; points.len]),
        };
        Ok(Points { len: points.len, codes: to.iter().map(column).collect::<Result<_>>()? })
    }

    /// Like [`Self::project`], with the stand-in for each path that leads to it. Also gives the rows that this keeps.
    pub(super) fn extend(
        &self,
        points: &Points,
        from: &Frame,
        to: &Frame,
        stand_in: Option<StandIn>,
    ) -> Result<(Points, Vec<u32>)> {
        let (mut moved, mut rows) = (self.project(points, from, &to.keys)?, (0..points.len as u32).collect::<Vec<_>>());
        if let Some(StandIn { level, code }) = stand_in {
            moved.codes[to.key_beside(level).expect("the frame reaches its stand-in")].fill(code);
            if let Some(own) = from.key_beside(level) {
                let ancestor = self.space.ancestors(self.view, level, &[code], from.keys[own])?[0];
                rows.retain(|&row| points.codes[own][row as usize] == ancestor);
                moved = moved.select(&rows);
            }
        }
        Ok((moved, rows))
    }

    /// Where each of `points` goes: the distinct locations of `to`, and each one's place among them or `NONE`.
    pub(super) fn travel(
        &mut self,
        call: &Call,
        points: &Points,
        (from, to): (&Frame, &Frame),
        stand_in: Option<StandIn>,
        motion: &Motion,
    ) -> Result<(Points, Vec<u32>)> {
        let (mut moved, mut rows) = self.extend(points, from, to, stand_in)?;
        match motion {
            Motion::Stay => {}
            Motion::Hold(level, member) => {
                let key = to.key_beside(*level).expect("the frame reaches the level");
                let parents =
                    self.project(points, from, level.parent().as_slice())?.codes.pop().unwrap_or(vec![0; points.len]);
                let value = self.space.number_values(self.view, *level, &member.to_array()?)?[0];
                let held = self.space.children(self.view, *level, &parents, &vec![value; points.len])?;
                moved.codes[key] = self.graft(to.keys[key], &moved.codes[key], *level, held, None)?;
            }
            &Motion::Shift(level, places) => {
                let key = to.key_beside(level).expect("the frame reaches the level");
                let targets = self.shift(call, to.keys[key], &moved.codes[key], level, places)?;
                let kept = present(&targets);
                (moved, rows) = (moved.select(&kept), select(&rows, &kept));
                let month = self.view.cube.date_parts(level).and_then(|parts| month_under_quarter(&parts, level));
                moved.codes[key] =
                    self.graft(to.keys[key], &moved.codes[key], level, select(&targets, &kept), month)?;
            }
        }
        let ((distinct, ranks), mut places) = (moved.distinct(), vec![NONE; points.len]);
        rows.iter().zip(ranks).for_each(|(&row, rank)| places[row as usize] = rank);
        Ok((distinct, places))
    }

    /// For members of `key`, the member of `level` so many steps on from their own, or `NONE`.
    fn shift(&mut self, call: &Call, key: Attribute, codes: &[u32], level: Attribute, places: i64) -> Result<Vec<u32>> {
        let (steps, whole) =
            (self.space.steps(self.view, level, call.part)?, self.space.are_whole(self.view, key, codes)?);
        let target = |(code, whole): (u32, bool)| {
            let place = Some(steps.place(code)).filter(|&place| whole && place != NONE)?;
            steps.codes.get(usize::try_from(places.checked_add(place.into())?).ok()?).copied()
        };
        Ok(self
            .space
            .ancestors(self.view, key, codes, level)?
            .into_iter()
            .zip(whole)
            .map(|it| target(it).unwrap_or(NONE))
            .collect())
    }

    /// Members of `key` with their paths down to `level` replaced by `tops`. Beneath it they keep their values, but for
    /// `month`, which keeps its place in the quarter.
    fn graft(
        &mut self,
        key: Attribute,
        codes: &[u32],
        level: Attribute,
        tops: Vec<u32>,
        month: Option<Attribute>,
    ) -> Result<Vec<u32>> {
        let (view, space) = (self.view, &mut self.space);
        let quarters = month.map(|_| space.values(view, level, tops.clone())).transpose()?;
        key.path().skip(level.depth() + 1).try_fold(tops, |parents, beneath| {
            let own = space.ancestors(view, key, codes, beneath)?;
            let values = match quarters.as_ref().filter(|_| month == Some(beneath)) {
                Some(quarters) => {
                    let months = space.values(view, beneath, own)?;
                    let (quarters, months) = (quarters.as_primitive::<Int64Type>(), months.as_primitive::<Int64Type>());
                    let months = arrow::compute::binary::<_, _, _, Int64Type>(quarters, months, |q, m| {
                        3 * (q - 1) + (m - 1) % 3 + 1
                    })?;
                    space.number_values(view, beneath, &months)?
                }
                None => space.value_numbers(view, beneath, &own)?,
            };
            space.children(view, beneath, &parents, &values)
        })
    }
}
