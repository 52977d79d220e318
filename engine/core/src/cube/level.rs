//! A level over a whole table. Each segment has members of its own, and this unites them into one list.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, new_empty_array};
use arrow::compute::concat;
use ashlar_kernel::{Column, Key, Lane};

use super::coding::Coded;
use super::model::Path;
use super::{Members, select};
use crate::Result;
use crate::store::values::intern;

/// A level over all parts of a table.
pub(super) struct Level {
    pub members: Arc<Members>,
    pub parts: Vec<LevelPart>,
    /// The codes that some stored row has, removed or not.
    stored: OnceLock<Vec<u32>>,
    /// Those that some live row has.
    pub live: OnceLock<Arc<Vec<u32>>>,
    by_value: OnceLock<ByValue>,
}

/// A level's bare values, as the top level of a hierarchy of their own. They are in no order.
pub(super) struct ByValue {
    pub level: Arc<Level>,
    /// The code there of each member here. Where no value repeats, that is the same code.
    pub codes: Vec<u32>,
}

pub(super) struct LevelPart {
    pub coded: Arc<Coded>,
    /// The table's code for each of the segment's, unless they are the same.
    pub map: Option<Vec<u32>>,
}

impl LevelPart {
    pub fn key(&self) -> Key<'_> {
        Key { codes: &self.coded.codes, map: self.map.as_deref() }
    }

    /// The table's codes for some of the segment's.
    pub fn translate(&self, codes: &[u32]) -> Vec<u32> {
        self.map.as_ref().map_or_else(|| codes.to_vec(), |map| select(map, codes))
    }
}

impl Level {
    /// The level of a table without rows.
    pub fn empty(path: &Path) -> Self {
        let sort_keys = path.sort_by.as_ref().map(|sort_by| new_empty_array(&sort_by.data_type));
        Self::new(
            Arc::new(Members { parents: Vec::new(), values: new_empty_array(&path.value.data_type), sort_keys }),
            Vec::new(),
        )
    }

    /// Whether all parts have the very same members, as they do when those come from a joined table.
    pub fn are_shared(coded: &[Arc<Coded>]) -> bool {
        coded.iter().all(|other| Arc::ptr_eq(&other.members, &coded[0].members))
    }

    /// Gathers the members of one or more parts, and maps each part's codes to them. `above` has the same parts.
    pub fn unite(coded: Vec<Arc<Coded>>, above: Option<&Self>) -> Result<Self> {
        if Self::are_shared(&coded) && above.is_none_or(|above| above.parts.iter().all(|part| part.map.is_none())) {
            let members = coded[0].members.clone();
            return Ok(Self::new(members, coded.into_iter().map(|coded| LevelPart { coded, map: None }).collect()));
        }
        let mut parents = Vec::new();
        for (index, own) in coded.iter().map(|coded| &coded.members.parents).enumerate() {
            parents.extend(above.map_or_else(|| own.clone(), |above| above.parts[index].translate(own)));
        }
        let values = concat(&coded.iter().map(|coded| &*coded.members.values).collect::<Vec<_>>())?;
        let sort_keys: Vec<&dyn Array> = coded.iter().filter_map(|coded| coded.members.sort_keys.as_deref()).collect();
        let sort_keys = (!sort_keys.is_empty()).then(|| concat(&sort_keys)).transpose()?;
        let (members, codes) = Members::gather(&parents, &values, sort_keys.as_deref())?;
        let mut codes = &codes[..];
        let part = |coded: Arc<Coded>| {
            let map = codes.split_off(..coded.members.len()).expect("each candidate has a code");
            LevelPart { coded, map: map.iter().copied().ne(0..map.len() as u32).then(|| map.to_vec()) }
        };
        Ok(Self::new(Arc::new(members), coded.into_iter().map(part).collect()))
    }

    /// The same for the parts of a combined cube, or the nodes of a cluster: the members of each, and those with facts.
    pub fn of_shares(shares: Vec<(Arc<Members>, Vec<u32>)>, above: Option<&Self>) -> Result<Self> {
        let codes = Arc::new(Column::encode(Lane::default()));
        Self::unite(
            shares
                .into_iter()
                .map(|(members, reached)| Arc::new(Coded { members, codes: codes.clone(), reached }))
                .collect(),
            above,
        )
    }

    fn new(members: Arc<Members>, parts: Vec<LevelPart>) -> Self {
        Self { members, parts, stored: OnceLock::new(), live: OnceLock::new(), by_value: OnceLock::new() }
    }

    pub fn by_value(&self) -> Result<&ByValue> {
        if let Some(known) = self.by_value.get() {
            return Ok(known);
        }
        let (mut codes, values) = intern(&[&self.members.values], self.members.values.data_type())?;
        let (codes, repeats) = (codes.remove(0), values.len() < self.members.len());
        let part = |part: &LevelPart| {
            let merged = || part.map.as_ref().map_or_else(|| codes.clone(), |map| select(&codes, map));
            LevelPart { coded: part.coded.clone(), map: if repeats { Some(merged()) } else { part.map.clone() } }
        };
        let members = Arc::new(Members { parents: vec![0; values.len()], values, sort_keys: None });
        let level = Arc::new(Self::new(members, self.parts.iter().map(part).collect()));
        Ok(self.by_value.get_or_init(|| ByValue { level, codes }))
    }

    /// The codes, in order, that some stored row has.
    pub fn stored(&self) -> &[u32] {
        self.stored.get_or_init(|| {
            let mut reached = vec![false; self.members.len()];
            self.parts
                .iter()
                .flat_map(|part| part.translate(&part.coded.reached))
                .for_each(|code| reached[code as usize] = true);
            (0..).zip(reached).filter_map(|(code, reached)| reached.then_some(code)).collect()
        })
    }
}
