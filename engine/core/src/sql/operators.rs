//! Optimises a plan, and runs it on DataFusion's operators.

use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{Optimizer, OptimizerRule};
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionConfig;
use futures::TryStreamExt;

use super::meter::Meter;
use super::{Reading, scan};
use crate::expr::{each_expression, guarded, widest_constant};
use crate::types::normal_type;
use crate::{Error, Result, batch, runtime};

/// DataFusion's rules, less its simplifier, for the reasons in `expr/simplify.rs`, and the rule that merges the
/// branches of a `UNION` into one filter.
static RULES: LazyLock<Vec<Arc<dyn OptimizerRule + Send + Sync>>> = LazyLock::new(|| {
    let is_sound = |name: &str| !matches!(name, "simplify_expressions" | "unions_to_filter");
    Optimizer::new().rules.into_iter().filter(|rule| is_sound(rule.name())).collect()
});

/// The rows of a plan, in Ashlar's own types.
pub(super) fn collect(plan: LogicalPlan, reading: &Arc<Reading>) -> Result<Vec<RecordBatch>> {
    let schema = normal_schema(plan.schema());
    collect_as(plan, schema, reading)
}

/// The rows of a plan, cast to the types of `schema`. Columns beyond it are dropped.
pub(super) fn collect_as(plan: LogicalPlan, schema: SchemaRef, reading: &Arc<Reading>) -> Result<Vec<RecordBatch>> {
    let (meter, (sender, receiver)) = (Meter::new(&reading.budget)?, std::sync::mpsc::channel());
    let (state, plan) = (state(reading, &meter)?, scan::bind(plan, |_| Some(reading.clone()))?);
    let own = meter.clone();
    let run = async move {
        let physical = own.watch(state.create_physical_plan(&plan).await?, widest_constant_in(&plan))?;
        let (mut stream, mut batches) = (execute_stream(physical, state.task_ctx())?, Vec::new());
        while let Some(batch) = stream.try_next().await? {
            let batch = batch::retyped(&batch, &schema)?;
            own.take(batch::bytes(std::slice::from_ref(&batch)))?;
            batches.push(batch);
        }
        Ok(batches)
    };
    // On a thread of its own, a plan of one partition holds up no other statement.
    runtime::handle().spawn_blocking(move || sender.send(guarded(|| runtime::handle().block_on(run))));
    let outcome = receiver.recv().unwrap_or(Err(Error::Cancelled));
    meter.close();
    // An operator that is refused memory may go on to fail for want of a disk.
    outcome.map_err(|error| if reading.budget.stopped().is_some() { Error::Cancelled } else { error })
}

fn widest_constant_in(plan: &LogicalPlan) -> usize {
    let mut widest = 0;
    each_expression(plan, |expr| widest = widest.max(widest_constant(expr)));
    widest
}

/// A plan as it would run, a step a line.
pub(super) fn explain(plan: LogicalPlan, reading: &Arc<Reading>) -> Result<String> {
    let (state, plan) = (state(reading, &Meter::new(&reading.budget)?)?, scan::bind(plan, |_| Some(reading.clone()))?);
    guarded(|| Ok(state.optimize(&plan)?.display_indent().to_string()))
}

pub(super) fn normal_schema(schema: &DFSchema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| Field::new(field.name(), normal_type(field.data_type()), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// A state that knows no catalog, no file and no disk.
pub(super) fn state(reading: &Reading, meter: &Arc<Meter>) -> Result<SessionState> {
    let threads = reading.budget.pool().threads();
    let mut config = SessionConfig::new().with_target_partitions(threads).with_create_default_catalog_and_schema(false);
    // The default sets 10 MB aside for merging what a sort has spilled.
    config.options_mut().execution.sort_spill_reservation_bytes = 0;
    // Ashlar's functions may give null where DataFusion's operators would not, as division does.
    config.options_mut().execution.skip_physical_aggregate_schema_check = true;
    let disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
    let runtime =
        RuntimeEnvBuilder::new().with_memory_pool(meter.clone()).with_disk_manager_builder(disk).build_arc()?;
    let state = SessionStateBuilder::new().with_config(config).with_runtime_env(runtime);
    Ok(state.with_optimizer_rules(RULES.clone()).with_aggregate_functions(vec![first_value_udaf()]).build())
}
