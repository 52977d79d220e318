//! One query's calls to the data nodes. Each node reads the snapshot that it had when it was first asked.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ashlar_dsl::{Context, Limit};
use ashlar_kernel::{Budget, Reservation};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::cluster::Known;
use super::lease::Lease;
use super::protocol::{RELEASE, Reply, Request, Topic};
use super::refusal::Refusal;
use super::{Arrays, Ask, CallFailure, Overrun, Published, Transport, message};
use crate::cube::{Attribute, Condition};
use crate::expr::Portable;
use crate::store::wait_for;
use crate::{Error, NodeStats, Result};

pub(crate) struct Link {
    transport: Arc<dyn Transport>,
    known: Option<Arc<Known>>,
    /// For each node, its snapshot and that one's version.
    leases: Mutex<Vec<Option<(Lease, u64)>>>,
    traffic: Mutex<Vec<NodeStats>>,
}

/// The rows that a call is about.
#[derive(Clone)]
pub(crate) struct Target {
    pub nodes: Vec<usize>,
    pub cube: String,
    pub table: Option<usize>,
    pub restriction: Option<Vec<Arc<Condition>>>,
}

/// Each node's answer, and the memory that they take.
pub(crate) type Answers<T> = (Vec<(T, Arrays)>, Reservation);

impl Link {
    pub(super) fn new(transport: Arc<dyn Transport>, known: Option<Arc<Known>>) -> Self {
        Self { leases: Mutex::new(vec![None; transport.urls().len()]), transport, known, traffic: Mutex::default() }
    }

    /// The facts of a cube, on all of its nodes.
    pub fn target(&self, cube: &str) -> Target {
        let holders = self.known.iter().flat_map(|known| &known.holders).find(|(name, _)| name == cube);
        let nodes = holders.map(|(_, nodes)| nodes.clone()).unwrap_or_default();
        Target { nodes, cube: cube.into(), table: None, restriction: None }
    }

    pub fn url(&self, node: usize) -> String {
        self.transport.urls()[node].clone()
    }

    /// One more than the commits that the nodes asked so far have had.
    pub fn version(&self) -> u64 {
        1 + self.leases.lock().iter().flatten().map(|(_, version)| version.saturating_sub(1)).sum::<u64>()
    }

    /// What each node has done since this was last asked.
    pub fn take_traffic(&self) -> Vec<NodeStats> {
        std::mem::take(&mut self.traffic.lock())
    }

    /// Asks a target's nodes for something that no location limit bounds. `ask` may put arrays in the request.
    pub fn ask<T: DeserializeOwned>(
        &self,
        target: &Target,
        budget: &Budget,
        ask: impl FnOnce(&mut Arrays) -> Result<Ask>,
    ) -> Result<Answers<T>> {
        self.ask_within(target, [None; 2], budget, ask)?.map_err(Overrun::into_error)
    }

    /// The same, under an intermediate limit and what is left of a transient one.
    pub fn ask_within<T: DeserializeOwned>(
        &self,
        target: &Target,
        locations: [Option<u64>; 2],
        budget: &Budget,
        ask: impl FnOnce(&mut Arrays) -> Result<Ask>,
    ) -> Result<Result<Answers<T>, Overrun>> {
        let mut arrays = Arrays::default();
        let conditions = target.restriction.as_ref().map(|it| Portable::<Attribute>::of_conditions(it, &mut arrays));
        let (name, table, restriction) = (target.cube.clone(), target.table, conditions.transpose()?);
        let topic = Topic::Cube { name, table, restriction, ask: ask(&mut arrays)? };
        self.call(&target.nodes, (&topic, &arrays), locations, budget)
    }

    pub(super) fn models(&self, budget: &Budget) -> Result<Vec<Published>> {
        let nodes: Vec<_> = (0..self.transport.urls().len()).collect();
        let answers = self.call(&nodes, (&Topic::Model, &Arrays::default()), [None; 2], budget)?;
        Ok(answers.map_err(Overrun::into_error)?.0.into_iter().map(|(model, _)| model).collect())
    }

