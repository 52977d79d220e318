//! The members that one query can move to.
//!
//! A measure may be read where no fact is: in an empty month, or at a city under another country. Such a member gets a
//! code past those of the stored ones, for this query alone. No retrieval has it, so its aggregates are those of no
//! facts, and it is never shown, so it needs no place in member order.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array};
use hashbrown::HashMap;

use super::{Attribute, NONE, View, select};
use crate::Result;
use crate::store::values::{intern, pick};

#[derive(Default)]
pub(crate) struct Space {
    tiers: HashMap<Attribute, Tier>,
    steps: HashMap<(Attribute, Option<usize>), Arc<Steps>>,
}

/// The members of one level: the stored ones, and then those added here.
struct Tier {
    parents: Vec<u32>,
    /// Each member's value, as a place in `domain`.
    values: Vec<u32>,
    domain: ArrayRef,
    /// The code of each parent and value. It is filled when first needed.
    codes: HashMap<(u32, u32), u32>,
}

/// The members of a level that `shift`, `cumulative` and `moving` step over.
pub(crate) struct Steps {
    /// In member order.
    pub codes: Vec<u32>,
    places: Vec<u32>,
}

impl Steps {
    /// A member's place among the steps, or `NONE`.
    pub fn place(&self, code: u32) -> u32 {
        self.places.get(code as usize).copied().unwrap_or(NONE)
    }
}

impl Space {
    /// The codes in the level `to` of the ancestors of some members of the level `from`.
    pub fn ancestors(&self, view: &View, from: Attribute, codes: &[u32], to: Attribute) -> Result<Vec<u32>> {
        from.path().skip(to.depth() + 1).rev().try_fold(codes.to_vec(), |codes, level| match self.tiers.get(&level) {
            Some(tier) => Ok(select(&tier.parents, &codes)),
            None => Ok(select(&view.dictionary(level)?.parents, &codes)),
        })
    }

    /// The values of some members of a level.
    pub fn values(&self, view: &View, level: Attribute, codes: Vec<u32>) -> Result<ArrayRef> {
        match self.tiers.get(&level) {
            Some(tier) => pick(&tier.domain, select(&tier.values, &codes)),
            None => pick(&view.dictionary(level)?.values, codes),
        }
    }

    /// Numbers for the values of some members of a level, equal where the values are, whatever the parents.
    pub fn value_numbers(&mut self, view: &View, level: Attribute, codes: &[u32]) -> Result<Vec<u32>> {
        Ok(select(&self.tier(view, level)?.values, codes))
    }

    /// The same numbers for any values of the level's type.
    pub fn number_values(&mut self, view: &View, level: Attribute, values: &dyn Array) -> Result<Vec<u32>> {
        let tier = self.tier(view, level)?;
        let (mut numbers, domain) = intern(&[&tier.domain, values], values.data_type())?;
        tier.domain = domain;
        Ok(numbers.remove(1))
    }

    /// The codes of the members of a level with these parents and value numbers, adding those that there weren't.
    pub fn children(&mut self, view: &View, level: Attribute, parents: &[u32], values: &[u32]) -> Result<Vec<u32>> {
        let tier = self.tier(view, level)?;
        if tier.codes.is_empty() {
            tier.codes = tier.parents.iter().copied().zip(tier.values.iter().copied()).zip(0..).collect();
        }
        let child = |(&parent, &value)| {
            *tier.codes.entry((parent, value)).or_insert_with(|| {
                tier.parents.push(parent);
                tier.values.push(value);
                tier.parents.len() as u32 - 1
            })
        };
        Ok(parents.iter().zip(values).map(child).collect())
    }

    /// The steps of a level. In a combined cube they are those of one `part`, or else of all.
    pub fn steps(&mut self, view: &View, level: Attribute, part: Option<usize>) -> Result<Arc<Steps>> {
        if let Some(steps) = self.steps.get(&(level, part)) {
            return Ok(steps.clone());
        }
        let codes = match view.periods(level, part)? {
            Some(periods) => {
                let roots = vec![0; periods[0].len()];
                level.path().zip(periods).try_fold(roots, |parents, (level, values)| {
                    let values = self.number_values(view, level, &Int64Array::from(values))?;
                    self.children(view, level, &parents, &values)
                })?
            }
            None => self.without_nulls(view, level, view.listed_members(level, part)?)?,
        };
        let mut places = vec![NONE; codes.iter().max().map_or(0, |&last| last as usize + 1)];
        codes.iter().zip(0..).for_each(|(&code, place)| places[code as usize] = place);
        Ok(self.steps.entry((level, part)).or_insert(Arc::new(Steps { codes, places })).clone())
    }

    /// For each of some members of a level, whether its path holds no null.
    pub fn are_whole(&self, view: &View, level: Attribute, codes: &[u32]) -> Result<Vec<bool>> {
        let mut whole = vec![true; codes.len()];
        for above in level.path() {
            let nulls =
                self.tiers.get(&above).map_or(view.dictionary(above)?.values.null_count(), |it| it.domain.null_count());
            if nulls > 0 {
                let values = self.values(view, above, self.ancestors(view, level, codes, above)?)?;
                whole.iter_mut().enumerate().for_each(|(row, whole)| *whole &= values.is_valid(row));
            }
        }
        Ok(whole)
    }

    fn without_nulls(&self, view: &View, level: Attribute, codes: Vec<u32>) -> Result<Vec<u32>> {
        let whole = self.are_whole(view, level, &codes)?;
        Ok(codes.into_iter().zip(whole).filter_map(|(code, whole)| whole.then_some(code)).collect())
    }

    fn tier(&mut self, view: &View, level: Attribute) -> Result<&mut Tier> {
        Ok(match self.tiers.entry(level) {
            hashbrown::hash_map::Entry::Occupied(known) => known.into_mut(),
            hashbrown::hash_map::Entry::Vacant(unknown) => {
                let members = view.dictionary(level)?;
                let (mut values, domain) = intern(&[&members.values], members.values.data_type())?;
                unknown.insert(Tier {
                    parents: members.parents.clone(),
                    values: values.remove(0),
                    domain,
                    codes: HashMap::new(),
                })
            }
        })
    }
}
