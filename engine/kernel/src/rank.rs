//! Numbers keys in sorted order. Merging workers, subtotals, members and result order all come down to this.

use crate::flags::set_bits;
use crate::key::{Digit, Layout};
use crate::simd::vectorised;
use crate::{Budget, PAGE_ROWS, Stop};

/// 2⁶⁴ over the golden ratio, which spreads neighbouring keys over the top bits.
pub(crate) const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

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

/// Sorts by a few more top bits than it takes to tell the keys apart, a digit at a time, and then settles the ties.
fn by_sorting(keys: &[u64], min: u64, span: u64) -> Ranked {
    const DIGIT_BITS: u32 = 11;
    let top_bits = (bits_of(keys.len() as u64) + 5).min(32).min(bits_of(span));
    let (shift, digit_bits) = (bits_of(span) - top_bits, top_bits.div_ceil(top_bits.div_ceil(DIGIT_BITS)));
    // An entry is a key's top bits, and then its place.
    let mut entries: Vec<u64> = keys.iter().zip(0..).map(|(key, place)| (key - min) >> shift << 32 | place).collect();
    for low in (32..32 + top_bits).step_by(digit_bits as usize) {
        let digit = |entry: u64| (entry >> low) as usize & ((1 << digit_bits) - 1);
        entries = deal(1 << digit_bits, entries.iter().map(|&entry| (digit(entry), entry))).1;
    }
    let key_of = |entry: &u64| keys[*entry as u32 as usize];
    entries
        .chunk_by_mut(|a, b| a >> 32 == b >> 32)
        .filter(|ties| ties.len() > 1)
        .for_each(|ties| ties.sort_unstable_by_key(key_of));

    let (mut ranks, mut distinct, mut last) = (vec![0; keys.len()], vec![min; keys.len()], 0);
    let mut before = min;
    for entry in &entries {
        let key = key_of(entry);
        last += usize::from(key != before);
        (ranks[*entry as u32 as usize], distinct[last], before) = (last as u32, key, key);
    }
    distinct.truncate(last + 1);
    Ranked { ranks, distinct }
}

/// How many bits `value` needs.
pub(crate) fn bits_of(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// Deals items into their buckets, keeping their order within each. Returns where each bucket starts and last where
/// the items end, and the items.
#[inline(always)]
pub(crate) fn deal<T: Copy + Default>(
    buckets: usize,
    items: impl Iterator<Item = (usize, T)> + Clone,
) -> (Vec<u32>, Vec<T>) {
    // Each bucket's cursor is one entry on, where it ends as the start of the next.
    let mut starts = vec![0u32; buckets + 2];
    items.clone().for_each(|(bucket, _)| starts[bucket + 2] += 1);
    let total = starts.iter_mut().fold(0, |before, count| {
        *count += before;
        *count
    });
    let mut dealt = vec![T::default(); total as usize];
    let (cursors, slots) = (&mut starts[1..], &mut dealt[..]);
    items.for_each(|(bucket, item)| {
        slots[cursors[bucket] as usize] = item;
        cursors[bucket] += 1;
    });
    starts.pop();
    (starts, dealt)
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
    let entry = |(&key, place): (&u32, u64)| ((key >> shift) as usize, u64::from(key) << 32 | place);
    let (starts, mut entries) = deal(1 << BUCKET_BITS, keys.iter().zip(0..).map(entry));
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
