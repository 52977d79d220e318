//! Plans a statement as it was written: named and typed, but not optimised. It needs the model, and no rows.

use std::cell::RefCell;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use ashlar_dsl::ColumnType;
use datafusion::catalog::TableFunctionArgs;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::datasource::{DefaultTableSource, provider_as_source};
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::{AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF};
use datafusion::sql::planner::{ParserOptions, SqlToRel};
use indexmap::IndexMap;

use super::expansion::{MAX_STEPS, too_many_steps};
use super::measure::{self, MeasurePlanner};
use super::relation::{CUBES, PUBLIC};
use super::syntax::{Syntax, writes};
use super::{Relation, Source};
use crate::access::Access;
use crate::cube::CubeModel;
use crate::expr::walk;
use crate::expr::{self, Dialect, Language, Params, ast, guarded};
use crate::store::TableSchema;
use crate::types::column_type;
use crate::{Error, Result, names};

pub(crate) struct Statement {
    /// Its names are in lower case.
    pub plan: LogicalPlan,
    /// The result's columns, as users spell them.
    pub names: Vec<String>,
    /// A function that it calls, whose value depends on more than its arguments.
    pub changing: Option<String>,
    /// The tables and cubes that it names.
    pub(super) sources: Vec<Source>,
}

/// What the names in a statement can stand for.
#[derive(Clone, Copy)]
pub(super) struct Names<'a> {
    pub language: &'a Language,
    pub tables: &'a [Arc<TableSchema>],
    pub cubes: &'a [Arc<CubeModel>],
    pub access: &'a Access,
    pub params: &'a Params<'a>,
}

impl Statement {
    /// Plans a query of the model's own, which may read every table.
    pub fn plan(text: &str, language: &Language, tables: &[Arc<TableSchema>], params: &Params) -> Result<Self> {
        let syntax = Syntax::parse(text)?;
        if syntax.explain.is_some() {
            return Err(Error::Query("`EXPLAIN` can't stand here".into()));
        }
        Self::of(syntax, Names { language, tables, cubes: &[], access: &Access::default(), params })
    }

    pub(super) fn of(mut syntax: Syntax, names: Names) -> Result<Self> {
        let literals = syntax.take_literals(names.params)?;
        let planner = Planner::new(names, &literals);
        let written = planner.plan(syntax.query)?;
        let changing = expr::changing_function_in(&written);
        let plan = guarded(|| expr::type_plan(written, &literals))?;
        let relations = planner.relations.into_inner();
        let spell = |name: &String| {
            let name = syntax.repeats.get(name).unwrap_or(name);
            let column =
                || relations.values().find_map(|it| it.table_provider.downcast_ref::<Relation>()?.spelling(name));
            syntax.spellings.get(name).or_else(column).unwrap_or(name).clone()
        };
        let names = plan.schema().fields().iter().map(|field| spell(field.name())).collect();
        Ok(Self { plan, names, changing, sources: relations.into_keys().collect() })
    }

    /// The params of a statement, each with the type that its place suggests, if any.
    pub(super) fn param_types(text: &str, syntax: &Syntax, names: Names) -> Result<Vec<(String, Option<ColumnType>)>> {
        let mut written = indexmap::IndexSet::new();
        let _ = walk::walk_expressions(&syntax.query, |expr| {
            if let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) = expr {
                written.insert(name.clone());
            }
            std::ops::ControlFlow::<()>::Continue(())
        });
        if written.is_empty() {
            return Ok(Vec::new());
        }
        // Without types some calls can't be planned. If the statement is at fault, planning it with values will say so.
        // The planner uses its tree up, and a clone would recurse once for each branch of a union.
        let plan = Planner::new(names, &[]).plan(Syntax::parse(text)?.query);
        let types = plan.ok().and_then(|plan| plan.get_parameter_types().ok()).unwrap_or_default();
        let typed = |name: String| {
            (name.trim_start_matches('$').into(), types.get(&name).and_then(|it| column_type(it.as_ref()?)))
        };
        let mut params: Vec<(String, _)> = written.into_iter().map(typed).collect();
        params.sort_by_key(|(name, _)| name.parse::<u32>().unwrap_or(u32::MAX));
        Ok(params)
    }
}

struct Planner<'a> {
    names: Names<'a>,
    literals: &'a [ScalarValue],
    planners: Vec<Arc<dyn ExprPlanner>>,
    /// Those named so far. Each is made once, so that equal scans are seen to be.
    relations: RefCell<IndexMap<Source, Arc<DefaultTableSource>>>,
}

