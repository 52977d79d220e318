//! The functions that an engine knows, and the way from a syntax tree to a typed expression.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, TableReference, plan_err};
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::SessionStateDefaults;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, ScalarUDF, TableSource, Volatility, WindowUDF, lit,
};
use datafusion::sql::planner::{ParserOptions, PlannerContext, SqlToRel};

use super::bind::Bindings;
use super::simplify::Simplifier;
use super::sum::ExactSum;
use super::truncation::DateTrunc;
use super::{Aggregate, Scalar, Scope, ast, guarded, parse};
use crate::rules::Decision;
use crate::types::{column_type, type_name};
use crate::{Error, Result};

pub(super) static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(Arc::default);

#[derive(Clone)]
pub(crate) struct Language {
    scalars: Arc<HashMap<String, Arc<ScalarUDF>>>,
    higher_order: Arc<HashMap<String, Arc<HigherOrderUDF>>>,
    aggregates: Arc<HashMap<String, Arc<AggregateUDF>>>,
    planners: Vec<Arc<dyn ExprPlanner>>,
}

/// Files functions under their names and aliases. A later one wins.
macro_rules! by_name {
    ($functions:expr) => {{
        let mut known = HashMap::new();
        for function in $functions {
            let names = function.aliases().iter().map(String::as_str).chain([function.name()]);
            known.extend(names.map(|name| (name.to_lowercase(), function.clone())));
        }
        Arc::new(known)
    }};
}

/// An expression that is typed and simplified, but for any aggregate call itself.
pub(super) struct Planned<I> {
    pub expr: Expr,
    pub schema: DFSchemaRef,
    pub inputs: Vec<I>,
    /// A function that it called, whose value depends on more than its arguments.
    pub changing: Option<String>,
}

impl Language {
    /// DataFusion's functions, bounded by a pool of `pool_bytes`, and then the user's.
    pub fn new(scalars: Vec<Arc<ScalarUDF>>, aggregates: Vec<Arc<AggregateUDF>>, pool_bytes: u64) -> Self {
        let built_in = super::growth::bounded(SessionStateDefaults::default_scalar_functions(), pool_bytes);
        let own = [Arc::new(DateTrunc::default().into())];
        Self {
            scalars: by_name!(built_in.iter().chain(&own).chain(&scalars)),
            higher_order: by_name!(&SessionStateDefaults::default_higher_order_functions()),
            aggregates: by_name!(SessionStateDefaults::default_aggregate_functions().iter().chain(&aggregates)),
            planners: SessionStateDefaults::default_expr_planners(),
        }
    }

    /// The same, with a function for each of `decisions`, which hides any other of its name.
    pub fn with_decisions(&self, decisions: &[Arc<Decision>]) -> Self {
        let mut language = self.clone();
        let functions = decisions.iter().map(|decision| Arc::new(decision.function()));
        Arc::make_mut(&mut language.scalars).extend(functions.map(|function| (function.name().to_string(), function)));
        language
    }

    pub fn is_aggregate(&self, name: &str) -> bool {
        self.aggregates.contains_key(name) && !self.scalars.contains_key(name)
    }

    /// Fails unless a function is called `name`. SQL's own forms, such as `extract`, are not calls.
    pub fn check_known(&self, name: &str) -> Result<()> {
        let known = self.scalars.keys().chain(self.aggregates.keys()).chain(self.higher_order.keys());
        let is_known =
            [self.scalars.contains_key(name), self.aggregates.contains_key(name), self.higher_order.contains_key(name)];
        if is_known.contains(&true) {
            Ok(())
        } else {
            Err(crate::names::unknown("function", name, known.collect::<std::collections::BTreeSet<_>>()))
        }
    }

    /// Compiles an expression that gives a value for each row of its inputs.
    pub fn compile<S: Scope>(&self, expr: ast::Expr, scope: &mut S) -> Result<Scalar<S::Input>> {
        self.plan(expr, scope, |planned| planned.scalar(planned.expr.clone()))
    }

    /// Compiles an expression that must be true or false.
    pub fn compile_condition<S: Scope>(&self, expr: ast::Expr, scope: &mut S) -> Result<Scalar<S::Input>> {
        self.plan(expr, scope, |planned| planned.condition(planned.expr.clone()))
    }

