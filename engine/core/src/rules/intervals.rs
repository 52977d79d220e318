//! Finds the ranges that meet a value or another range, in time that grows with the logarithm and the answer.
//!
//! The ranges are sorted by their starts, and read as a balanced tree whose root is the middle one. Each knows the
//! furthest end beneath it, so a search skips all that end too early.

use super::set::Key;
use crate::store::values::Atom;

pub(super) struct Intervals(Vec<Interval>);

struct Interval {
    start: Key,
    end: Key,
    owner: u32,
    furthest_end: Key,
}

impl Intervals {
    /// Indexes ranges, each with the number of its owner.
    pub fn new<'a>(ranges: impl IntoIterator<Item = (&'a (Key, Key), u32)>) -> Self {
        let interval = |((start, end), owner): (&(Key, Key), u32)| Interval {
            start: start.clone(),
            end: end.clone(),
            owner,
            furthest_end: end.clone(),
        };
        let mut intervals: Vec<_> = ranges.into_iter().map(interval).collect();
        intervals.sort_unstable_by(|a, b| a.start.cmp(&b.start));
        note_furthest_end(&mut intervals);
        Self(intervals)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Yields the owner of each range that holds `value`.
    pub fn holding(&self, value: Atom, found: &mut impl FnMut(u32)) {
        search(&self.0, value, &|start| start.atom() <= value, found);
    }

    /// Yields the owner of each range that shares a value with this one.
    pub fn meeting(&self, (from, to): &(Key, Key), found: &mut impl FnMut(u32)) {
        search(&self.0, from.atom(), &|start| start < to, found);
    }
}

fn note_furthest_end(intervals: &mut [Interval]) -> Option<&Key> {
    let (before, rest) = intervals.split_at_mut(intervals.len() / 2);
    let (root, after) = rest.split_first_mut()?;
    if let Some(end) = note_furthest_end(before).max(note_furthest_end(after)).filter(|&end| *end > root.end) {
        root.furthest_end = end.clone();
    }
    Some(&root.furthest_end)
}

/// Yields the ranges that end after `from`, and whose starts are early enough.
fn search(intervals: &[Interval], from: Atom, is_early: &impl Fn(&Key) -> bool, found: &mut impl FnMut(u32)) {
    let middle = intervals.len() / 2;
    let Some(root) = intervals.get(middle).filter(|root| root.furthest_end.atom() > from) else { return };
    search(&intervals[..middle], from, is_early, found);
    if is_early(&root.start) {
        if root.end.atom() > from {
            found(root.owner);
        }
        search(&intervals[middle + 1..], from, is_early, found);
    }
}
