//! An immutable column of nullable 64-bit integers, in pages of 64 blocks.
//!
//! A page is the unit of parallel work, both for building a column and for scanning it.

use std::ops::Range;

use crate::block::{BLOCK_ROWS, Block, Offset, Offsets, Rows, Zone, pack_flags};
use crate::simd::vectorised;
use crate::{Budget, Stop};

/// The rows of a page.
pub const PAGE_ROWS: usize = 64 * BLOCK_ROWS;

/// Decoded values.
#[derive(Debug, Clone, Default)]
pub struct Lane {
    /// The values. Those of nulls mean nothing.
    pub values: Vec<i64>,
    /// Which of them are not null. Empty if all are.
    pub valid: Vec<bool>,
}

impl Lane {
    /// The flags, to mark nulls in.
    pub fn valid_mut(&mut self) -> &mut [bool] {
        self.valid.resize(self.values.len(), true);
        &mut self.valid
    }

    /// The value in `row`, unless it is null.
    #[inline]
    pub fn get(&self, row: usize) -> Option<i64> {
        (self.valid.is_empty() || self.valid[row]).then(|| self.values[row])
    }

    /// Makes room for `len` values, none null. It keeps what was there, to save clearing it.
    pub fn reset(&mut self, len: usize) {
        self.values.resize(len, 0);
        self.valid.clear();
    }
}

/// A column.
#[derive(Debug)]
pub struct Column {
    pages: Vec<Page>,
    len: usize,
    zone: Zone,
    has_nulls: bool,
}

impl Column {
    /// Builds a column in parallel. `fill` writes the given rows into a lane of their length.
    pub fn build(
        len: usize,
        budget: &Budget,
        fill: impl Fn(Range<usize>, &mut Lane) -> Result<(), Stop> + Sync,
    ) -> Result<Self, Stop> {
        let pages = budget.map(len.div_ceil(PAGE_ROWS), |page| {
            let rows = page_rows(page, len);
            let mut lane = Lane { values: vec![0; rows.len()], valid: Vec::new() };
            fill(rows, &mut lane)?;
            Ok(Page::encode(&mut lane.values, &lane.valid))
        })?;
        Ok(Self::from_pages(pages, len))
    }

    /// Encodes a lane on this thread.
    pub fn encode(mut lane: Lane) -> Self {
        let mut valid = lane.valid.chunks(PAGE_ROWS);
        let pages = lane.values.chunks_mut(PAGE_ROWS).map(|values| Page::encode(values, valid.next().unwrap_or(&[])));
        Self::from_pages(pages.collect(), lane.values.len())
    }

    fn from_pages(pages: Vec<Page>, len: usize) -> Self {
        let zone = pages.iter().fold(Zone::EMPTY, |zone, page| zone.union(page.zone));
        Self { has_nulls: pages.iter().any(|page| page.has_nulls), pages, len, zone }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.len
    }

    /// The range of its values.
    pub fn zone(&self) -> Zone {
        self.zone
    }

    /// Whether any row is null.
    pub fn has_nulls(&self) -> bool {
        self.has_nulls
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.pages.iter().map(Page::bytes).sum()
    }

    /// The value in one row, unless it is null.
    #[inline]
    pub fn get(&self, row: usize) -> Option<i64> {
        let block = self.block(row / BLOCK_ROWS);
        block.is_valid(row % BLOCK_ROWS).then(|| block.value(row % BLOCK_ROWS))
    }

    /// The values of a range of rows.
    pub fn read(&self, rows: Range<usize>) -> Lane {
        let mut lane = Lane::default();
        lane.reset(rows.len());
        self.read_into(rows, &mut lane, 0);
        lane
    }

    /// Writes the values of a range of rows into `lane`, from the place `at` on.
    pub fn read_into(&self, rows: Range<usize>, lane: &mut Lane, at: usize) {
        for (index, span, to) in cut(rows, at) {
            self.block(index).read(span, lane, to);
        }
    }

    /// The values of `rows`, in that order.
    pub fn gather(&self, rows: &[u32]) -> Lane {
        let first = rows.first().map_or(0, |&row| row as usize);
        if vectorised!(rows.iter().zip(first as u32..).fold(true, |all, (&row, next)| all & (row == next))) {
            return self.read(first..first + rows.len());
        }
        let mut lane = Lane { values: Vec::with_capacity(rows.len()), valid: Vec::new() };
        for rows in rows.chunk_by(|&a, &b| a as usize / BLOCK_ROWS == b as usize / BLOCK_ROWS) {
            let block = self.block(rows[0] as usize / BLOCK_ROWS);
            lane.values.extend(rows.iter().map(|&row| block.value(row as usize % BLOCK_ROWS)));
            if self.has_nulls {
                lane.valid.extend(rows.iter().map(|&row| block.is_valid(row as usize % BLOCK_ROWS)));
            }
        }
        lane
    }

    #[inline]
    pub(crate) fn page(&self, index: usize) -> &Page {
        &self.pages[index]
    }

    #[inline]
    pub(crate) fn block(&self, index: usize) -> Block<'_> {
        const BLOCKS: usize = PAGE_ROWS / BLOCK_ROWS;
        self.pages[index / BLOCKS].block(index % BLOCKS)
    }
}

