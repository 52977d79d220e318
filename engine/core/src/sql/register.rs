//! Puts a session's cubes into a user's own DataFusion context.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{self, MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, TableType};
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;

use super::handover::{self, Handover};
use super::measure::{self, MeasurePlanner};
use super::pages::Pages;
use super::relation::CUBES;
use super::{Reading, Relation, Source, finish, rows, scan, stage};
use crate::expr::Params;
use crate::{Context, Error, Result, Session, batch};

impl Session {
    /// Adds the schema `cubes` and the function `measure` to a DataFusion context, as this session may read them.
    ///
    /// Each statement there reads one snapshot. A grouping over a cube runs on the kernel, under this session's limits.
    /// Everything else is the context's own: its arithmetic, its memory pool, and the groupings that it runs itself.
    pub fn register_in(&self, context: &SessionContext) -> Result<()> {
        let (session, schema, snapshot) = (Arc::new(self.clone()), MemorySchemaProvider::new(), self.snapshot());
        let mut cubes = Vec::new();
        for (name, mut relation) in self.relations() {
            let Source::Cube(cube) = relation.source else { continue };
            relation.session = Some(session.clone());
            schema.register_table(name.to_lowercase(), Arc::new(relation))?;
            cubes.push(snapshot.catalog.cubes[cube].clone());
        }
        let name = context.state_ref().read().config_options().catalog.default_catalog.clone();
        let catalog =
            context.catalog(&name).ok_or_else(|| Error::Query("the context has no default catalog".into()))?;
        catalog.register_schema(CUBES, Arc::new(schema))?;

        let state = context.state_ref();
        let mut state = state.write();
        state.register_udaf(measure::unbound())?;
        state.register_expr_planner(Arc::new(MeasurePlanner::new(cubes, &snapshot.catalog.language, &Params::NONE)))?;
        state.add_analyzer_rule(Arc::new(ReadCubes));
        Ok(())
    }
}

/// Binds a statement's cubes to one snapshot, and hands their groupings to the kernel.
#[derive(Debug)]
struct ReadCubes;

impl AnalyzerRule for ReadCubes {
    fn name(&self) -> &str {
        "ashlar"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> DataFusionResult<LogicalPlan> {
        let mut pinned: Option<Session> = None;
        let mut session_of = |relation: &Relation| {
            let registered = relation.session.as_ref()?;
            let session = pinned.get_or_insert_with(|| Session::clone(registered));
            session.pin();
            Some(session.clone())
        };
        let plan = plan.transform_up_with_subqueries(|step| {
            let LogicalPlan::Aggregate(grouping) = &step else { return Ok(Transformed::no(step)) };
            let read = handover::relation_under(&grouping.input).and_then(|it| Some((it, session_of(it)?)));
            match read.map(|(relation, session)| hand_over(grouping, relation, session)).transpose()?.flatten() {
                Some(rows) => Ok(Transformed::yes(rows)),
                None => Ok(stage::refuse_measures(grouping).map(|()| Transformed::no(step))?),
            }
        })?;
        scan::bind(plan.data, |relation| session_of(relation).map(|session| unlimited(&session)))
    }
}

fn unlimited(session: &Session) -> Arc<Reading> {
    Reading::new(&session.snapshot(), session.access(), &session.core().unlimited())
}

fn hand_over(grouping: &Aggregate, relation: &Relation, session: Session) -> Result<Option<LogicalPlan>> {
    let (reading, source) = (unlimited(&session), relation.source);
    let handover = session.guarded(|| Handover::new(grouping, relation, reading.view(source)?.cube, &[]))?;
    let stand_in = |handover| {
        let provider = |schema| Arc::new(OnKernel { schema, handover: Arc::new(handover), source, session }) as _;
        rows::stand_in("kernel grouping", &grouping.schema, provider)
    };
    handover.map(stand_in).transpose()
}

/// A grouping that runs when its rows are first asked for.
#[derive(Clone)]
struct OnKernel {
    schema: SchemaRef,
    handover: Arc<Handover>,
    source: Source,
    session: Session,
}

impl OnKernel {
    fn run(&self, halt: &ashlar_kernel::Halt) -> Result<arrow::array::RecordBatch> {
        let Self { schema, handover, source, session } = self;
        let (core, snapshot) = (session.core(), session.snapshot());
        let limits = session.limits(&Context::default(), source.cube(&snapshot));
        let budget = limits.enforced(core, halt.clone());
        let reading = Reading::new(&snapshot, session.access(), &budget);
        let rows = reading.view(*source).and_then(|view| {
            let batches = handover.plan(&view, (core, &limits, 0), &Params::NONE, |it| handover.rows(it))?;
            finish::united(&batches, schema, &budget)
        });
        rows.map_err(|error| limits.blame(error, &budget, core))
    }
}

#[async_trait]
impl TableProvider for OnKernel {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn catalog::Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let (schema, grouping) = (Arc::new(self.schema.project(&columns)?), self.clone());
        Ok(Pages::plan("AshlarGrouping", schema.clone(), (1, 1), None, move |_| {
            let (schema, columns, own) = (schema.clone(), columns.clone(), grouping.clone());
            Box::pin(grouping.session.in_background(move |session, halt| {
                let rows = session.core().counters.query(|| session.guarded(|| own.run(halt)))?;
                batch::retyped(&rows.project(&columns)?, &schema)
            }))
        }))
    }
}

impl fmt::Debug for OnKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}
