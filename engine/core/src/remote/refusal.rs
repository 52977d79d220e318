//! Why a data node sends no answer, and what the query node makes of that. A refusal is always short.

use std::time::Duration;

use ashlar_kernel::{Budget, Stop};
use serde::{Deserialize, Serialize};

use crate::{Error, LocationLimit, Result, SetBy};

/// A message is cut to so many characters.
const MAX_MESSAGE: usize = 500;

#[derive(Serialize, Deserialize)]
pub(super) enum Refusal {
    /// The node's model, or its rules, are not those that the query node learnt.
    OtherModel,
    Locations {
        retrieval: usize,
        is_transient: bool,
        ceiling: Option<u64>,
        members: Vec<u64>,
    },
    Time {
        ceiling: Option<Duration>,
    },
    Memory {
        max_bytes: u64,
        is_pool: bool,
    },
    Other {
        kind: String,
        message: String,
    },
}

/// A retrieval has more locations on one node than it may have on all.
pub(crate) struct Overrun {
    pub url: String,
    /// Its place in the call.
    pub retrieval: usize,
    pub limit: LocationLimit,
    /// The node's own limit, if it was that.
    pub ceiling: Option<u64>,
    /// The node's count of members, for each level.
    pub members: Vec<u64>,
}

impl Overrun {
    /// For a call that was sent no limit, and so met the node's own.
    pub fn into_error(self) -> Error {
        Error::Node { url: self.url, message: format!("a list of members is past its own {} limit", self.limit) }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::TimeLimit { max, set_by, .. } => Self::Time { ceiling: (set_by != SetBy::Query).then_some(max) },
            Error::MemoryLimit { max_bytes, set_by, .. } => Self::Memory { max_bytes, is_pool: set_by.is_none() },
            other => Self::Other {
                kind: other.kind().into(),
                message: other.to_string().chars().take(MAX_MESSAGE).collect(),
            },
        }
    }
}

impl Refusal {
    /// The overrun, or else the query's error.
    pub fn into_overrun(self, url: &str, budget: &Budget) -> Result<Overrun> {
        let (url, node) = (url.to_string(), Some(url.to_string()));
        Err(match self {
            Self::Locations { retrieval, is_transient, ceiling, members } => {
                let limit = if is_transient { LocationLimit::Transient } else { LocationLimit::Intermediate };
                return Ok(Overrun { url, retrieval, limit, ceiling, members });
            }
            Self::OtherModel => Error::Node { url, message: "its model or its rules changed during the query".into() },
            Self::Time { ceiling: None } => budget.stop(Stop::Time).into(),
            Self::Time { ceiling: Some(max) } => Error::TimeLimit { max, set_by: SetBy::Role, node },
            Self::Memory { max_bytes, is_pool } => {
                Error::MemoryLimit { max_bytes, set_by: (!is_pool).then_some(SetBy::Role), function: None, node }
            }
            // What would have failed on one engine fails in the same way.
            Self::Other { kind, message } => match (kind.as_str(), format!("{message} (on the node {url})")) {
                ("query", placed) => Error::Query(placed),
                ("data", placed) => Error::Data(placed),
                ("overflow", placed) => Error::Overflow(placed),
                ("rules", placed) => Error::Rules(placed),
                ("forbidden", placed) => Error::Forbidden(placed),
                _ => Error::Node { url, message },
            },
        })
    }
}
