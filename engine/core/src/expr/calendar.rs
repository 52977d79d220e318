//! The parts of a date or a timestamp, in a time zone.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array};
use arrow::datatypes::{DataType, Date32Type, TimestampMicrosecondType};
use ashlar_dsl::DatePart;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::{Scalar, exact_cast};
use crate::types::type_name;
use crate::{Error, Result};

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// The expression for one part of `date`. A timestamp is split in `zone`, and a date is in none.
pub(crate) fn date_part<I: Clone>(date: &Scalar<I>, part: DatePart, zone: &str) -> Result<Scalar<I>> {
    if !matches!(date.data_type, DataType::Date32 | DataType::Timestamp(..)) {
        return Err(Error::Query(format!(
            "`{}` is {}, where `date` needs a date or a timestamp",
            date.expr,
            type_name(&date.data_type)
        )));
    }
    time_zone(zone)?;
    let name = format!("{part:?} in {zone}");
    let (zone, from, signature) = (zone.into(), date.data_type.clone(), Signature::any(1, Volatility::Immutable));
    date.with_expr(ScalarUDF::new_from_impl(Part { name, part, zone, from, signature }).call(vec![date.expr.clone()]))
}

/// Whether `expr` is a part of a bare column, which any value has.
pub(crate) fn is_part_of_column(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.func.inner().is::<Part>() && call.args[0].try_as_col().is_some())
}

fn time_zone(name: &str) -> Result<TimeZone> {
    match name {
        "UTC" => Ok(TimeZone::UTC),
        _ => TimeZone::get(name)
            .map_err(|_| Error::Query(format!("`{name}` is no time zone; give one like Europe/Lisbon"))),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Part {
    name: String,
    part: DatePart,
    zone: String,
    from: DataType,
    signature: Signature,
}

fn part_of(time: DateTime, part: DatePart) -> i64 {
    match part {
        DatePart::Year => time.year().into(),
        DatePart::Quarter => (i64::from(time.month()) + 2) / 3,
        DatePart::Month => time.month().into(),
        DatePart::Day => time.day().into(),
        DatePart::Hour => time.hour().into(),
        DatePart::IsoYear => time.iso_week_date().year().into(),
        DatePart::IsoWeek => time.iso_week_date().week().into(),
    }
}

/// The day that is `days` after 1970-01-01. Instants stop a little short of 9999-12-31, which dates must reach.
fn civil_date(days: i32) -> Option<DateTime> {
    let span = jiff::SignedDuration::from_micros(i64::from(days).checked_mul(MICROS_PER_DAY)?);
    DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(span).ok()
}

/// The wall-clock time of an instant.
fn civil_time(micros: i64, zone: &TimeZone) -> Option<DateTime> {
    let nearest =
        Timestamp::from_microsecond(micros).unwrap_or(if micros < 0 { Timestamp::MIN } else { Timestamp::MAX });
    let local = micros.checked_add(i64::from(zone.to_offset(nearest).seconds()) * 1_000_000)?;
    DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(jiff::SignedDuration::from_micros(local)).ok()
}

impl ScalarUDFImpl for Part {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(DataType::Int64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        let (values, zone) =
            (exact_cast(call.args[0].to_array(call.number_rows)?, &self.from)?, time_zone(&self.zone)?);
        // A date past the year 9999, such as a database's "infinity", has no parts.
        let part = |time: Option<DateTime>| time.map(|time| part_of(time, self.part));
        let parts: Int64Array = match values.as_primitive_opt::<Date32Type>() {
            Some(dates) => dates.unary_opt(|days| part(civil_date(days))),
            None => values.as_primitive::<TimestampMicrosecondType>().unary_opt(|it| part(civil_time(it, &zone))),
        };
        Ok(ColumnarValue::Array(Arc::new(parts) as Arc<dyn Array>))
    }
}
