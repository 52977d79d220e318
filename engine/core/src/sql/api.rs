//! What a session does with SQL.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use ashlar_dsl::{ColumnType, SqlQuery, Value};
use ashlar_kernel::Halt;
use datafusion::catalog::TableProvider;

use super::relation::{CUBES, PUBLIC};
use super::stage::{Stages, indented};
use super::statement::Names;
use super::syntax::{Explain, Syntax};
use super::{Reading, Relation, Source, Statement, finish, operators};
use crate::expr::Params;
use crate::store::Snapshot;
use crate::types::normal_type;
use crate::{Cells, Result, Session, batch, runtime};

/// The one column of an `EXPLAIN`.
const PLAN: &str = "plan";

/// What a statement takes and gives.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SqlSignature {
    /// Its params, the numbered ones first and in order, each with the type that its place suggests, if any.
    pub params: Vec<(String, Option<ColumnType>)>,
    /// The result's columns, for params of those types, and of text where there is none.
    pub schema: SchemaRef,
}

/// A table or a cube that SQL can read.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SqlTable {
    /// `public` for a table, and `cubes` for a cube.
    pub schema: &'static str,
    /// Its name.
    pub name: String,
    /// Its columns.
    pub columns: SchemaRef,
}

impl Session {
    /// Runs a read-only statement over the tables, and over `cubes.NAME`, which has a row for each fact.
    pub fn sql(&self, query: impl Into<SqlQuery>) -> Result<Cells> {
        let (query, halt) = (query.into(), self.admit());
        self.core().counters.query(|| self.catching_up(|| self.guarded(|| self.sql_until(&query, &halt))))
    }

    /// Checks a statement, and says what it takes and gives. It runs nothing.
    pub fn prepare_sql(&self, text: &str) -> Result<SqlSignature> {
        let snapshot = self.snapshot();
        self.guarded(|| {
            let syntax = Syntax::parse(text)?;
            let params =
                self.with_names(&snapshot, &Params::NONE, |names| Statement::param_types(text, &syntax, names))?;
            let samples =
                params.iter().map(|(name, it)| (name.clone(), sample(it.unwrap_or(ColumnType::Text)))).collect();
            let explains = syntax.explain.is_some();
            let statement =
                self.with_names(&snapshot, &Params::named(&samples), |names| Statement::of(syntax, names))?;
            let types = statement.plan.schema().fields().iter().map(|field| normal_type(field.data_type()));
            let fields = match explains {
                true => vec![Field::new(PLAN, DataType::Utf8, true)],
                false => statement.names.iter().zip(types).map(|(name, it)| Field::new(name, it, true)).collect(),
            };
            Ok(SqlSignature { params, schema: Arc::new(Schema::new(fields)) })
        })
    }

    /// The tables and cubes that this session's statements can read.
    pub fn sql_tables(&self) -> Vec<SqlTable> {
        let table = |(name, relation): (String, Relation)| {
            let fields = relation.schema().fields().clone();
            let fields = fields.iter().zip(relation.columns).map(|(it, (name, _))| Field::clone(it).with_name(name));
            let schema = if let Source::Cube(_) = relation.source { CUBES } else { PUBLIC };
            SqlTable { schema, name, columns: Arc::new(Schema::new(fields.collect::<Vec<_>>())) }
        };
        self.relations().into_iter().map(table).collect()
    }

    pub(super) fn relations(&self) -> Vec<(String, Relation)> {
        let (snapshot, access) = (self.snapshot(), self.access());
        let tables = snapshot.tables.iter().enumerate().filter(|_| !access.is_restricted());
        let cubes = snapshot.catalog.cubes.iter().enumerate().filter(|(_, cube)| access.may_read(cube));
        let tables = tables.map(|(at, it)| (it.schema.name().into(), Relation::of_table(at, &it.schema)));
        tables.chain(cubes.map(|(at, cube)| (cube.name().into(), Relation::of_cube(at, cube)))).collect()
    }

