//! Roles: which cubes and facts a session may read.

use indexmap::IndexMap;
use serde::Deserialize;

use crate::{Context, ContextValue};

/// The cubes that a session may read, which of their facts, and the most that a query may use.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct Role {
    /// Its name.
    #[serde(skip)]
    pub name: String,
    /// Its cubes, each with the condition that a fact must pass: `true` for all.
    pub cubes: IndexMap<String, String>,
    /// Ceilings on the limits of its queries.
    pub context: Context,
}

impl Role {
    /// A role that may read nothing yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Lets it read the facts of `cube` that pass `filter`.
    pub fn with_cube(mut self, cube: impl Into<String>, filter: impl Into<String>) -> Self {
        self.cubes.insert(cube.into(), filter.into());
        self
    }

    /// Sets a ceiling, which a session or a query can lower and not raise.
    pub fn with_context_value(mut self, value: impl ContextValue) -> Self {
        self.context.set(value);
        self
    }
}
