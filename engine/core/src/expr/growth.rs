//! Bounds the functions that can make a vast value of small arguments, such as `repeat` and `range`.
//!
//! A budget is only asked between calls, and one call of these could take all the memory there is. So each works out
//! the size of its result first. The large results that are alive at one time share a part of the engine's pool.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};

use arrow::array::{Array, ArrayRef, AsArray, new_empty_array};
use arrow::compute::cast;
use arrow::compute::kernels::length::length;
use arrow::datatypes::{DataType, FieldRef, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, TimeUnit};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};
use parking_lot::Mutex;

use crate::Error;

/// The part of the pool. A function needs its result's size again while it works, and so may whatever reads it.
const SHARE: f64 = 0.25;
/// A value below this size is ordinary data.
const LARGE_BYTES: f64 = 65_536.0;
const NANOS_PER_DAY: f64 = 86_400e9;
/// A sketch of percentiles allocates all of its centroids at once. It has 100 unless it is told otherwise.
const MAX_CENTROIDS: f64 = 10_000.0;

/// The bytes of one row's result. Floats can't overflow, and a null argument makes NaN, which counts as nothing.
type Estimate = fn(&Row) -> f64;

fn estimate(function: &str) -> Option<Estimate> {
    /// A bound that supposes a match at every place would refuse many rows of ordinary text.
    fn if_large(bytes: f64) -> f64 {
        if bytes > LARGE_BYTES { bytes } else { 0.0 }
    }
    let estimate: Estimate = match function {
        "repeat" => |it| it.bytes(0) * it.number(1),
        "lpad" | "rpad" => |it| it.number(1) * it.bytes(2).clamp(1.0, 4.0),
        "array_repeat" => |it| (it.bytes(0) + 8.0) * it.number(1),
        "array_resize" => |it| (it.bytes(2) + 16.0) * it.number(1),
        "range" | "generate_series" => |it| match it.arguments.len() {
            1 => 8.0 * it.number(0),
            2 => 8.0 * (it.number(1) - it.number(0)),
            _ if it.number(2) == 0.0 => 0.0,
            _ => 8.0 * (it.number(1) - it.number(0)) / it.number(2),
        },
        "replace" => |it| {
            let most = if_large(it.bytes(0) / it.bytes(1).max(1.0) * it.bytes(2));
            match (it.text(0), it.text(1)) {
                (Some(text), Some(from)) if most > 0.0 => text.matches(from).count() as f64 * it.bytes(2),
                _ => most,
            }
        },
        "regexp_replace" => |it| {
            let is_once = it.arguments.len() < 4 || it.text(3).is_some_and(|flags| !flags.contains('g'));
            if_large(match it.text(2).filter(|_| is_once) {
                // Each reference to a group may copy the whole text.
                Some(new) => it.bytes(2) + it.bytes(0) * new.matches(['\\', '$']).count() as f64,
                None => it.bytes(0) * it.bytes(2),
            })
        },
        "array_replace_all" | "array_replace_n" => |it| if_large(it.bytes(0) * it.bytes(2)),
        "array_to_string" => |it| if_large(it.bytes(0) * (it.bytes(1) + it.bytes(2))),
        _ => return None,
    };
    Some(estimate)
}

/// The same functions, with those that can grow bounded by a pool of `pool_bytes`.
pub(super) fn bounded(functions: Vec<Arc<ScalarUDF>>, pool_bytes: u64) -> Vec<Arc<ScalarUDF>> {
    let room = Arc::new(Room { pool_bytes, alive: Mutex::default() });
    let bound = |inner: Arc<ScalarUDF>| match estimate(inner.name()) {
        Some(estimate) => Arc::new(Bounded { inner, estimate, room: room.clone() }.into()),
        None => inner,
    };
    functions.into_iter().map(bound).collect()
}

