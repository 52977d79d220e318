//! A flag for each row: as bytes, which vectors compare and combine, as bits, which are stored, and as places.

use crate::block::BLOCK_ROWS;
use crate::simd::vectorised;

#[inline(always)]
pub(crate) fn bit(bits: &[u64], index: usize) -> bool {
    bits[index / 64] >> (index % 64) & 1 == 1
}

/// Up to 64 flags as the bits of a word.
#[inline(always)]
pub(crate) fn pack_flags(flags: &[bool]) -> u64 {
    let (bytes, rest) = bytemuck::cast_slice::<bool, u8>(flags).as_chunks::<8>();
    // The product moves the low bit of each byte into the top byte.
    let pack = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    let last = rest.iter().rev().fold(0, |word, &flag| word << 1 | u64::from(flag));
    bytes.iter().rev().fold(last, |word, bytes| word << 8 | pack(bytes))
}

/// The bits of a block as flags.
pub(crate) fn unpack_flags(bits: &[u64]) -> [bool; BLOCK_ROWS] {
    let mut flags = [false; BLOCK_ROWS];
    for (flags, word) in flags.as_chunks_mut::<8>().0.chunks_exact_mut(8).zip(bits) {
        flags.iter_mut().zip(word.to_le_bytes()).for_each(|(flags, byte)| *flags = BYTES.flags[usize::from(byte)]);
    }
    flags
}

/// The places of the set bits of `word`, from the lowest.
#[inline(always)]
pub(crate) fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    (0..word.count_ones()).map(move |_| {
        let place = word.trailing_zeros() as usize;
        word &= word - 1;
        place
    })
}

/// The places of the set bits of many words.
#[inline(always)]
pub(crate) fn rows_of(words: &[u64]) -> impl Iterator<Item = usize> {
    words.iter().enumerate().flat_map(|(index, &word)| set_bits(word).map(move |place| index * 64 + place))
}

/// How many flags are set, of at most 65,535.
#[inline(always)]
pub(crate) fn count_set(flags: &[bool]) -> usize {
    flags.iter().map(|&flag| u16::from(flag)).sum::<u16>().into()
}

/// Folds each of `others` into its flag.
#[inline(always)]
pub(crate) fn merge(flags: &mut [bool], others: &[bool], fold: impl Fn(bool, bool) -> bool) {
    vectorised!(flags.iter_mut().zip(others).for_each(|(flag, &other)| *flag = fold(*flag, other)));
}

/// Writes the places of the set flags to `picked`, eight at a time and without a branch, and returns how many there are.
pub(crate) fn pick(mask: &[bool; BLOCK_ROWS], picked: &mut [u16; BLOCK_ROWS + 8]) -> usize {
    vectorised! {
        let mut len = 0;
        for (index, flags) in mask.as_chunks::<8>().0.iter().enumerate() {
            let byte = pack_flags(flags) as u8;
            picked[len..len + 8].copy_from_slice(&BYTES.places[usize::from(byte)].map(|place| place + 8 * index as u16));
            len += byte.count_ones() as usize;
        }
        len
    }
}

/// `Vec::retain` without a branch, since nulls come in no pattern.
pub(crate) fn retain<T: Copy>(values: &mut Vec<T>, keep: &[bool]) {
    let (slots, mut kept) = (&mut values[..keep.len()], 0);
    for (at, &keep) in keep.iter().enumerate() {
        slots[kept] = slots[at];
        kept += usize::from(keep);
    }
    values.truncate(kept);
}

/// For each byte, its bits as flags, and the places of those that are set.
struct Bytes {
    flags: [[bool; 8]; 256],
    places: [[u16; 8]; 256],
}

static BYTES: Bytes = {
    let (mut table, mut entry) = (Bytes { flags: [[false; 8]; 256], places: [[0; 8]; 256] }, 0);
    while entry < 256 * 8 {
        let (byte, place) = (entry / 8, entry % 8);
        if byte >> place & 1 == 1 {
            table.flags[byte][place] = true;
            table.places[byte][(byte & ((1usize << place) - 1)).count_ones() as usize] = place as u16;
        }
        entry += 1;
    }
    table
};
