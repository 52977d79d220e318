//! The limits in force for one query, and where each comes from.

use std::time::{Duration, Instant};

use ashlar_dsl::{Context, Limit};
use ashlar_kernel::{Budget, Halt, Stop};

use crate::{Engine, Error, LocationLimit, SetBy};

pub(crate) struct Limits {
    pub intermediate: Option<(u64, SetBy)>,
    pub transient: Option<(u64, SetBy)>,
    time: Option<(Duration, SetBy)>,
    memory: Option<(u64, SetBy)>,
}

/// The limit that is nearest for a retrieval.
#[derive(Clone, Copy)]
pub(super) struct Room {
    /// How many locations the retrieval may have.
    pub locations: u64,
    pub limit: LocationLimit,
    pub max: u64,
    pub set_by: SetBy,
}

impl Limits {
    /// Value by value, the query overrides the session, which overrides the cube.
    pub fn resolve(query: &Context, session: &Context, cube: &Context) -> Self {
        fn first<T>(contexts: [(&Context, SetBy); 3], value: fn(&Context) -> Option<Limit<T>>) -> Option<(T, SetBy)> {
            match contexts.into_iter().find_map(|(context, set_by)| Some((value(context)?, set_by)))? {
                (Limit::AtMost(max), set_by) => Some((max, set_by)),
                (Limit::Lifted, _) => None,
            }
        }
        let contexts = [(query, SetBy::Query), (session, SetBy::Session), (cube, SetBy::Cube)];
        Self {
            intermediate: first(contexts, |context| context.intermediate_limit),
            transient: first(contexts, |context| context.transient_limit),
            time: first(contexts, |context| context.time_limit),
            memory: first(contexts, |context| context.memory_limit),
        }
    }

    /// The budget of a query that starts now.
    pub fn enforced(&self, engine: &Engine, halt: Halt) -> Budget {
        let max_bytes = self.memory.and_then(|(bytes, _)| bytes.try_into().ok()).unwrap_or(usize::MAX);
        let deadline = self.time.and_then(|(time, _)| Instant::now().checked_add(time));
        Budget::new(engine.core.pool.clone(), engine.core.memory.clone(), max_bytes, deadline, halt)
    }

    /// A budget that only `halt` and the engine's pool can stop.
    pub fn unenforced(&self, engine: &Engine, halt: Halt) -> Budget {
        Self { time: None, memory: None, ..*self }.enforced(engine, halt)
    }

    /// A retrieval may hold the smaller of the intermediate limit and what is left of the transient one.
    pub(super) fn room(&self, locations_so_far: u64) -> Option<Room> {
        let room =
            |limit, used, (max, set_by): (u64, _)| Room { locations: max.saturating_sub(used), limit, max, set_by };
        let intermediate = self.intermediate.map(|it| room(LocationLimit::Intermediate, 0, it));
        let transient = self.transient.map(|it| room(LocationLimit::Transient, locations_so_far, it));
        intermediate.into_iter().chain(transient).min_by_key(|room| room.locations)
    }

    /// If it was the budget that interrupted the work, the error that names the limit.
    pub fn blame(&self, error: Error, budget: &Budget, engine: &Engine) -> Error {
        match (budget.stopped().filter(|_| matches!(error, Error::Cancelled)), self.time, self.memory) {
            (Some(Stop::Time), Some((max, set_by)), _) => Error::TimeLimit { max, set_by },
            (Some(Stop::Memory), _, Some((max_bytes, set_by))) => {
                Error::MemoryLimit { max_bytes, set_by: Some(set_by) }
            }
            (Some(Stop::PoolExhausted | Stop::Memory), ..) => {
                Error::MemoryLimit { max_bytes: engine.core.memory.capacity() as u64, set_by: None }
            }
            _ => error,
        }
    }
}
