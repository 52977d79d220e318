//! Finds the rules that can never fire, and those that overlap where the hit policy forbids it.
//!
//! A rule is a box, with a set of values on each side. SQL cells are never judged, so every flaw found is real.

use std::fmt;

use ashlar_dsl::HitPolicy;

use super::Decision;
use super::intervals::Intervals;
use super::set::Set;
use crate::store::values::{Atom, Atoms};

/// Covering a box is as hard as satisfiability, so the search gives up after so many comparisons: some seconds.
const MAX_STEPS: u64 = 300_000_000;
const MAX_FLAWS: usize = 1000;

/// Something in a decision table that its author can't have meant. Rules go by their numbers in the file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flaw {
    /// No value passes one of the rule's cells.
    Impossible {
        /// The rule.
        rule: usize,
        /// The cell's column.
        column: String,
    },
    /// Wherever the rule matches, another wins.
    Shadowed {
        /// The rule.
        rule: usize,
        /// The rules that win over it somewhere, or just one if that does everywhere.
        by: Vec<usize>,
    },
    /// Some row matches both rules, which the hit policy makes an error.
    Overlap(usize, usize),
    /// There were too many flaws or comparisons to go on.
    Unfinished {
        /// How many rules were not looked at.
        rules_left: usize,
    },
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Impossible { rule, column } => write!(f, "rule {rule} can never fire: no `{column}` passes its cell"),
            Self::Shadowed { rule, by } => {
                let (noun, verb) = if by.len() == 1 { ("rule", "wins") } else { ("rules", "win") };
                let by = crate::names::excerpt(&by.iter().map(usize::to_string).collect::<Vec<_>>().join(", "));
                write!(f, "rule {rule} can never fire: {noun} {by} {verb} wherever it matches")
            }
            Self::Overlap(a, b) => write!(f, "rules {a} and {b} overlap"),
            Self::Unfinished { rules_left } => write!(f, "the search for flaws stopped with {rules_left} rules to go"),
        }
    }
}

struct Review<'a> {
    decision: &'a Decision,
    /// For each column, each rule's set. That of a SQL cell is anything.
    sets: Vec<Vec<&'a Set>>,
    /// Whether all of a rule's cells are plain.
    is_plain: Vec<bool>,
    /// The column with the most distinct cells, its ranges, and the rules that accept null there.
    pivot: usize,
    ranges: Intervals,
    nulls: Vec<u32>,
    steps: u64,
}

impl Decision {
    pub(super) fn flaws(&self) -> Vec<Flaw> {
        let (rules, columns) = (0..self.rule_count(), &self.conditions);
        let anything: Vec<_> = columns.iter().map(|it| Set::anything(it.column_type)).collect();
        let sets_of = |(column, anything)| rules.clone().map(|it| self.set(column, it).unwrap_or(anything)).collect();
        let sets: Vec<Vec<&Set>> = columns.iter().zip(&anything).map(sets_of).collect();
        let pivot = (0..columns.len()).max_by_key(|&column| columns[column].tests.len()).unwrap_or(0);
        let owned = sets[pivot].iter().zip(0..).flat_map(|(set, rule)| set.ranges.iter().map(move |it| (it, rule)));
        let mut review = Review {
            decision: self,
            is_plain: rules.clone().map(|rule| columns.iter().all(|it| self.set(it, rule).is_some())).collect(),
            pivot,
            ranges: Intervals::new(owned),
            nulls: rules.clone().filter(|&rule| sets[pivot][rule as usize].null).collect(),
            sets,
            steps: 0,
        };
        let mut flaws = Vec::new();
        for rule in rules.clone() {
            flaws.extend(review.flaws_of(rule));
            if review.steps > MAX_STEPS || flaws.len() > MAX_FLAWS {
                flaws.truncate(MAX_FLAWS);
                flaws.push(Flaw::Unfinished { rules_left: (rules.end - rule) as usize });
                break;
            }
        }
        flaws
    }
}