    fn call<T: DeserializeOwned>(
        &self,
        nodes: &[usize],
        (topic, arrays): (&Topic, &Arrays),
        locations: [Option<u64>; 2],
        budget: &Budget,
    ) -> Result<Result<Answers<T>, Overrun>> {
        // Until a node has named its snapshot, no second call may go out.
        let guard = wait_for(&self.leases, budget)?;
        let (leases, context) = (guard.clone(), context(locations, budget));
        let mut guard = nodes.iter().any(|&node| leases[node].is_none()).then_some(guard);
        let request = |&node: &usize| {
            let model = self.known.as_ref().map(|known| known.fingerprints[node].clone());
            let lease = leases[node].map(|(lease, _)| lease);
            Ok((node, message::write(&Request { release: RELEASE.into(), model, lease, context, ask: topic }, arrays)?))
        };
        let requests = nodes.iter().map(request).collect::<Result<Vec<_>>>()?;
        budget.check()?;
        let sent =
            if nodes.is_empty() { Ok(Vec::new()) } else { self.transport.call(requests, &|| budget.check().is_err()) };
        let replies = match sent {
            Ok(replies) => replies,
            Err(failure) => return self.explain(failure, budget).map(Err),
        };

        let (memory, mut answers) = (budget.reserve(2 * replies.iter().map(Vec::len).sum::<usize>())?, Vec::new());
        for (&node, bytes) in nodes.iter().zip(replies) {
            let (reply, arrays): (Reply<T>, _) = message::read(&bytes).map_err(|it| self.failed(node, it))?;
            guard.iter_mut().for_each(|leases| leases[node] = Some((reply.lease, reply.version)));
            self.note(node, &reply, bytes.len());
            answers.push((reply.answer, arrays));
        }
        Ok(Ok((answers, memory)))
    }

    fn explain(&self, failure: CallFailure, budget: &Budget) -> Result<Overrun> {
        match failure {
            CallFailure::Stopped => Err(Error::Cancelled),
            CallFailure::Unreachable { node, cause } => Err(self.failed(node, cause)),
            CallFailure::Refused { node, refusal } => {
                let parsed = serde_json::from_str(&refusal).map_err(|_| self.failed(node, &refusal))?;
                if let (Refusal::OtherModel, Some(known)) = (&parsed, &self.known) {
                    known.is_stale.store(true, Ordering::Relaxed);
                }
                parsed.into_overrun(&self.transport.urls()[node], budget)
            }
        }
    }

    fn failed(&self, node: usize, cause: impl ToString) -> Error {
        Error::Node { url: self.url(node), message: cause.to_string() }
    }

    fn note<T>(&self, node: usize, reply: &Reply<T>, bytes: usize) {
        let (url, mut traffic) = (&self.transport.urls()[node], self.traffic.lock());
        let place = traffic.iter().position(|it| it.url == *url).unwrap_or_else(|| {
            traffic.push(NodeStats { url: url.clone(), locations: 0, bytes: 0, elapsed: Duration::ZERO });
            traffic.len() - 1
        });
        traffic[place].locations += reply.locations;
        traffic[place].bytes += bytes as u64;
        traffic[place].elapsed += Duration::try_from_secs_f64(reply.seconds).unwrap_or_default();
    }
}

/// The limits that travel. Each is set or lifted, so that the node's cube has no say.
fn context([intermediate, transient]: [Option<u64>; 2], budget: &Budget) -> Context {
    fn spelt<T>(max: Option<T>) -> Option<Limit<T>> {
        Some(max.map_or(Limit::Lifted, Limit::AtMost))
    }
    let mut context = Context::default();
    (context.intermediate_limit, context.transient_limit) = (spelt(intermediate), spelt(transient));
    (context.time_limit, context.memory_limit) = (spelt(budget.time_left()), spelt(budget.max_bytes()));
    context
}
