//! A question in SQL.

use indexmap::IndexMap;

use crate::{Context, ContextValue, Value};

/// A read-only statement, with its params and its own limits. Text alone converts into one.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct SqlQuery {
    /// The statement.
    pub text: String,
    /// Values for `$name`. That of `$1` is called `1`.
    pub params: IndexMap<String, Value>,
    /// This statement's own limits.
    pub context: Context,
}

impl SqlQuery {
    /// Starts a query.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Gives `$name` a value.
    pub fn with_param(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.params.insert(name.into(), value.into());
        self
    }

    /// Sets one of this statement's own limits.
    pub fn with_context_value(mut self, value: impl ContextValue) -> Self {
        self.context.set(value);
        self
    }
}

impl<T: Into<String>> From<T> for SqlQuery {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}
