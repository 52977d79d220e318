//! Finds matches with bitmaps, in a table whose cells are all plain.
//!
//! The ends of a column's ranges cut its values into **classes**, whose values pass the same cells. Each class has a
//! bit for each rule that it passes, so a row takes one look-up for each column and then an `AND`, however its rules
//! overlap. A tree would follow every branch that an "anything" cell or a wide range keeps open. The price is memory by
//! the square of the rules, so large tables are left to the tree.

use std::hint::select_unpredictable;

use arrow::array::{Array, AsArray};
use ashlar_kernel::vectorised;
use hashbrown::HashMap;

use super::condition::Conditions;
use super::hits::Hits;
use super::set::{Key, Set};
use super::{Coded, Decision, Rows};
use crate::Result;
use crate::cube::select;
use crate::store::values::{Atom, Atoms, fits_lane, to_lane};

const WORDS: usize = 8;
const LINE_RULES: usize = 64 * WORDS;
/// As many as a summary has bits for.
const MAX_LINES: usize = 32;
/// Room for 10,000 rules on five columns in which no two ranges share an end.
const MAX_BYTES: usize = 128 << 20;

/// The bits of 512 rules, in one cache line.
#[derive(Clone, Copy, PartialEq)]
#[repr(align(64))]
struct Line([u64; WORDS]);

pub(super) struct Sieve {
    layers: Vec<Layer>,
    rules: u32,
}

struct Layer {
    input: usize,
    /// The least value of each class. Null has one of its own, the last.
    starts: Vec<Key>,
    /// The same without null's, if they are 64 bits wide.
    lane_starts: Vec<i64>,
    /// The classes that are a single text.
    texts: HashMap<Box<str>, u32>,
    /// A class that stands for every other text, if they all pass the same cells.
    other_text: Option<u32>,
    /// Each class's lines, of which it has `width`.
    lines: Vec<Line>,
    width: usize,
    /// For each class, a bit for each of its lines that isn't empty.
    summaries: Vec<u32>,
}

impl Sieve {
    /// The sieve of a table, unless it has a SQL cell or would be too large.
    pub fn new(decision: &Decision) -> Option<Self> {
        let rules = decision.rule_count();
        let width = Some((rules as usize).div_ceil(LINE_RULES)).filter(|&lines| lines <= MAX_LINES)?;
        let sets = |conditions| (0..rules).map(|rule| decision.set(conditions, rule)).collect::<Option<Vec<_>>>();
        let sets = decision.conditions.iter().map(sets).collect::<Option<Vec<_>>>()?;
        let starts: Vec<_> = decision.conditions.iter().zip(&sets).map(|(it, sets)| class_starts(it, sets)).collect();
        if starts.iter().map(Vec::len).sum::<usize>() * width * size_of::<Line>() > MAX_BYTES {
            return None;
        }
        let layers = decision.conditions.iter().zip(sets).zip(starts);
        Some(Self { layers: layers.map(|((it, sets), starts)| Layer::new(it, &sets, starts, width)).collect(), rules })
    }

    /// Each row's first match, or the number of rules if it has none; and whether any row has more than one.
    pub fn firsts(&self, rows: &Rows) -> Result<(Vec<u32>, bool)> {
        let classes = self.classes(rows)?;
        let (mut firsts, mut several) = (vec![self.rules; rows.len()], false);
        vectorised(
            #[inline(always)]
            || {
                for (first, classes) in firsts.iter_mut().zip(classes.chunks_exact(self.layers.len())) {
                    // Which lines hold a match is a toss-up, so nothing here branches on it.
                    self.sift(
                        classes,
                        #[inline(always)]
                        |base, Line(words)| {
                            let filled = (0..WORDS).fold(0_u32, |filled, at| filled | u32::from(words[at] != 0) << at);
                            let at = filled.trailing_zeros() % WORDS as u32;
                            let word = words[at as usize];
                            several |= (filled != 0) & (*first != self.rules);
                            several |= (filled & filled.wrapping_sub(1) != 0) | (word & word.wrapping_sub(1) != 0);
                            *first = (*first).min(select_unpredictable(
                                filled != 0,
                                base + 64 * at + word.trailing_zeros(),
                                u32::MAX,
                            ));
                        },
                    );
                }
            },
        );
        Ok((firsts, several))
    }

    pub fn hits(&self, rows: &Rows) -> Result<Hits> {
        let mut hits = Hits { tests: self.tests(rows), ..Hits::default() };
        for (classes, row) in self.classes(rows)?.chunks_exact(self.layers.len()).zip(0..) {
            self.each_match(classes, |rule| hits.push(row, rule));
        }
        Ok(hits)
    }

    /// The matches of one row.
    pub fn matches(&self, inputs: &[Atom]) -> Vec<u32> {
        let classes: Vec<_> = self.layers.iter().map(|layer| layer.class(inputs[layer.input])).collect();
        let mut rules = Vec::new();
        self.each_match(&classes, |rule| rules.push(rule));
        rules
    }

    /// How many look-ups the rows take.
    pub fn tests(&self, rows: &Rows) -> u64 {
        (rows.len() * self.layers.len()) as u64
    }

    /// Each row's class in each layer, row by row.
    fn classes(&self, rows: &Rows) -> Result<Vec<u32>> {
        let mut classes = vec![0; rows.len() * self.layers.len()];
        for (at, layer) in self.layers.iter().enumerate() {
            let own = layer.classes(&rows.0[layer.input])?;
            classes.chunks_exact_mut(self.layers.len()).zip(own).for_each(|(row, class)| row[at] = class);
        }
        Ok(classes)
    }

