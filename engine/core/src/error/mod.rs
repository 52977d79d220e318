//! Everything that can go wrong, as values that a program can match on and a person can act on.

mod foreign;

use std::fmt;
use std::time::Duration;

use ashlar_dsl::ModelError;

use crate::render::{Bytes, Count};
use crate::{LevelSize, RetrievalKind};

/// The result of any call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. No failure comes with a partial result.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model is faulty.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// A source can't be read, or a row doesn't fit its table.
    #[error("{0}")]
    Data(String),
    /// The request is faulty.
    #[error("{0}")]
    Query(String),
    /// The query would hold more point locations than it may.
    #[error(transparent)]
    RetrievalResultSize(Box<RetrievalResultSizeError>),
    /// The query ran out of time.
    #[error(
        "the query ran for longer than the time limit of {max:?} that the {set_by} sets; narrow it, or raise `time_limit`{}", on_node(.node)
    )]
    TimeLimit {
        /// The limit.
        max: Duration,
        /// Where the limit comes from.
        set_by: SetBy,
        /// The URL of the data node whose own limit it is, if it is one's.
        node: Option<String>,
    },
    /// The query ran out of memory.
    #[error("{}{}", out_of_memory(*.max_bytes, *.set_by, .function.as_deref()), on_node(.node))]
    MemoryLimit {
        /// The limit, or the size of the engine's pool.
        max_bytes: u64,
        /// Where the limit comes from. `None` if the engine's pool ran out, and this query held the most of it.
        set_by: Option<SetBy>,
        /// The function, such as `repeat`, whose results would have taken too much of the pool, if that was the cause.
        function: Option<String>,
        /// The URL of the data node where it ran out, if it did on one.
        node: Option<String>,
    },
    /// The query was cancelled.
    #[error("the query was cancelled")]
    Cancelled,
    /// An exact number doesn't fit its type.
    #[error("{0}")]
    Overflow(String),
    /// A decision table has a bad cell, or its rules break its hit policy.
    #[error("{0}")]
    Rules(String),
    /// The session's role doesn't allow the request.
    #[error("{0}")]
    Forbidden(String),
    /// The state folder is damaged, in use or can't be written.
    #[error("{0}")]
    Storage(String),
    /// A data node failed, or is out of reach.
    #[error("the node {url} gave no answer: {message}")]
    Node {
        /// The node.
        url: String,
        /// What went wrong.
        message: String,
    },
}

impl Error {
    /// The error's name in requests and metrics, such as `result_size`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Model(_) => "model",
            Self::Data(_) => "data",
            Self::Query(_) => "query",
            Self::RetrievalResultSize(_) => "result_size",
            Self::TimeLimit { .. } => "time_limit",
            Self::MemoryLimit { .. } => "memory_limit",
            Self::Cancelled => "cancelled",
            Self::Overflow(_) => "overflow",
            Self::Rules(_) => "rules",
            Self::Forbidden(_) => "forbidden",
            Self::Storage(_) => "storage",
            Self::Node { .. } => "node",
        }
    }

    /// Whether a location, time or memory limit stopped the query.
    pub fn is_limit(&self) -> bool {
        matches!(self, Self::RetrievalResultSize(_) | Self::TimeLimit { .. } | Self::MemoryLimit { .. })
    }

    pub(crate) fn overflow(what: impl fmt::Display) -> Self {
        Self::Overflow(format!("{what} doesn't fit its type; cast to a wider decimal or to float first"))
    }

    /// Makes a failure of an expression the fault of the rows that it was given.
    pub(crate) fn in_data(self) -> Self {
        match self {
            Self::Query(message) => Self::Data(message),
            other => other,
        }
    }

    /// Blames a faulty name or expression on the part of the model that `keys` lead to.
    pub(crate) fn in_model(self, keys: &[&str]) -> Self {
        match self {
            Self::Query(message) | Self::Overflow(message) => ModelError::new(keys, message).into(),
            other => other,
        }
    }

    /// Puts the place where it happened before the message.
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        match self {
            Self::Data(message) => Self::Data(format!("{place}: {message}")),
            Self::Query(message) => Self::Query(format!("{place}: {message}")),
            Self::Overflow(message) => Self::Overflow(format!("{place}: {message}")),
            Self::Rules(message) => Self::Rules(format!("{place}: {message}")),
            other => other,
        }
    }
}

fn on_node(url: &Option<String>) -> String {
    url.as_ref().map(|url| format!(" (on the node {url})")).unwrap_or_default()
}

fn out_of_memory(max_bytes: u64, set_by: Option<SetBy>, function: Option<&str>) -> String {
    let (max, advice) = (Bytes(max_bytes), "group by fewer or coarser levels, or add a filter");
    if let Some(function) = function {
        return format!(
            "the results of `{function}` would take too much of the engine's {max} of query memory; make them \
             shorter, or call it for fewer rows"
        );
    }
    match set_by {
        Some(set_by) => {
            format!(
                "the query needs more than the memory limit of {max} that the {set_by} sets; {advice}, or raise `memory_limit`"
            )
        }
        None => format!("the engine's {max} of query memory ran out, and this query held or needed the most; {advice}"),
    }
}

/// Where a limit comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SetBy {
    /// The query's own context.
    Query,
    /// The session's context.
    Session,
    /// The cube's shared context.
    Cube,
    /// A role's ceiling, or another that the session can't raise.
    Role,
}

impl fmt::Display for SetBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Query => "query",
            Self::Session => "session",
            Self::Cube => "cube",
            Self::Role => "role",
        })
    }
}

/// One of the two limits on point locations.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LocationLimit {
    /// On any one retrieval.
    Intermediate,
    /// On all of a query's retrievals together.
    Transient,
}

impl fmt::Display for LocationLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Intermediate => "intermediate",
            Self::Transient => "transient",
        })
    }
}

/// A query stopped because it would hold more point locations than it may.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct RetrievalResultSizeError {
    /// The limit that was broken. If both were, either.
    pub limit: LocationLimit,
    /// Its value.
    pub max: u64,
    /// Where it comes from.
    pub set_by: SetBy,
    /// The kind of the retrieval that broke it.
    pub kind: RetrievalKind,
    /// That retrieval's levels.
    pub levels: Vec<LevelSize>,
    /// The query's measures that needed that retrieval.
    pub measures: Vec<String>,
    /// Why they needed it, and what to try, a sentence each.
    pub advice: Vec<String>,
    /// The URL of the data node whose share alone broke it, if one's did.
    pub node: Option<String>,
}

impl fmt::Display for RetrievalResultSizeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { limit, set_by, kind, .. } = self;
        let scope = match limit {
            LocationLimit::Intermediate => "in one retrieval",
            LocationLimit::Transient => "in all of its retrievals together",
        };
        let max = Count(self.max);
        writeln!(f, "the query needs more than {max} locations {scope}, the {limit} limit that the {set_by} sets")?;
        let levels: Vec<_> = self.levels.iter().map(ToString::to_string).collect();
        let grouping = if levels.is_empty() { "the grand total".into() } else { levels.join(", ") };
        write!(f, "  retrieval: {kind} by {grouping}{}", on_node(&self.node))?;
        if !self.measures.is_empty() {
            write!(f, "\n  needed by: {}", self.measures.join(", "))?;
        }
        self.advice.iter().try_for_each(|sentence| write!(f, "\n  - {sentence}"))
    }
}