    fn sql_until(&self, query: &SqlQuery, halt: &Halt) -> Result<Cells> {
        let (core, snapshot, start) = (self.core(), self.snapshot(), std::time::Instant::now());
        let _span = tracing::debug_span!("sql", version = snapshot.version).entered();
        let (syntax, params) = (Syntax::parse(&query.text)?, Params::named(&query.params));
        let explain = syntax.explain;
        let statement = self.with_names(&snapshot, &params, |names| Statement::of(syntax, names))?;
        let limits = self.limits(&query.context, statement.sources.iter().filter_map(|it| it.cube(&snapshot)));
        let budget = match explain {
            Some(Explain::Plan) => limits.unenforced(core, halt.clone()),
            _ => limits.enforced_since(start, core, halt.clone()),
        };
        let reading = Reading::new(&snapshot, self.access(), &budget);
        let mut stages = Stages::new(core, &reading, &limits, &params);
        (stages.is_dry, stages.report) = (explain == Some(Explain::Plan), explain.map(|_| Vec::new()));
        let result = complete(statement, &mut stages, &reading).and_then(|batch| Ok(budget.check().map(|()| batch)?));
        let batch = result.map_err(|error| limits.blame(error, &budget, core))?;

        let mut stats = stages.stats;
        let scanned = stats.rows_scanned.unwrap_or(0) + reading.rows_scanned.load(Ordering::Relaxed);
        stats.rows_scanned = (!self.access().is_restricted()).then_some(scanned);
        Ok(Cells { stats, ..Cells::of_rows(batch, snapshot.version) }.with_nodes(&snapshot))
    }

    fn with_names<T>(&self, snapshot: &Snapshot, params: &Params, work: impl FnOnce(Names) -> Result<T>) -> Result<T> {
        let (catalog, access) = (&snapshot.catalog, self.access());
        let tables = snapshot.schemas();
        runtime::with_deep_stack(|| {
            work(Names { language: &catalog.language, tables: &tables, cubes: &catalog.cubes, access, params })
        })
    }
}

/// The rows of a statement, or the lines of its plan.
fn complete(statement: Statement, stages: &mut Stages, reading: &Arc<Reading>) -> Result<RecordBatch> {
    let rest = stages.run(statement.plan)?;
    let steps = stages.report.is_some().then(|| operators::explain(rest.clone(), reading)).transpose()?;
    let schema = operators::normal_schema(rest.schema());
    let batches = match stages.is_dry {
        true => Vec::new(),
        false => finish::rows_of(rest, reading)?,
    };
    let batch = finish::united(&batches, &schema, &reading.budget)?;
    if let Some((mut report, steps)) = stages.report.take().zip(steps) {
        report.push(format!("the result comes from:\n{}", indented(&steps)));
        let (rows, locations) = (batch.num_rows(), stages.stats.locations);
        report.extend((!stages.is_dry).then(|| format!("rows: {rows}, locations: {locations}")));
        let lines = StringArray::from(report.join("\n").lines().collect::<Vec<_>>());
        return Ok(RecordBatch::try_from_iter([(PLAN, Arc::new(lines) as ArrayRef)])?);
    }
    let column = |(values, field): (&ArrayRef, &Arc<Field>)| match values.data_type() {
        DataType::Dictionary(key, text) if **key == DataType::Int32 && **text == DataType::Utf8 => Ok(values.clone()),
        _ => batch::plain(values, field.data_type()),
    };
    let columns = batch.columns().iter().zip(schema.fields()).map(column).collect::<Result<Vec<_>>>()?;
    batch::named(statement.names, &columns, batch.num_rows())
}

/// A value that stands for any of its type, while a statement is checked. The text can be read as any number.
fn sample(column_type: ColumnType) -> Value {
    match column_type {
        ColumnType::Int => Value::Int(1),
        ColumnType::Float => Value::Float(1.0),
        ColumnType::Decimal(precision, scale) => {
            Value::Decimal { digits: 10i128.pow(u32::from(precision) - 1), scale: scale as i8 }
        }
        ColumnType::Text => "1".into(),
        ColumnType::Bool => true.into(),
        ColumnType::Date => Value::Date(0),
        ColumnType::Timestamp => Value::Timestamp(0),
    }
}
