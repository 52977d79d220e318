//! Dates and timestamps as people write them.

use std::fmt;

use jiff::civil::{self, Date, Time};
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::number::split_digits;
use super::spelling::Reading;
use crate::types::MICROS_PER_DAY;

/// The times that may follow a date which isn't in ISO 8601, the commonest first. A space matches none too.
const CLOCKS: [&str; 6] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f %:z", "%H:%M:%S%.f %z"];

/// A day, and perhaps a time on it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Moment {
    date: Date,
    time: Option<Time>,
    offset: Offset,
}

impl Moment {
    pub fn has_time(&self) -> bool {
        self.time.is_some()
    }

    /// Days since 1970, if no time of day is lost.
    pub fn date(&self) -> Option<i32> {
        self.time.is_none_or(|time| time == Time::midnight()).then(|| self.days())
    }

    /// Microseconds since 1970.
    pub fn timestamp(&self) -> i64 {
        let clock = self.time.map_or(0, |time| time.duration_since(Time::midnight()).as_micros() as i64);
        i64::from(self.days()) * MICROS_PER_DAY + clock - i64::from(self.offset.seconds()) * 1_000_000
    }

    fn days(&self) -> i32 {
        (self.date.duration_since(civil::date(1970, 1, 1)).as_hours() / 24) as i32
    }
}

/// In ISO 8601.
impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.date)?;
        self.time.iter().try_for_each(|time| write!(f, "T{time}{}", self.offset))
    }
}

/// The readings of `text` as a moment. The convention at stake is whether the day comes before the month.
///
/// `1/2/26` might start with its year, or be no date at all, so it is one only with `short_years`.
pub(super) fn read(text: &str, short_years: bool) -> Option<Reading<Moment>> {
    let text = text.strip_suffix(" UTC").unwrap_or(text);
    if split_digits(text).0.len() >= 4
        && let Ok(iso) = Pieces::parse(text)
        && (iso.offset().is_some() || iso.time_zone_annotation().is_none())
    {
        let offset = iso.to_numeric_offset().unwrap_or(Offset::UTC);
        return Some(Reading::Plain(Moment { date: iso.date(), time: iso.time(), offset }));
    }

    let (first, mark, rest) = split_part(text)?;
    let (second, second_mark, rest) = split_part(rest)?;
    let (third, rest) = split_digits(rest);
    let (time, offset) = clock(rest)?;
    let moment = |year: &str, month: Option<i8>, day: &str| {
        let date = Date::new(full_year(year)?, month?, day_or_month(day)?).ok()?;
        Some(Moment { date, time, offset })
    };
    if let Some(month) = named_month(second) {
        let (year, day) = if first.len() == 4 { (first, third) } else { (third, first) };
        moment(year, Some(month), day).map(Reading::Plain)
    } else if let Some(month) = named_month(first) {
        moment(third, Some(month), second).map(Reading::Plain)
    } else if mark != second_mark || !["/", "-", ".", ". "].contains(&mark) {
        None
    } else if first.len() == 4 {
        moment(first, day_or_month(second), third).map(Reading::Plain)
    } else if third.len() == 4 || short_years {
        // Nobody who writes points puts the month first.
        let usual = mark.starts_with('.').then_some(true);
        Reading::of(moment(third, day_or_month(second), first), moment(third, day_or_month(first), second), usual)
    } else {
        None
    }
}

/// A number or a word, the marks after it, and the rest.
fn split_part(text: &str) -> Option<(&str, &str, &str)> {
    let (part, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_alphanumeric).count());
    let (mark, rest) = rest.split_at(rest.bytes().take_while(|byte| b"/-., ".contains(byte)).count());
    (!part.is_empty() && (1..=2).contains(&mark.len())).then_some((part, mark, rest))
}

fn clock(text: &str) -> Option<(Option<Time>, Offset)> {
    if text.is_empty() {
        return Some((None, Offset::UTC));
    }
    let text = text.strip_prefix([' ', 'T', ','])?.trim_start().trim_end_matches('Z');
    let parsed = CLOCKS.iter().find_map(|format| strtime::parse(format, text).ok())?;
    Some((Some(parsed.to_time().ok()?), parsed.offset().unwrap_or(Offset::UTC)))
}

fn named_month(part: &str) -> Option<i8> {
    let name = part.starts_with(|first: char| first.is_ascii_alphabetic()).then_some(part)?;
    let name = if name.eq_ignore_ascii_case("sept") { "sep" } else { name };
    strtime::parse(if name.len() == 3 { "%b" } else { "%B" }, name).ok()?.month()
}

fn day_or_month(part: &str) -> Option<i8> {
    part.parse().ok().filter(|_| part.len() <= 2)
}

/// Two digits are a year from 1969 to 2068, as in POSIX.
fn full_year(part: &str) -> Option<i16> {
    match (part.len(), part.parse().ok()?) {
        (4, year) => Some(year),
        (2, year @ 69..) => Some(1900 + year),
        (2, year) => Some(2000 + year),
        _ => None,
    }
}
