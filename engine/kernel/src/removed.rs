//! The rows of a segment that later commits removed.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use crate::PAGE_ROWS;
use crate::block::BLOCK_ROWS;
use crate::flags::{bit, rows_of, set_bits};

type Page = Option<Arc<[u64; PAGE_ROWS / 64]>>;

/// A set of rows. Copies share their pages, so removing one more row copies one page.
#[derive(Debug, Clone, Default)]
pub struct Removed {
    pages: Vec<Page>,
    count: usize,
}

impl Removed {
    /// Adds a row.
    pub fn insert(&mut self, row: usize) {
        if self.pages.len() <= row / PAGE_ROWS {
            self.pages.resize(row / PAGE_ROWS + 1, None);
        }
        let page = self.pages[row / PAGE_ROWS].get_or_insert_with(|| Arc::new([0; _]));
        let word = &mut Arc::make_mut(page)[row % PAGE_ROWS / 64];
        self.count += usize::from(*word >> (row % 64) & 1 == 0);
        *word |= 1 << (row % 64);
    }

    /// Whether it has a row.
    #[inline]
    pub fn contains(&self, row: usize) -> bool {
        self.page(row).is_some_and(|bits| bit(bits, row % PAGE_ROWS))
    }

    /// How many rows it has.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Its rows that `other` lacks, in order.
    pub fn difference(&self, other: &Self) -> Vec<u32> {
        let mut rows = Vec::new();
        for first in (0..self.pages.len()).map(|page| page * PAGE_ROWS) {
            let (own, theirs) = (self.page(first), other.page(first));
            let Some(own) = own.filter(|&own| theirs.is_none_or(|theirs| !std::ptr::eq(own, theirs))) else { continue };
            let words: Vec<_> =
                own.iter().enumerate().map(|(at, word)| word & !theirs.map_or(0, |it| it[at])).collect();
            rows.extend(rows_of(&words).map(|row| (first + row) as u32));
        }
        rows
    }

    /// The pages that differ from those of an `earlier` copy: each one's number, and its bits as little-endian bytes
    /// without the zeros at their end.
    pub fn pages_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = (usize, Vec<u8>)> + 'a {
        self.pages.iter().enumerate().filter_map(|(index, page)| {
            let is_shared = |page: &[u64; _]| earlier.page(index * PAGE_ROWS).is_some_and(|it| std::ptr::eq(it, page));
            let page = page.as_deref().filter(|page| !is_shared(page))?;
            let mut bytes: Vec<u8> = page.iter().flat_map(|word| word.to_le_bytes()).collect();
            bytes.truncate(bytes.iter().rposition(|&byte| byte != 0)? + 1);
            Some((index, bytes))
        })
    }

    /// Adds the rows of a page from [`Removed::pages_since`], which must all be among the first `rows`.
    pub fn insert_page(&mut self, index: usize, bytes: &[u8], rows: usize) -> io::Result<()> {
        for (at, &byte) in bytes.iter().enumerate() {
            for place in set_bits(byte.into()).map(|place| at * 8 + place) {
                let row = index.saturating_mul(PAGE_ROWS).saturating_add(place);
                if place >= PAGE_ROWS || row >= rows {
                    return Err(ErrorKind::InvalidData.into());
                }
                self.insert(row);
            }
        }
        Ok(())
    }

    /// All `len` rows of a page but those `kept`, which are numbered within their segment.
    pub(crate) fn page_without(kept: &[u32], len: usize) -> Page {
        let all = |word: usize| u64::MAX.checked_shr(64 - len.saturating_sub(64 * word).min(64) as u32).unwrap_or(0);
        (kept.len() < len).then(|| {
            let mut words: [u64; _] = std::array::from_fn(all);
            kept.iter().for_each(|&row| words[row as usize % PAGE_ROWS / 64] &= !(1 << (row % 64)));
            Arc::new(words)
        })
    }

    pub(crate) fn of_pages(pages: Vec<Page>) -> Self {
        let words = pages.iter().flatten().flat_map(|page| page.iter());
        Self { count: words.map(|word| word.count_ones() as usize).sum(), pages }
    }

    /// The bits of one block, if any is set.
    #[inline]
    pub(crate) fn block(&self, index: usize) -> Option<&[u64]> {
        let first = index * BLOCK_ROWS;
        let words = &self.page(first)?[first % PAGE_ROWS / 64..][..BLOCK_ROWS / 64];
        words.iter().any(|&word| word != 0).then_some(words)
    }

    #[inline]
    fn page(&self, row: usize) -> Option<&[u64; PAGE_ROWS / 64]> {
        self.pages.get(row / PAGE_ROWS)?.as_deref()
    }
}
