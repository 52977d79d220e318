//! Filters that carry values as values, so that no program has to splice text into an expression.

use std::ops::Not;

use crate::Value;

/// A condition on levels and columns: SQL text, or made from [`level`] and [`column`](column()).
///
/// The helpers treat null as a member like any other, so `ne("x")` and `!eq("x")` keep it.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Filter(Node);

#[derive(Debug, Clone, PartialEq)]
enum Node {
    Sql(String),
    Compare(Subject, &'static str, Value),
    In(Subject, Vec<Value>),
    Chain(&'static str, Vec<Node>),
    Not(Box<Node>),
}

/// The level or column that a filter tests.
#[derive(Debug, Clone, PartialEq)]
pub struct Subject(String);

/// Starts a filter on a level: `level`, `hierarchy.level` or `dimension.hierarchy.level`.
pub fn level(name: impl Into<String>) -> Subject {
    Subject(name.into())
}

/// Starts a filter on a column: `column`, or `table.column` if a level has the same name.
pub fn column(name: impl Into<String>) -> Subject {
    Subject(name.into())
}

impl Subject {
    /// Keeps the member `value`, which may be null.
    pub fn eq(self, value: impl Into<Value>) -> Filter {
        self.is_in([value])
    }

    /// Keeps every member but `value`.
    pub fn ne(self, value: impl Into<Value>) -> Filter {
        !self.eq(value)
    }

    /// Keeps the values below `value`.
    pub fn lt(self, value: impl Into<Value>) -> Filter {
        Filter(Node::Compare(self, "<", value.into()))
    }

    /// Keeps the values up to `value`.
    pub fn le(self, value: impl Into<Value>) -> Filter {
        Filter(Node::Compare(self, "<=", value.into()))
    }

    /// Keeps the values above `value`.
    pub fn gt(self, value: impl Into<Value>) -> Filter {
        Filter(Node::Compare(self, ">", value.into()))
    }

    /// Keeps the values from `value` on.
    pub fn ge(self, value: impl Into<Value>) -> Filter {
        Filter(Node::Compare(self, ">=", value.into()))
    }

    /// Keeps the values from `low` to `high`, both included.
    pub fn between(self, low: impl Into<Value>, high: impl Into<Value>) -> Filter {
        self.clone().ge(low).and(self.le(high))
    }

    /// Keeps the members listed, of which null may be one.
    pub fn is_in(self, values: impl IntoIterator<Item = impl Into<Value>>) -> Filter {
        Filter(Node::In(self, values.into_iter().map(Into::into).collect()))
    }

    /// Keeps the null member.
    pub fn is_null(self) -> Filter {
        self.eq(Value::Null)
    }

    fn quoted(&self) -> String {
        format!("\"{}\"", self.0.replace('"', "\"\""))
    }
}

impl Filter {
    /// Keeps what passes both.
    pub fn and(self, other: impl Into<Filter>) -> Self {
        self.chain(" AND ", other.into())
    }

    /// Keeps what passes either.
    pub fn or(self, other: impl Into<Filter>) -> Self {
        self.chain(" OR ", other.into())
    }

    fn chain(self, operator: &'static str, other: Filter) -> Self {
        let mut terms = match self.0 {
            Node::Chain(own, terms) if own == operator => terms,
            first => vec![first],
        };
        terms.push(other.0);
        Self(Node::Chain(operator, terms))
    }

    /// The filter as SQL, in which `$__1`, `$__2` and so on stand for the values returned beside it.
    #[doc(hidden)]
    pub fn to_sql(&self) -> (String, Vec<Value>) {
        let mut values = Vec::new();
        (self.0.to_sql(&mut values), values)
    }
}

impl Node {
    fn to_sql(&self, values: &mut Vec<Value>) -> String {
        let mut placeholder = |value: &Value| {
            values.push(value.clone());
            format!("$__{}", values.len())
        };
        match self {
            Self::Sql(text) => text.clone(),
            Self::Compare(subject, operator, value) => {
                format!("{} {operator} {}", subject.quoted(), placeholder(value))
            }
            Self::In(subject, members) => {
                let name = subject.quoted();
                let listed: Vec<_> = members.iter().filter(|member| **member != Value::Null).map(placeholder).collect();
                match (listed.is_empty(), members.contains(&Value::Null)) {
                    (true, false) => format!("{name} IS NULL AND FALSE"),
                    (true, true) => format!("{name} IS NULL"),
                    (false, false) => format!("{name} IN ({})", listed.join(",")),
                    (false, true) => format!("{name} IN ({}) OR {name} IS NULL", listed.join(",")),
                }
            }
            // The line break ends a `--` comment in a term's text.
            Self::Chain(operator, terms) => {
                terms.iter().map(|term| format!("({}\n)", term.to_sql(values))).collect::<Vec<_>>().join(operator)
            }
            Self::Not(term) => format!("({}\n) IS NOT TRUE", term.to_sql(values)),
        }
    }
}

impl Not for Filter {
    type Output = Self;

    /// Keeps exactly what this filter drops.
    fn not(self) -> Self {
        Self(Node::Not(Box::new(self.0)))
    }
}

impl<T: Into<String>> From<T> for Filter {
    fn from(sql: T) -> Self {
        Self(Node::Sql(sql.into()))
    }
}