/// The rows of one page of a column of `len` rows.
pub(crate) fn page_rows(page: usize, len: usize) -> Range<usize> {
    page * PAGE_ROWS..len.min((page + 1) * PAGE_ROWS)
}

/// Cuts `rows` at the edges of blocks: the block, the rows within it, and their place counted from `at`.
pub(crate) fn cut(rows: Range<usize>, at: usize) -> impl Iterator<Item = (usize, Range<usize>, usize)> {
    let blocks = if rows.is_empty() { 0..0 } else { rows.start / BLOCK_ROWS..rows.end.div_ceil(BLOCK_ROWS) };
    blocks.map(move |index| {
        let base = index * BLOCK_ROWS;
        let (start, end) = (rows.start.max(base), rows.end.min(base + BLOCK_ROWS));
        (index, start - base..end - base, at + start - rows.start)
    })
}

impl Block<'_> {
    fn read(&self, span: Range<usize>, lane: &mut Lane, at: usize) {
        let to = at..at + span.len();
        self.decode(Rows::Spans(std::slice::from_ref(&span)), &mut lane.values[to.clone()]);
        if self.validity.is_some() {
            lane.valid_mut()[to].iter_mut().zip(span).for_each(|(valid, row)| *valid = self.is_valid(row));
        }
    }
}

/// Up to 64 blocks in one allocation.
#[derive(Debug)]
pub(crate) struct Page {
    headers: Box<[Header]>,
    /// For each block, its offsets and then its validity, if it has nulls.
    words: Box<[u64]>,
    pub zone: Zone,
    pub has_nulls: bool,
}

#[derive(Debug, Clone, Copy)]
struct Header {
    zone: Zone,
    start: u32,
    rows: u16,
    /// Bytes in each offset.
    width: u8,
    has_nulls: bool,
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
        let width = match zone.span() {
            0 => 0,
            1..=0xff => 1,
            0x100..=0xffff => 2,
            0x1_0000..=0xffff_ffff => 4,
            _ => 8,
        };
        Self { zone, start: start as u32, rows: values.len() as u16, width, has_nulls }
    }

    #[inline]
    fn offsets(&self) -> Range<usize> {
        let start = self.start as usize;
        start..start + (usize::from(self.rows) * usize::from(self.width)).div_ceil(8)
    }

    #[inline]
    fn validity(&self) -> Range<usize> {
        let start = self.offsets().end;
        start..start + if self.has_nulls { usize::from(self.rows).div_ceil(64) } else { 0 }
    }
}

impl Page {
    fn encode(values: &mut [i64], valid: &[bool]) -> Self {
        let valid_blocks = || valid.chunks(BLOCK_ROWS).chain(std::iter::repeat(&[][..]));
        let mut end = 0;
        let describe = |(values, valid)| {
            let header = Header::of(values, valid, end);
            end = header.validity().end;
            header
        };
        let headers: Box<[Header]> = values.chunks_mut(BLOCK_ROWS).zip(valid_blocks()).map(describe).collect();
        let mut words = vec![0; end].into_boxed_slice();
        for ((header, values), valid) in headers.iter().zip(values.chunks(BLOCK_ROWS)).zip(valid_blocks()) {
            let offsets = &mut words[header.offsets()];
            match header.width {
                0 => {}
                1 => narrow::<u8>(values, header.zone.min, offsets),
                2 => narrow::<u16>(values, header.zone.min, offsets),
                4 => narrow::<u32>(values, header.zone.min, offsets),
                _ => narrow::<u64>(values, header.zone.min, offsets),
            }
            words[header.validity()]
                .iter_mut()
                .zip(valid.chunks(64))
                .for_each(|(word, flags)| *word = pack_flags(flags));
        }
        Self::new(headers, words)
    }

    fn new(headers: Box<[Header]>, words: Box<[u64]>) -> Self {
        let zone = headers.iter().fold(Zone::EMPTY, |zone, header| zone.union(header.zone));
        Self { has_nulls: headers.iter().any(|header| header.has_nulls), headers, words, zone }
    }

    fn bytes(&self) -> usize {
        size_of_val(&*self.headers) + size_of_val(&*self.words)
    }

    #[inline]
    fn block(&self, index: usize) -> Block<'_> {
        let header = &self.headers[index];
        let (words, rows) = (&self.words[header.offsets()], usize::from(header.rows));
        let offsets = match header.width {
            0 => Offsets::Zero,
            1 => Offsets::U8(&bytemuck::cast_slice(words)[..rows]),
            2 => Offsets::U16(&bytemuck::cast_slice(words)[..rows]),
            4 => Offsets::U32(&bytemuck::cast_slice(words)[..rows]),
            _ => Offsets::U64(words),
        };
        Block { zone: header.zone, offsets, validity: header.has_nulls.then(|| &self.words[header.validity()]) }
    }

    /// The zone of one block, and whether it has nulls, without touching its values.
    #[inline]
    pub(crate) fn block_zone(&self, index: usize) -> (Zone, bool) {
        (self.headers[index].zone, self.headers[index].has_nulls)
    }
}

fn narrow<O: Offset>(values: &[i64], min: i64, words: &mut [u64]) {
    let offsets: &mut [O] = bytemuck::cast_slice_mut(words);
    vectorised! {
        for (offset, value) in offsets.iter_mut().zip(values) {
            *offset = O::truncate(value.wrapping_sub(min) as u64);
        }
    }
}
