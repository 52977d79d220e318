//! The limits in force for one query, and where each comes from.

use std::time::{Duration, Instant};

use ashlar_dsl::{Context, Limit};
use ashlar_kernel::{Budget, Halt, Stop};

use crate::engine::Core;
use crate::{Error, LevelSize, LocationLimit, RetrievalKind, RetrievalResultSizeError, SetBy};

#[derive(Default)]
pub(crate) struct Limits {
    pub intermediate: Option<(u64, SetBy)>,
    pub transient: Option<(u64, SetBy)>,
    time: Option<(Duration, SetBy)>,
    memory: Option<(u64, SetBy)>,
}

/// The limit that is nearest for a retrieval.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    /// How many locations the retrieval may have.
    pub locations: u64,
    pub limit: LocationLimit,
    pub max: u64,
    pub set_by: SetBy,
}

impl Room {
    /// The error for a retrieval that has more.
    pub fn exceeded(
        self,
        kind: RetrievalKind,
        levels: Vec<LevelSize>,
        measures: Vec<String>,
        advice: Vec<String>,
    ) -> Error {
        let Self { limit, max, set_by, .. } = self;
        Error::RetrievalResultSize(Box::new(RetrievalResultSizeError {
            limit,
            max,
            set_by,
            kind,
            levels,
            measures,
            advice,
            node: None,
        }))
    }
}

/// Everyone who has a say in a query's limits.
pub(crate) struct Contexts<'a> {
    pub query: &'a Context,
    pub session: &'a Context,
    pub cubes: Vec<&'a Context>,
    pub ceilings: Vec<(&'a Context, SetBy)>,
}

impl Contexts<'_> {
    /// The query overrides the session, which overrides the lowest of the cubes. No ceiling is overridden.
    fn resolve<T: Ord + Copy>(&self, value: fn(&Context) -> Option<Limit<T>>) -> Option<(T, SetBy)> {
        let bound =
            |(context, set_by)| if let Limit::AtMost(max) = value(context)? { Some((max, set_by)) } else { None };
        let own =
            [(self.query, SetBy::Query), (self.session, SetBy::Session)].into_iter().find(|it| value(it.0).is_some());
        let cubes = self.cubes.iter().map(|&cube| (cube, SetBy::Cube)).filter(|_| own.is_none());
        own.into_iter().chain(cubes).chain(self.ceilings.iter().copied()).filter_map(bound).min_by_key(|&(max, _)| max)
    }
}

impl Limits {
    pub fn resolve(contexts: &Contexts) -> Self {
        Self {
            intermediate: contexts.resolve(|context| context.intermediate_limit),
            transient: contexts.resolve(|context| context.transient_limit),
            time: contexts.resolve(|context| context.time_limit),
            memory: contexts.resolve(|context| context.memory_limit),
        }
    }

    /// The limits of work that is no query, and that only ceilings bound.
    pub fn of_ceilings(ceilings: &[(Context, SetBy)]) -> Self {
        let (unset, ceilings) = (&Context::default(), ceilings.iter().map(|(context, set_by)| (context, *set_by)));
        Self::resolve(&Contexts { query: unset, session: unset, cubes: Vec::new(), ceilings: ceilings.collect() })
    }

    /// The budget of a query that starts now.
    pub fn enforced(&self, core: &Core, halt: Halt) -> Budget {
        self.enforced_since(Instant::now(), core, halt)
    }

    pub fn enforced_since(&self, start: Instant, core: &Core, halt: Halt) -> Budget {
        let max_bytes = self.memory.and_then(|(bytes, _)| bytes.try_into().ok()).unwrap_or(usize::MAX);
        let deadline = self.time.and_then(|(time, _)| start.checked_add(time));
        Budget::new(core.pool.clone(), core.memory.clone(), max_bytes, deadline, halt)
    }

    /// A budget that only `halt` and the engine's pool can stop.
    pub fn unenforced(&self, core: &Core, halt: Halt) -> Budget {
        Self::default().enforced(core, halt)
    }

    /// A retrieval may hold the smaller of the intermediate limit and what is left of the transient one.
    pub fn room(&self, locations_so_far: u64) -> Option<Room> {
        let room =
            |limit, used, (max, set_by): (u64, _)| Room { locations: max.saturating_sub(used), limit, max, set_by };
        let intermediate = self.intermediate.map(|it| room(LocationLimit::Intermediate, 0, it));
        let transient = self.transient.map(|it| room(LocationLimit::Transient, locations_so_far, it));
        intermediate.into_iter().chain(transient).min_by_key(|room| room.locations)
    }

    /// If it was the budget that interrupted the work, the error that names the limit.
    pub fn blame(&self, error: Error, budget: &Budget, core: &Core) -> Error {
        match (budget.stopped().filter(|_| matches!(error, Error::Cancelled)), self.time, self.memory) {
            (Some(Stop::Time), Some((max, set_by)), _) => Error::TimeLimit { max, set_by, node: None },
            (Some(Stop::Memory), _, Some((max_bytes, set_by))) => {
                Error::MemoryLimit { max_bytes, set_by: Some(set_by), function: None, node: None }
            }
            (Some(Stop::PoolExhausted | Stop::Memory), ..) => Error::MemoryLimit {
                max_bytes: core.memory.capacity() as u64,
                set_by: None,
                function: None,
                node: None,
            },
            // A data node knows the limit that it was sent, and not who set it.
            (.., Some((max, set_by)))
                if let Error::MemoryLimit { max_bytes, set_by: Some(_), node, .. } = &error
                    && *max_bytes == max =>
            {
                Error::MemoryLimit { max_bytes: max, set_by: Some(set_by), function: None, node: node.clone() }
            }
            _ => error,
        }
    }
}
