//! Calendar periods, found by walking from the first date to the last.

use ashlar_cube::Value;
use jiff::civil::{DateTime, ISOWeekDate, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ToSpan};

use crate::check::date;

/// The zone in which the twin's calendars split timestamps. It has daylight saving, and is never at UTC.
pub const ZONE: &str = "Europe/Madrid";

/// The part called `name` of a date or a timestamp.
pub fn part(moment: &Value, name: &str) -> Value {
    let Some(time) = local(moment) else { return Value::Null };
    match name {
        "year" => time.year().into(),
        "quarter" => ((time.month() + 2) / 3).into(),
        "month" => time.month().into(),
        "day" => time.day().into(),
        "hour" => time.hour().into(),
        "iso_year" => time.iso_week_date().year().into(),
        "iso_week" => time.iso_week_date().week().into(),
        other => panic!("the twin has no date part `{other}`"),
    }
}

/// A moment in each day or hour from `first` through `last`.
pub fn walk(first: &Value, last: &Value) -> Vec<Value> {
    match (first, last) {
        (&Value::Date(first), &Value::Date(last)) => (first..=last).map(Value::Date).collect(),
        (&Value::Timestamp(first), &Value::Timestamp(last)) => {
            (first..last).step_by(3_600_000_000).chain([last]).map(Value::Timestamp).collect()
        }
        _ => panic!("{first:?} and {last:?} are no ends of a calendar"),
    }
}

/// `moment`, `n` periods on. It stays within the month or the ISO year that it lands in.
pub fn moved(moment: &Value, period: &str, n: i64) -> Value {
    let Some(time) = local(moment) else { return Value::Null };
    let time = match period {
        "year" => time + n.years(),
        "quarter" => time + (3 * n).months(),
        "month" => time + n.months(),
        "iso_week" => time + n.weeks(),
        "day" => time + n.days(),
        "hour" => time + n.hours(),
        _ => {
            let from = time.iso_week_date();
            let in_week = |week| ISOWeekDate::new(from.year() + n as i16, week, from.weekday());
            in_week(from.week()).or_else(|_| in_week(52)).unwrap().date().to_datetime(time.time())
        }
    };
    match moment {
        Value::Date(_) => Value::Date((Offset::UTC.to_timestamp(time).unwrap().as_second() / 86_400) as i32),
        _ => Value::Timestamp(zone().to_timestamp(time).unwrap().as_microsecond()),
    }
}

/// The month that has the same place in its quarter, `n` quarters on.
pub fn month_after_quarters(month: &Value, n: i64) -> Value {
    if let Value::Int(month) = month { Value::Int((month - 1 + 3 * n).rem_euclid(12) + 1) } else { Value::Null }
}

fn local(moment: &Value) -> Option<DateTime> {
    match *moment {
        Value::Date(days) => Some(date(days).to_datetime(Time::midnight())),
        Value::Timestamp(micros) => Some(zone().to_datetime(Timestamp::from_microsecond(micros).unwrap())),
        _ => None,
    }
}

fn zone() -> TimeZone {
    TimeZone::get(ZONE).unwrap()
}
