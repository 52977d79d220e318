//! On a query node, makes all of a plan's scans before it starts, with one call for each cube or measure table.

use indexmap::IndexMap;

use super::limits::Room;
use super::{Execution, request};
use crate::cube::{Attribute, Facts};
use crate::plan::{Derivation, Motion, Step};
use crate::remote::Overrun;
use crate::{Error, LevelSize, LocationLimit, Outcome, Result, SetBy};

impl Execution<'_> {
    pub(super) fn gather(&mut self) -> Result<()> {
        self.list_members()?;
        let mut calls: IndexMap<_, Vec<_>> = IndexMap::new();
        for &number in &self.plan.order {
            if let Step::Scan(scan) = &self.plan.retrievals[number].step
                && scan.finer.is_none()
            {
                calls.entry(scan.origin).or_default().push((number, request(scan)));
            }
        }
        let mut spent = self.spent;
        for (origin, scans) in calls {
            let (holder, (numbers, requests)): (_, (Vec<_>, Vec<_>)) =
                (self.view.part(origin.part), scans.into_iter().unzip());
            let table = origin.table.map(|table| holder.measure_table(table)).transpose()?;
            table.iter().try_for_each(|table| table.check_copies(holder))?;
            let limits =
                [self.limits.intermediate.map(|it| it.0), self.limits.transient.map(|it| it.0.saturating_sub(spent))];
            match table.as_ref().unwrap_or(holder).gather(&requests, limits)? {
                Ok(gathered) => {
                    for (number, facts) in numbers.into_iter().zip(gathered) {
                        spent += facts.points.len as u64;
                        self.held[number].facts = Some(Facts::Gathered(facts));
                    }
                }
                Err(overrun) => return Err(self.overrun(numbers[overrun.retrieval], overrun)),
            }
        }
        Ok(())
    }

    /// Lists the levels in which the plan reads members that its scans may not reach.
    fn list_members(&self) -> Result<()> {
        let moves_along = |key: Attribute, step: &Step| match step {
            Step::Derive(_, Derivation::Move { motion: Motion::Hold(level, _) | Motion::Shift(level, _), .. }, _) => {
                key.is_beside(*level)
            }
            Step::Derive(_, Derivation::Window(window), _) => key.is_beside(window.level),
            _ => false,
        };
        let is_needed =
            |key| !self.view.cube.parts.is_empty() || self.plan.retrievals.iter().any(|it| moves_along(key, &it.step));
        let mut keys: Vec<_> = self.plan.frames.iter().flat_map(|frame| &frame.keys).copied().collect();
        keys.sort_unstable_by(|a, b| b.cmp(a));
        keys.dedup();
        keys.into_iter().filter(|&key| is_needed(key)).try_for_each(|key| self.view.members(key).map(drop))
    }

    fn overrun(&mut self, number: usize, Overrun { url, limit, ceiling, members, .. }: Overrun) -> Error {
        self.outcomes[number] = Outcome::Stopped;
        let own = if limit == LocationLimit::Intermediate { self.limits.intermediate } else { self.limits.transient };
        let (max, set_by) = ceiling.map(|max| (max, SetBy::Role)).or(own).unwrap_or((0, SetBy::Role));
        let mut error = self.too_large_on_nodes(number, Room { locations: 0, limit, max, set_by }, &members);
        if let Error::RetrievalResultSize(error) = &mut error {
            error.node = Some(url);
        }
        error
    }

    /// The error for a retrieval that has no room. Counting every node's members would take the traffic that the limit
    /// is there to prevent, so it has only the counts of what the nodes have sent.
    pub(super) fn too_large_on_nodes(&self, number: usize, room: Room, members: &[u64]) -> Error {
        let retrieval = &self.plan.retrievals[number];
        let size =
            |(at, level)| LevelSize { name: self.view.cube.display_name(level), members: members.get(at).copied() };
        let advice =
            ["group by fewer or coarser levels, or narrow the filter".into(), format!("raise `{}_limit`", room.limit)];
        let levels = self.levels(number).enumerate().map(size).collect();
        room.exceeded(retrieval.kind(), levels, retrieval.measures.clone(), advice.into())
    }
}