impl<'a> Planner<'a> {
    fn new(names: Names<'a>, literals: &'a [ScalarValue]) -> Self {
        let cubes = names.cubes.iter().filter(|cube| names.access.may_read(cube));
        let measures = MeasurePlanner::new(cubes.cloned().collect(), names.language, names.params);
        let own: [Arc<dyn ExprPlanner>; 2] = [Arc::new(Dialect), Arc::new(measures)];
        let planners = own.into_iter().chain(names.language.get_expr_planners().iter().cloned()).collect();
        Self { names, literals, planners, relations: RefCell::default() }
    }

    fn plan(&self, query: Box<ast::Query>) -> Result<LogicalPlan> {
        let options = ParserOptions::new().with_map_string_types_to_utf8view(false);
        let planner = SqlToRel::new_with_options(self, options);
        let plan = guarded(|| Ok(planner.sql_statement_to_plan(ast::Statement::Query(query))?))?;
        let mut steps = 0;
        plan.apply_with_subqueries(|step| match step {
            LogicalPlan::Ddl(_) | LogicalPlan::Dml(_) | LogicalPlan::Copy(_) | LogicalPlan::Statement(_) => {
                Err(writes().into())
            }
            _ if steps == MAX_STEPS => Err(too_many_steps().into()),
            _ => {
                steps += 1;
                Ok(TreeNodeRecursion::Continue)
            }
        })?;
        Ok(plan)
    }

    fn source(&self, name: &TableReference) -> Result<Source> {
        let Names { tables, cubes, access, .. } = self.names;
        match name.schema() {
            Some(CUBES) => access.cube_among(cubes, Some(name.table())).map(Source::Cube),
            None | Some(PUBLIC) => {
                access.check_unrestricted("read tables; a cube is `cubes.NAME`")?;
                let table = names::find("table", name.table(), tables.iter().map(|table| table.name()));
                table.map(Source::Table).map_err(|_| {
                    let cubes = cubes.iter().map(|cube| format!("{CUBES}.{}", cube.name()));
                    names::unknown("table", name.table(), tables.iter().map(|it| it.name().to_string()).chain(cubes))
                })
            }
            Some(other) => Err(names::unknown("schema", other, [PUBLIC, CUBES])),
        }
    }
}

impl ContextProvider for Planner<'_> {
    fn get_table_source(&self, name: TableReference) -> DataFusionResult<Arc<dyn TableSource>> {
        let (source, mut relations) = (self.source(&name)?, self.relations.borrow_mut());
        let known = relations.entry(source).or_insert_with(|| {
            let relation = match source {
                Source::Table(table) => Relation::of_table(table, &self.names.tables[table]),
                Source::Cube(cube) => Relation::of_cube(cube, &self.names.cubes[cube]),
            };
            Arc::new(DefaultTableSource::new(Arc::new(relation)))
        });
        Ok(known.clone())
    }

    fn get_table_function_source(&self, name: &str, arguments: Vec<Expr>) -> DataFusionResult<Arc<dyn TableSource>> {
        let functions = SessionStateDefaults::default_table_functions();
        let function = &functions[names::find("table function", name, functions.iter().map(|it| it.name()))?];
        let arguments = arguments.into_iter().map(|argument| expr::constant(argument, self.literals));
        let (arguments, state) = (arguments.collect::<Result<Vec<_>>>()?, SessionStateBuilder::new().build());
        function.create_table_provider_with_args(TableFunctionArgs::new(&arguments, &state)).map(provider_as_source)
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> DataFusionResult<Arc<dyn TableSource>> {
        // The first round's timestamps will be in microseconds once it is typed.
        let typed = |field: &Field| expr::coarser(field.data_type()).unwrap_or_else(|| field.data_type().clone());
        let fields = schema.fields().iter().map(|field| Field::clone(field).with_data_type(typed(field)));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(Dialect))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.names.language.get_function_meta(name)
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.names.language.get_higher_order_meta(name)
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        if name == measure::NAME { Some(measure::unbound()) } else { self.names.language.sql_aggregate(name) }
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        let functions = SessionStateDefaults::default_window_functions();
        functions.into_iter().find(|it| it.name() == name || it.aliases().iter().any(|alias| alias == name))
    }

    fn get_variable_type(&self, name: &[String]) -> Option<DataType> {
        expr::variable(name, self.literals).map(ScalarValue::data_type)
    }

    fn options(&self) -> &ConfigOptions {
        self.names.language.options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.names.language.udf_names()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.names.language.higher_order_function_names()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.names.language.udaf_names()
    }

    fn udwf_names(&self) -> Vec<String> {
        SessionStateDefaults::default_window_functions().iter().map(|it| it.name().into()).collect()
    }
}
