//! Numbers keys in sorted order. Merging workers, subtotals, members and result order all come down to this.

use crate::block::set_bits;
use crate::key::{Digit, Layout};
use crate::simd::vectorised;
use crate::{Budget, PAGE_ROWS, Stop};

/// Keys, numbered.
#[derive(Debug, Default)]
pub struct Ranked {
    /// For each key, how many distinct keys are smaller.
    pub ranks: Vec<u32>,
    /// The distinct keys, in order.
    pub distinct: Vec<u64>,
}

/// Numbers `keys`: with a bitmap if they are dense, and otherwise by sorting.
pub fn rank(keys: &[u64]) -> Ranked {
    let (min, max) = vectorised!(keys.iter().fold((u64::MAX, 0), |(min, max), &key| (min.min(key), max.max(key))));
    match max.checked_sub(min) {
        None => Ranked::default(),
        Some(span) if span / 64 <= 2 * keys.len() as u64 => by_bitmap(keys, min, span),
        Some(span) => by_sorting(keys, min, span),
    }
}

fn by_bitmap(keys: &[u64], min: u64, span: u64) -> Ranked {
    vectorised! {
        let mut bits = vec![0u64; (span / 64) as usize + 1];
        for key in keys {
            bits[((key - min) / 64) as usize] |= 1 << ((key - min) % 64);
        }
        let mut before = Vec::with_capacity(bits.len());
        let mut distinct = Vec::with_capacity(bits.iter().map(|word| word.count_ones() as usize).sum());
        for (index, &word) in bits.iter().enumerate() {
            before.push(distinct.len() as u32);
            distinct.extend(set_bits(word).map(|place| min + (index * 64 + place) as u64));
        }
        let mut ranks = vec![0; keys.len()];
        for (rank, key) in ranks.iter_mut().zip(keys) {
            let (word, place) = (((key - min) / 64) as usize, (key - min) % 64);
            *rank = before[word] + (bits[word] & ((1 << place) - 1)).count_ones();
        }
        Ranked { ranks, distinct }
    }
}

/// Deals the keys into buckets by their top bits, which leaves room for each key's place in its low bits.
fn by_sorting(keys: &[u64], min: u64, span: u64) -> Ranked {
    let place_bits = bits_of(keys.len() as u64);
    let bucket_bits = (bits_of(span) + place_bits).saturating_sub(64).max(place_bits.saturating_sub(4).max(1));
    let shift = bits_of(span).saturating_sub(bucket_bits);
    let bucket_of = |key: u64| ((key - min) >> shift) as usize;
    let starts = starts(bucket_of(min + span) + 1, keys.iter().map(|&key| bucket_of(key)));
    let mut next = starts.clone();
    let mut entries = vec![0u64; keys.len()];
    for (place, &key) in keys.iter().enumerate() {
        let at = &mut next[bucket_of(key)];
        entries[*at as usize] = ((key - min) & ((1 << shift) - 1)) << place_bits | place as u64;
        *at += 1;
    }
    let mut ranked = Ranked { ranks: vec![0; keys.len()], distinct: Vec::with_capacity(keys.len()) };
    for (bucket, bounds) in starts.windows(2).enumerate() {
        let entries = &mut entries[bounds[0] as usize..bounds[1] as usize];
        entries.sort_unstable();
        for entry in entries {
            let key = min + ((bucket as u64) << shift | *entry >> place_bits);
            if ranked.distinct.last() != Some(&key) {
                ranked.distinct.push(key);
            }
            ranked.ranks[(*entry & ((1 << place_bits) - 1)) as usize] = ranked.distinct.len() as u32 - 1;
        }
    }
    ranked
}

/// How many bits `value` needs.
pub(crate) fn bits_of(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// Where each bucket starts once the items are dealt into them, and last where the items end.
pub(crate) fn starts(buckets: usize, items: impl Iterator<Item = usize>) -> Vec<u32> {
    let mut starts = vec![0u32; buckets + 1];
    items.for_each(|bucket| starts[bucket + 1] += 1);
    (0..buckets).for_each(|bucket| starts[bucket + 1] += starts[bucket]);
    starts
}

/// Numbers keys of several words, of which all but the first fit 32 bits. Returns the ranks and the distinct keys.
pub(crate) fn rank_words(words: &[Vec<u64>]) -> (Vec<u32>, Vec<Vec<u64>>) {
    let Ranked { mut ranks, distinct } = rank(&words[0]);
    let mut kept = vec![distinct];
    for word in &words[1..] {
        let pairs: Vec<u64> = ranks.iter().zip(word).map(|(&rank, &low)| u64::from(rank) << 32 | low).collect();
        let next = rank(&pairs);
        for earlier in &mut kept {
            *earlier = next.distinct.iter().map(|pair| earlier[(pair >> 32) as usize]).collect();
        }
        kept.push(next.distinct.iter().map(|pair| pair & 0xffff_ffff).collect());
        ranks = next.ranks;
    }
    (ranks, kept)
}

/// Numbers `rows` tuples of codes, given column by column. Returns each tuple's rank, and how many are distinct.
pub fn rank_tuples(columns: &[&[u32]], rows: usize) -> (Vec<u32>, usize) {
    let digit = |codes: &&[u32]| {
        let (min, max) = codes.iter().fold((u32::MAX, 0), |(min, max), &code| (min.min(code), max.max(code)));
        Digit::from(min.min(max)..=max)
    };
    let layout = Layout::new(&columns.iter().map(digit).collect::<Vec<_>>());
    let (ranks, distinct) = rank_words(&layout.pack(columns, rows));
    (ranks, distinct[0].len())
}

/// The places of `keys` in stable sorted order. Each key is below 2³².
pub fn sorted_order(keys: &[u32], budget: &Budget) -> Result<Vec<u32>, Stop> {
    const BUCKET_BITS: u32 = 12;
    let shift = bits_of(keys.iter().copied().max().unwrap_or(0).into()).saturating_sub(BUCKET_BITS);
    let bucket_of = |key: u32| (key >> shift) as usize;
    let starts = starts(1 << BUCKET_BITS, keys.iter().map(|&key| bucket_of(key)));
    let mut next = starts.clone();
    let mut entries = vec![0u64; keys.len()];
    for (place, &key) in keys.iter().enumerate() {
        let at = &mut next[bucket_of(key)];
        entries[*at as usize] = u64::from(key) << 32 | place as u64;
        *at += 1;
    }
    let mut rest = &mut entries[..];
    let mut buckets: Vec<_> =
        starts.windows(2).filter_map(|at| rest.split_off_mut(..(at[1] - at[0]) as usize)).collect();
    let at_a_time = buckets.len().div_ceil(keys.len().div_ceil(PAGE_ROWS).max(1));
    budget.pool().map_each(buckets.chunks_mut(at_a_time), |buckets| {
        buckets.iter_mut().for_each(|bucket| bucket.sort_unstable());
        budget.check()
    })?;
    budget.tabulate(keys.len(), |at| entries[at] as u32)
}
