//! A cube on a query node: its members and its facts are the union of its data nodes'.
//!
//! A level is either **listed**, with every member of every node, or has just the members that the query's retrievals
//! reached. The second keeps the traffic in proportion to the result, but no member can be added to it later. So
//! whatever needs more must ask before the facts are gathered, and they are all gathered in one call.

use std::sync::{Arc, OnceLock};

use arrow::array::ArrayRef;
use ashlar_kernel::{Reservation, Zone};
use hashbrown::HashMap;
use parking_lot::Mutex;

use super::level::Level;
use super::{Attribute, Condition, FactsRequest, Members, Points, View, select};
use crate::expr::{Aggregate, Portable};
use crate::remote::{self, Arrays, Ask, Dictionary, Link, Listing, Overrun, Partial, Retrieved, Slot, Target};
use crate::{Error, Result};

/// What one view has had from its nodes.
pub(super) struct Shares {
    link: Arc<Link>,
    pub target: Target,
    levels: Mutex<HashMap<Attribute, Known>>,
    counts: OnceLock<Vec<u64>>,
    tables: Mutex<HashMap<usize, Arc<Self>>>,
    memory: Mutex<Vec<Reservation>>,
}

/// A level, with its steps if it is listed.
type Known = (Arc<Level>, Option<Arc<Vec<u32>>>);

/// An aggregate with each node's states, unless that has no facts there.
type Spread = (Arc<Aggregate<Attribute>>, Vec<Option<Partial>>);

/// The nodes' states of one retrieval, and the locations that they come to.
pub(crate) struct Gathered {
    keys: Vec<Attribute>,
    pub points: Arc<Points>,
    /// For each node, the place among `points` of each of its own locations.
    places: Vec<Vec<u32>>,
    states: Arc<Vec<Spread>>,
    pub rows_scanned: u64,
    pub from_rollup: bool,
    _memory: Reservation,
}

impl Shares {
    pub fn new(link: &Arc<Link>, target: Target) -> Arc<Self> {
        let (levels, counts, tables, memory) = Default::default();
        Arc::new(Self { link: link.clone(), target, levels, counts, tables, memory })
    }

    /// Those of other rows, or of the same with nothing fetched yet.
    pub fn retargeted(&self, target: Target) -> Arc<Self> {
        Self::new(&self.link, target)
    }

    /// Those of a measure table, which is whole on each node.
    pub fn of_table(&self, table: usize, restriction: Option<Vec<Arc<Condition>>>) -> Arc<Self> {
        let nodes = self.target.nodes.iter().copied().take(1).collect();
        let target = Target { nodes, table: Some(table), restriction, ..self.target.clone() };
        self.tables.lock().entry(table).or_insert_with(|| self.retargeted(target)).clone()
    }

    /// A level as it was gathered, or else listed.
    pub fn level(&self, level: Attribute, view: &View) -> Result<Arc<Level>> {
        let known = self.levels.lock().get(&level).map(|(level, _)| level.clone());
        known.map_or_else(|| self.listed(level, view).map(|(level, _)| level), Ok)
    }

    /// A level with all its members, and the codes of those that functions step over.
    pub fn listed(&self, level: Attribute, view: &View) -> Result<(Arc<Level>, Arc<Vec<u32>>)> {
        let mut levels = self.levels.lock();
        if level.path().any(|above| matches!(levels.get(&above), Some((_, None)))) {
            return Err(too_late(level, view));
        }
        let missing: Vec<_> = level.path().filter(|above| !levels.contains_key(above)).collect();
        if !missing.is_empty() {
            let (answers, memory) =
                self.link.ask::<Vec<Listing>>(&self.target, view.budget, |_| Ok(Ask::Members(missing.clone())))?;
            self.memory.lock().push(memory);
            for (at, &level) in missing.iter().enumerate() {
                let shares = answers
                    .iter()
                    .map(|(listings, arrays)| (&listings[at].dictionary, Some(listings[at].live), arrays));
                let united = unite(level, shares, levels.get(&level.parent().unwrap_or(level)).map(|it| &*it.0), view)?;
                let mut steps = Vec::new();
                for ((listings, arrays), part) in answers.iter().zip(&united.parts) {
                    steps.extend(part.translate(arrays.codes(listings[at].steps, part.coded.members.len())?));
                }
                united.live.get_or_init(|| Arc::new(united.stored().to_vec()));
                levels.insert(level, (Arc::new(united), Some(Arc::new(steps))));
            }
        }
        let (listed, steps) = levels[&level].clone();
        Ok((listed, steps.unwrap_or_default()))
    }

    pub fn date_range(&self, level: Attribute, view: &View) -> Result<Zone> {
        let (answers, _) = self.link.ask::<[i64; 2]>(&self.target, view.budget, |_| Ok(Ask::Dates(level)))?;
        Ok(answers.into_iter().fold(Zone::EMPTY, |all, ([min, max], _)| all.union(Zone { min, max })))
    }

