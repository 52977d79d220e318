//! Context values: the limits that a query runs under.

use std::fmt;
use std::time::Duration;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::ParseError;

/// A limit, or the lifting of one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit<T> {
    /// No more than this.
    AtMost(T),
    /// No limit, whatever a weaker context says.
    Lifted,
}

/// The context values of a cube, a session or a query.
///
/// Value by value, the query overrides the session, which overrides the cube. `None` leaves a value to the next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Context {
    /// Point locations in any one retrieval.
    pub intermediate_limit: Option<Limit<u64>>,
    /// Point locations in all of a query's retrievals together.
    pub transient_limit: Option<Limit<u64>>,
    /// A query's wall time.
    pub time_limit: Option<Limit<Duration>>,
    /// A query's working memory, in bytes.
    pub memory_limit: Option<Limit<u64>>,
}

/// Something that can be set in a [`Context`].
pub trait ContextValue {
    /// Writes this into `context`, and leaves its other values alone.
    fn store_in(self, context: &mut Context);
}

/// Limits on the point locations that a query may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct QueriesResultLimit {
    intermediate: Limit<u64>,
    transient: Limit<u64>,
}

impl QueriesResultLimit {
    /// 100,000 locations in any one retrieval, and 1,000,000 in all.
    pub const fn default_limit() -> Self {
        Self::with_limit(100_000, 1_000_000)
    }

    /// `intermediate` locations in any one retrieval, and `transient` in all.
    pub const fn with_limit(intermediate: u64, transient: u64) -> Self {
        Self { intermediate: Limit::AtMost(intermediate), transient: Limit::AtMost(transient) }
    }

    /// Lifts both limits.
    pub const fn without_limit() -> Self {
        Self { intermediate: Limit::Lifted, transient: Limit::Lifted }
    }
}

/// A limit on a query's wall time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct QueriesTimeLimit(Limit<Duration>);

impl QueriesTimeLimit {
    /// Stops a query that has run for this long.
    pub const fn with_limit(time: Duration) -> Self {
        Self(Limit::AtMost(time))
    }

    /// Lifts the limit.
    pub const fn without_limit() -> Self {
        Self(Limit::Lifted)
    }
}

/// A limit on a query's working memory, its aggregate states and its result included.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct QueriesMemoryLimit(Limit<u64>);

impl QueriesMemoryLimit {
    /// Stops a query that needs more than this.
    pub const fn with_limit(bytes: u64) -> Self {
        Self(Limit::AtMost(bytes))
    }

    /// Lifts the limit. The engine's memory pool still bounds the query.
    pub const fn without_limit() -> Self {
        Self(Limit::Lifted)
    }
}

impl ContextValue for QueriesResultLimit {
    fn store_in(self, context: &mut Context) {
        context.intermediate_limit = Some(self.intermediate);
        context.transient_limit = Some(self.transient);
    }
}

impl ContextValue for QueriesTimeLimit {
    fn store_in(self, context: &mut Context) {
        context.time_limit = Some(self.0);
    }
}

impl ContextValue for QueriesMemoryLimit {
    fn store_in(self, context: &mut Context) {
        context.memory_limit = Some(self.0);
    }
}

/// A context sets the values that it has.
impl ContextValue for Context {
    fn store_in(self, context: &mut Context) {
        context.intermediate_limit = self.intermediate_limit.or(context.intermediate_limit);
        context.transient_limit = self.transient_limit.or(context.transient_limit);
        context.time_limit = self.time_limit.or(context.time_limit);
        context.memory_limit = self.memory_limit.or(context.memory_limit);
    }
}

impl Context {
    /// Sets a value, such as a [`QueriesResultLimit`].
    pub fn set(&mut self, value: impl ContextValue) {
        value.store_in(self);
    }

    /// Sets the value called `name` from its spelling in a model file or a flag, or unsets it for `None`.
    ///
    /// The spellings are `10000`, `500ms`, `256MiB`, `none` and `default`.
    pub fn set_by_name(&mut self, name: &str, text: Option<&str>) -> Result<(), ParseError> {
        let usual = QueriesResultLimit::default_limit();
        match name {
            "intermediate_limit" => self.intermediate_limit = parse(name, text, usual.intermediate, COUNT)?,
            "transient_limit" => self.transient_limit = parse(name, text, usual.transient, COUNT)?,
            "memory_limit" => self.memory_limit = parse(name, text, Limit::Lifted, BYTES)?,
            "time_limit" => {
                self.time_limit = parse(name, text, Limit::Lifted, NANOSECONDS)?.map(|limit| match limit {
                    Limit::AtMost(nanoseconds) => Limit::AtMost(Duration::from_nanos(nanoseconds)),
                    Limit::Lifted => Limit::Lifted,
                });
            }
            _ => {
                return Err(ParseError(format!(
                    "`{name}` is no context value; they are intermediate_limit, transient_limit, time_limit and \
                     memory_limit"
                )));
            }
        }
        Ok(())
    }
}