/// Whether a call on constants is too large to become one. A constant is copied for each row, unasked.
pub(super) fn is_large(call: &ScalarFunction) -> bool {
    call.func.inner().downcast_ref::<Bounded>().is_some_and(|function| {
        let constants: Vec<_> = call.args.iter().filter_map(Expr::as_literal).cloned().map(Into::into).collect();
        function.bytes(&constants, 1).is_ok_and(|bytes| bytes > LARGE_BYTES)
    })
}

/// The bytes of the largest text or list in an expression. Evaluating it may copy that for each row.
pub(crate) fn widest_constant(expr: &Expr) -> usize {
    let mut widest = 0;
    let _ = expr.apply(|part| {
        widest = part.as_literal().map_or(widest, |value| widest.max(value.size() - size_of::<ScalarValue>()));
        Ok(TreeNodeRecursion::Continue)
    });
    widest
}

/// Refuses an aggregate whose every state would be vast.
pub(super) fn check_aggregate(expr: &Expr) -> Result<()> {
    let (name, arguments) = match expr {
        Expr::AggregateFunction(call) => (call.func.name(), &call.params.args),
        Expr::WindowFunction(call) => (call.fun.name(), &call.params.args),
        _ => return Ok(()),
    };
    if let ("approx_percentile_cont", [_, _, centroids]) | ("approx_percentile_cont_with_weight", [_, _, _, centroids]) =
        (name, &arguments[..])
        && let Some(centroids) = centroids.as_literal()
        && numbers(&centroids.to_array()?).is_some_and(|count| count[0] > MAX_CENTROIDS)
    {
        return plan_err!("`{name}` may keep at most 10,000 centroids");
    }
    Ok(())
}

struct Room {
    pool_bytes: u64,
    /// Large results, each with its size.
    alive: Mutex<Vec<(Weak<dyn Array>, f64)>>,
}

impl Room {
    /// Lets `function` make a result of `bytes` if there is room, and counts it until it is dropped.
    fn admit(&self, function: &str, bytes: f64, make: impl FnOnce() -> Result<ArrayRef>) -> Result<ArrayRef> {
        let (stand_in, mut alive) = (new_empty_array(&DataType::Null), self.alive.lock());
        alive.retain(|(result, _)| result.strong_count() > 0);
        if bytes + alive.iter().map(|(_, bytes)| bytes).sum::<f64>() > SHARE * self.pool_bytes as f64 {
            let function = Some(function.into());
            return Err(Error::MemoryLimit { max_bytes: self.pool_bytes, set_by: None, function, node: None }.into());
        }
        alive.push((Arc::downgrade(&stand_in), bytes));
        drop(alive);
        let result = make()?;
        self.alive.lock().push((Arc::downgrade(&result), result.get_buffer_memory_size() as f64));
        Ok(result)
    }
}

struct Bounded {
    inner: Arc<ScalarUDF>,
    estimate: Estimate,
    room: Arc<Room>,
}

impl Bounded {
    fn bytes(&self, arguments: &[ColumnarValue], rows: usize) -> Result<f64> {
        let arguments = &arguments.iter().map(Argument::of).collect::<Result<Vec<_>>>()?;
        Ok((0..rows).map(|row| (self.estimate)(&Row { arguments, row }).max(0.0)).sum())
    }
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn aliases(&self) -> &[String] {
        self.inner.aliases()
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.inner.return_type(arguments)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        self.inner.return_field_from_args(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (rows, bytes) = (call.number_rows, self.bytes(&call.args, call.number_rows)?);
        if bytes <= LARGE_BYTES {
            return self.inner.invoke_with_args(call);
        }
        self.room.admit(self.name(), bytes, || self.inner.invoke_with_args(call)?.into_array(rows)).map(Into::into)
    }
}

impl PartialEq for Bounded {
    fn eq(&self, other: &Self) -> bool {
        self.inner == other.inner
    }
}

impl Eq for Bounded {}

impl Hash for Bounded {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.inner.hash(state);
    }
}

