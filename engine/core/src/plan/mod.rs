//! From a query to its retrievals. The plan is what `explain` prints, and what the limits count.
//!
//! A measure is always read in a [`Frame`]: a grouping, and conditions. An aggregate there is a retrieval of facts. A
//! call there is a derived retrieval, which reads its own measure in another frame.

mod call;
mod cubes;
mod derive;
mod measure;
mod planner;
mod query;
mod sql;

use std::sync::Arc;

pub(crate) use call::{Call, Span, Summary};
pub(crate) use cubes::bind_cubes;
use datafusion::common::ScalarValue;
pub(crate) use derive::month_under_quarter;
use hashbrown::HashMap;
pub(crate) use measure::{FixedMeasures, Measure, Origin, Term};
pub(crate) use query::{BoundQuery, Grouping, bind_filter};
pub(crate) use sql::{Asked, SqlGrouping, measure_type};

use crate::RetrievalKind;
use crate::cube::{Attribute, Condition};
use crate::expr::Aggregate;

pub(crate) struct Plan {
    pub query: BoundQuery,
    pub frames: Vec<Frame>,
    pub retrievals: Vec<Retrieval>,
    /// One for each of the query's groupings.
    pub rows: Vec<Shown>,
    /// The retrievals, each after those whose locations it needs. A derived one comes before any that it reads.
    pub order: Vec<usize>,
    /// The retrieval that has a term's values in a frame, by the frame and the term's id.
    sources: HashMap<(usize, usize), usize>,
}

/// Where the rows of one grouping come from.
#[derive(Clone, Copy)]
pub(crate) struct Shown {
    pub frame: usize,
    /// The same, under the grouping's slices.
    pub sliced_frame: usize,
    pub retrieval: usize,
}

impl Plan {
    /// The retrieval that has the values of an aggregate or a call in a frame.
    pub fn source(&self, frame: usize, term: &Term) -> usize {
        self.sources[&(frame, term.id())]
    }
}

/// Where a measure is read.
#[derive(Clone)]
pub(crate) struct Frame {
    /// The deepest level of each hierarchy that it groups by: the query's in their order, and then any others.
    pub keys: Vec<Attribute>,
    pub conditions: Vec<Arc<Condition>>,
}

impl Frame {
    /// The place of the key that is in the hierarchy of `level`.
    pub fn key_beside(&self, level: Attribute) -> Option<usize> {
        self.keys.iter().position(|key| key.is_beside(level))
    }
}

pub(crate) struct Retrieval {
    pub frame: usize,
    pub step: Step,
    /// The names of the query's measures that need it.
    pub measures: Vec<String>,
    /// The call that first needed it, if the query's own rows don't.
    pub called_by: Option<Arc<Call>>,
    /// The retrievals that it is made from.
    pub reads: Vec<usize>,
}

pub(crate) enum Step {
    Scan(Scan),
    /// One part's locations, repeated over the members of the hierarchies that it lacks.
    Replicate,
    /// The locations of several parts together.
    Unite,
    /// A call, with bounds on the locations where it is needed: each a retrieval, times so many.
    Derive(Arc<Call>, Derivation, Vec<(usize, u64)>),
}

/// Aggregates of facts, or of a measure table. Its frame has only the levels and conditions that apply to them.
pub(crate) struct Scan {
    pub origin: Origin,
    /// The frame as the cube or the table that is read has it.
    pub own: Frame,
    /// What each key of `own` stands for. For a measure table that is a level's value, not its path.
    pub levels: Vec<Attribute>,
    pub aggregates: Vec<Arc<Aggregate<Attribute>>>,
    /// A finer retrieval whose states it merges, in place of a scan.
    pub finer: Option<usize>,
}

/// What the nine functions come down to.
pub(crate) enum Derivation {
    /// Null everywhere.
    Nowhere,
    /// The measure at one other location, in the frame `to`.
    Move {
        to: usize,
        stand_in: Option<StandIn>,
        motion: Motion,
    },
    Window(Window),
    /// A summary of the measure over those locations `beneath` that lie within each.
    Across {
        beneath: Among,
        summary: Summary,
        /// The keys that decide which of them is first, as the call names them.
        order: Vec<Attribute>,
    },
    /// The measure's rank among those `rivals` that differ only in the last level of `key`.
    Rank {
        rivals: Among,
        key: Attribute,
    },
}

/// A summary of the measure over a stretch of the steps of `level`.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    /// The frame in which all steps but the last are read, and the frame of the last.
    pub earlier: usize,
    pub current: usize,
    pub stand_in: Option<StandIn>,
    pub level: Attribute,
    pub span: Span,
    pub summary: Summary,
}

/// The locations that facts reach in a frame, and the retrieval that has them.
#[derive(Clone, Copy)]
pub(crate) struct Among {
    pub retrieval: usize,
    pub frame: usize,
}

/// How a location changes, apart from its paths being cut to the new frame's.
pub(crate) enum Motion {
    Stay,
    Hold(Attribute, ScalarValue),
    Shift(Attribute, i64),
}

/// The one member that a filter leaves, which stands in for a shorter path.
#[derive(Clone, Copy)]
pub(crate) struct StandIn {
    pub level: Attribute,
    pub code: u32,
}

impl Retrieval {
    pub fn kind(&self) -> RetrievalKind {
        match &self.step {
            Step::Scan(scan) if scan.origin.table.is_some() => RetrievalKind::Table,
            Step::Scan(_) => RetrievalKind::Facts,
            Step::Replicate => RetrievalKind::Replicated,
            Step::Unite | Step::Derive(..) => RetrievalKind::Derived,
        }
    }
}