/// How one kind of quantity is spelt.
struct Units {
    example: &'static str,
    suffixes: &'static [(&'static str, u64)],
}

const SECOND: u64 = 1_000_000_000;
const COUNT: Units = Units { example: "a whole number such as 10000", suffixes: &[("", 1)] };
const NANOSECONDS: Units = Units {
    example: "a time such as \"500ms\", \"30s\" or \"5m\"",
    suffixes: &[
        ("us", 1_000),
        ("ms", 1_000_000),
        ("s", SECOND),
        ("m", 60 * SECOND),
        ("h", 3600 * SECOND),
        ("d", 86_400 * SECOND),
    ],
};
const BYTES: Units = Units {
    example: "a size such as \"256MiB\" or \"2GB\"",
    suffixes: &[
        ("", 1),
        ("b", 1),
        ("kib", 1 << 10),
        ("mib", 1 << 20),
        ("gib", 1 << 30),
        ("tib", 1 << 40),
        ("kb", 1_000),
        ("mb", 1_000_000),
        ("gb", 1_000_000_000),
        ("tb", 1_000_000_000_000),
    ],
};

impl Units {
    fn read(&self, text: &str) -> Option<u64> {
        let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let number = number.trim().replace('_', "");
        let Some(&(_, unit)) = self.suffixes.iter().find(|(name, _)| *name == suffix) else {
            return (text == "0").then_some(0);
        };
        let fraction = || number.parse::<f64>().ok().filter(|n| *n >= 0.0 && unit > 1);
        let whole = number.parse::<u64>().ok().map(|n| n.saturating_mul(unit));
        whole.or_else(|| fraction().map(|n| (n * unit as f64) as u64))
    }
}

/// Reads a time such as `5m`.
pub(crate) fn duration(text: &str) -> Option<Duration> {
    NANOSECONDS.read(&text.trim().to_lowercase()).map(Duration::from_nanos)
}

fn parse(name: &str, text: Option<&str>, usual: Limit<u64>, units: Units) -> Result<Option<Limit<u64>>, ParseError> {
    let Some(text) = text else { return Ok(None) };
    let limit = match text.trim().to_lowercase().as_str() {
        "none" => Some(Limit::Lifted),
        "default" => Some(usual),
        quantity => units.read(quantity).map(Limit::AtMost),
    };
    let refusal = || ParseError(format!("{name} can't be `{text}`; give {}, \"none\" or \"default\"", units.example));
    limit.map(Some).ok_or_else(refusal)
}

/// The values that are set, as a model file or a request spells them.
impl Serialize for Context {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        fn spell<T>(limit: Option<Limit<T>>, quantity: fn(T) -> Spelling) -> Option<Spelling> {
            limit
                .map(|limit| if let Limit::AtMost(max) = limit { quantity(max) } else { Spelling::Text("none".into()) })
        }
        let count = |max: u64| max.try_into().map_or_else(|_| Spelling::Text(max.to_string()), Spelling::Number);
        let values = [
            ("intermediate_limit", spell(self.intermediate_limit, count)),
            ("transient_limit", spell(self.transient_limit, count)),
            (
                "time_limit",
                spell(self.time_limit, |time| Spelling::Text(format!("{}ms", time.as_micros() as f64 / 1e3))),
            ),
            ("memory_limit", spell(self.memory_limit, count)),
        ];
        serializer.collect_map(values.into_iter().filter_map(|(name, value)| Some((name, value?))))
    }
}

impl<'de> Deserialize<'de> for Context {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ContextVisitor)
    }
}

struct ContextVisitor;

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a limit must be a whole number or text")]
enum Spelling {
    Number(i64),
    Text(String),
}

impl<'de> Visitor<'de> for ContextVisitor {
    type Value = Context;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("context values, such as { intermediate_limit = 10_000 }")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Context, A::Error> {
        let mut context = Context::default();
        while let Some((name, spelling)) = map.next_entry::<String, Option<Spelling>>()? {
            let text = spelling.map(|spelling| match spelling {
                Spelling::Number(number) => number.to_string(),
                Spelling::Text(text) => text,
            });
            context.set_by_name(&name, text.as_deref()).map_err(A::Error::custom)?;
        }
        Ok(context)
    }
}
