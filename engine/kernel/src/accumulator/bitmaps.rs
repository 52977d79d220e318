//! Exact distinct counts, with a bitmap for each group.

use super::{Accumulator, Groups, spans};
use crate::flags::rows_of;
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
