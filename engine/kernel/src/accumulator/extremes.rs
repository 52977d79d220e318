//! Minima and maxima, kept together as each group's zone. A group without rows has the empty one.

use super::{Accumulator, Groups, interleave, merged, spans};
use crate::{Stop, Zone};

#[derive(Default)]
pub(crate) struct Extremes {
    pub zones: Vec<Zone>,
    reached: Option<Vec<u32>>,
}

#[inline(always)]
fn widen(zones: &mut [Zone], groups: Groups, values: &[i64], mut on_first_row: impl FnMut(u32)) {
    let mut widen = |group: u32, by: Zone| {
        let before = zones[group as usize];
        zones[group as usize] = before.union(by);
        if before.is_empty() {
            std::hint::cold_path();
            on_first_row(group);
        }
    };
    match groups {
        Groups::Runs(runs) => spans(runs).for_each(|(group, rows)| widen(group as u32, Zone::of(&values[rows]))),
        Groups::Each(groups) => {
            interleave(groups, values, |group, value| widen(group, Zone { min: value, max: value }))
        }
    }
}

impl Accumulator for Extremes {
    fn empty(&self) -> Box<dyn Accumulator> {
        Box::new(Self::default())
    }

    fn grow(&mut self, groups: usize) {
        self.zones.resize(groups, Zone::EMPTY);
    }

    fn update(&mut self, groups: Groups, lanes: &[Vec<i64>]) -> Result<(), Stop> {
        match &mut self.reached {
            Some(reached) => widen(&mut self.zones, groups, &lanes[0], |group| reached.push(group)),
            None => widen(&mut self.zones, groups, &lanes[0], |_| {}),
        }
        Ok(())
    }

    fn reached(&mut self) -> Option<&[u32]> {
        Some(self.reached.get_or_insert_default())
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
