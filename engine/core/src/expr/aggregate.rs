//! A compiled aggregate call: in the kernel's terms if it has them, and in DataFusion's if it may need to be.

use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use ashlar_kernel::Moments;
use datafusion::common::{DFSchemaRef, ScalarValue};
use datafusion::execution::SessionStateDefaults;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{AggregateUDF, Expr, ExprSchemable, cast, lit};
use datafusion::physical_expr::aggregate::{AggregateFunctionExpr, LoweredAggregateBuilder};
use datafusion::physical_expr::{PhysicalSortExpr, create_physical_sort_exprs};

use super::dialect::gives_floats;
use super::intrinsic::canonical;
use super::language::Planned;
use super::scalar::{batch, execution_props};
use super::simplify::Simplifier;
use super::sum::{ExactSum, wide_type};
use super::{Scalar, guarded};
use crate::store::values::fits_lane;
use crate::types::{normal_type, type_name};
use crate::{Error, Result};

pub(crate) struct Aggregate<I> {
    /// The call as it was written.
    pub text: String,
    /// Equal for calls that mean the same.
    pub identity: Expr,
    pub data_type: DataType,
    /// Which rows count.
    pub filter: Option<Scalar<I>>,
    /// The kernel's way, with its arguments.
    pub native: Option<(Native, Vec<Scalar<I>>)>,
    /// DataFusion's way. It is there unless the kernel's can take any value of the arguments' types.
    pub general: Option<Arc<General<I>>>,
    steady: bool,
}

/// The aggregates that the kernel has.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Native {
    Count,
    CountDistinct,
    Sum,
    Average,
    Min,
    Max,
    Quantile(f64),
    Statistic(Statistic),
}

/// What can be read from moments. A sample's statistic has one degree of freedom less than a population's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Statistic {
    Variance { sample: bool },
    Deviation { sample: bool },
    Covariance { sample: bool },
    Correlation,
}

impl Statistic {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "var" | "var_pop" => Self::Variance { sample: name == "var" },
            "stddev" | "stddev_pop" => Self::Deviation { sample: name == "stddev" },
            "covar_samp" | "covar_pop" => Self::Covariance { sample: name == "covar_samp" },
            "corr" => Self::Correlation,
            _ => return None,
        })
    }

    pub fn of(self, Moments { count, xx, yy, xy, .. }: Moments) -> Option<f64> {
        let freedom = |sample: bool| Some(count - f64::from(u8::from(sample))).filter(|&freedom| freedom > 0.0);
        match self {
            Self::Variance { sample } => Some(xx / freedom(sample)?),
            Self::Deviation { sample } => Some((xx / freedom(sample)?).sqrt()),
            Self::Covariance { sample } => Some(xy / freedom(sample)?),
            Self::Correlation => {
                (count > 1.0 && xx != 0.0 && yy != 0.0).then(|| (xy / xx.sqrt() / yy.sqrt()).clamp(-1.0, 1.0))
            }
        }
    }
}

/// An aggregate for DataFusion's accumulators.
pub(crate) struct General<I> {
    pub function: Arc<AggregateFunctionExpr>,
    pub order_by: Vec<PhysicalSortExpr>,
    /// Whether the accumulators take the sort keys after their arguments.
    pub takes_keys: bool,
    /// Whether repeated arguments must be kept from the accumulators, of which many would not notice.
    pub distinct: bool,
    /// Whether the rows must all be there, to be sorted or made distinct, before the accumulators see any.
    pub deferred: bool,
    pub inputs: Vec<I>,
    schema: DFSchemaRef,
}

impl<I: Clone> Aggregate<I> {
    /// Compiles a call whose arguments are typed already. There is an input for each field of `schema`.
    pub fn of_typed(text: String, call: Expr, schema: DFSchemaRef, inputs: Vec<I>) -> Result<Self> {
        let Expr::AggregateFunction(function) = call.clone() else {
            return Err(Error::Query(format!("`{text}` is no aggregate")));
        };
        guarded(|| Self::new(text, function, &Planned { expr: call, schema, inputs, changing: None }))
    }

