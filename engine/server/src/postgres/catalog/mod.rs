//! PostgreSQL's catalog, from which `psql`, drivers and tools learn the tables and their columns.
//!
//! Each user has a small DataFusion database of the names and types that they may read. It holds no data and knows
//! nothing of the engine. Only a query gets as far as its planner, after it is [rewritten](rewrite) and held to
//! [bounds], and it runs with little memory and time.

mod bounds;
mod functions;
mod rewrite;
mod tables;
mod vacant;

use std::sync::Arc;

use ashlar_cube::arrow::array::{RecordBatch, RecordBatchOptions};
use ashlar_cube::arrow::compute::concat_batches;
use ashlar_cube::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use ashlar_cube::datafusion::common::tree_node::{Transformed, TreeNode};
use ashlar_cube::datafusion::execution::memory_pool::MemoryConsumer;
use ashlar_cube::datafusion::logical_expr::LogicalPlan;
use ashlar_cube::datafusion::physical_plan::coop::CooperativeExec;
use ashlar_cube::datafusion::physical_plan::{ExecutionPlan, execute_stream};
use ashlar_cube::datafusion::prelude::{SQLOptions, SessionContext};
use ashlar_cube::datafusion::sql::parser::Statement;
use ashlar_cube::datafusion::sql::sqlparser::tokenizer::Token;
use ashlar_cube::{Error, Value};
use datafusion_postgres::datafusion_pg_catalog::pg_catalog::PG_CATALOG_TABLES;
use futures::TryStreamExt;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::extended::Signature;
use super::fault::CANCELLED;
use super::settings::Settings;
use super::{Fault, Result, rows};
use crate::users::{User, short_time_limit};

pub struct Catalog(SessionContext);

/// Whether a statement reads one of the catalog's tables, or reads no table and calls one of its functions.
pub fn is_asked_by(tokens: &[&Token]) -> bool {
    let words: Vec<_> = tokens.iter().filter(|token| ***token != Token::LParen).map(|token| word(token)).collect();
    let is = |word: &str, names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(word));
    if !words.iter().any(|word| is(word, &["from"])) {
        return words.iter().any(|word| functions::is_postgres_only(&word.to_lowercase()));
    }
    let is_ours = |name| is(name, &["pg_catalog", "information_schema"]) || is(name, PG_CATALOG_TABLES);
    words.windows(2).any(|pair| is(pair[0], &["from", "join"]) && is_ours(pair[1]))
}

/// Runs a query. This blocks.
pub fn query(
    user: &User,
    settings: &Settings,
    tokens: &[Token],
    params: &[Value],
    stop: &CancellationToken,
) -> Result<RecordBatch> {
    in_time(user, settings, stop, async |catalog| {
        catalog.run(&catalog.plan(user, settings, tokens, Some(params)).await?).await
    })
}

/// Plans a query without values for its parameters. This blocks.
pub fn signature(user: &User, settings: &Settings, tokens: &[Token], stop: &CancellationToken) -> Result<Signature> {
    in_time(user, settings, stop, async |catalog| {
        let plan = catalog.plan(user, settings, tokens, None).await?;
        let types = plan.get_parameter_types()?;
        // The rewrite may have dropped some of the parameters.
        let params = tokens
            .iter()
            .filter_map(rewrite::param_number)
            .map(|number| (number, types.get(&format!("${number}")).and_then(Option::as_ref).map(rows::wire_type)));
        Ok(Signature { params: params.collect(), columns: Some(as_shown(plan.schema().as_arrow())) })
    })
}

fn in_time<T>(
    user: &User,
    settings: &Settings,
    stop: &CancellationToken,
    work: impl AsyncFnOnce(&Catalog) -> Result<T>,
) -> Result<T> {
    let time = user.catalog_time.min(short_time_limit(settings.session().context()));
    Handle::current().block_on(async {
        let catalog = user.catalog.get_or_try_init(|| async { tables::database(user).await.map(Catalog) }).await?;
        let ended = stop.run_until_cancelled(timeout(time, work(catalog))).await.ok_or(Error::Cancelled)?;
        ended.map_err(|_| Fault::new(CANCELLED, format!("this query of the catalog ran for longer than {time:?}")))?
    })
}

impl Catalog {
    async fn plan(
        &self,
        user: &User,
        settings: &Settings,
        tokens: &[Token],
        params: Option<&[Value]>,
    ) -> Result<LogicalPlan> {
        let statement = rewrite::parse(tokens, params, &functions::Caller { name: &user.name, settings })?;
        let plan = self.0.state().statement_to_plan(Statement::Statement(Box::new(statement))).await?;
        SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false)
            .verify_plan(&plan)?;
        Ok(plan)
    }

    async fn run(&self, plan: &LogicalPlan) -> Result<RecordBatch> {
        // Only scans give way of themselves, and a join can go on for very long without reading from one.
        let give_way = |step: Arc<dyn ExecutionPlan>| {
            if !step.name().ends_with("JoinExec") {
                return Ok(Transformed::no(step));
            }
            Ok(Transformed::yes(Arc::new(CooperativeExec::new(step)) as Arc<dyn ExecutionPlan>))
        };
        let steps = self.0.state().create_physical_plan(plan).await?.transform_up(give_way)?.data;
        let task = self.0.task_ctx();
        let held = MemoryConsumer::new("result").register(task.memory_pool());
        let mut stream = execute_stream(steps, task)?;
        let (schema, mut batches) = (stream.schema(), Vec::new());
        while let Some(batch) = stream.try_next().await? {
            // A copy, since a slice would count for the whole of the batch that it was cut from.
            let batch = concat_batches(&schema, [&batch, &RecordBatch::new_empty(schema.clone())])?;
            held.try_grow(batch.get_array_memory_size() + size_of::<RecordBatch>())?;
            batches.push(batch);
        }
        let batch = concat_batches(&schema, &batches)?;
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(as_shown(&schema), batch.columns().into(), &rows)?)
    }
}

/// The columns under the names that PostgreSQL would give them.
fn as_shown(schema: &Schema) -> SchemaRef {
    let field = |name, data_type: &DataType| Field::new(rewrite::shown_name(name), data_type.clone(), true);
    Arc::new(Schema::new(schema.fields().iter().map(|it| field(it.name(), it.data_type())).collect::<Vec<_>>()))
}

/// A word's text, and nothing for any other token.
fn word(token: &Token) -> &str {
    match token {
        Token::Word(word) => &word.value,
        _ => "",
    }
}
