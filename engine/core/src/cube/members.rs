//! The members of a level.
//!
//! A member is a path, so it is stored as a value under a member of the level above. Its code is its place in member
//! order. The children of one member therefore have neighbouring codes, and sorting codes sorts members.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use ashlar_kernel::{Budget, Reservation, rank_tuples};

use crate::store::ranks;
use crate::store::values::pick;
use crate::{Error, Result};

pub(crate) struct Members {
    /// Each member's code in the level above, or 0 at the top. It never falls.
    pub parents: Vec<u32>,
    pub values: ArrayRef,
    /// The least `sort_by` value of each member's rows.
    pub sort_keys: Option<ArrayRef>,
}

impl Members {
    /// The distinct members among some candidates, and the code of each candidate.
    pub fn gather(parents: &[u32], values: &dyn Array, sort_keys: Option<&dyn Array>) -> Result<(Self, Vec<u32>)> {
        if parents.len() > u32::MAX as usize - 1 {
            return Err(Error::Data("a level may have at most 4,294,967,294 members".into()));
        }
        let (mut codes, count) = rank_tuples(&[parents, &ranks(values)?], parents.len());
        let mut chosen = vec![0; count];
        codes.iter().zip(0..).for_each(|(&code, candidate)| chosen[code as usize] = candidate);
        if let Some(sort_keys) = sort_keys {
            let order = ranks(sort_keys)?;
            for (&code, candidate) in codes.iter().zip(0..) {
                let best = &mut chosen[code as usize];
                *best = if order[candidate as usize] < order[*best as usize] { candidate } else { *best };
            }
            let by_value: Vec<u32> = (0..count as u32).collect();
            let (places, _) = rank_tuples(&[&select(parents, &chosen), &select(&order, &chosen), &by_value], count);
            chosen.clone().into_iter().zip(&places).for_each(|(candidate, &place)| chosen[place as usize] = candidate);
            codes = select(&places, &codes);
        }
        let sort_keys = sort_keys.map(|keys| pick(keys, chosen.clone())).transpose()?;
        Ok((Self { parents: select(parents, &chosen), values: pick(values, chosen)?, sort_keys }, codes))
    }

    /// Room in the engine's pool to gather so many candidates, whose text is `text_bytes` in all. The members will
    /// serve later queries too, so this one's own limit has no say.
    pub fn room(candidates: usize, text_bytes: usize, budget: &Budget) -> Result<Reservation> {
        // Their values and rows, and the keys, ranks and hash table that put them in order.
        const CANDIDATE_BYTES: usize = 64;
        Ok(budget.pooled().reserve(CANDIDATE_BYTES * candidates + 3 * text_bytes)?)
    }

    pub fn len(&self) -> usize {
        self.parents.len()
    }

    /// The codes of the children of a range of members of the level above.
    pub fn under(&self, parents: Range<u32>) -> Range<u32> {
        let first = |parent: u32| self.parents.partition_point(|&own| own < parent) as u32;
        first(parents.start)..first(parents.end)
    }
}

/// The entries of `table` at `places`.
pub(crate) fn select(table: &[u32], places: &[u32]) -> Vec<u32> {
    places.iter().map(|&place| table[place as usize]).collect()
}