impl fmt::Debug for Bounded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

/// What an estimate may ask of an argument. Each list has an entry for each row, one for all rows, or none.
struct Argument {
    values: ArrayRef,
    numbers: Vec<f64>,
    bytes: Vec<f64>,
}

impl Argument {
    fn of(argument: &ColumnarValue) -> Result<Self> {
        let values = match argument {
            ColumnarValue::Array(values) => values.clone(),
            ColumnarValue::Scalar(value) => value.to_array()?,
        };
        let lengths = values.data_type().is_string().then(|| numbers(&length(&values).ok()?)).flatten();
        let mean = || values.to_data().get_slice_memory_size().unwrap_or(0) as f64 / values.len().max(1) as f64;
        let bytes = lengths.unwrap_or_else(|| vec![mean()]);
        Ok(Self { numbers: numbers(&values).unwrap_or_default(), bytes, values })
    }
}

struct Row<'a> {
    arguments: &'a [Argument],
    row: usize,
}

impl Row<'_> {
    fn number(&self, argument: usize) -> f64 {
        self.arguments.get(argument).map_or(0.0, |it| self.pick(&it.numbers))
    }

    fn bytes(&self, argument: usize) -> f64 {
        self.arguments.get(argument).map_or(0.0, |it| self.pick(&it.bytes).max(0.0))
    }

    fn text(&self, argument: usize) -> Option<&str> {
        let values = &self.arguments.get(argument)?.values;
        let row = self.row.min(values.len().checked_sub(1)?);
        match values.data_type() {
            _ if values.is_null(row) => None,
            DataType::Utf8 => Some(values.as_string::<i32>().value(row)),
            DataType::LargeUtf8 => Some(values.as_string::<i64>().value(row)),
            DataType::Utf8View => Some(values.as_string_view().value(row)),
            _ => None,
        }
    }

    fn pick(&self, values: &[f64]) -> f64 {
        values.get(self.row).or(values.first()).copied().unwrap_or(f64::NAN)
    }
}

/// Numbers as they are, and times and intervals in nanoseconds.
fn numbers(values: &ArrayRef) -> Option<Vec<f64>> {
    if let Some(intervals) = values.as_primitive_opt::<IntervalMonthDayNanoType>() {
        return Some(intervals.iter().map(|interval| interval.map_or(f64::NAN, shortest)).collect());
    }
    let (values, unit) = match values.data_type() {
        DataType::Date32 => (cast(values, &DataType::Int64).ok()?, NANOS_PER_DAY),
        DataType::Date64 => (cast(values, &DataType::Int64).ok()?, 1e6),
        DataType::Timestamp(unit, _) => {
            let coarser = [TimeUnit::Nanosecond, TimeUnit::Microsecond, TimeUnit::Millisecond].iter();
            (cast(values, &DataType::Int64).ok()?, 1e3_f64.powi(coarser.take_while(|it| *it != unit).count() as i32))
        }
        other => other.is_numeric().then(|| (values.clone(), 1.0))?,
    };
    let floats = cast(&values, &DataType::Float64).ok()?;
    Some(floats.as_primitive::<Float64Type>().iter().map(|it| it.map_or(f64::NAN, |it| it * unit)).collect())
}

/// The least that a step of `interval` moves. Parts that pull both ways may all but cancel, and DataFusion misreads them.
fn shortest(interval: IntervalMonthDayNano) -> f64 {
    let days = [28.0 * f64::from(interval.months), interval.days.into()];
    let parts = [days[0] * NANOS_PER_DAY, days[1] * NANOS_PER_DAY, interval.nanoseconds as f64];
    let is_mixed = parts.iter().any(|&part| part > 0.0) && parts.iter().any(|&part| part < 0.0);
    if is_mixed {
        parts.iter().find(|&&part| part != 0.0).map_or(0.0, |part| part.signum())
    } else {
        parts.iter().sum()
    }
}