impl Review<'_> {
    fn flaws_of(&mut self, rule: u32) -> Vec<Flaw> {
        let (decision, number) = (self.decision, self.decision.number(rule));
        if let Some(column) = self.sets.iter().position(|sets| sets[rule as usize].is_empty()) {
            let column = decision.inputs.field(decision.conditions[column].input).name().clone();
            return vec![Flaw::Impossible { rule: number, column }];
        }
        match decision.definition.hit {
            hit @ (HitPolicy::Unique | HitPolicy::Any) if self.is_plain[rule as usize] => {
                let clashes = |other| other < rule && (hit == HitPolicy::Unique || disagree(decision, rule, other));
                let others = self.meeting(rule, clashes).into_iter().map(|other| decision.number(other));
                others.map(|other| Flaw::Overlap(other.min(number), other.max(number))).collect()
            }
            HitPolicy::First => self.shadowed(rule, |other| other < rule),
            HitPolicy::Priority => {
                let Some(own) = ranks(decision, rule) else { return Vec::new() };
                self.shadowed(rule, |other| {
                    ranks(decision, other).is_some_and(|theirs| (&theirs, other) < (&own, rule))
                })
            }
            _ => Vec::new(),
        }
    }

    fn shadowed(&mut self, rule: u32, wins: impl Fn(u32) -> bool) -> Vec<Flaw> {
        let winners = self.meeting(rule, wins);
        if !self.covers(&winners, rule, 0) {
            return Vec::new();
        }
        let alone = winners.iter().copied().find(|&winner| self.covers(&[winner], rule, 0));
        let mut by: Vec<_> =
            alone.map_or(winners, |it| vec![it]).into_iter().map(|it| self.decision.number(it)).collect();
        by.sort_unstable();
        vec![Flaw::Shadowed { rule: self.decision.number(rule), by }]
    }

    /// The plain rules that share a row with `rule`, and are `wanted`.
    fn meeting(&mut self, rule: u32, wanted: impl Fn(u32) -> bool) -> Vec<u32> {
        let own = self.sets[self.pivot][rule as usize];
        let mut others = if own.null { self.nulls.clone() } else { Vec::new() };
        own.ranges.iter().for_each(|range| self.ranges.meeting(range, &mut |other| others.push(other)));
        self.steps += others.len() as u64;
        let meets = |other: u32| self.sets.iter().all(|sets| sets[rule as usize].meets(sets[other as usize]));
        others.retain(|&other| self.is_plain[other as usize] && meets(other) && wanted(other));
        others.sort_unstable();
        others.dedup();
        others
    }

    /// Whether `others` together hold all of a rule's box, from one column on.
    fn covers(&mut self, others: &[u32], rule: u32, column: usize) -> bool {
        if others.is_empty() || self.steps > MAX_STEPS || column == self.sets.len() {
            return !others.is_empty() && self.steps <= MAX_STEPS;
        }
        // A gap can only open where one of the rule's ranges starts, or where one of the others' ends.
        let own = self.sets[column][rule as usize];
        let ends =
            others.iter().flat_map(|&other| &self.sets[column][other as usize].ranges).map(|(_, end)| end.atom());
        let starts = own.ranges.iter().map(|(start, _)| start.atom());
        let mut values: Vec<_> = starts.chain(ends).chain([Atom::Null]).filter(|&value| own.contains(value)).collect();
        values.sort_unstable();
        values.dedup();
        values.into_iter().all(|value| {
            self.steps += others.len() as u64;
            let holding = others.iter().copied().filter(|&other| self.sets[column][other as usize].contains(value));
            self.covers(&holding.collect::<Vec<_>>(), rule, column + 1)
        })
    }
}

/// Whether two rules give different literals for some output.
fn disagree(decision: &Decision, a: u32, b: u32) -> bool {
    decision.actions.iter().any(|it| it.literal(a).zip(it.literal(b)).is_some_and(|(a, b)| *a != *b))
}

/// Where a rule stands in each ranking, if it has literals there.
fn ranks(decision: &Decision, rule: u32) -> Option<Vec<u32>> {
    let ranked = decision.actions.iter().filter(|actions| actions.is_ranked());
    ranked.map(|actions| Some(actions.rank(Atoms::of(&actions.literal(rule)?).ok()?.get(0)))).collect()
}
