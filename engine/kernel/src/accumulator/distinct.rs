//! Exact distinct counts: a bitmap for each group where those fit, and otherwise one set of group and value.

use hashbrown::HashSet;

use super::{Accumulator, Groups, spans};
use crate::removed::rows_of;
use crate::simd::vectorised;
use crate::{Stop, Zone};

pub(crate) struct Bitmaps {
    zone: Zone,
    /// Words in each group's bitmap.
    width: usize,
    words: Vec<u64>,
}

impl Bitmaps {
    pub(crate) fn new(zone: Zone) -> Self {
        Self { zone, width: (zone.span() / 64 + 1) as usize, words: Vec::new() }
    }

    /// Each group with each of its values.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (u32, i64)> {
        let groups = self.words.chunks(self.width).zip(0..);
        groups.flat_map(move |(words, group)| rows_of(words).map(move |offset| (group, self.zone.min + offset as i64)))
    }

    pub(crate) fn counts(&self) -> Vec<i64> {
        let mut counts = vec![0; self.words.len() / self.width];
        vectorised! {
            for (count, words) in counts.iter_mut().zip(self.words.chunks(self.width)) {
                *count = words.iter().map(|word| i64::from(word.count_ones())).sum();
            }
        }
        counts
    }
}

impl Accumulator for Bitmaps {
    fn empty(&self) -> Box<dyn Accumulator> {
        Box::new(Self::new(self.zone))
    }

    fn grow(&mut self, groups: usize) {
        self.words.resize(groups * self.width, 0);
    }

    fn update(&mut self, groups: Groups, lanes: &[Vec<i64>]) -> Result<(), Stop> {
        let (words, width, min, values) = (&mut self.words[..], self.width, self.zone.min, &lanes[0][..]);
        let mark =
            |words: &mut [u64], value: i64| words[(value - min) as usize / 64] |= 1 << ((value - min) as u64 % 64);
        vectorised! {
            match groups {
                Groups::Runs(runs) => spans(runs).for_each(|(group, rows)| {
                    let words = &mut words[group * width..];
                    values[rows].iter().for_each(|&value| mark(words, value));
                }),
                each => each.for_each(|group, row| mark(&mut words[group * width..], values[row])),
            }
        }
        Ok(())
    }

    fn merge(&mut self, other: &dyn Accumulator, to: &[u32]) -> Result<(), Stop> {
        for (words, &group) in other.cast::<Self>().words.chunks(self.width).zip(to) {
            self.words[group as usize * self.width..].iter_mut().zip(words).for_each(|(own, word)| *own |= word);
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.words.capacity() * 8
    }
}

#[derive(Default)]
pub(crate) struct Pairs {
    pub seen: HashSet<(u32, i64)>,
    pub counts: Vec<i64>,
}

impl Pairs {
    #[inline]
    fn add(&mut self, group: u32, value: i64) {
        self.counts[group as usize] += i64::from(self.seen.insert((group, value)));
    }
}

impl Accumulator for Pairs {
    fn empty(&self) -> Box<dyn Accumulator> {
        Box::new(Self::default())
    }

    fn grow(&mut self, groups: usize) {
        self.counts.resize(groups, 0);
    }

    fn update(&mut self, groups: Groups, lanes: &[Vec<i64>]) -> Result<(), Stop> {
        groups.for_each(|group, row| self.add(group as u32, lanes[0][row]));
        Ok(())
    }

    fn merge(&mut self, other: &dyn Accumulator, to: &[u32]) -> Result<(), Stop> {
        other.cast::<Self>().seen.iter().for_each(|&(group, value)| self.add(to[group as usize], value));
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.seen.allocation_size() + self.counts.capacity() * 8
    }
}