    /// Compiles an expression whose values are kept, so that they must be the same whenever they are worked out.
    pub fn compile_stored<S: Scope>(&self, text: &str, scope: &mut S) -> Result<Scalar<S::Input>> {
        self.plan(parse(text)?, scope, |planned| {
            if let Some(name) = &planned.changing {
                return Err(Error::Query(format!("`{name}()` can't be used here, since its value changes")));
            }
            let scalar = planned.scalar(planned.expr.clone())?;
            match column_type(&scalar.data_type) {
                Some(_) => Ok(scalar),
                None => Err(Error::Query(format!(
                    "`{text}` is a {}, which no column can hold",
                    type_name(&scalar.data_type)
                ))),
            }
        })
    }

    /// Compiles a call of an aggregate function.
    pub fn compile_aggregate<S: Scope>(&self, call: &ast::Function, scope: &mut S) -> Result<Aggregate<S::Input>> {
        if let ast::FunctionArguments::List(list) = &call.args
            && list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct)
            && matches!(list.args[..], [] | [ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Wildcard)])
        {
            return Err(Error::Query(format!("`{call}` must name the values that are to be distinct")));
        }
        self.plan(ast::Expr::Function(call.clone()), scope, |planned| match planned.expr.clone() {
            Expr::AggregateFunction(function) => Aggregate::new(call.to_string(), function, planned),
            _ => Err(Error::Query(format!("`{call}` is no aggregate"))),
        })
    }

    /// The aggregate called `name`, as DataFusion's operators are to run it.
    pub fn sql_aggregate(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        let function = self.aggregates.get(name)?;
        Some(if **function == *sum_udaf() { Arc::new(ExactSum::default().into()) } else { function.clone() })
    }

    fn plan<S: Scope, T>(
        &self,
        mut expr: ast::Expr,
        scope: &mut S,
        finish: impl FnOnce(&Planned<S::Input>) -> Result<T>,
    ) -> Result<T> {
        let bindings = Bindings::of(&mut expr, scope)?;
        let planned = || {
            let schema = Arc::new(DFSchema::try_from(Schema::new(bindings.fields.clone()))?);
            let types = bindings.literals.iter().map(|value| Some(Arc::new(Field::new("", value.data_type(), true))));
            let mut context = PlannerContext::new().with_prepare_param_data_types(types.collect());
            let options = ParserOptions::new().with_map_string_types_to_utf8view(false);
            let expr = SqlToRel::new_with_options(self, options).sql_to_expr(expr, &schema, &mut context)?;
            let (changing, simplifier) = (changing_function(&expr), Simplifier::new(&schema));
            let expr = expr.resolve_lambda_variables(&schema)?.data.transform_up(|expr| match expr {
                Expr::Placeholder(number) => {
                    let number: usize = number.id[1..].parse().expect("binding numbered the parameters");
                    Ok(Transformed::yes(lit(bindings.literals[number - 1].clone())))
                }
                other => simplifier.node(other).map(Transformed::yes),
            })?;
            finish(&Planned { expr: expr.data, schema, inputs: bindings.inputs.clone(), changing })
        };
        guarded(planned).map_err(|error| bindings.explain(error))
    }
}

/// The name of a function in `expr` whose value depends on more than its arguments.
pub(super) fn changing_function(expr: &Expr) -> Option<String> {
    let mut found = None;
    let _ = expr.exists(|expr| {
        if let Expr::ScalarFunction(call) = expr
            && call.func.signature().volatility != Volatility::Immutable
        {
            found = Some(call.name().to_string());
        }
        Ok(found.is_some())
    });
    found
}

impl ContextProvider for Language {
    fn get_table_source(&self, name: TableReference) -> DataFusionResult<Arc<dyn TableSource>> {
        plan_err!("an expression can't read the table `{name}`")
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.scalars.get(name).cloned()
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.higher_order.get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.aggregates.get(name).cloned()
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &OPTIONS
    }

    fn udf_names(&self) -> Vec<String> {
        self.scalars.keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.higher_order.keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.aggregates.keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}