    /// How many facts each node has.
    pub fn fact_counts(&self, view: &View) -> Result<&[u64]> {
        if let Some(counts) = self.counts.get() {
            return Ok(counts);
        }
        let (answers, _) = self.link.ask(&self.target, view.budget, |_| Ok(Ask::FactCount))?;
        Ok(self.counts.get_or_init(|| answers.into_iter().map(|(count, _)| count).collect()))
    }

    pub fn unmatched_count(&self, join: usize, view: &View) -> Result<u64> {
        let (answers, _) = self.link.ask::<u64>(&self.target, view.budget, |_| Ok(Ask::Unmatched(join)))?;
        Ok(answers.into_iter().map(|(count, _)| count).sum())
    }

    /// Some rows of the node at a place among the target's, and how many they are.
    pub fn rows(
        &self,
        node: usize,
        budget: &ashlar_kernel::Budget,
        ask: impl FnOnce(&mut Arrays) -> Result<Ask>,
    ) -> Result<(Vec<ArrayRef>, usize)> {
        let target = Target { nodes: vec![self.target.nodes[node]], ..self.target.clone() };
        let (mut answers, _) = self.link.ask::<(Vec<Slot>, usize)>(&target, budget, ask)?;
        let ((slots, rows), arrays) = answers.remove(0);
        Ok((slots.into_iter().map(|slot| arrays.get(slot).cloned()).collect::<Result<_>>()?, rows))
    }
}

impl View<'_> {
    /// Whether its facts, or those of its parts, are on other nodes.
    pub fn is_remote(&self) -> bool {
        self.snapshot.link.is_some()
    }

    /// Fails unless all of `holder`'s nodes have the same rows in this measure table of it, of which only the first's are read.
    pub fn check_copies(&self, holder: &View) -> Result<()> {
        let Some((own, all)) = self.shares.as_ref().zip(holder.shares.as_ref()) else { return Ok(()) };
        let target = Target { nodes: all.target.nodes.clone(), ..own.target.clone() };
        if target.nodes.len() < 2 {
            return Ok(());
        }
        let (digests, _) = own.link.ask::<u64>(&target, self.budget, |_| Ok(Ask::Digest))?;
        let Some(other) = digests.iter().position(|(digest, _)| *digest != digests[0].0) else { return Ok(()) };
        let (name, [first, other]) = (self.cube.name(), [0, other].map(|at| own.link.url(target.nodes[at])));
        Err(Error::Data(format!(
            "the nodes {first} and {other} have different rows in the measure table `{name}`, which must be whole on each"
        )))
    }

    /// Makes all of a query's retrievals from this view's nodes. Each holds its own to the `limits`: the intermediate one,
    /// and what is left of the transient one. The union is not held to them here.
    pub fn gather(
        &self,
        requests: &[FactsRequest],
        limits: [Option<u64>; 2],
    ) -> Result<Result<Vec<Gathered>, Overrun>> {
        let shares = self.shares.as_ref().expect("only a query node's cubes are gathered");
        for &key in requests.iter().flat_map(|request| request.keys) {
            // Any node's rows can place a member, whether or not they pass the filter.
            let sorted = key.path().rev().find(|&level| self.cube.is_sorted(level));
            sorted.map(|level| shares.listed(level, self)).transpose()?;
        }
        let mut levels = shares.levels.lock();
        let mut named = requests.iter().flat_map(|request| request.keys).flat_map(|key| key.path());
        if let Some(level) = named.find(|level| matches!(levels.get(level), Some((_, None)))) {
            return Err(too_late(level, self));
        }
        let ask = |arrays: &mut Arrays| {
            let retrieval = |request: &FactsRequest| {
                let conditions = Portable::of_conditions(request.conditions, arrays)?;
                let aggregates = request.aggregates.iter().map(|it| Portable::of_aggregate(it, self, arrays));
                Ok(remote::Retrieval {
                    keys: request.keys.into(),
                    conditions,
                    aggregates: aggregates.collect::<Result<_>>()?,
                })
            };
            Ok(Ask::Facts {
                retrievals: requests.iter().map(retrieval).collect::<Result<_>>()?,
                known: levels.keys().copied().collect(),
            })
        };
        let (answers, memory) = match shares.link.ask_within::<Retrieved>(&shares.target, limits, self.budget, ask)? {
            Ok(answers) => answers,
            Err(overrun) => return Ok(Err(overrun)),
        };
        shares.memory.lock().push(memory);
        for (at, &(level, _)) in
            answers.first().into_iter().flat_map(|(first, _)| first.dictionaries.iter().enumerate())
        {
            let own = answers.iter().map(|(retrieved, arrays)| (&retrieved.dictionaries[at].1, None, arrays));
            let united = unite(level, own, levels.get(&level.parent().unwrap_or(level)).map(|it| &*it.0), self)?;
            levels.insert(level, (Arc::new(united), None));
        }
        drop(levels);
        let each = requests
            .iter()
            .enumerate()
            .map(|(at, request)| self.united(request, answers.iter().map(|(it, arrays)| (&it.cells[at], arrays))));
        each.collect::<Result<_>>().map(Ok)
    }

    fn united<'a>(
        &self,
        request: &FactsRequest,
        shares: impl Iterator<Item = (&'a remote::Cells, &'a Arrays)>,
    ) -> Result<Gathered> {
        let levels = request.keys.iter().map(|&key| self.level(key)).collect::<Result<Vec<_>>>()?;
        let mut states: Vec<_> = request.aggregates.iter().map(|aggregate| (aggregate.clone(), Vec::new())).collect();
        let (mut sets, mut rows_scanned, mut from_rollup) = (Vec::new(), 0, true);
        for (node, (cells, arrays)) in shares.enumerate() {
            let translate = |(level, &slot): (&Arc<Level>, _)| {
                Ok(level.parts[node].translate(arrays.codes(slot, level.parts[node].coded.members.len())?))
            };
            sets.push(Points {
                len: cells.len,
                codes: levels.iter().zip(&cells.codes).map(translate).collect::<Result<_>>()?,
            });
            for (at, (_, partials)) in states.iter_mut().enumerate() {
                let read = |(locations, columns): &(Option<Slot>, Vec<Slot>)| {
                    let locations =
                        locations.map(|slot| arrays.codes(slot, cells.len).map(<[_]>::to_vec)).transpose()?;
                    let columns = columns.iter().map(|&slot| arrays.get(slot).cloned()).collect::<Result<_>>()?;
                    Result::<_>::Ok(Partial { locations, columns })
                };
                partials.push(cells.partials.get(at).map(read).transpose()?);
            }
            (rows_scanned, from_rollup) = (rows_scanned + cells.rows_scanned, from_rollup && cells.from_rollup);
        }
        let stacked = Points::stack(&sets.iter().collect::<Vec<_>>());
        let _memory = self.budget.reserve(2 * stacked.bytes() + 24 * stacked.len)?;
        let (points, all) = stacked.distinct();
        let mut rest = &all[..];
        let places = sets.iter().map(|set| rest.split_off(..set.len).unwrap_or_default().to_vec()).collect();
        let (keys, points, states) = (request.keys.into(), Arc::new(points), Arc::new(states));
        Ok(Gathered { keys, points, places, states, rows_scanned, from_rollup, _memory })
    }
}

