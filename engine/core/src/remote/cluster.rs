//! A query node's knowledge of its data nodes: their cubes, and who holds a share of which.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ashlar_dsl::{Cube, ModelError, same_name};
use ashlar_kernel::Budget;
use parking_lot::RwLock;

use super::model::{PublishedCube, PublishedDecision};
use super::{Link, Published, Transport};
use crate::catalog::Catalog;
use crate::expr::Language;
use crate::rules::Book;
use crate::store::Snapshot;
use crate::{Error, Result, plan};

pub(crate) struct Cluster {
    transport: Arc<dyn Transport>,
    /// What the query node's own model has.
    combined: Vec<Cube>,
    functions: Language,
    known: RwLock<Arc<Known>>,
}

/// The nodes' models, as they were last learnt.
pub(super) struct Known {
    pub catalog: Arc<Catalog>,
    pub fingerprints: Vec<String>,
    /// For each of the catalog's cubes that has facts, its name and its nodes.
    pub holders: Vec<(String, Vec<usize>)>,
    /// Whether a node has since said that its model is another.
    pub is_stale: AtomicBool,
}

impl Cluster {
    pub fn open(
        transport: Arc<dyn Transport>,
        combined: Vec<Cube>,
        functions: Language,
        budget: &Budget,
    ) -> Result<Self> {
        if let Some(cube) = combined.iter().find(|cube| cube.combine.is_empty()) {
            return Err(
                ModelError::new(&["cubes", &cube.name], "a query node's own cubes can only `combine` others").into()
            );
        }
        let urls = transport.urls();
        if let Some(url) = urls.iter().enumerate().find_map(|(at, url)| urls[..at].contains(url).then_some(url)) {
            return Err(
                ModelError::new(&[], format!("the node {url} is given twice, and would be counted twice")).into()
            );
        }
        let known = learn(&transport, &combined, &functions, budget)?;
        Ok(Self { transport, combined, functions, known: RwLock::new(Arc::new(known)) })
    }

    /// A snapshot without rows. It takes each node's latest, when it first asks that node.
    pub fn snapshot(&self) -> Snapshot {
        let known = self.known.read().clone();
        let (catalog, link) = (known.catalog.clone(), Link::new(self.transport.clone(), Some(known)));
        Snapshot {
            version: 1,
            tables: Vec::new(),
            internal: Vec::new(),
            least_stamp: Default::default(),
            catalog,
            link: Some(Arc::new(link)),
        }
    }

    /// Does `work`. If it failed because a node's model or rules had changed, learns them, and does it once more.
    pub fn catching_up<T>(&self, budget: &Budget, work: impl Fn() -> Result<T>) -> Result<T> {
        let before = self.known.read().clone();
        match work() {
            Err(Error::Node { .. }) if before.is_stale.load(Ordering::Relaxed) => {
                self.adopt(learn(&self.transport, &self.combined, &self.functions, budget)?)?;
                work()
            }
            // A name that is new on the nodes fails to bind, before any of them is asked and can say so.
            Err(error @ Error::Query(_)) => match learn(&self.transport, &self.combined, &self.functions, budget) {
                Ok(learnt) if learnt.fingerprints != before.fingerprints => self.adopt(learnt).and_then(|()| work()),
                _ => Err(error),
            },
            outcome => outcome,
        }
    }

    /// Refuses models in which a node has dropped its share of a cube. That node would not be asked about the cube again, so
    /// answers would lack its facts even after it had them back.
    fn adopt(&self, learnt: Known) -> Result<()> {
        let mut known = self.known.write();
        for (name, holders) in &learnt.holders {
            let before = known.holders.iter().filter(|(other, _)| same_name(other, name));
            if let Some(&node) = before.flat_map(|(_, nodes)| nodes).find(|&node| !holders.contains(node)) {
                let urls = self.transport.urls();
                let message = format!(
                    "the node {} no longer has its share of `{name}`; bring that back, or start the query node again",
                    urls[node]
                );
                return Err(ModelError::new(&["cubes", name.as_str()], message).into());
            }
        }
        *known = Arc::new(learnt);
        Ok(())
    }
}

fn learn(transport: &Arc<dyn Transport>, combined: &[Cube], functions: &Language, budget: &Budget) -> Result<Known> {
    let (models, urls): (Vec<Published>, _) = (Link::new(transport.clone(), None).models(budget)?, transport.urls());
    let mut cubes: Vec<(&PublishedCube, Vec<usize>)> = Vec::new();
    let mut decisions: Vec<(&PublishedDecision, usize)> = Vec::new();
    for (node, model) in models.iter().enumerate() {
        for cube in &model.cubes {
            match cubes.iter_mut().find(|(other, _)| same_name(&other.name, &cube.name)) {
                Some((first, nodes)) => {
                    first.check_agrees(cube, [&urls[nodes[0]], &urls[node]]).map(|()| nodes.push(node))?
                }
                None => cubes.push((cube, vec![node])),
            }
        }
        for decision in &model.decisions {
            match decisions.iter().find(|(other, _)| same_name(&other.name, &decision.name)) {
                Some(&(first, other)) if first.fingerprint != decision.fingerprint => {
                    let message = format!("the nodes {} and {} have different rules", urls[other], urls[node]);
                    return Err(ModelError::new(&["decisions", &decision.name], message).into());
                }
                Some(_) => {}
                None => decisions.push((decision, node)),
            }
        }
    }
    if let Some(own) = combined.iter().find(|own| cubes.iter().any(|(cube, _)| same_name(&cube.name, &own.name))) {
        return Err(ModelError::new(&["cubes", &own.name], "a data node has a cube of this name").into());
    }

    let rules = Book::of_sheets(decisions.iter().map(|(decision, _)| decision.rules()), functions.clone())?;
    let language = rules.language();
    let learnt = cubes.iter().map(|(cube, _)| Ok((cube.definition(), cube.tables(&language)?)));
    let all = learnt.chain(combined.iter().map(|cube| Ok((cube.clone(), Vec::new())))).collect::<Result<Vec<_>>>()?;
    let bound = plan::bind_cubes(all.iter().map(|(cube, tables)| (cube, &tables[..])), &language)?;
    Ok(Known {
        catalog: Arc::new(Catalog::new(rules, language, bound, Vec::new())),
        fingerprints: models.iter().map(|model| model.fingerprint.clone()).collect(),
        holders: cubes.into_iter().map(|(cube, nodes)| (cube.name.clone(), nodes)).collect(),
        is_stale: false.into(),
    })
}
