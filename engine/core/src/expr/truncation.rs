//! `date_trunc`, by arithmetic on microseconds. DataFusion's takes each timestamp through a time zone, and ends in 2262.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, FieldRef, TimestampMicrosecondType};
use ashlar_dsl::ColumnType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions::datetime::date_trunc::DateTruncFunc;
use datafusion::logical_expr::{ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature};
use jiff::SignedDuration;
use jiff::civil::Date;

use crate::types::{MICROS_PER_DAY, arrow_type};

const SECOND: i64 = 1_000_000;
const EPOCH: Date = Date::constant(1970, 1, 1);

#[derive(Clone, Copy)]
pub(crate) enum Period {
    /// So many microseconds, of which one period starts at the second number.
    Fixed(i64, i64),
    Months(i8),
}

impl Period {
    pub fn named(name: &ScalarValue) -> Option<Self> {
        Some(match name.try_as_str()??.to_lowercase().as_str() {
            "second" => Self::Fixed(SECOND, 0),
            "minute" => Self::Fixed(60 * SECOND, 0),
            "hour" => Self::Fixed(3_600 * SECOND, 0),
            "day" => Self::Fixed(MICROS_PER_DAY, 0),
            // 1970 began on a Thursday.
            "week" => Self::Fixed(7 * MICROS_PER_DAY, 4 * MICROS_PER_DAY),
            "month" => Self::Months(1),
            "quarter" => Self::Months(3),
            "year" => Self::Months(12),
            _ => return None,
        })
    }

    /// In microseconds, none is longer.
    pub fn longest(self) -> i64 {
        match self {
            Self::Fixed(length, _) => length,
            Self::Months(months) => i64::from(months) * 31 * MICROS_PER_DAY,
        }
    }

    /// The start of the period that holds a time, and a later time that is not past its end.
    fn around(self, time: i64) -> Option<(i64, i64)> {
        let (start, length) = match self {
            Self::Fixed(length, origin) => (time.checked_sub(time.checked_sub(origin)?.rem_euclid(length))?, length),
            Self::Months(months) => {
                let date = EPOCH.checked_add(SignedDuration::from_hours(24 * time.div_euclid(MICROS_PER_DAY))).ok()?;
                let first = Date::new(date.year(), date.month() - (date.month() - 1) % months, 1).ok()?;
                (first.duration_since(EPOCH).as_micros() as i64, i64::from(months) * 28 * MICROS_PER_DAY)
            }
        };
        Some((start, start.saturating_add(length)))
    }
}

/// Whether `expr` is `date_trunc` of a bare column.
pub(crate) fn truncates_a_column(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.func.inner().is::<DateTrunc>()
        && matches!(&call.args[..], [Expr::Literal(name, _), Expr::Column(_)] if Period::named(name).is_some()))
}

/// Other types and periods are left to DataFusion's.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct DateTrunc(DateTruncFunc);

impl ScalarUDFImpl for DateTrunc {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    /// A month past the year 9999 is null.
    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Arc::unwrap_or_clone(self.0.return_field_from_args(arguments)?).with_nullable(true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let own = arrow_type(ColumnType::Timestamp);
        let (period, times) = match &call.args[..] {
            [ColumnarValue::Scalar(name), times]
                if times.data_type() == own
                    && let Some(period) = Period::named(name) =>
            {
                (period, times.to_array(call.number_rows)?)
            }
            _ => return self.0.invoke_with_args(call),
        };
        // Neighbours are mostly in one period, which spares them the division.
        let last = std::cell::Cell::new((0, 0));
        let starts =
            times.as_primitive::<TimestampMicrosecondType>().unary_opt::<_, TimestampMicrosecondType>(|time| {
                if !(last.get().0..last.get().1).contains(&time) {
                    last.set(period.around(time)?);
                }
                Some(last.get().0)
            });
        Ok(ColumnarValue::Array(Arc::new(starts.with_data_type(own))))
    }
}
