//! A cube at one snapshot, for one piece of work.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use ashlar_kernel::{Budget, Digit, Scan};
use hashbrown::HashMap;
use parking_lot::Mutex;

use super::gather::Shares;
use super::level::Level;
use super::model::{FACTS, Path};
use super::restrict::Restriction;
use super::{Attribute, CubeModel, Members};
use crate::store::values::pick;
use crate::store::{Part, Snapshot, Stamp, TableState, is_about_rows};
use crate::{LevelSize, Result};

pub(crate) struct View<'a> {
    pub cube: &'a CubeModel,
    pub snapshot: &'a Snapshot,
    pub budget: &'a Budget,
    /// A combined cube has neither of these, and a query node's cube has shares in place of facts.
    facts: Option<Arc<TableState>>,
    pub(super) shares: Option<Arc<Shares>>,
    pub(super) extent: Extent,
    /// In a combined cube, a view of each part.
    pub(super) part_views: Vec<View<'a>>,
    /// The levels met so far, by source and path, whether or not the table's cache would keep them.
    pub(super) levels: Mutex<HashMap<(usize, String), Arc<Level>>>,
}

/// Which of its table's rows a view has for facts.
#[derive(Clone)]
pub(super) enum Extent {
    Whole,
    /// Those of one part, under the codes of its own segment.
    OnePart,
    Restricted(Arc<Restriction>),
}

impl<'a> View<'a> {
    pub fn new(cube: &'a CubeModel, snapshot: &'a Snapshot, budget: &'a Budget) -> Self {
        Self {
            cube,
            snapshot,
            budget,
            facts: cube.sources.first().and_then(|facts| snapshot.tables.get(facts.table)).cloned(),
            shares: snapshot
                .link
                .as_ref()
                .filter(|_| cube.parts.is_empty())
                .map(|link| Shares::new(link, link.target(cube.name()))),
            extent: Extent::Whole,
            levels: Mutex::default(),
            part_views: cube.parts.iter().map(|part| View::new(&part.cube, snapshot, budget)).collect(),
        }
    }

    /// The same cube and snapshot, under another budget. What was gathered from other nodes is left behind.
    pub fn with_budget<'b>(&'b self, budget: &'b Budget) -> View<'b> {
        View {
            budget,
            levels: Mutex::new(self.levels.lock().clone()),
            part_views: self.part_views.iter().map(|part| part.with_budget(budget)).collect(),
            facts: self.facts.clone(),
            shares: self.shares.as_ref().map(|shares| shares.retargeted(shares.target.clone())),
            extent: self.extent.clone(),
            ..*self
        }
    }

    /// The same cube over other facts.
    pub(super) fn of_facts(&self, facts: Arc<TableState>, extent: Extent) -> Self {
        Self { facts: Some(facts), extent, ..Self::new(self.cube, self.snapshot, self.budget) }
    }

    /// Whether it has every fact of its table.
    pub(super) fn has_all_facts(&self) -> bool {
        self.facts.as_ref().is_some_and(|facts| Arc::ptr_eq(facts, &self.snapshot.tables[self.cube.facts().table]))
    }

    /// Codes every level and builds every rollup now, rather than in the first query.
    pub fn prepare(&self) -> Result<()> {
        self.cube
            .hierarchies
            .iter()
            .flat_map(|it| it.attributes())
            .try_for_each(|level| self.level(level).map(drop))?;
        self.prepare_rollups()
    }

    /// Checks that each fact has a match in the required joins, and that every level works on every stored row.
    ///
    /// If one fails on a part with removed rows, they may be the cause: that part is returned instead, with its table.
    pub fn check(&self) -> Result<Option<(usize, Part)>> {
        for path in self.cube.hierarchies.iter().flat_map(|hierarchy| &hierarchy.paths).filter(|path| path.may_fail) {
            let joins = std::iter::successors(Some(FACTS), |&source| self.cube.join_before(source, path));
            let source = joins.last().unwrap_or(FACTS);
            for part in self.parts(source) {
                match self.coded(source, &part.segment, path) {
                    Err(error) if is_about_rows(&error) && part.removed.count() > 0 => {
                        return Ok(Some((self.cube.sources[source].table, part.clone())));
                    }
                    other => drop(other?),
                }
            }
        }
        self.check_required_joins().map(|()| None)
    }

