//! The engine's side of a cluster: what a query node asks, what a data node answers, and how the answers merge.
//!
//! A query node has the cubes' models and none of their rows. Its views send the calls of the retrieval seam to the
//! nodes, so planning, functions, roles and SQL run as they do on one engine. Only bytes cross a [`Transport`].

mod answer;
mod cluster;
mod lease;
mod link;
mod merge;
mod message;
mod model;
mod protocol;
mod refusal;

pub(crate) use cluster::Cluster;
pub(crate) use lease::Leases;
pub(crate) use link::{Link, Target};
pub(crate) use merge::{Partial, merge};
pub(crate) use message::{Arrays, Slot};
pub(crate) use model::Published;
pub(crate) use protocol::{Ask, Cells, Dictionary, Listing, Retrieval, Retrieved};
pub(crate) use refusal::Overrun;

/// Carries a query node's requests to its data nodes. The crate `ashlar-cluster` has one.
pub trait Transport: Send + Sync {
    /// The data nodes.
    fn urls(&self) -> &[String];

    /// Sends each request to the node at that place among the URLs, all at once, for it to
    /// [answer](crate::Session::answer_query_node). Blocks for the answers, which come in the same order.
    ///
    /// The first failure cancels the other nodes, and so does `is_stopped`, which is asked every few milliseconds.
    fn call(
        &self,
        requests: Vec<(usize, Vec<u8>)>,
        is_stopped: &(dyn Fn() -> bool + Sync),
    ) -> Result<Vec<Vec<u8>>, CallFailure>;
}

/// Why a [`Transport`] has no answers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CallFailure {
    /// The query was stopped first.
    Stopped,
    /// A node's engine would not answer.
    Refused {
        /// Its place among the URLs.
        node: usize,
        /// What it said instead, unchanged.
        refusal: String,
    },
    /// A node could not be reached, or broke off.
    Unreachable {
        /// Its place among the URLs.
        node: usize,
        /// What went wrong, for people.
        cause: String,
    },
}
