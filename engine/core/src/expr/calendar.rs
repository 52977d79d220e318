//! Dates and timestamps in a time zone: their parts, the periods between two, and moving them by periods.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use ashlar_dsl::DatePart;
use ashlar_kernel::{Lane, Zone};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use jiff::civil::{DateTime, ISOWeekDate};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp};

use super::exact_cast;
use crate::store::values::{from_lane, to_lane};
use crate::types::{MICROS_PER_DAY, type_name};
use crate::{Error, Result};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const MICROS_PER_HOUR: i64 = 3_600_000_000;
const MAX_PERIODS: u64 = 10_000_000;

/// How a date hierarchy reads its dates, which it has as in a lane: days, or microseconds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Calendar {
    /// One for each level.
    pub parts: Vec<DatePart>,
    data_type: DataType,
    zone_name: String,
    /// A timestamp is split in this. A date is in none.
    zone: TimeZone,
}

impl std::hash::Hash for Calendar {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        self.zone_name.hash(hasher);
    }
}

impl Calendar {
    pub fn new(parts: Vec<DatePart>, data_type: &DataType, zone_name: Option<&str>) -> Result<Self> {
        if !matches!(data_type, DataType::Date32 | DataType::Timestamp(..)) {
            return Err(Error::Query(format!("it must be a date or a timestamp, not {}", type_name(data_type))));
        }
        let zone = crate::clock::time_zone(zone_name)?;
        Ok(Self { parts, data_type: data_type.clone(), zone_name: zone_name.unwrap_or("UTC").into(), zone })
    }

    /// The expression for the level at `depth`. A date past the year 9999, such as a database's "infinity", gives null.
    pub fn part_of(&self, date: Expr, depth: usize) -> Expr {
        self.call(date, self.parts[depth], None)
    }

    /// The expression for `date` moved on by so many periods of the level at `depth`, and held within its month.
    pub fn moved(&self, date: Expr, depth: usize, periods: i64) -> Expr {
        self.call(date, self.parts[depth], Some(periods))
    }

    pub(super) fn call(&self, date: Expr, part: DatePart, moves: Option<i64>) -> Expr {
        let name = format!("{part:?}{} in {}", moves.map(|it| format!(" {it:+}")).unwrap_or_default(), self.zone_name);
        let signature = Signature::any(1, Volatility::Immutable);
        ScalarUDF::new_from_impl(Function { name, calendar: self.clone(), part, moves, signature }).call(vec![date])
    }

    /// Every path of `depth` levels from the earliest date in `ranges` to the latest, in order, column by column.
    pub fn periods(ranges: &[(&Self, Zone)], depth: usize) -> Result<Vec<Vec<i64>>> {
        let calendar = ranges.iter().map(|(it, _)| *it).find(|it| !it.is_of_days()).unwrap_or(ranges[0].0);
        let (parts, mut paths) = (&calendar.parts[..depth], Vec::<[i16; 7]>::new());
        let ends = |(own, range): &(&Self, Zone)| {
            [own.civil(range.min).unwrap_or(DateTime::MIN), own.civil(range.max).unwrap_or(DateTime::MAX)]
        };
        let ends = ranges.iter().filter(|(_, range)| !range.is_empty()).flat_map(ends);
        if let Some((first, last)) = ends.clone().min().zip(ends.max()) {
            let hourly = parts.contains(&DatePart::Hour) && !calendar.is_of_days();
            let step = if hourly { MICROS_PER_HOUR } else { MICROS_PER_DAY };
            let (first, last) = (micros(first).div_euclid(step), micros(last).div_euclid(step));
            if last.abs_diff(first) >= MAX_PERIODS {
                return Err(Error::Query(
                    "a calendar may step over at most 10 million periods; filter out stray dates when loading".into(),
                ));
            }
            let times = (first..=last).filter_map(|at| from_micros(at * step));
            for time in times.filter(|&time| !hourly || calendar.has_hour(time)) {
                let path = std::array::from_fn(|level| parts.get(level).map_or(0, |&part| part_of(time, part)));
                paths.extend((paths.last() != Some(&path)).then_some(path));
            }
        }
        paths.sort_unstable();
        paths.dedup();
        Ok((0..depth).map(|level| paths.iter().map(|path| path[level].into()).collect()).collect())
    }

    fn is_of_days(&self) -> bool {
        self.data_type == DataType::Date32
    }

