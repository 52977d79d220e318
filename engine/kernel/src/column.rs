//! An immutable column of nullable 64-bit integers, in pages of 64 blocks.
//!
//! A page is the unit of parallel work, both for building a column and for scanning it.

use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;

use crate::block::{BLOCK_ROWS, Block, Zone};
use crate::encoding::{Header, encode};
use crate::flags::unpack_flags;
use crate::selection::Rows;
use crate::simd::{prefetch, vectorised};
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

/// A column of fewer than 2³¹ rows.
#[derive(Debug)]
pub struct Column {
    headers: Vec<Header>,
    /// One allocation, since pages of many sizes would leave a third as much again in the allocator's gaps.
    words: Vec<u64>,
    /// Each page's zone, and whether it has nulls.
    pages: Vec<(Zone, bool)>,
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
            Ok(encode(&mut lane.values, &lane.valid))
        })?;
        let lengths: Vec<_> = pages.iter().map(|(_, words)| words.len()).collect();
        let (mut headers, mut before) = (Vec::with_capacity(len.div_ceil(BLOCK_ROWS)), 0);
        for (own, words) in &pages {
            headers.extend(own.iter().map(|header| header.moved(before)));
            before += words.len();
        }
        Ok(Self::new(headers, budget.concat(&lengths, |page| pages[page].1.iter().copied())?, len))
    }

    /// Encodes a lane on this thread.
    pub fn encode(mut lane: Lane) -> Self {
        let (headers, words) = encode(&mut lane.values, &lane.valid);
        Self::new(headers, words, lane.values.len())
    }

    fn new(headers: Vec<Header>, words: Vec<u64>, len: usize) -> Self {
        let union = |(zone, nulls): (Zone, bool), (other, more): (Zone, bool)| (zone.union(other), nulls | more);
        let of_page =
            |headers: &[Header]| headers.iter().map(|it| (it.zone, it.has_nulls)).fold((Zone::EMPTY, false), union);
        let pages: Vec<_> = headers.chunks(PAGE_ROWS / BLOCK_ROWS).map(of_page).collect();
        let (zone, has_nulls) = pages.iter().copied().fold((Zone::EMPTY, false), union);
        Self { headers, words, pages, len, zone, has_nulls }
    }

    /// Writes it as it lies in memory, little-endian: the blocks' headers, and then their words.
    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        require_little_endian()?;
        out.write_all(self.headers.iter().map(|header| header.to_bytes()).collect::<Vec<_>>().as_flattened())?;
        out.write_all(bytemuck::cast_slice(&self.words))
    }

    /// Reads a column of `len` rows that is all of `input`, straight into its final allocation.
    ///
    /// Its shape is checked, so it never allocates much more than `input` holds. The values are left to a checksum.
    pub fn read_from(input: &mut io::Take<impl Read>, len: usize) -> io::Result<Self> {
        require_little_endian()?;
        let blocks = len.div_ceil(BLOCK_ROWS);
        if len >= 1 << 31 || (blocks * Header::BYTES) as u64 > input.limit() {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut stored = vec![[0; Header::BYTES]; blocks];
        input.read_exact(stored.as_flattened_mut())?;
        let (mut headers, mut end) = (Vec::with_capacity(blocks), 0);
        for (bytes, (_, rows, _)) in stored.iter().zip(cut(0..len, 0)) {
            let header = Header::from_bytes(bytes, rows.len(), end).ok_or(ErrorKind::InvalidData)?;
            end = header.end();
            headers.push(header);
        }
        if end as u64 * 8 != input.limit() {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut words = vec![0; end];
        input.read_exact(bytemuck::cast_slice_mut(&mut words))?;
        Ok(Self::new(headers, words, len))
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
        size_of_val(&self.headers[..]) + size_of_val(&self.words[..])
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

    /// The zone of one page, and whether it has nulls.
    #[inline]
    pub(crate) fn page_zone(&self, index: usize) -> (Zone, bool) {
        self.pages[index]
    }

    /// The same for one block.
    #[inline]
    pub(crate) fn block_zone(&self, index: usize) -> (Zone, bool) {
        (self.headers[index].zone, self.headers[index].has_nulls)
    }

    #[inline]
    pub(crate) fn block(&self, index: usize) -> Block<'_> {
        self.headers[index].block(&self.words)
    }

    /// The same, for a scan that will want the next block too. It reads several columns by turns, and the CPU's own
    /// guesses run too little ahead of that.
    #[inline]
    pub(crate) fn block_of_scan(&self, index: usize) -> Block<'_> {
        self.headers.get(index + 1).into_iter().for_each(|next| prefetch(&self.words[next.offsets()]));
        self.block(index)
    }
}

fn require_little_endian() -> io::Result<()> {
    match cfg!(target_endian = "little") {
        true => Ok(()),
        false => Err(io::Error::new(ErrorKind::Unsupported, "only a little-endian machine can store columns")),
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
        if let Some(bits) = self.validity {
            lane.valid_mut()[to].copy_from_slice(&unpack_flags(bits)[span]);
        }
    }
}
