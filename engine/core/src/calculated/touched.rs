//! Finds the source rows of some groups: roughly by zones, where a key comes from one column, and then exactly.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::datatypes::{DataType, TimeUnit};
use ashlar_kernel::Zone;
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    Cast, ColumnarValue, Expr, ExprSchemable, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use hashbrown::HashSet;

use super::analysis::table_of;
use super::states::stored_type;
use crate::Result;
use crate::expr::{Period, exact_cast};
use crate::store::values::to_lane;
use crate::store::{Sieve, Tuples};
use crate::types::MICROS_PER_DAY as DAY;

/// No time zone, and no change of its clocks, moves a time by more.
const ZONE_SLACK: i64 = 26 * (DAY / 24);

/// The column of a source that a key comes from.
pub(super) struct Trace {
    pub table: usize,
    column: usize,
    /// For a key that rounds a timestamp: by how many microseconds that may come before the key, and after it.
    reach: Option<(i64, i64)>,
}

impl Trace {
    /// Follows `key`, an expression over the rows of `plan`, down to a table.
    pub fn of(key: &Expr, plan: &LogicalPlan) -> Option<Self> {
        let type_of = |expr: &Expr| expr.get_type(plan.schema()).ok();
        let (inner, width, is_in_utc) = match key {
            Expr::Alias(alias) => return Self::of(&alias.expr, plan),
            Expr::Column(column) => return Self::of_column(column, plan),
            Expr::Cast(Cast { expr, field }) => match (type_of(expr)?, field.data_type()) {
                (from, DataType::Date32) => (&**expr, DAY, is_utc(&from)),
                (from, to @ DataType::Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, _)) => {
                    (&**expr, 0, is_utc(&from) && is_utc(to))
                }
                _ => return None,
            },
            Expr::ScalarFunction(ScalarFunction { func, args }) if let [step, time, ..] = &args[..] => {
                (time, width(func, step.as_literal()?)?, is_utc(&type_of(time)?))
            }
            _ => return None,
        };
        let trace = Self::of(inner, plan).filter(|_| matches!(type_of(inner), Some(DataType::Timestamp(..))))?;
        let ((before, after), slack) = (trace.reach.unwrap_or_default(), if is_in_utc { 0 } else { ZONE_SLACK });
        Some(Self { reach: Some((before + slack, after.checked_add(width)?.checked_add(slack)?)), ..trace })
    }

    fn of_column(column: &Column, plan: &LogicalPlan) -> Option<Self> {
        let at = plan.schema().index_of_column(column).ok()?;
        match plan {
            LogicalPlan::TableScan(scan) => {
                let column = scan.projection.as_ref().map_or(at, |columns| columns[at]);
                Some(Self { table: table_of(scan)?, column, reach: None })
            }
            LogicalPlan::Projection(projection) => Self::of(&projection.expr[at], &projection.input),
            LogicalPlan::SubqueryAlias(alias) => {
                Self::of_column(&alias.input.schema().qualified_field(at).into(), &alias.input)
            }
            LogicalPlan::Filter(_) | LogicalPlan::Sort(_) | LogicalPlan::Join(_) => {
                Self::of_column(column, plan.inputs().into_iter().find(|input| input.schema().has_column(column))?)
            }
            _ => None,
        }
    }

    /// What every row passes whose key is among `keys`, if that can be said.
    pub fn sieve<'k>(&self, keys: &'k ArrayRef) -> Result<Option<Sieve<'k>>> {
        let Some((before, after)) = self.reach else { return Sieve::of_values(self.column, keys).map(Some) };
        let unit = if *keys.data_type() == DataType::Date32 { DAY } else { 1 };
        let range = |key: i64| Zone { min: key.saturating_sub(before), max: key.saturating_add(after) };
        // Rounding may give null for a time that isn't.
        let keys = to_lane(keys).filter(|_| keys.null_count() == 0);
        Ok(keys
            .map(|keys| Sieve::of_ranges(self.column, keys.values.iter().map(|key| range(key.saturating_mul(unit))))))
    }
}

/// The longest period whose start `function` gives, with `step` as its first argument.
fn width(function: &ScalarUDF, step: &ScalarValue) -> Option<i64> {
    match (function.name(), step) {
        ("date_bin", ScalarValue::IntervalMonthDayNano(Some(step))) if step.months == 0 && step.days >= 0 => {
            i64::from(step.days)
                .checked_mul(DAY)?
                .checked_add(i64::try_from(u64::try_from(step.nanoseconds).ok()?.div_ceil(1_000)).ok()?)
        }
        ("date_trunc", _) => Period::named(step).map(Period::longest),
        _ => None,
    }
}

fn is_utc(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(_, zone) if matches!(zone.as_deref(), None | Some("+00:00" | "UTC")))
}

/// The test that the values of `keys` are together one of `groups`.
pub(super) fn is_among(keys: &[Expr], groups: &Tuples) -> Expr {
    let groups = Groups(Arc::new(groups.iter().map(Into::into).collect()));
    let function = IsAmong { groups, signature: Signature::variadic_any(Volatility::Immutable) };
    ScalarUDF::new_from_impl(function).call(keys.iter().map(|key| key.clone().unalias()).collect())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct IsAmong {
    groups: Groups,
    signature: Signature,
}

/// Equal only to itself, since the planner compares and hashes functions often.
#[derive(Debug)]
struct Groups(Arc<HashSet<Vec<u8>>>);

impl PartialEq for Groups {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Groups {}

impl Hash for Groups {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Arc::as_ptr(&self.0).hash(hasher);
    }
}

impl ScalarUDFImpl for IsAmong {
    fn name(&self) -> &str {
        "is_touched"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        let stored = |key: &ColumnarValue| exact_cast(key.to_array(call.number_rows)?, &stored_type(&key.data_type()));
        let keys = Tuples::of(&call.args.iter().map(stored).collect::<Result<Vec<_>>>()?, call.number_rows)?;
        let passes: BooleanArray = keys.iter().map(|key| Some(self.groups.0.contains(key))).collect();
        Ok(ColumnarValue::Array(Arc::new(passes)))
    }
}
