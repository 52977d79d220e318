//! All the members of a level, as functions that look past the filter see them.

use std::sync::Arc;

use ashlar_kernel::{Aggregate, Feed, Part, Predicate, Scan, Zone};

use super::model::FACTS;
use super::{Attribute, View};
use crate::Result;
use crate::expr::Calendar;

impl<'a> View<'a> {
    /// In a date hierarchy, every period from the facts' earliest date to their latest: a column for each level down to
    /// `level`.
    pub(super) fn periods(&self, level: Attribute, part: Option<usize>) -> Result<Option<Vec<Vec<i64>>>> {
        let mut ranges = Vec::new();
        for (view, own) in self.holders(level, part) {
            let Some((_, calendar)) = view.cube.calendar(own) else { return Ok(None) };
            ranges.push((calendar, view.date_range(own)?));
        }
        (!ranges.is_empty()).then(|| Calendar::periods(&ranges, level.depth() + 1)).transpose()
    }

    /// Elsewhere, the codes in order of the paths in the facts, or in the joined table that all the levels come from.
    /// A role has only those in its facts.
    pub(super) fn listed_members(&self, level: Attribute, part: Option<usize>) -> Result<Vec<u32>> {
        let mut codes = Vec::new();
        for (view, own) in self.holders(level, part) {
            let mut listed = view.members(own)?.to_vec();
            if let Some(shares) = &view.shares {
                listed.extend(shares.listed(own, view)?.1.iter());
            } else if let Some(source) = view.cube.only_join_of(own).filter(|_| !view.is_restricted()) {
                let joined = view.level_of(source, &*view.cube.path(own)?)?;
                if Arc::ptr_eq(&joined.members, &view.dictionary(own)?) {
                    listed.extend(view.live_codes(source, &joined)?);
                }
            }
            codes.extend(self.codes_from(view, level, &listed)?);
        }
        codes.sort_unstable();
        codes.dedup();
        Ok(codes)
    }

    /// The least and the greatest date of the live facts.
    pub fn date_range(&self, level: Attribute) -> Result<Zone> {
        let Some((date, _)) = self.cube.calendar(level) else { return Ok(Zone::EMPTY) };
        if let Some(shares) = &self.shares {
            return shares.date_range(level, self);
        }
        let (name, reads) = self.cache_key(FACTS, &*self.cube.path(level.at_depth(0))?);
        let range = self.table(FACTS).cache.get_or_build(&format!("dates of {name}"), &reads, self.budget, || {
            let dates = self.argument(date)?.expect("dates fit a lane").inputs;
            let feed = |input| vec![Feed { filter: Predicate::ALWAYS, inputs: vec![input] }];
            let parts =
                self.parts(FACTS).zip(dates).map(|(part, date)| Part { feeds: feed(date), ..part.to_scan(Vec::new()) });
            let scan = Scan {
                aggregates: vec![(Aggregate::Extremes { least: true, greatest: true }, 0)],
                ..Scan::of(parts.collect(), Vec::new())
            };
            Ok(scan.run(self.budget)?.extremes(0, self.budget)?[0])
        })?;
        Ok(*range)
    }
}