    fn each_match(&self, classes: &[u32], mut found: impl FnMut(u32)) {
        self.sift(classes, |base, Line(words)| {
            for (mut word, base) in words.into_iter().zip((base..).step_by(64)) {
                while word != 0 {
                    found(base + word.trailing_zeros());
                    word &= word - 1;
                }
            }
        });
    }

    /// Yields each line that may hold a match of one row, after the number of its first rule.
    #[inline(always)]
    fn sift(&self, classes: &[u32], mut found: impl FnMut(u32, Line)) {
        let layers = || self.layers.iter().zip(classes.iter().map(|&class| class as usize));
        // Up to two lines, reading both costs less than a loop whose length varies.
        let mut summary = match self.layers[0].width {
            width @ ..=2 => (1 << width) - 1,
            _ => layers().fold(u32::MAX, |summary, (layer, class)| summary & layer.summaries[class]),
        };
        while summary != 0 {
            let (line, mut passed) = (summary.trailing_zeros() as usize, [u64::MAX; WORDS]);
            for (layer, class) in layers() {
                let Line(own) = &layer.lines[class * layer.width + line];
                passed = std::array::from_fn(|at| passed[at] & own[at]);
            }
            found((line * LINE_RULES) as u32, Line(passed));
            summary &= summary - 1;
        }
    }
}

fn class_starts(conditions: &Conditions, sets: &[&Set]) -> Vec<Key> {
    let outermost = [Key::least(conditions.column_type), Key::End];
    let ends = sets.iter().flat_map(|set| &set.ranges).flat_map(|(start, end)| [start, end]);
    let mut starts: Vec<_> = ends.chain(&outermost).collect();
    starts.sort_unstable();
    starts.dedup();
    starts.into_iter().cloned().collect()
}

impl Layer {
    fn new(conditions: &Conditions, sets: &[&Set], starts: Vec<Key>, width: usize) -> Self {
        // A rule's bit is flipped where each of its ranges starts and ends, and a running `XOR` fills in between.
        let (mut lines, null) = (vec![Line([0; WORDS]); starts.len() * width], starts.len() - 1);
        for (rule, set) in sets.iter().enumerate() {
            let ends = set.ranges.iter().flat_map(|(start, end)| [start, end]);
            for class in ends.map(|key| starts.partition_point(|it| it < key)).chain(set.null.then_some(null)) {
                lines[class * width + rule / LINE_RULES].0[rule / 64 % WORDS] ^= 1 << (rule % 64);
            }
        }
        for at in width..lines.len() {
            lines[at] = Line(std::array::from_fn(|word| lines[at].0[word] ^ lines[at - width].0[word]));
        }
        let of_class = |class: usize| &lines[class * width..][..width];
        let summary = |class| of_class(class).iter().rfold(0, |it, line| it << 1 | u32::from(line.0 != [0; WORDS]));

        let (mut texts, mut others, mut lane_starts) = (HashMap::new(), Vec::new(), Vec::new());
        for (class, pair) in starts.windows(2).enumerate() {
            match &pair[0] {
                Key::Text(text) if pair[0].next() == pair[1] => drop(texts.insert(text.clone(), class as u32)),
                Key::Number(number) => lane_starts.extend(i64::try_from(*number)),
                _ => others.push(class),
            }
        }
        let are_alike = others.windows(2).all(|pair| of_class(pair[0]) == of_class(pair[1]));
        let other_text = others.first().filter(|_| are_alike).map(|&class| class as u32);
        let summaries = (0..starts.len()).map(summary).collect();
        Self { input: conditions.input, starts, lane_starts, texts, other_text, lines, width, summaries }
    }

    fn classes(&self, input: &Coded) -> Result<Vec<u32>> {
        match &input.codes {
            Some(codes) => Ok(select(&self.classes_of(&input.values)?, codes)),
            None => self.classes_of(&input.values),
        }
    }

    fn classes_of(&self, values: &dyn Array) -> Result<Vec<u32>> {
        let null = self.starts.len() as u32 - 1;
        if let Some(texts) = values.as_string_opt::<i32>() {
            return Ok(texts.iter().map(|text| text.map_or(null, |text| self.class(Atom::Text(text)))).collect());
        }
        let Some(lane) = fits_lane(values.data_type()).then(|| to_lane(values)).flatten() else {
            let atoms = Atoms::of(values)?;
            return Ok((0..values.len()).map(|row| self.class(atoms.get(row))).collect());
        };
        let mut classes = search(&self.lane_starts, &lane.values);
        classes.iter_mut().zip(lane.valid).filter(|(_, valid)| !valid).for_each(|(class, _)| *class = null);
        Ok(classes)
    }

    #[inline]
    fn class(&self, value: Atom) -> u32 {
        let known = if let Atom::Text(text) = value { self.texts.get(text).copied().or(self.other_text) } else { None };
        known.unwrap_or_else(|| self.starts.partition_point(|start| start.atom() <= value).saturating_sub(1) as u32)
    }
}

/// For each value, the last of `starts` that isn't above it. Searches go in step, so none waits for its own loads.
fn search(starts: &[i64], values: &[i64]) -> Vec<u32> {
    const ABREAST: usize = 8;
    let mut classes = Vec::with_capacity(values.len() + ABREAST);
    for some in values.chunks(ABREAST) {
        let (mut wanted, mut found, mut len) = ([0; ABREAST], [0; ABREAST], starts.len());
        wanted[..some.len()].copy_from_slice(some);
        while len > 1 {
            let half = len / 2;
            for (at, wanted) in found.iter_mut().zip(wanted) {
                *at = select_unpredictable(starts[*at + half] <= wanted, *at + half, *at);
            }
            len -= half;
        }
        classes.extend(found.map(|at| at as u32));
    }
    classes.truncate(values.len());
    classes
}
