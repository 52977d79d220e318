//! A data node's members and states, in the form that a query node merges.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use ashlar_kernel::{PAGE_ROWS, Predicate};

use super::facts::Scanned;
use super::model::FACTS;
use super::{Attribute, NONE, View, select};
use crate::Result;
use crate::expr::Aggregate;
use crate::remote::{Arrays, Cells, Dictionary, Listing, Partial, Retrieved};
use crate::store::Tuples;
use crate::store::values::pick;

impl View<'_> {
    /// A sum of the facts' hashes, so their order doesn't count. Nor does their stamp, which each node sets for itself.
    pub fn digest(&self) -> Result<u64> {
        let table = self.table(FACTS);
        let digest = table.cache.get_or_build("digest", &[], self.budget, || {
            let (rows, mut sum) = (table.select(self.budget, |_| Ok(Predicate::ALWAYS))?, 0u64);
            for rows in rows.chunks(PAGE_ROWS) {
                self.budget.check()?;
                let batch = table.batch(&table.schema.layout.schema, rows)?;
                let hash = |row| blake3::hash(row).as_bytes().first_chunk().map_or(0, |it| u64::from_le_bytes(*it));
                sum = Tuples::of_batch(&batch, batch.num_columns())?.iter().map(hash).fold(sum, u64::wrapping_add);
            }
            Ok(sum)
        });
        Ok(*digest?)
    }

    /// All the members of a level, under this view's own codes.
    pub fn listing(&self, level: Attribute, arrays: &mut Arrays) -> Result<Listing> {
        let members = self.live_dictionary(level)?;
        let sort_keys = members.sort_keys.clone().map(|keys| arrays.put(keys));
        let (parents, values) = (arrays.put_codes(members.parents.clone()), arrays.put(members.values.clone()));
        let (live, steps) = (self.members(level)?.to_vec(), self.listed_members(level, None)?);
        let dictionary = Dictionary { parents, values, sort_keys };
        Ok(Listing { dictionary, live: arrays.put_codes(live), steps: arrays.put_codes(steps) })
    }

    /// Some retrievals with their aggregates. A level that isn't `known` is cut down to the members that they reach, so
    /// the answer is as small as they are.
    pub fn export(
        &self,
        scanned: &[(Scanned, Vec<Arc<Aggregate<Attribute>>>)],
        known: &[Attribute],
        arrays: &mut Arrays,
    ) -> Result<Retrieved> {
        let mut reached: BTreeMap<Attribute, Vec<u32>> = BTreeMap::new();
        for (&key, codes) in scanned.iter().flat_map(|(facts, _)| facts.keys.iter().zip(&facts.points.codes)) {
            let mut codes = distinct(codes, self.dictionary(key)?.len());
            for level in key.path().rev().take_while(|level| !known.contains(level)) {
                reached.entry(level).or_default().extend(&codes);
                codes = select(&self.dictionary(level)?.parents, &codes);
                codes.dedup();
            }
        }
        let (mut places, mut dictionaries) = (BTreeMap::<_, Vec<u32>>::new(), Vec::new());
        for (level, codes) in reached {
            let members = self.dictionary(level)?;
            let (kept, mut own) = (distinct(&codes, members.len()), vec![NONE; members.len()]);
            kept.iter().zip(0..).for_each(|(&code, place)| own[code as usize] = place);
            let parents = select(&members.parents, &kept);
            let parents =
                level.parent().and_then(|it| places.get(&it)).map_or(parents.clone(), |it| select(it, &parents));
            let (parents, values) = (arrays.put_codes(parents), arrays.put(pick(&members.values, kept)?));
            dictionaries.push((level, Dictionary { parents, values, sort_keys: None }));
            places.insert(level, own);
        }

        let mut cells = Vec::new();
        for (facts, aggregates) in scanned {
            let renumbered =
                |(key, codes): (_, &Vec<u32>)| places.get(key).map_or_else(|| codes.clone(), |it| select(it, codes));
            let codes =
                facts.keys.iter().zip(&facts.points.codes).map(renumbered).map(|it| arrays.put_codes(it)).collect();
            let mut partials = Vec::new();
            for aggregate in aggregates.iter().filter(|_| facts.states.is_reached()) {
                let Partial { locations, columns } = facts.recipe(aggregate).partial(&facts.states, self)?;
                let columns = columns.into_iter().map(|column: ArrayRef| arrays.put(column)).collect();
                partials.push((locations.map(|it| arrays.put_codes(it)), columns));
                self.budget.reserve(arrays.bytes()).map(drop)?;
            }
            let (len, rows_scanned) = (facts.points.len, facts.states.rows_scanned());
            cells.push(Cells { len, codes, partials, rows_scanned, from_rollup: facts.from_rollup });
        }
        Ok(Retrieved { dictionaries, cells })
    }

    /// A level's members, less the sort keys of those without facts. Those must not place a member that has facts
    /// in another share, or in another part of a combined cube.
    pub(super) fn live_dictionary(&self, level: Attribute) -> Result<Arc<super::Members>> {
        let members = self.dictionary(level)?;
        let Some(keys) = &members.sort_keys else { return Ok(members) };
        let mut places = vec![NONE; keys.len()];
        self.listed_members(level, None)?.into_iter().for_each(|code| places[code as usize] = code);
        let sort_keys = Some(crate::store::values::spread(keys, &places)?);
        Ok(Arc::new(super::Members { parents: members.parents.clone(), values: members.values.clone(), sort_keys }))
    }
}

/// The distinct ones of some codes below `bound`, in order.
fn distinct(codes: &[u32], bound: usize) -> Vec<u32> {
    let mut is_there = vec![false; bound];
    codes.iter().for_each(|&code| is_there[code as usize] = true);
    (0..).zip(is_there).filter_map(|(code, is_there)| is_there.then_some(code)).collect()
}
