//! The time that stamps commits and makes runs due. Nothing depends on its going forward.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::tz::TimeZone;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::names::excerpt;
use crate::{Error, Result, Value};

/// An instant, to the microsecond. As text it is like `2027-01-31T09:00:00Z`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub(crate) i64);

impl Timestamp {
    /// The microseconds since 1970-01-01T00:00:00Z.
    pub fn as_micros(self) -> i64 {
        self.0
    }

    /// The nearest instant that a calendar has.
    pub(crate) fn to_jiff(self) -> jiff::Timestamp {
        let nearest = if self.0 < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
        jiff::Timestamp::from_microsecond(self.0).unwrap_or(nearest)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let micros = |span: Duration| i64::try_from(span.as_micros()).unwrap_or(i64::MAX);
        Self(time.duration_since(UNIX_EPOCH).map_or_else(|before| -micros(before.duration()), micros))
    }
}

impl From<Timestamp> for SystemTime {
    fn from(Timestamp(micros): Timestamp) -> Self {
        let span = Duration::from_micros(micros.unsigned_abs());
        if micros < 0 { UNIX_EPOCH - span } else { UNIX_EPOCH + span }
    }
}

impl From<Timestamp> for Value {
    fn from(time: Timestamp) -> Self {
        Self::Timestamp(time.0)
    }
}

/// Text without an offset is UTC.
impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
        let time = text.parse::<jiff::Timestamp>().ok().or_else(in_utc);
        let refusal = || Error::Query(format!("`{}` is no time; give one like 2027-01-31T09:00:00Z", excerpt(text)));
        time.map(|time| Self(time.as_microsecond())).ok_or_else(refusal)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.to_jiff())
    }
}

/// The IANA time zone of this name, or without one UTC.
pub(crate) fn time_zone(name: Option<&str>) -> Result<TimeZone> {
    let unknown = |name| Error::Query(format!("`{name}` is no time zone; give one like Europe/Lisbon"));
    name.map_or(Ok(TimeZone::UTC), |name| TimeZone::get(name).map_err(|_| unknown(name)))
}

pub(crate) struct Clock {
    read: Box<dyn Fn() -> SystemTime + Send + Sync>,
    stopped_at: Mutex<Option<Timestamp>>,
}

impl Default for Clock {
    fn default() -> Self {
        Self::new(SystemTime::now)
    }
}

impl Clock {
    pub fn new(read: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { read: Box::new(read), stopped_at: Mutex::default() }
    }

    pub fn now(&self) -> Timestamp {
        let stopped_at = *self.stopped_at.lock();
        stopped_at.unwrap_or_else(|| (self.read)().into())
    }

    pub fn stop_at(&self, time: Timestamp) {
        *self.stopped_at.lock() = Some(time);
    }
}
