//! A combined cube: each part is asked about the hierarchies that it has, and repeated along those that it lacks.

use std::collections::BTreeSet;

use ashlar_cube::Value;

use super::{Fold, Function, Path, Row, Sorted, Table};

/// A cube whose levels are columns of its facts. The last column is what its measure sums.
pub struct Part {
    pub facts: Table,
    pub measure: &'static str,
}

/// The levels of one hierarchy, from its top.
pub type Levels = &'static [&'static str];

/// A query of the cube that combines some parts.
#[derive(Debug)]
pub struct Survey {
    pub by: Vec<Levels>,
    /// The places of the parts whose measures are asked for.
    pub used: Vec<usize>,
    /// Each passes if any of its levels has the value beside it.
    pub conditions: Vec<Vec<(&'static str, Value)>>,
}

impl Survey {
    /// The rows, and the locations of all retrievals together.
    pub fn answer(&self, parts: &[Part]) -> (Vec<Row>, u64) {
        let (mut union, mut locations) = (BTreeSet::new(), 0);
        for part in self.used.iter().map(|&place| &parts[place]) {
            let mut points = self.points(part);
            locations += points.len();
            for (place, levels) in self.by.iter().enumerate().filter(|(_, levels)| !part.has(levels[0])) {
                let owners = parts.iter().filter(|other| other.has(levels[0]));
                let members: BTreeSet<_> =
                    owners.flat_map(|other| self.points(other)).map(|it| it[place].clone()).collect();
                let at = |point: &Vec<Path>, member: &Path| {
                    [&point[..place], std::slice::from_ref(member), &point[place + 1..]].concat()
                };
                points = points.iter().flat_map(|point| members.iter().map(move |member| at(point, member))).collect();
            }
            locations += if self.by.iter().all(|levels| part.has(levels[0])) { 0 } else { points.len() };
            union.extend(points);
        }
        locations += if self.used.len() > 1 { union.len() } else { 0 };

        let row = |point: &Vec<Path>| {
            let sums = self.used.iter().map(|&place| self.sum(&parts[place], point));
            point.iter().flatten().map(|step| step.0.clone()).chain(sums).collect()
        };
        (union.iter().map(row).collect(), locations as u64)
    }

    /// The points that a part's facts reach, with an empty path in each hierarchy that it lacks.
    fn points(&self, part: &Part) -> BTreeSet<Vec<Path>> {
        let grand_total = self.by.iter().all(|levels| !part.has(levels[0])).then(|| vec![Vec::new(); self.by.len()]);
        self.passing(part).map(|fact| self.point(part, fact)).chain(grand_total).collect()
    }

    fn point(&self, part: &Part, fact: &Row) -> Vec<Path> {
        let path =
            |levels: &Levels| levels.iter().filter_map(|level| part.value(fact, level).cloned()).map(Sorted).collect();
        self.by.iter().map(path).collect()
    }

    fn sum(&self, part: &Part, point: &[Path]) -> Value {
        let beneath = |fact: &&Row| self.point(part, fact).iter().zip(point).all(|(own, path)| path.starts_with(own));
        Fold::Plain(Function::Sum).apply(self.passing(part).filter(beneath).map(|fact| fact[fact.len() - 1].clone()))
    }

    fn passing<'a>(&self, part: &'a Part) -> impl Iterator<Item = &'a Row> {
        part.facts.rows.iter().filter(move |fact| {
            let mut own = self.conditions.iter().filter(|tests| tests.iter().all(|(level, _)| part.has(level)));
            own.all(|tests| tests.iter().any(|(level, value)| part.value(fact, level) == Some(value)))
        })
    }
}

impl Part {
    pub fn has(&self, level: &str) -> bool {
        self.facts.columns.iter().any(|column| column.0 == level)
    }

    fn value<'a>(&self, fact: &'a Row, level: &str) -> Option<&'a Value> {
        Some(&fact[self.facts.columns.iter().position(|column| column.0 == level)?])
    }
}