    /// What the codes of a level stand for. Some of these members may have no facts.
    pub fn dictionary(&self, attribute: Attribute) -> Result<Arc<Members>> {
        // After a joined table changes, this spares coding the facts for a level that is only shown above another.
        if self.facts.is_some() && attribute == attribute.level() && self.parts(FACTS).next().is_some() {
            let path = self.cube.path(attribute)?;
            if let Some(join) = self.cube.join_before(FACTS, &path) {
                return Ok(self.level_of(join, &path)?.members.clone());
            }
        }
        Ok(self.level(attribute)?.members.clone())
    }

    /// The codes, in order, of the members that the facts reach.
    pub fn members(&self, attribute: Attribute) -> Result<Arc<Vec<u32>>> {
        let level =
            self.shares.as_ref().map_or_else(|| self.level(attribute), |it| Ok(it.listed(attribute, self)?.0))?;
        if let Some(live) = level.live.get() {
            return Ok(live.clone());
        }
        let mut live = if self.part_views.is_empty() { self.live_codes(FACTS, &level)? } else { Vec::new() };
        for (view, own) in self.holders(attribute, None).into_iter().filter(|_| !self.part_views.is_empty()) {
            live.extend(self.codes_from(view, attribute, &view.members(own)?)?);
            live.sort_unstable();
            live.dedup();
        }
        Ok(level.live.get_or_init(|| Arc::new(live)).clone())
    }

    /// The codes, in order, that the live rows of a source have in a level over it.
    pub(super) fn live_codes(&self, source: usize, level: &Level) -> Result<Vec<u32>> {
        let parts = &self.table(source).parts;
        if source == FACTS && parts.iter().all(|part| part.removed.count() == 0) {
            return Ok(level.stored().to_vec());
        }
        let parts = parts.iter().zip(&level.parts).map(|(part, own)| part.to_scan(vec![own.key()])).collect();
        let digit = Digit::from(0..=level.members.len().saturating_sub(1) as u32);
        Ok(Scan::of(parts, vec![digit]).run(self.budget)?.codes(0, self.budget)?)
    }

    /// A level's stored count of members. Unless the view is restricted, those whose rows are only just removed count.
    pub fn member_count(&self, attribute: Attribute) -> Result<u64> {
        Ok(if self.is_restricted() { self.members(attribute)?.len() } else { self.level(attribute)?.stored().len() }
            as u64)
    }

    /// The same, with the level's name.
    pub fn size(&self, attribute: Attribute) -> Result<LevelSize> {
        Ok(LevelSize { name: self.cube.display_name(attribute), members: Some(self.member_count(attribute)?) })
    }

    /// Whether a stored fact has a member of `key` whose value in `level`, at or above it, is null.
    pub fn reaches_null(&self, key: Attribute, level: Attribute) -> Result<bool> {
        let (members, deepest) = (self.dictionary(level)?, self.level(key)?);
        let Some(nulls) = members.values.nulls() else { return Ok(false) };
        let between =
            key.path().skip(level.depth() + 1).map(|level| self.dictionary(level)).collect::<Result<Vec<_>>>()?;
        Ok((!nulls.inner()).set_indices().any(|null| {
            let beneath = between.iter().fold(null as u32..null as u32 + 1, |codes, members| members.under(codes));
            let stored = deepest.stored();
            stored.get(stored.partition_point(|&code| code < beneath.start)).is_some_and(|&code| code < beneath.end)
        }))
    }

    /// How many facts there are.
    pub fn fact_count(&self) -> Result<u64> {
        self.shares
            .as_ref()
            .map_or_else(|| Ok(self.table(FACTS).rows()), |it| it.fact_counts(self).map(|it| it.iter().sum()))
    }

    /// The codes in the level `to` of the ancestors of some members of the level `from`.
    pub fn ancestors(&self, from: Attribute, codes: &[u32], to: Attribute) -> Result<Vec<u32>> {
        let climb = self.climber(from, to, codes.len())?;
        Ok(self.budget.tabulate(codes.len(), |row| climb(codes[row]))?)
    }

