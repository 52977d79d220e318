//! Minima and maxima, kept together as each group's zone. A group without rows has the empty one.

use super::{Accumulator, Groups, merged, spans};
use crate::{Stop, Zone};

#[derive(Default)]
pub(crate) struct Extremes(pub Vec<Zone>);

impl Accumulator for Extremes {
    fn empty(&self) -> Box<dyn Accumulator> {
        Box::new(Self::default())
    }

    fn grow(&mut self, groups: usize) {
        self.0.resize(groups, Zone::EMPTY);
    }

    fn update(&mut self, groups: Groups, lanes: &[Vec<i64>]) -> Result<(), Stop> {
        let (zones, values) = (&mut self.0[..], &lanes[0][..]);
        match groups {
            Groups::Runs(runs) => {
                spans(runs).for_each(|(group, rows)| zones[group] = zones[group].union(Zone::of(&values[rows])))
            }
            Groups::Each(groups) => {
                for (&group, &value) in groups.iter().zip(values) {
                    let zone = &mut zones[group as usize];
                    *zone = zone.union(Zone { min: value, max: value });
                }
            }
        }
        Ok(())
    }

    fn merge(&mut self, other: &dyn Accumulator, to: &[u32]) -> Result<(), Stop> {
        merged(&other.cast::<Self>().0, to).for_each(|(&zone, group)| self.0[group] = self.0[group].union(zone));
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<Zone>()
    }
}
