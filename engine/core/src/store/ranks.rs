//! Numbers values in sorted order.

use arrow::array::{Array, AsArray, StringArray};
use ashlar_kernel::rank;

use super::values::{Atoms, intern, to_lane};
use crate::Result;

/// For each value, how many distinct values sort before it. Null is last.
pub(crate) fn ranks(array: &dyn Array) -> Result<Vec<u32>> {
    if let Some(lane) = to_lane(array) {
        let filler = (0..array.len()).find_map(|row| lane.get(row)).unwrap_or(0);
        let keys: Vec<u64> = (0..array.len()).map(|row| lane.get(row).unwrap_or(filler) as u64 ^ 1 << 63).collect();
        let mut ranked = rank(&keys);
        let null = ranked.distinct.len() as u32;
        ranked.ranks.iter_mut().zip(lane.valid).filter(|(_, valid)| !valid).for_each(|(rank, _)| *rank = null);
        return Ok(ranked.ranks);
    }
    if let Some(texts) = array.as_string_opt() {
        return Ok(text_ranks(texts));
    }
    let (numbers, distinct) = intern(&[array], array.data_type())?;
    let atoms = Atoms::of(&distinct)?;
    let mut sorted: Vec<_> = (0..distinct.len()).map(|number| (atoms.get(number), number)).collect();
    sorted.sort_unstable();
    let mut rank_of = vec![0; sorted.len()];
    sorted.iter().zip(0..).for_each(|(&(_, number), rank)| rank_of[number] = rank);
    Ok(numbers[0].iter().map(|&number| rank_of[number as usize]).collect())
}

/// Sorts by a few bytes at a time, held as a number beside each row. Comparing the texts themselves would miss the cache
/// twice in each of many comparisons.
fn text_ranks(texts: &StringArray) -> Vec<u32> {
    const STEP: usize = 7;
    // The next bytes, and then how many there are, which puts a text before those that it begins.
    let key = |row: u32, depth: usize| {
        let (rest, mut key) = (&texts.value(row as usize).as_bytes()[depth..], [0; STEP + 1]);
        key.iter_mut().zip(rest).for_each(|(slot, &byte)| *slot = byte);
        key[STEP] = rest.len().min(STEP + 1) as u8;
        u64::from_be_bytes(key)
    };
    let rows = (0..texts.len() as u32).filter(|&row| texts.is_valid(row as usize));
    let mut entries: Vec<(u64, u32)> = rows.map(|row| (0, row)).collect();
    let (mut ranks, mut next_rank) = (vec![0; texts.len()], 0);
    // Stretches of entries that agree up to a depth, or else are known to be equal. The first in order is on top.
    let mut pending = vec![(0..entries.len(), Some(0))];
    while let Some((stretch, depth)) = pending.pop() {
        let (mut end, entries) = (stretch.end, &mut entries[stretch]);
        let Some(depth) = depth else {
            entries.iter().for_each(|&(_, row)| ranks[row as usize] = next_rank);
            next_rank += 1;
            continue;
        };
        entries.iter_mut().for_each(|entry| entry.0 = key(entry.1, depth));
        entries.sort_unstable_by_key(|&(key, _)| key);
        for ties in entries.chunk_by(|a, b| a.0 == b.0).rev() {
            let may_differ = ties.len() > 1 && ties[0].0 as u8 > STEP as u8;
            pending.push((end - ties.len()..end, may_differ.then_some(depth + STEP)));
            end -= ties.len();
        }
    }
    (0..texts.len()).filter(|&row| texts.is_null(row)).for_each(|row| ranks[row] = next_rank);
    ranks
}
