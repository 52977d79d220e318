//! Sorts a segment by the cube's levels, so that most blocks hold one member of each upper level.
//!
//! A filter then skips a block or takes it whole, equal keys come in runs, and the codes take no space. The order is
//! only a hint: no answer depends on it.

use ashlar_kernel::{Lane, PAGE_ROWS, sorted_order};

use super::model::FACTS;
use super::{Attribute, View};
use crate::Result;
use crate::store::Segment;

/// A segment of one block gains nothing.
const FEW_ROWS: usize = 1024;

impl View<'_> {
    /// A segment of the facts, in clustered order.
    pub fn clustered(&self, unsorted: Segment) -> Result<Segment> {
        if unsorted.rows() <= FEW_ROWS {
            return Ok(unsorted);
        }
        let segment = &unsorted;
        let (mut digits, mut space) = (Vec::new(), 1u64);
        for level in self.sort_levels(segment)? {
            // Past one row for each key there is nothing left to gather.
            if space >= segment.rows() as u64 {
                break;
            }
            let coded = self.coded(FACTS, segment, &*self.cube.path(level)?)?;
            let parents = &coded.members.parents;
            let among_siblings: Vec<u32> =
                parents.chunk_by(|a, b| a == b).flat_map(|them| 0..them.len() as u32).collect();
            let radix = u64::from(among_siblings.iter().copied().max().unwrap_or(0)) + 1;
            if space * radix > u32::MAX.into() {
                break;
            }
            space *= radix;
            digits.push((coded, among_siblings, radix as u32));
        }
        if space == 1 {
            return Ok(unsorted);
        }
        let pages: Vec<_> =
            (0..segment.rows()).step_by(PAGE_ROWS).map(|first| PAGE_ROWS.min(segment.rows() - first)).collect();
        let keys = self.budget.concat(&pages, |page| {
            let (mut keys, mut lane) = (vec![0u32; pages[page]], Lane::default());
            lane.reset(keys.len());
            for (coded, among_siblings, radix) in &digits {
                coded.codes.read_into(page * PAGE_ROWS..page * PAGE_ROWS + keys.len(), &mut lane, 0);
                keys.iter_mut()
                    .zip(&lane.values)
                    .for_each(|(key, &code)| *key = *key * radix + among_siblings[code as usize]);
            }
            keys.into_iter()
        })?;
        Segment::concat(&[segment], Some(&sorted_order(&keys, self.budget)?), self.budget)
    }

    /// Slices first, since a query reads one. Then the hierarchies top down, side by side, since sorting by a level also
    /// narrows all those beneath it. Last the lone levels, the smallest first.
    fn sort_levels(&self, segment: &Segment) -> Result<Vec<Attribute>> {
        let mut ranked = Vec::new();
        for hierarchy in &self.cube.hierarchies {
            for (level, path) in hierarchy.attributes().zip(&hierarchy.paths) {
                let rank = match level.depth() {
                    0 if hierarchy.definition.slicing => (0, 0),
                    0 if hierarchy.paths.len() == 1 => (2, self.coded(FACTS, segment, path)?.reached.len()),
                    depth => (1, depth),
                };
                ranked.push((rank, level));
            }
        }
        ranked.sort();
        Ok(ranked.into_iter().map(|(_, level)| level).collect())
    }
}
