//! Repeats a part's locations over the members of the hierarchies that it lacks.

use std::sync::Arc;

use super::Execution;
use crate::Result;
use crate::cube::{Attribute, FactsRequest, Points};
use crate::plan::Frame;

impl Execution<'_> {
    /// The size is the product of a few lengths, so it is checked before anything is built.
    pub(super) fn replicate(&mut self, number: usize) -> Result<Arc<Points>> {
        let (plan, retrieval) = (self.plan, &self.plan.retrievals[number]);
        let (frame, part) = (&plan.frames[retrieval.frame], retrieval.reads[0]);
        let (own, points) = (&plan.frames[plan.retrievals[part].frame], self.held[part].points.clone());
        let lacking = frame.keys.iter().filter(|&&key| own.key_beside(key).is_none());
        let members = lacking.map(|&key| self.members_reached(key, frame)).collect::<Result<Vec<_>>>()?;
        let len = members.iter().fold(points.len, |len, members| len.saturating_mul(members.len()));
        self.admit(number, len as u64)?;
        let _room = self.view.budget.reserve(len.saturating_mul(4 * frame.keys.len()))?;

        // Row numbers are digits: the part's location first, then a member of each hierarchy that it lacks.
        let copies = len / points.len.max(1);
        let (mut members, mut stride) = (members.iter(), copies);
        let column = |&key: &Attribute| {
            let (codes, stride) = match own.key_beside(key) {
                Some(key) => (&points.codes[key], copies),
                None => {
                    let codes = members.next().expect("each lacking key has members");
                    stride /= codes.len().max(1);
                    (codes, stride)
                }
            };
            self.view.budget.tabulate(len, |row| codes[row / stride % codes.len()])
        };
        let codes = frame.keys.iter().map(column).collect::<Result<_, _>>()?;
        drop(_room);
        self.keep(Points { len, codes })
    }

    /// Every member of a level that the facts of some part reach, under the conditions that apply to that part.
    fn members_reached(&self, level: Attribute, frame: &Frame) -> Result<Vec<u32>> {
        let mut codes = Vec::new();
        for (index, part) in self.view.cube.parts.iter().enumerate() {
            let (Some(own), view) = (part.own(level), self.view.part(Some(index))) else { continue };
            let conditions: Vec<_> =
                frame.conditions.iter().filter_map(|it| it.translated(|it| part.own(it)).map(Arc::new)).collect();
            let reached = match conditions.is_empty() {
                true => view.members(own)?.to_vec(),
                false => {
                    let request = FactsRequest {
                        keys: &[own],
                        conditions: &conditions,
                        aggregates: &[],
                        max_locations: u64::MAX,
                        strategy: None,
                    };
                    view.facts(&request)?.points().codes[0].clone()
                }
            };
            codes.extend(self.view.codes_from(view, level, &reached)?);
        }
        codes.sort_unstable();
        codes.dedup();
        Ok(codes)
    }
}
