//! What a query node can ask, and the answers. Codes are always the data node's own, or places in a list that it sent.

use ashlar_dsl::Context;
use serde::{Deserialize, Serialize};

use super::Slot;
use super::lease::Lease;
use crate::cube::Attribute;
use crate::expr::Portable;

/// Nodes of different releases don't talk.
pub(super) const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
pub(super) struct Request<A> {
    pub release: String,
    /// The fingerprint of the model that the node is taken to have.
    pub model: Option<String>,
    /// The snapshot to read, once an earlier answer has named one.
    pub lease: Option<Lease>,
    /// Every limit, set or lifted. That on time is what is left of it.
    pub context: Context,
    pub ask: A,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Reply<T> {
    pub lease: Lease,
    pub version: u64,
    /// Those of its retrievals together.
    pub locations: u64,
    pub seconds: f64,
    pub answer: T,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Topic {
    Model,
    Cube {
        name: String,
        /// A measure table of that cube, rather than its facts.
        table: Option<usize>,
        /// A role's conditions.
        restriction: Option<Vec<Portable<Attribute>>>,
        ask: Ask,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Ask {
    /// Gives a [`Listing`] for each of these levels.
    Members(Vec<Attribute>),
    /// Gives the least and the greatest date of a level's hierarchy.
    Dates(Attribute),
    FactCount,
    /// Gives a number that two copies of a measure table share if they have the same rows.
    Digest,
    /// Gives the number of facts that have no match in a join.
    Unmatched(usize),
    /// Gives [`Retrieved`]. The query node has the listings of the levels that are `known`.
    Facts {
        retrievals: Vec<Retrieval>,
        known: Vec<Attribute>,
    },
    /// Gives a slot for each column and the number of rows, for one in every `chunks` pages.
    Rows {
        columns: Vec<Attribute>,
        conditions: Vec<Portable<Attribute>>,
        chunk: usize,
        chunks: usize,
        limit: Option<usize>,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Retrieval {
    pub keys: Vec<Attribute>,
    pub conditions: Vec<Portable<Attribute>>,
    pub aggregates: Vec<Portable<Attribute>>,
}

/// Members of one level, in order.
#[derive(Serialize, Deserialize)]
pub(crate) struct Dictionary {
    pub parents: Slot,
    pub values: Slot,
    pub sort_keys: Option<Slot>,
}

/// All members of a level, with those that facts reach and those that functions step over.
#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    pub dictionary: Dictionary,
    pub live: Slot,
    pub steps: Slot,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Retrieved {
    /// For each level on a key's path that isn't known, just the members that the locations reach. Parents come first.
    pub dictionaries: Vec<(Attribute, Dictionary)>,
    /// One for each retrieval.
    pub cells: Vec<Cells>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Cells {
    pub len: usize,
    pub codes: Vec<Slot>,
    /// For each aggregate, the locations and the columns of its [`Partial`](super::Partial), unless no fact passed.
    pub partials: Vec<(Option<Slot>, Vec<Slot>)>,
    pub rows_scanned: u64,
    pub from_rollup: bool,
}
