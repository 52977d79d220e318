//! Reads a block's keys, in runs where clustering leaves those. A run is looked up once, and its values fold as vectors.

use crate::block::BLOCK_ROWS;
use crate::flags::{count_set, pack_flags, set_bits};
use crate::key::{Layout, Word};
use crate::offsets::{Series, with_offsets};
use crate::selection::{Rows, Selection};
use crate::simd::vectorised;
use crate::{Groups, Key, Run};

/// So many rows show whether the rest are worth a look.
const FIRST_LOOK: usize = 128;

/// The runs of equal keys among the selected rows of a block. There are none if they would be short.
pub(super) struct Runs {
    /// Runs shorter than this on average are no faster than single rows.
    short: usize,
    runs: Vec<Run>,
    /// The row of the block at which each starts.
    starts: Vec<u16>,
}

impl Runs {
    pub(super) fn longer_than(short: usize) -> Self {
        Self { short, runs: Vec::new(), starts: Vec::new() }
    }

    /// Writes the words of the key of each run, or else of each row.
    pub(super) fn read<W: Word>(&mut self, layout: &Layout, keys: &[Key], selection: Selection, words: &mut [Vec<W>]) {
        self.find(keys, selection);
        let firsts = Selection { rows: Rows::Picked(&self.starts), len: self.starts.len(), ..selection };
        layout.read(keys, if self.runs.is_empty() { selection } else { firsts }, words);
    }

    /// The groups of the rows, given one for each key that was read.
    pub(super) fn groups<'a>(&'a mut self, groups: &'a [u32]) -> Groups<'a> {
        self.runs.iter_mut().zip(groups).for_each(|(run, &group)| run.group = group);
        if self.runs.is_empty() { Groups::Each(groups) } else { Groups::Runs(&self.runs) }
    }

    /// Compares the codes as they are stored, so that no key is built for the rows within a run.
    fn find(&mut self, keys: &[Key], selection: Selection) {
        self.runs.clear();
        self.starts.clear();
        let (mut start, mut before) = (0, 0);
        let mut end_run = |end: usize| {
            let len = selection.before(end) - before;
            if len > 0 {
                self.runs.push(Run { group: 0, len: len as u32 });
                self.starts.push(start as u16);
            }
            (start, before) = (end, before + len);
        };
        if keys.iter().any(|key| key.varies_in(selection.block)) {
            keys.iter().for_each(|key| _ = selection.of(key.codes));
            let (mut changes, most) = ([false; BLOCK_ROWS], selection.len / self.short);
            let mut mark = |rows: usize| mark_changes(keys, selection.block, &mut changes[..rows]);
            let first = FIRST_LOOK.min(selection.block_rows);
            if most == 0 || mark(first) > 2 + most / 4 || mark(selection.block_rows) >= most {
                return;
            }
            for (index, flags) in changes.as_chunks::<64>().0.iter().enumerate() {
                set_bits(pack_flags(flags)).for_each(|place| end_run(64 * index + place));
            }
        }
        end_run(selection.block_rows);
    }
}

/// Marks the first rows of a block whose key differs from the one before, and counts them.
fn mark_changes(keys: &[Key], block: usize, changes: &mut [bool]) -> usize {
    let rows = changes.len();
    vectorised! {
        for key in keys.iter().filter(|key| key.varies_in(block)) {
            with_offsets!(
                key.codes.block(block).offsets,
                codes => for (change, (a, b)) in changes[1..].iter_mut().zip(codes.within(0..rows - 1).zip(codes.within(1..rows))) {
                    *change |= a != b;
                },
                zero => {}
            )
        }
        count_set(changes)
    }
}