    /// The function from a code of the level `from` to that of its ancestor in `to`, to be called about `calls` times.
    pub fn climber(&self, from: Attribute, to: Attribute, calls: usize) -> Result<impl Fn(u32) -> u32 + Sync + use<>> {
        let between = from.path().skip(to.depth() + 1).rev().map(|level| self.dictionary(level));
        let between = between.collect::<Result<Vec<_>>>()?;
        let count = between.first().map_or(0, |members| members.len());
        let worth_a_table = between.len() > 1 && calls > count;
        let climb = move |code: u32| between.iter().fold(code, |code, members| members.parents[code as usize]);
        let table: Vec<u32> = (0..count as u32).take_while(|_| worth_a_table).map(&climb).collect();
        Ok(move |code: u32| table.get(code as usize).copied().unwrap_or_else(|| climb(code)))
    }

    /// For every member of the level `from`, its value in the level `to`, which is not beneath it.
    pub fn ancestor_values(&self, from: Attribute, to: Attribute) -> Result<ArrayRef> {
        let values = self.dictionary(to)?.values.clone();
        if from == to {
            return Ok(values);
        }
        let all: Vec<u32> = (0..self.dictionary(from)?.len() as u32).collect();
        pick(&values, self.ancestors(from, &all, to)?)
    }

    pub(super) fn table(&self, source: usize) -> &Arc<TableState> {
        self.facts
            .as_ref()
            .filter(|_| source == FACTS)
            .unwrap_or_else(|| &self.snapshot.tables[self.cube.sources[source].table])
    }

    /// The parts of a source. A joined table's last part is the row of nulls that facts without a match get.
    pub(super) fn parts(&self, source: usize) -> impl Iterator<Item = &Part> + Clone {
        let table = self.table(source);
        table.parts.iter().chain((source != FACTS).then_some(&table.schema.missing))
    }

    pub(super) fn level(&self, attribute: Attribute) -> Result<Arc<Level>> {
        if let Some(shares) = &self.shares {
            return shares.level(attribute, self);
        }
        if let Attribute::Values { .. } = attribute {
            return Ok(self.level(attribute.level())?.by_value()?.level.clone());
        }
        if self.part_views.is_empty() {
            return self.level_of(FACTS, &*self.cube.path(attribute)?);
        }
        self.remembered((FACTS, self.cube.full_name(attribute)), || self.combined_level(attribute).map(Arc::new))
    }

    /// A level over the rows of `source`, beneath which is every column that the path reads.
    pub(super) fn level_of(&self, source: usize, path: &Path) -> Result<Arc<Level>> {
        self.remembered((source, path.key.clone()), || {
            let (name, reads) = self.cache_key(source, path);
            self.table(source).cache.get_or_build(&name, &reads, self.budget, || {
                let coded = self
                    .parts(source)
                    .map(|part| self.coded(source, &part.segment, path))
                    .collect::<Result<Vec<_>>>()?;
                if coded.is_empty() {
                    return Ok(Level::empty(path));
                }
                // Segments that share their members need no map, and so none of the level above.
                let may_reorder = self.may_reorder(source, path);
                let parent = path.parent.as_ref().filter(|_| may_reorder || !Level::are_shared(&coded));
                let parent = parent.map(|parent| self.level_of(source, parent)).transpose()?;
                let united = if Level::are_shared(&coded) { &[] } else { &coded[..] }.iter().map(|it| &it.members);
                let bytes = united.clone().map(|members| members.values.get_buffer_memory_size()).sum();
                let _room = Members::room(united.map(|members| members.len()).sum(), bytes, self.budget)?;
                let level = Level::unite(coded, parent.as_deref())?;
                if may_reorder { self.reordered(source, path, level) } else { Ok(level) }
            })
        })
    }

    fn remembered(&self, key: (usize, String), build: impl FnOnce() -> Result<Arc<Level>>) -> Result<Arc<Level>> {
        if let Some(level) = self.levels.lock().get(&key) {
            return Ok(level.clone());
        }
        let level = build()?;
        self.levels.lock().insert(key, level.clone());
        Ok(level)
    }

    /// What a path's codes for `source` are cached under, and the joined tables and the rules that they depend on.
    pub(super) fn cache_key(&self, source: usize, path: &Path) -> (String, Vec<Stamp>) {
        let joins = path.columns.iter().flat_map(|&(owner, _)| self.cube.route(source, owner));
        (
            format!("{} at {source}", path.key),
            joins.map(|join| self.table(join).into()).chain(path.rules.clone()).collect(),
        )
    }
}