impl Gathered {
    /// The same states, at a coarser grouping.
    pub fn coarsen(&self, view: &View, keys: &[Attribute]) -> Result<Self> {
        let _memory = view.budget.reserve(self.points.len * (8 * keys.len() + 24))?;
        let codes = view.coarser_codes(&self.keys, &self.points, keys)?;
        let (mut points, moved) = Points { len: self.points.len, codes }.distinct();
        points.len = points.len.max(usize::from(keys.is_empty()));
        let (places, states) = (self.places.iter().map(|own| select(&moved, own)).collect(), self.states.clone());
        Ok(Self { keys: keys.into(), points: Arc::new(points), places, states, rows_scanned: 0, _memory, ..*self })
    }

    pub fn values(&self, aggregate: &Aggregate<Attribute>, view: &View) -> Result<ArrayRef> {
        let states = self.states.iter().find(|(own, _)| own.identity == aggregate.identity);
        let (_, partials) = states.expect("the plan asked for each aggregate that is read");
        let placed = |(partial, places): (&Option<Partial>, &Vec<u32>)| {
            let Partial { locations, columns } = partial.as_ref().filter(|it| !it.columns.is_empty())?;
            let locations = locations.as_ref().map_or_else(|| places.clone(), |own| select(places, own));
            Some(Partial { locations: Some(locations), columns: columns.clone() })
        };
        let partials: Vec<_> = partials.iter().zip(&self.places).filter_map(placed).collect();
        remote::merge(aggregate, &partials, self.points.len, view.budget)
    }
}

/// Unites the nodes' members of a level. Without a slot for the live ones, all are.
fn unite<'a>(
    level: Attribute,
    shares: impl Iterator<Item = (&'a Dictionary, Option<Slot>, &'a Arrays)>,
    above: Option<&Level>,
    view: &View,
) -> Result<Level> {
    let read = |(node, (dictionary, live, arrays)): (usize, (&Dictionary, Option<Slot>, &Arrays))| {
        let parents =
            arrays.codes(dictionary.parents, above.map_or(1, |it| it.parts[node].coded.members.len()))?.to_vec();
        let sort_keys = dictionary.sort_keys.map(|slot| arrays.get(slot).cloned()).transpose()?;
        let members = Members { parents, values: arrays.get(dictionary.values)?.clone(), sort_keys };
        let all = || Ok((0..members.len() as u32).collect());
        let reached = live.map_or_else(all, |slot| arrays.codes(slot, members.len()).map(<[_]>::to_vec))?;
        Ok((Arc::new(members), reached))
    };
    let shares = shares.enumerate().map(read).collect::<Result<Vec<_>>>()?;
    if shares.is_empty() { Ok(Level::empty(&*view.cube.path(level)?)) } else { Level::of_shares(shares, above) }
}

fn too_late(level: Attribute, view: &View) -> Error {
    let name = view.cube.display_name(level);
    Error::Query(format!(
        "the members of `{name}` were needed after the nodes had answered, which is a fault in Ashlar"
    ))
}
