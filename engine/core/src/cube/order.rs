//! Keeps removed rows out of member order.
//!
//! A segment sorts each member by the least `sort_by` value of all its rows, since it can't know which are removed.
//! That is right whenever a member's rows agree, as they nearly always do. Otherwise the live rows are asked.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::compute::concat;
use ashlar_kernel::{Column, Digit, Distinct, Key, Scan};

use super::coding::Coded;
use super::level::Level;
use super::model::{FACTS, Path};
use super::view::Extent;
use super::{Members, View, select};
use crate::Result;
use crate::store::values::pick;
use crate::store::{Part, Segment};

/// The pairs of a member and a sort key in one segment.
struct Pairs {
    /// Each row's pair.
    numbers: Arc<Column>,
    codes: Vec<u32>,
    sort_keys: ArrayRef,
}

impl View<'_> {
    /// Whether removed rows of `source` could have a say in the order of a path's members.
    pub(super) fn may_reorder(&self, source: usize, path: &Path) -> bool {
        // A rollup scans a table of one part alone, and keeps its cells under the segment's own codes.
        let is_whole_table = source != FACTS || !matches!(self.extent, Extent::OnePart);
        let mut paths = std::iter::successors(Some(path), |path| path.parent.as_deref());
        is_whole_table
            && paths.any(|path| path.sort_by.is_some() && self.cube.join_before(source, path).is_none())
            && self.parts(source).any(|part| part.removed.count() > 0)
    }

    /// `level`, with each member placed by its live rows. One that has none keeps a code, and its key is null.
    pub(super) fn reordered(&self, source: usize, path: &Path, mut level: Level) -> Result<Level> {
        let members = level.members.clone();
        let Some(least) = members.sort_keys.as_ref().filter(|_| self.cube.join_before(source, path).is_none()) else {
            return Ok(level);
        };
        let (mut all_pairs, mut agree) = (Vec::new(), true);
        for (part, own) in self.parts(source).zip(&level.parts) {
            let disputed = match part.removed.count() {
                0 => None,
                _ => Option::clone(&*self.disputed(source, &part.segment, path, &own.coded)?),
            };
            let pairs = disputed.unwrap_or_else(|| Arc::new(Pairs::agreed(&own.coded)));
            agree = agree && *pairs.sort_keys == *pick(least, own.translate(&pairs.codes))?;
            all_pairs.push(pairs);
        }
        if agree {
            return Ok(level);
        }

        let mut codes: Vec<u32> = (0..members.len() as u32).collect();
        let mut sort_keys = vec![new_null_array(least.data_type(), members.len())];
        for ((part, own), pairs) in self.parts(source).zip(&level.parts).zip(all_pairs) {
            let live = self.live_pairs(part, &pairs)?;
            codes.extend(own.translate(&select(&pairs.codes, &live)));
            sort_keys.push(pick(&pairs.sort_keys, live)?);
        }
        let sort_keys = concat(&sort_keys.iter().map(|keys| &**keys).collect::<Vec<_>>())?;
        let (parents, values) = (select(&members.parents, &codes), pick(&members.values, codes)?);
        let (members, moved) = Members::gather(&parents, &values, Some(&sort_keys))?;
        for own in &mut level.parts {
            own.map = Some(select(&moved, &own.translate(&(0..own.coded.members.len() as u32).collect::<Vec<_>>())));
        }
        level.members = Arc::new(members);
        Ok(level)
    }

    /// A segment's pairs, if some member has several. Finding out takes one pass, and is remembered.
    fn disputed(
        &self,
        source: usize,
        segment: &Segment,
        path: &Path,
        coded: &Coded,
    ) -> Result<Arc<Option<Arc<Pairs>>>> {
        let (name, reads) = self.cache_key(source, path);
        segment.cache.get_or_build(&format!("sort keys of {name}"), &reads, self.budget, || {
            let (Some(sort_by), Some(least)) = (&path.sort_by, &coded.members.sort_keys) else { return Ok(None) };
            let basis = self.basis(source, segment, path)?;
            let distinct = Distinct::of(&basis, self.budget)?;
            let codes: Vec<u32> = coded.codes.gather(distinct.rows()).values.iter().map(|&code| code as u32).collect();
            let sort_keys = self.evaluate(source, segment, sort_by, distinct.rows(), path)?;
            if *sort_keys == *pick(least, codes.clone())? {
                return Ok(None);
            }
            let numbers = distinct.recode(&basis, &(0..codes.len() as u32).collect::<Vec<_>>(), self.budget)?;
            Ok(Some(Arc::new(Pairs { numbers: Arc::new(numbers), codes, sort_keys })))
        })
    }

    /// The numbers of the pairs that some live row has.
    fn live_pairs(&self, part: &Part, pairs: &Pairs) -> Result<Vec<u32>> {
        let all = 0..=pairs.codes.len() as u32 - 1;
        if part.removed.count() == 0 {
            return Ok(all.collect());
        }
        let rows = part.to_scan(vec![Key { codes: &pairs.numbers, map: None }]);
        Ok(Scan::of(vec![rows], vec![Digit::from(all)]).run(self.budget)?.codes(0, self.budget)?)
    }
}

impl Pairs {
    /// Each member with its least key.
    fn agreed(coded: &Coded) -> Self {
        let sort_keys = coded.members.sort_keys.clone().expect("the level has a `sort_by`");
        Self { numbers: coded.codes.clone(), codes: (0..sort_keys.len() as u32).collect(), sort_keys }
    }
}
