//! A plan as text: the limits in force, each retrieval that counts against them, and how a run ended.

use std::fmt;

use super::number::Elapsed;
use super::text::{Escaped, one_line};
use super::{Bytes, Count};
use crate::{Explanation, LocationLimit, Outcome, PlannedRetrieval, Run, SetBy};

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "cube {}", Escaped(&self.cube))?;
        writeln!(f, "  intermediate limit  {}", in_force(self.intermediate_limit))?;
        writeln!(f, "  transient limit     {}", in_force(self.transient_limit))?;
        for (index, retrieval) in self.retrievals.iter().enumerate() {
            write!(f, "\n{}. ", index + 1)?;
            self.write_retrieval(f, retrieval)?;
        }
        let at_most = self.retrievals.iter().fold(0_u64, |sum, retrieval| sum.saturating_add(retrieval.at_most));
        let bound = self.bound(at_most, LocationLimit::Transient);
        write!(f, "\n{}, at most {bound}", Count(self.retrievals.len() as u64).of("retrieval"))?;
        for node in self.run.iter().flat_map(|run| &run.nodes) {
            let (locations, bytes) = (Count(node.locations).of("location"), Bytes(node.bytes));
            write!(f, "\nnode {} sent {locations}, {bytes}, after {}", Escaped(&node.url), Elapsed(node.elapsed))?;
        }
        match &self.run {
            Some(Run { elapsed, rows: Ok(rows), .. }) => {
                let (found, rows) = (Count(self.locations_found()).of("location"), Count(*rows as u64).of("row"));
                write!(f, "\nfound {found} and returned {rows} in {}", Elapsed(*elapsed))
            }
            Some(Run { elapsed, rows: Err(_), .. }) => write!(f, "\nstopped after {}", Elapsed(*elapsed)),
            None => Ok(()),
        }
    }
}

impl Explanation {
    fn write_retrieval(&self, f: &mut fmt::Formatter<'_>, retrieval: &PlannedRetrieval) -> fmt::Result {
        let mark = if retrieval.outcome == Outcome::Stopped { "  <-- stopped here" } else { "" };
        writeln!(f, "{}{mark}", Escaped(&retrieval.heading()))?;

        let mut detail = |label: &str, text: &str| match text {
            "" => Ok(()),
            _ => writeln!(f, "   {label:<9}  {}", one_line(text)),
        };
        for (index, condition) in retrieval.conditions.iter().enumerate() {
            detail(if index == 0 { "where" } else { "and" }, condition)?;
        }
        let reads: Vec<_> = retrieval.reads.iter().map(|index| format!("retrieval {}", index + 1)).collect();
        detail("reads", &reads.join(", "))?;
        detail("served by", if retrieval.rollup { "a rollup" } else { "" })?;
        detail("computes", &retrieval.computes.join(", "))?;
        detail("needed by", &retrieval.measures.join(", "))?;
        detail("at most", &self.bound(retrieval.at_most, LocationLimit::Intermediate))?;
        match retrieval.outcome {
            Outcome::Done { locations, elapsed } => {
                detail("found", &format!("{} in {}", Count(locations).of("location"), Elapsed(elapsed)))
            }
            Outcome::NotRun if self.run.is_some() => detail("found", "(not run)"),
            Outcome::NotRun | Outcome::Stopped => Ok(()),
        }
    }

    /// An upper bound, with a warning if it is past `limit` and no run has shown what happens.
    pub(super) fn bound(&self, at_most: u64, limit: LocationLimit) -> String {
        let in_force = match limit {
            LocationLimit::Intermediate => self.intermediate_limit,
            LocationLimit::Transient => self.transient_limit,
        };
        let locations = Count(at_most).of("location");
        match in_force {
            Some((max, _)) if at_most > max && self.run.is_none() => {
                format!("{locations}, which may break the {limit} limit")
            }
            _ => locations,
        }
    }

    fn locations_found(&self) -> u64 {
        let found =
            |step: &PlannedRetrieval| if let Outcome::Done { locations, .. } = step.outcome { locations } else { 0 };
        self.retrievals.iter().map(found).sum()
    }
}

impl PlannedRetrieval {
    /// Its kind and its grouping.
    pub(super) fn heading(&self) -> String {
        let levels: Vec<_> = self.levels.iter().map(ToString::to_string).collect();
        match &levels[..] {
            [] => format!("{}, the grand total", self.kind),
            _ => format!("{} by {}", self.kind, levels.join(", ")),
        }
    }
}

fn in_force(limit: Option<(u64, SetBy)>) -> String {
    limit.map_or("none".into(), |(max, set_by)| format!("{}, set by the {set_by}", Count(max)))
}
