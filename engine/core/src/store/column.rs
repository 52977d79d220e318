//! One column of a segment: the kernel's integers, and what they mean.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Int32Type};
use ashlar_kernel::{Budget, Column, Distinct, Key, Lane};

use super::ranks;
use super::values::{from_lane, intern, pick, to_lane};
use crate::Result;
use crate::cube::select;

#[derive(Clone)]
pub(crate) struct Stored {
    pub integers: Arc<Column>,
    /// The values that the integers are places in, null among them. Without it, the integers are a lane.
    pub dictionary: Option<ArrayRef>,
    pub data_type: DataType,
}

impl Stored {
    /// Encodes an array of one of Ashlar's types, or a dictionary of text.
    pub fn encode(array: &dyn Array) -> Result<Self> {
        match to_lane(array) {
            None if let Some(coded) = array.as_dictionary_opt() => Self::encode_codes(coded),
            Some(lane) => Ok(Self::new(Column::encode(lane), None, array.data_type())),
            None => Self::encode_with_dictionary(array),
        }
    }

    fn encode_with_dictionary(array: &dyn Array) -> Result<Self> {
        let (codes, values) = intern(&[array], array.data_type())?;
        let lane = Lane { values: codes[0].iter().map(|&code| code.into()).collect(), valid: Vec::new() };
        Ok(Self::new(Column::encode(lane), Some(values), array.data_type()))
    }

    fn encode_codes(coded: &DictionaryArray<Int32Type>) -> Result<Self> {
        let null = new_null_array(&DataType::Utf8, coded.keys().null_count().min(1));
        let (codes, values) = intern(&[coded.values(), &null], &DataType::Utf8)?;
        let code = |key: Option<i32>| i64::from(key.map_or_else(|| codes[1][0], |key| codes[0][key as usize]));
        let lane = Lane { values: coded.keys().iter().map(code).collect(), valid: Vec::new() };
        Ok(Self::new(Column::encode(lane), Some(values), &DataType::Utf8))
    }

    pub(super) fn new(integers: Column, dictionary: Option<ArrayRef>, data_type: &DataType) -> Self {
        Self { integers: Arc::new(integers), dictionary, data_type: data_type.clone() }
    }

    /// The rows of one or more `pieces` end to end, or those that `order` picks from that sequence.
    pub fn concat(pieces: &[&Self], order: Option<&[u32]>, budget: &Budget) -> Result<Self> {
        let data_type = &pieces[0].data_type;
        if pieces.iter().all(|piece| piece.dictionary.is_none()) {
            let columns: Vec<_> = pieces.iter().map(|piece| Key { codes: &piece.integers, map: None }).collect();
            return Ok(Self::new(Column::concat(&columns, order, budget)?, None, data_type));
        }
        // Decimals may be a lane in one piece, and too wide for that in the next.
        let with_dictionary = |piece: &&Self| match piece.dictionary {
            Some(_) => Ok((*piece).clone()),
            None => Self::encode_with_dictionary(&piece.read(0..piece.integers.rows())?),
        };
        let pieces = pieces.iter().map(with_dictionary).collect::<Result<Vec<_>>>()?;
        let dictionaries: Vec<_> = pieces.iter().filter_map(|piece| piece.dictionary.as_deref()).collect();
        let rows: usize = pieces.iter().map(|piece| piece.integers.rows()).sum();
        let (maps, values) = unite(&dictionaries, rows, data_type)?;
        let columns = pieces.iter().zip(&maps).map(|(piece, map)| Key { codes: &piece.integers, map: Some(map) });
        let joined = Self::new(Column::concat(&columns.collect::<Vec<_>>(), order, budget)?, Some(values), data_type);
        if joined.integers.rows() < rows { joined.without_unused_values(budget) } else { Ok(joined) }
    }

    fn without_unused_values(&self, budget: &Budget) -> Result<Self> {
        let used = Distinct::of(&self.integers, budget)?;
        let codes: Vec<u32> = (0..used.rows().len() as u32).collect();
        Ok(Self::new(used.recode(&self.integers, &codes, budget)?, Some(self.take(used.rows())?), &self.data_type))
    }

    /// The values of `rows`.
    pub fn take(&self, rows: &[u32]) -> Result<ArrayRef> {
        self.decode(self.integers.gather(rows))
    }

    /// The values of a stretch of rows.
    pub(super) fn read(&self, rows: Range<usize>) -> Result<ArrayRef> {
        self.decode(self.integers.read(rows))
    }

    /// The values of `rows` in each of `columns`.
    pub fn take_each(columns: &[Self], rows: &[u32]) -> Result<Vec<ArrayRef>> {
        columns.iter().map(|column| column.take(rows)).collect()
    }

    fn decode(&self, lane: Lane) -> Result<ArrayRef> {
        match &self.dictionary {
            Some(values) => pick(values, lane.values.iter().map(|&code| code as u32).collect()),
            None => Ok(from_lane(lane, &self.data_type)),
        }
    }

    /// The memory of its dictionary.
    pub fn dictionary_bytes(&self) -> usize {
        self.dictionary.as_ref().map_or(0, |values| values.get_buffer_memory_size())
    }
}

/// One sorted dictionary in place of several that serve so many `rows`, and for each the new places of its values.
fn unite(dictionaries: &[&dyn Array], rows: usize, data_type: &DataType) -> Result<(Vec<Vec<u32>>, ArrayRef)> {
    let lengths = || dictionaries.iter().map(|values| values.len());
    // Hashing spares the sort the repeats, but where there are hardly any it only misses the cache.
    let (maps, values) = if lengths().sum::<usize>() < rows / 10 * 9 {
        intern(dictionaries, data_type)?
    } else {
        let mut places = 0..;
        (lengths().map(|len| places.by_ref().take(len).collect()).collect(), concat(dictionaries)?)
    };
    let places = ranks(&values)?;
    let mut chosen = vec![0; places.iter().max().map_or(0, |&last| last as usize + 1)];
    places.iter().zip(0..).for_each(|(&place, value)| chosen[place as usize] = value);
    Ok((maps.iter().map(|map| select(&places, map)).collect(), pick(&values, chosen)?))
}