    /// The same for a call from a statement's plan, which has been readied for DataFusion's operators.
    pub fn of_statement(text: String, mut call: Expr, schema: DFSchemaRef, inputs: Vec<I>) -> Result<Self> {
        if let Expr::AggregateFunction(AggregateFunction { func, params }) = &mut call {
            if func.inner().downcast_ref::<ExactSum>().is_some() {
                *func = sum_udaf();
            }
            // The kernel averages exact numbers as they are.
            if let Some(first) = params.args.first_mut().filter(|_| is_built_in(func) && gives_floats(func.name()))
                && let Expr::Cast(cast) = first
                && *cast.field.data_type() == DataType::Float64
                && cast.expr.get_type(&schema)?.is_numeric()
            {
                *first = std::mem::take(&mut *cast.expr);
            }
        }
        Self::of_typed(text, call, schema, inputs)
    }

    pub(super) fn new(text: String, mut call: AggregateFunction, planned: &Planned<I>) -> Result<Self> {
        let name = if is_built_in(&call.func) { call.func.name().to_string() } else { String::new() };
        drop_idle_clauses(&name, &mut call);
        let needs_numbers = name == "sum" || gives_floats(&name);
        if let Some(null @ Expr::Literal(ScalarValue::Null, _)) = call.params.args.first_mut().filter(|_| needs_numbers)
        {
            *null = lit(ScalarValue::Int64(None));
        }
        let identity = Expr::AggregateFunction(call.clone());
        let mut filter = call.params.filter.take().map(|filter| *filter);
        let mut arguments = call.params.args.iter().map(|it| planned.scalar(it.clone())).collect::<Result<Vec<_>>>()?;
        let native = native(&name, &call, &arguments);
        let first = arguments.first().map_or(DataType::Null, |argument| argument.data_type.clone());

        if needs_numbers && !first.is_numeric() && !matches!(first, DataType::Duration(_) | DataType::Interval(_)) {
            return Err(Error::Query(format!("`{text}` needs numbers, not {}", type_name(&first))));
        }
        match native {
            Some(Native::Count) => {
                let present =
                    arguments.drain(..).filter(|it| !matches!(&it.expr, Expr::Literal(it, _) if !it.is_null()));
                filter = filter.into_iter().chain(present.map(|it| it.expr.is_not_null())).reduce(Expr::and);
            }
            Some(Native::Quantile(_)) => arguments.truncate(1),
            _ => {}
        }
        let surely_native = native.is_some() && arguments.iter().all(|argument| fits_lane(&argument.data_type));
        let general = (!surely_native).then(|| General::new(&name, call, &first, planned)).transpose()?;
        let data_type = match (&*name, &first, &general) {
            ("sum", DataType::Decimal128(_, scale), _) => DataType::Decimal128(38, *scale),
            ("sum", DataType::Int64, _) => DataType::Int64,
            (_, _, Some(general)) => normal_type(general.function.field().data_type()),
            ("count", ..) => DataType::Int64,
            ("min" | "max", ..) => first,
            _ => DataType::Float64,
        };
        let filter = filter.map(|filter| planned.condition(filter)).transpose()?;
        let (native, general) = (native.map(|native| (native, arguments)), general.map(Arc::new));
        Ok(Self { text, identity, data_type, filter, native, general, steady: planned.changing.is_none() })
    }

    /// Its value over no rows.
    pub fn over_nothing(&self) -> Result<ScalarValue> {
        Ok(match (&self.native, &self.general) {
            (Some((Native::Count | Native::CountDistinct, _)), _) => 0i64.into(),
            (None, Some(general)) => {
                guarded(|| Ok(general.function.create_accumulator()?.evaluate()?.cast_to(&self.data_type)?))?
            }
            _ => ScalarValue::try_new_null(&self.data_type)?,
        })
    }

    /// Whether the same rows always give the same value, as they don't with `now()`.
    pub fn is_steady(&self) -> bool {
        self.steady
    }

    /// Everything that it reads, some maybe twice.
    pub fn inputs(&self) -> impl Iterator<Item = &I> {
        let scalars = self.native.iter().flat_map(|(_, arguments)| arguments).chain(&self.filter);
        scalars.flat_map(|scalar| &scalar.inputs).chain(self.general.iter().flat_map(|general| &general.inputs))
    }
}

/// Whether an aggregate in a statement's plan means what its name does in SQL, as a user's need not.
pub(crate) fn is_standard(function: &Arc<AggregateUDF>) -> bool {
    is_built_in(function) || function.inner().downcast_ref::<ExactSum>().is_some()
}

/// Whether a function is DataFusion's own. A user's is never the kernel's, whatever its name.
fn is_built_in(function: &Arc<AggregateUDF>) -> bool {
    static BUILT_IN: LazyLock<Vec<Arc<AggregateUDF>>> =
        LazyLock::new(SessionStateDefaults::default_aggregate_functions);
    BUILT_IN.iter().any(|own| own.name() == function.name() && own == function)
}

