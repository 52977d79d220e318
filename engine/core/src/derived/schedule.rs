//! When a run is due: the latest scheduled time at or before now.
//!
//! The cron library only matches wall-clock times here. Which instant such a time is, where the clocks change, is
//! decided below.

use std::fmt;
use std::time::Duration;

use ashlar_dsl::{DerivedTable, ModelError};
use croner::Cron;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::Timestamp;

const SECOND: SignedDuration = SignedDuration::from_secs(1);

pub(crate) enum Schedule {
    Every(Duration),
    Cron(Box<Cron>, TimeZone),
}

impl Schedule {
    pub fn of(table: &DerivedTable) -> Result<Option<Self>, ModelError> {
        let (every, pattern, zone) = table.schedule();
        let Some(pattern) = pattern else { return Ok(every.map(Self::Every)) };
        let fault = |setting, message| ModelError::new(&table.path_to(setting), message);
        let cron: Cron = (pattern.parse())
            .map_err(|cause| fault("cron", format!("`{pattern}` is no cron pattern, as `0 2 * * *` is: {cause}")))?;
        if cron.find_next_occurrence(&DateTime::constant(1970, 1, 1, 0, 0, 0, 0), true).is_err() {
            return Err(fault("cron", format!("no time matches `{pattern}`")));
        }
        let zone = crate::clock::time_zone(zone).map_err(|unknown| fault("time_zone", unknown.to_string()))?;
        Ok(Some(Self::Cron(Box::new(cron), zone)))
    }

    /// The latest scheduled time at or before `now`, if there is one.
    pub fn latest(&self, now: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Every(interval) => {
                let micros = i64::try_from(interval.as_micros()).unwrap_or(i64::MAX);
                now.0.checked_sub(now.0.rem_euclid(micros)).map(Timestamp)
            }
            Self::Cron(cron, zone) => {
                let now = jiff::Timestamp::from_second(now.0.div_euclid(1_000_000)).ok()?;
                let is_hourly = (0..24).all(|hour| cron.pattern.hour_match(hour).unwrap_or(false));
                let time = if is_hourly { by_elapsed_time(cron, zone, now) } else { once_each(cron, zone, now) };
                time.map(|time| Timestamp(time.as_microsecond()))
            }
        }
    }
}

/// The latest instant at which the clocks showed a matching time, be it the first time or the second.
fn by_elapsed_time(cron: &Cron, zone: &TimeZone, mut now: jiff::Timestamp) -> Option<jiff::Timestamp> {
    loop {
        let offset = zone.to_offset(now);
        let found = offset.to_timestamp(cron.find_previous_occurrence(&offset.to_datetime(now), true).ok()?).ok()?;
        match last_change(zone, now).filter(|&change| found < change) {
            Some(change) => now = change.checked_sub(SECOND).ok()?,
            None => return Some(found),
        }
    }
}

/// The instant at which the clocks first reached or passed the latest matching time that they have.
fn once_each(cron: &Cron, zone: &TimeZone, now: jiff::Timestamp) -> Option<jiff::Timestamp> {
    let before_change = last_change(zone, now).and_then(|change| change.checked_sub(SECOND).ok());
    let furthest = before_change.into_iter().chain([now]).map(|time| zone.to_datetime(time)).max()?;
    let time = cron.find_previous_occurrence(&furthest, true).ok()?;
    match zone.to_ambiguous_timestamp(time).offset() {
        AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
            offset.to_timestamp(time).ok()
        }
        AmbiguousOffset::Gap { before, .. } => last_change(zone, before.to_timestamp(time).ok()?),
    }
}

/// The latest change of the clocks at or before `time`, which is a whole second.
fn last_change(zone: &TimeZone, time: jiff::Timestamp) -> Option<jiff::Timestamp> {
    Some(zone.preceding(time.checked_add(SECOND).ok()?).next()?.timestamp())
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every(interval) => {
                write!(f, "every {:#}", SignedDuration::try_from(*interval).unwrap_or(SignedDuration::MAX))
            }
            Self::Cron(cron, zone) => write!(f, "at `{cron}` in {}", zone.iana_name().unwrap_or("UTC")),
        }
    }
}
