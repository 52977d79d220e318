//! Minima and maxima, kept together as each group's zone. A group without rows has the empty one.

use super::{Accumulator, Groups, interleaved, merged, spans};
use crate::{Stop, Zone};

#[derive(Default)]
pub(crate) struct Extremes {
    pub zones: Vec<Zone>,
}

impl Accumulator for Extremes {
    fn empty(&self) -> Box<dyn Accumulator> {
        Box::new(Self::default())
    }

    fn grow(&mut self, groups: usize) {
        self.zones.resize(groups, Zone::EMPTY);
    }

    fn update(&mut self, groups: Groups, lanes: &[Vec<i64>]) -> Result<(), Stop> {
        let (zones, values) = (&mut self.zones[..], &lanes[0][..]);
        let mut widen = |group: usize, by: Zone| zones[group] = zones[group].union(by);
        match groups {
            Groups::Runs(runs) => spans(runs).for_each(|(group, rows)| widen(group, Zone::of(&values[rows]))),
            Groups::Each(groups) => interleaved(groups, |row, group| widen(group as usize, Zone::point(values[row]))),
        }
        Ok(())
    }

    fn merge(&mut self, other: &dyn Accumulator, to: &[u32]) -> Result<(), Stop> {
        merged(&other.cast::<Self>().zones, to)
            .for_each(|(&zone, group)| self.zones[group] = self.zones[group].union(zone));
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.zones.capacity() * size_of::<Zone>()
    }
}
