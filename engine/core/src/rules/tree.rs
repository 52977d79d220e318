//! The decision tree: a layer for each column of conditions, in which rules with the same cells so far share a node.
//!
//! It serves every table. A batch goes down a layer at a time, and a failed test prunes all beneath it. A node finds
//! equalities by hash and ranges by search, so a rule's place doesn't matter, and a SQL cell is evaluated once for all
//! the rows that reach it. A node is built when a row first does, so without validation no other cell is compiled.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

use arrow::array::AsArray;
use hashbrown::HashMap;

use super::condition::{Conditions, Test};
use super::formula::Formula;
use super::hits::Hits;
use super::intervals::Intervals;
use super::set::Key;
use super::{Decision, Rows};
use crate::Result;
use crate::store::values::Atom;

pub(super) struct Tree {
    /// The rules, sorted by their cells, so that those of a node are neighbours.
    rules: Vec<u32>,
    root: Node,
}

struct Node {
    rules: Range<usize>,
    fork: OnceLock<Box<Result<Fork>>>,
}

/// The children of a node, one for each cell that its rules have next, and the ways to find them.
struct Fork {
    children: Vec<Node>,
    equal: HashMap<Key, Vec<u32>>,
    ranges: Intervals,
    null: Vec<u32>,
    sql: Vec<u32>,
}

/// Rows, each with a node that it has reached.
type Frontier<'a> = Vec<(u32, &'a Node)>;

impl Tree {
    pub fn new(layers: &[Conditions], rules: u32) -> Self {
        let cells = |rule: u32| layers.iter().map(move |layer| layer.codes[rule as usize]);
        let mut rules: Vec<u32> = (0..rules).collect();
        rules.sort_by(|&a, &b| cells(a).cmp(cells(b)));
        Self { root: Node { rules: 0..rules.len(), fork: OnceLock::new() }, rules }
    }

    pub fn hits(&self, decision: &Decision, rows: &Rows) -> Result<Hits> {
        let mut hits = Hits::default();
        let mut frontier: Frontier = (0..rows.len() as u32).map(|row| (row, &self.root)).collect();
        for layer in &decision.conditions {
            frontier = self.descend(decision, layer, rows, frontier, &mut hits.tests)?;
        }
        let rules_of = |(row, leaf): (u32, &Node)| self.rules[leaf.rules.clone()].iter().map(move |&rule| (row, rule));
        let mut matches: Vec<_> = frontier.into_iter().flat_map(rules_of).collect();
        matches.sort_unstable();
        (hits.rows, hits.rules) = matches.into_iter().unzip();
        Ok(hits)
    }

    /// Takes the rows through one layer.
    fn descend<'a>(
        &self,
        decision: &Decision,
        layer: &Conditions,
        rows: &Rows,
        frontier: Frontier<'a>,
        tests: &mut u64,
    ) -> Result<Frontier<'a>> {
        let values = rows.0[layer.input].atoms()?;
        let (mut next, mut waiting) = (Frontier::new(), BTreeMap::<u32, Frontier>::new());
        for (row, node) in frontier {
            let fork = node.fork.get_or_init(|| self.fork(decision, layer, node).into());
            let fork = (**fork).as_ref().map_err(Clone::clone)?;
            *tests += fork.find(values[row as usize], &mut |child| next.push((row, &fork.children[child as usize])));
            for child in fork.sql.iter().map(|&child| &fork.children[child as usize]) {
                waiting.entry(layer.codes[self.first_rule(child) as usize]).or_default().push((row, child));
            }
        }
        for reached in waiting.into_values() {
            let rule = self.first_rule(reached[0].1);
            let Test::Sql(formula) = decision.test(layer, rule)? else { unreachable!("only SQL cells wait") };
            *tests += reached.len() as u64;
            next.extend(passing(formula, rows, reached).map_err(|error| decision.blame(rule, layer.column, error))?);
        }
        Ok(next)
    }

    fn fork(&self, decision: &Decision, layer: &Conditions, node: &Node) -> Result<Fork> {
        let (mut children, mut equal, mut ranges) = (Vec::new(), HashMap::<Key, Vec<u32>>::new(), Vec::new());
        let (mut null, mut sql, mut start) = (Vec::new(), Vec::new(), node.rules.start);
        let alike =
            self.rules[node.rules.clone()].chunk_by(|&a, &b| layer.codes[a as usize] == layer.codes[b as usize]);
        for (rules, child) in alike.zip(0..) {
            children.push(Node { rules: start..start + rules.len(), fork: OnceLock::new() });
            start += rules.len();
            let Test::Plain(set) = decision.test(layer, rules[0])? else {
                sql.push(child);
                continue;
            };
            null.extend(set.null.then_some(child));
            for range in &set.ranges {
                match range.0.next() == range.1 {
                    true => equal.entry(range.0.clone()).or_default().push(child),
                    false => ranges.push((range, child)),
                }
            }
        }
        Ok(Fork { children, equal, ranges: Intervals::new(ranges), null, sql })
    }

    fn first_rule(&self, node: &Node) -> u32 {
        self.rules[node.rules.start]
    }
}

impl Fork {
    /// Yields the children whose plain cells accept `value`, and returns how many look-ups that took.
    fn find(&self, value: Atom, found: &mut impl FnMut(u32)) -> u64 {
        if value == Atom::Null {
            self.null.iter().copied().for_each(found);
            return 1;
        }
        self.equal.get(&value).into_iter().flatten().copied().for_each(&mut *found);
        self.ranges.holding(value, found);
        u64::from(!self.equal.is_empty()) + u64::from(!self.ranges.is_empty())
    }
}

/// Those of `reached` whose rows pass a SQL cell.
fn passing<'a>(formula: &Formula, rows: &Rows, reached: Frontier<'a>) -> Result<Frontier<'a>> {
    let passes = formula.evaluate(rows, &reached.iter().map(|&(row, _)| row).collect::<Vec<_>>())?;
    Ok(reached.into_iter().zip(passes.as_boolean()).filter(|(_, it)| *it == Some(true)).map(|(it, _)| it).collect())
}