/// Drops an `ORDER BY` or a `DISTINCT` that can't change the value. `name` is empty for a user's function.
fn drop_idle_clauses(name: &str, call: &mut AggregateFunction) {
    let heeds_order = match name {
        "" => !call.func.order_sensitivity().is_insensitive(),
        "array_agg" | "string_agg" | "first_value" | "last_value" | "nth_value" => true,
        _ => call.func.supports_within_group_clause(),
    };
    if !heeds_order {
        call.params.order_by.clear();
    }
    call.params.distinct &= !matches!(name, "min" | "max" | "first_value" | "last_value" | "approx_distinct");
}

fn native<I>(name: &str, call: &AggregateFunction, arguments: &[Scalar<I>]) -> Option<Native> {
    let numeric = arguments.iter().all(|argument| argument.data_type.is_numeric());
    match (name, arguments) {
        _ if !call.params.order_by.is_empty() => None,
        ("count", [_]) if call.params.distinct => Some(Native::CountDistinct),
        ("min", [_]) => Some(Native::Min),
        ("max", [_]) => Some(Native::Max),
        _ if call.params.distinct => None,
        ("count", _) => Some(Native::Count),
        _ if !numeric => None,
        ("sum", [_]) => Some(Native::Sum),
        ("avg", [_]) => Some(Native::Average),
        ("median", [_]) => Some(Native::Quantile(0.5)),
        ("percentile_cont", [_, p]) => match p.expr {
            Expr::Literal(ScalarValue::Float64(Some(p @ 0.0..=1.0)), _) => Some(Native::Quantile(p)),
            Expr::Literal(ScalarValue::Int64(Some(p @ 0..=1)), _) => Some(Native::Quantile(p as f64)),
            _ => None,
        },
        ("covar_samp" | "covar_pop" | "corr", [_, _]) | ("var" | "var_pop" | "stddev" | "stddev_pop", [_]) => {
            Statistic::named(name).map(Native::Statistic)
        }
        _ => None,
    }
}

impl<I: Clone> General<I> {
    fn new(name: &str, mut call: AggregateFunction, first: &DataType, planned: &Planned<I>) -> Result<Self> {
        // DataFusion's sums wrap, and its averages of decimals truncate. No sum of 2⁶⁴ values wraps in these types.
        let wider = match name {
            "sum" => wide_type(first),
            _ => (gives_floats(name) && first.is_numeric()).then_some(DataType::Float64),
        };
        if let Some(wider) = wider {
            call.params.args[0] = cast(call.params.args[0].clone(), wider);
        }
        let Planned { schema, inputs, .. } = planned;
        let (props, context) = (execution_props(), Default::default());
        // These keep just the distinct values, and so take less memory than waiting for every row.
        let dedupes_itself = matches!(name, "count" | "sum" | "avg") && call.params.args.len() == 1;
        let distinct = !dedupes_itself && std::mem::take(&mut call.params.distinct);
        let takes_keys = matches!(name, "" | "first_value" | "last_value");
        let keys = match takes_keys {
            true => call.params.order_by.clone(),
            // A percentile reads only the direction of its order.
            false if call.func.supports_within_group_clause() => Vec::new(),
            false => std::mem::take(&mut call.params.order_by),
        };
        let order_by = create_physical_sort_exprs(&keys, schema, &props, &context)?;
        let deferred = distinct || !(keys.is_empty() || matches!(name, "first_value" | "last_value"));
        let call = Simplifier::new(schema).coerce(Expr::AggregateFunction(call))?;
        call.get_type(schema)?;
        let lowered = LoweredAggregateBuilder::new(&call, schema, schema.as_arrow(), &props, &context).build()?;
        // Many functions check their arguments only here.
        lowered.aggregate.create_accumulator()?;
        Ok(Self {
            function: lowered.aggregate,
            order_by,
            takes_keys,
            distinct,
            deferred,
            inputs: inputs.clone(),
            schema: schema.clone(),
        })
    }

    /// The values of `rows` rows, given an array for each input: the arguments, then the sort keys.
    pub fn arguments(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<Vec<ArrayRef>> {
        let batch = batch(&self.schema, inputs, rows)?;
        let all = self.function.expressions().into_iter().chain(self.order_by.iter().map(|key| key.expr.clone()));
        all.map(|expr| Ok(canonical(expr.evaluate(&batch)?.into_array(rows)?))).collect()
    }
}