    /// Whether the clocks showed any of the hour that starts at `time`.
    fn has_hour(&self, time: DateTime) -> bool {
        let shown =
            |time| !matches!(self.zone.to_ambiguous_timestamp(time).offset(), jiff::tz::AmbiguousOffset::Gap { .. });
        shown(time) || shown(time.saturating_add(SignedDuration::from_mins(59)))
    }

    /// The wall-clock time of a date. Instants stop a little short of 9999-12-31, which dates must reach.
    fn civil(&self, date: i64) -> Option<DateTime> {
        if self.is_of_days() {
            return from_micros(date.checked_mul(MICROS_PER_DAY)?);
        }
        let offset = self.zone.to_offset(crate::Timestamp(date).to_jiff());
        from_micros(date.checked_add(i64::from(offset.seconds()) * 1_000_000)?)
    }

    /// The inverse.
    fn date(&self, time: DateTime) -> Option<i64> {
        match self.is_of_days() {
            true => Some(micros(time).div_euclid(MICROS_PER_DAY)),
            false => self.zone.to_timestamp(time).ok().map(Timestamp::as_microsecond),
        }
    }
}

fn micros(time: DateTime) -> i64 {
    time.duration_since(EPOCH).as_micros() as i64
}

fn from_micros(micros: i64) -> Option<DateTime> {
    EPOCH.checked_add(SignedDuration::from_micros(micros)).ok()
}

fn part_of(time: DateTime, part: DatePart) -> i16 {
    match part {
        DatePart::Year => time.year(),
        DatePart::Quarter => (i16::from(time.month()) + 2) / 3,
        DatePart::Month => time.month().into(),
        DatePart::Day => time.day().into(),
        DatePart::Hour => time.hour().into(),
        DatePart::IsoYear => time.iso_week_date().year(),
        DatePart::IsoWeek => time.iso_week_date().week().into(),
    }
}

fn moved(time: DateTime, part: DatePart, periods: i64) -> Option<DateTime> {
    let span = match part {
        DatePart::Year => Span::new().try_years(periods),
        DatePart::Quarter => Span::new().try_months(periods.checked_mul(3)?),
        DatePart::Month => Span::new().try_months(periods),
        DatePart::Day => Span::new().try_days(periods),
        DatePart::Hour => Span::new().try_hours(periods),
        DatePart::IsoWeek => Span::new().try_weeks(periods),
        DatePart::IsoYear => {
            let week = time.iso_week_date();
            let year = i16::try_from(periods.checked_add(week.year().into())?).ok()?;
            let same = ISOWeekDate::new(year, week.week(), week.weekday())
                .or_else(|_| ISOWeekDate::new(year, 52, week.weekday()));
            return Some(same.ok()?.date().to_datetime(time.time()));
        }
    };
    time.checked_add(span.ok()?).ok()
}

/// Whether `expr` is a calendar's function of a bare column, which can't fail.
pub(crate) fn is_part_of_column(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.func.inner().is::<Function>() && call.args[0].try_as_col().is_some())
}

/// Gives a part of a date, or moves the date by so many of them.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    name: String,
    calendar: Calendar,
    part: DatePart,
    moves: Option<i64>,
    signature: Signature,
}

/// If a call is one of a calendar's: the part, the periods that it moves by, the date's type and the zone.
pub(super) fn called(
    call: &datafusion::logical_expr::expr::ScalarFunction,
) -> Option<(DatePart, Option<i64>, &DataType, &str)> {
    let Function { calendar, part, moves, .. } = call.func.inner().downcast_ref()?;
    Some((*part, *moves, &calendar.data_type, &calendar.zone_name))
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(if self.moves.is_some() { self.calendar.data_type.clone() } else { DataType::Int64 })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        let Self { calendar, part, .. } = self;
        let dates = to_lane(&exact_cast(call.args[0].to_array(call.number_rows)?, &calendar.data_type)?)
            .expect("dates fit a lane");
        let times = (0..dates.values.len()).map(|row| calendar.civil(dates.get(row)?));
        let values: ArrayRef = match self.moves {
            None => Arc::new(times.map(|time| Some(i64::from(part_of(time?, *part)))).collect::<Int64Array>()),
            Some(periods) => {
                let dates = times.map(|time| calendar.date(moved(time?, *part, periods)?));
                let (values, valid) = dates.map(|date| (date.unwrap_or(0), date.is_some())).unzip();
                from_lane(Lane { values, valid }, &calendar.data_type)
            }
        };
        Ok(values.into())
    }
}
