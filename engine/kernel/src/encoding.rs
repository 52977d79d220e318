//! How blocks lie in memory: a header for each, and their offsets and validity in one run of words.

use std::ops::Range;

use crate::block::{BLOCK_ROWS, Block, Zone};
use crate::flags::pack_flags;
use crate::offsets::{Offset, Offsets, Planes};
use crate::simd::vectorised;

/// The spans of the zones whose offsets can be [`Planes`].
const THREE_BYTES: Range<u64> = 1 << 16..1 << 24;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    pub zone: Zone,
    /// The place of its first word.
    start: u32,
    rows: u16,
    /// Bytes in each offset.
    width: u8,
    pub has_nulls: bool,
}

impl Header {
    /// Describes a block, and gives its nulls a value within its zone.
    fn of(values: &mut [i64], valid: &[bool], start: usize) -> Self {
        let has_nulls = valid.contains(&false);
        let zone = match valid.iter().position(|&valid| valid).filter(|_| has_nulls) {
            None if has_nulls => Zone::EMPTY,
            None => Zone::of(values),
            Some(first) => {
                let filler = values[first];
                values.iter_mut().zip(valid).for_each(|(value, &valid)| *value = if valid { *value } else { filler });
                Zone::of(values)
            }
        };
        Self::new(zone, has_nulls, THREE_BYTES.contains(&zone.span()), values.len(), start)
    }

    fn new(zone: Zone, has_nulls: bool, in_planes: bool, rows: usize, start: usize) -> Self {
        let width = match zone.span() {
            _ if in_planes => 3,
            0 => 0,
            1..=0xff => 1,
            0x100..=0xffff => 2,
            0x1_0000..=0xffff_ffff => 4,
            _ => 8,
        };
        Self { zone, start: start as u32, rows: rows as u16, width, has_nulls }
    }

    /// The size of a header in storage.
    pub const BYTES: usize = 17;

    /// Its zone, and flags for nulls and for planes. The rest follows from those, and from the blocks before it.
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [u8::from(self.has_nulls) | u8::from(self.width == 3) << 1; Self::BYTES];
        bytes[..8].copy_from_slice(&self.zone.min.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.zone.max.to_le_bytes());
        bytes
    }

    /// The inverse of [`Header::to_bytes`], for a block of `rows` whose words begin at `start`.
    pub fn from_bytes(bytes: &[u8; Self::BYTES], rows: usize, start: usize) -> Option<Self> {
        let (ends, flag) = (bytes.as_chunks().0, bytes[16]);
        let zone = Zone { min: i64::from_le_bytes(ends[0]), max: i64::from_le_bytes(ends[1]) };
        let (has_nulls, in_planes) = (flag & 1 == 1, flag >> 1 == 1 && THREE_BYTES.contains(&zone.span()));
        let is_sound = (flag <= 1 || in_planes) && (!zone.is_empty() || (zone == Zone::EMPTY && has_nulls));
        (is_sound && u32::try_from(start).is_ok()).then(|| Self::new(zone, has_nulls, in_planes, rows, start))
    }

    /// The place after its last word.
    pub fn end(&self) -> usize {
        self.validity().end
    }

    /// The header of the same block, with so many more words before it.
    pub fn moved(self, words: usize) -> Self {
        Self { start: self.start + words as u32, ..self }
    }

    /// The block, whose words are among `all`.
    #[inline]
    pub fn block<'a>(&self, all: &'a [u64]) -> Block<'a> {
        let (words, rows) = (&all[self.offsets()], usize::from(self.rows));
        let offsets = match self.width {
            0 => Offsets::Zero,
            1 => Offsets::U8(&bytemuck::cast_slice(words)[..rows]),
            2 => Offsets::U16(&bytemuck::cast_slice(words)[..rows]),
            3 => Offsets::U24(Planes {
                low: &bytemuck::cast_slice(words)[..rows],
                high: &bytemuck::cast_slice(words)[2 * rows..3 * rows],
            }),
            4 => Offsets::U32(&bytemuck::cast_slice(words)[..rows]),
            _ => Offsets::U64(words),
        };
        Block { zone: self.zone, offsets, validity: self.has_nulls.then(|| &all[self.validity()]) }
    }

    #[inline]
    pub fn offsets(&self) -> Range<usize> {
        let start = self.start as usize;
        start..start + (usize::from(self.rows) * usize::from(self.width)).div_ceil(8)
    }

    #[inline]
    fn validity(&self) -> Range<usize> {
        let start = self.offsets().end;
        start..start + if self.has_nulls { usize::from(self.rows).div_ceil(64) } else { 0 }
    }
}

/// Encodes `values`, of which those are null that `valid` says are not.
pub(crate) fn encode(values: &mut [i64], valid: &[bool]) -> (Vec<Header>, Vec<u64>) {
    let valid_blocks = || valid.chunks(BLOCK_ROWS).chain(std::iter::repeat(&[][..]));
    let mut end = 0;
    let describe = |(values, valid)| {
        let header = Header::of(values, valid, end);
        end = header.end();
        header
    };
    let headers: Vec<Header> = values.chunks_mut(BLOCK_ROWS).zip(valid_blocks()).map(describe).collect();
    let mut words = vec![0; end];
    for ((header, values), valid) in headers.iter().zip(values.chunks(BLOCK_ROWS)).zip(valid_blocks()) {
        let (bytes, min) = (bytemuck::cast_slice_mut(&mut words[header.offsets()]), header.zone.min);
        match header.width {
            0 => {}
            1 => narrow::<u8>(values, min, 0, bytes),
            2 => narrow::<u16>(values, min, 0, bytes),
            3 => {
                let (low, high) = bytes.split_at_mut(2 * values.len());
                narrow::<u16>(values, min, 0, low);
                narrow::<u8>(values, min, 16, high);
            }
            4 => narrow::<u32>(values, min, 0, bytes),
            _ => narrow::<u64>(values, min, 0, bytes),
        }
        words[header.validity()].iter_mut().zip(valid.chunks(64)).for_each(|(word, flags)| *word = pack_flags(flags));
    }
    (headers, words)
}

/// Writes each offset, from its bit `shift` on.
fn narrow<O: Offset>(values: &[i64], min: i64, shift: u32, bytes: &mut [u8]) {
    let offsets: &mut [O] = bytemuck::cast_slice_mut(bytes);
    vectorised! {
        for (offset, value) in offsets.iter_mut().zip(values) {
            *offset = O::truncate(value.wrapping_sub(min) as u64 >> shift);
        }
    }
}
