//! The engine: a model, its tables and its threads.

use std::fmt;
use std::sync::Arc;

use ashlar_kernel::{Budget, MemoryPool, Pool};

use crate::cube::{CubeModel, View};
use crate::expr::Language;
use crate::store::Snapshot;
use crate::{Description, EngineBuilder, Error, Result, Session, Tuning, description, names};

/// Holds tables and cubes. It is cheap to clone, and safe to share between threads.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub cubes: Vec<Arc<CubeModel>>,
    pub language: Language,
    pub pool: Arc<Pool>,
    pub memory: Arc<MemoryPool>,
    pub tuning: Tuning,
    pub snapshot: Arc<Snapshot>,
}

impl Engine {
    /// Starts collecting an engine's tables, cubes and settings.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// A session, to run queries in.
    pub fn session(&self) -> Session {
        Session::new(self.clone())
    }

    /// The tables and cubes, with their counts.
    pub fn describe(&self) -> Result<Description> {
        let (snapshot, budget) = (&self.0.snapshot, Budget::unlimited(self.0.pool.clone()));
        let cubes = self.0.cubes.iter().map(|cube| description::of_cube(&View::new(cube, snapshot, &budget)));
        let tables = snapshot.tables.iter().map(|table| description::of_table(table)).collect();
        Ok(Description { tables, cubes: cubes.collect::<Result<_>>()? })
    }
}

impl Shared {
    /// The cube called `name`, or the only one.
    pub fn cube(&self, name: Option<&str>) -> Result<&Arc<CubeModel>> {
        let known = self.cubes.iter().map(|cube| cube.name());
        match (name, &self.cubes[..]) {
            (Some(name), cubes) => Ok(&cubes[names::find("cube", name, known)?]),
            (None, [only]) => Ok(only),
            (None, []) => Err(Error::Query("the model has no cube".into())),
            (None, _) => Err(Error::Query(format!("say which cube: {}", known.collect::<Vec<_>>().join(", ")))),
        }
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cubes: Vec<_> = self.0.cubes.iter().map(|cube| cube.name()).collect();
        f.debug_struct("Engine").field("cubes", &cubes).finish_non_exhaustive()
    }
}
