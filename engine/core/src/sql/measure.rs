//! `measure(name)`: an aggregate function that has its measure's type, and that only the cube's planner can run.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::DataType;
use ashlar_dsl::{Value, same_name};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::expr::{AggregateFunction, AggregateFunctionParams};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawAggregateExpr};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Expr, Signature, Volatility, lit};
use indexmap::IndexMap;

use crate::cube::CubeModel;
use crate::expr::{Language, Params};
use crate::{Error, Result, names, plan};

pub(super) const NAME: &str = "measure";

#[derive(Debug, PartialEq, Eq, Hash)]
struct MeasureCall {
    /// As the model spells it.
    measure: String,
    data_type: DataType,
    signature: Signature,
}

impl MeasureCall {
    fn function(measure: &str, data_type: DataType) -> Arc<AggregateUDF> {
        let signature = Signature::any(1, Volatility::Immutable);
        Arc::new(Self { measure: measure.into(), data_type, signature }.into())
    }
}

/// The function as the parser finds it, before it has a measure.
pub(super) fn unbound() -> Arc<AggregateUDF> {
    MeasureCall::function("", DataType::Null)
}

/// The measure that a call names, if it is one of `measure`.
pub(super) fn named_by(call: &AggregateFunction) -> Option<&str> {
    call.func.inner().downcast_ref::<MeasureCall>().map(|call| call.measure.as_str())
}

pub(super) fn misplaced() -> Error {
    Error::Query(
        "`measure()` needs a SELECT from one cube, grouped by its levels or columns, with no join and no subquery in \
         WHERE; put that SELECT in a CTE, and join to it"
            .into(),
    )
}

impl AggregateUDFImpl for MeasureCall {
    fn name(&self) -> &str {
        NAME
    }

    fn schema_name(&self, _: &AggregateFunctionParams) -> DataFusionResult<String> {
        Ok(format!("{NAME}({})", self.measure))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> DataFusionResult<DataType> {
        Ok(self.data_type.clone())
    }

    fn accumulator(&self, _: AccumulatorArgs) -> DataFusionResult<Box<dyn Accumulator>> {
        Err(misplaced().into())
    }
}

/// Gives each call its measure, and so its type.
pub(super) struct MeasurePlanner {
    cubes: Vec<Arc<CubeModel>>,
    language: Language,
    params: Option<IndexMap<String, Value>>,
}

impl MeasurePlanner {
    pub fn new(cubes: Vec<Arc<CubeModel>>, language: &Language, params: &Params) -> Self {
        Self { cubes, language: language.clone(), params: params.named.cloned() }
    }

    /// `written` is `cube.measure`, or the name of a measure that has one type in all the cubes that have it.
    fn bind(&self, written: &str) -> Result<Arc<AggregateUDF>> {
        let within = |cube: &CubeModel| {
            let (owner, rest) = written.split_at_checked(cube.name().len())?;
            rest.strip_prefix('.').filter(|_| same_name(owner, cube.name()))
        };
        let (cubes, name) = match self.cubes.iter().find_map(|cube| Some((cube, within(cube)?))) {
            Some((cube, name)) => (std::slice::from_ref(cube), name),
            None => (&self.cubes[..], written),
        };
        let (params, mut found) = (Params { named: self.params.as_ref(), listed: &[] }, None);
        for cube in cubes {
            let Some(measure) = cube.measures.iter().find(|it| same_name(&it.name, name)) else { continue };
            let data_type = plan::measure_type(cube, name, &self.language, &params)?;
            if found.replace((&measure.name, data_type.clone())).is_some_and(|(_, other)| other != data_type) {
                let example = format!("measure('{}.{name}')", cube.name());
                return Err(Error::Query(format!("several cubes have a measure `{name}`; say which, as in {example}")));
            }
        }
        let known = cubes.iter().flat_map(|cube| &cube.measures).map(|measure| &measure.name);
        let (name, data_type) = found.ok_or_else(|| names::unknown("measure", name, known))?;
        Ok(MeasureCall::function(name, data_type))
    }
}

impl ExprPlanner for MeasurePlanner {
    fn plan_aggregate(&self, call: RawAggregateExpr) -> DataFusionResult<PlannerResult<RawAggregateExpr>> {
        if call.func.inner().downcast_ref::<MeasureCall>().is_none() {
            return Ok(PlannerResult::Original(call));
        }
        let written = match &call.args[..] {
            _ if call.distinct || call.filter.is_some() || !call.order_by.is_empty() => None,
            [Expr::Column(column)] => Some(column.name.as_str()),
            [Expr::Literal(text, _)] => text.try_as_str().flatten(),
            _ => None,
        };
        let shape = || Error::Query("`measure()` takes a measure's name, and no DISTINCT, FILTER or ORDER BY".into());
        Ok(PlannerResult::Planned(self.bind(written.ok_or_else(shape)?)?.call(vec![lit(true)])))
    }
}

impl fmt::Debug for MeasurePlanner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MeasurePlanner").finish_non_exhaustive()
    }
}
