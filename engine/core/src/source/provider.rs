//! Streams the rows of a DataFusion table provider to a caller that blocks.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::error::DataFusionError;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;

use super::{BATCH_ROWS, Layout, data, slices};
use crate::{Result, runtime};

enum Message {
    Batch(RecordBatch),
    /// Says that the rows are complete, which a closed channel doesn't: a panic closes it too.
    End(Result<(), DataFusionError>),
}

/// Calls `each` on the provider's rows as batches of `layout`, partition by partition, and returns the results.
///
/// The provider runs on the engine's own runtime, so this is safe to call inside another.
pub(crate) fn read_provider<T: Send>(
    provider: &Arc<dyn TableProvider>,
    layout: &Layout,
    each: impl Fn(RecordBatch) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (sender, receiver) = sync_channel(2);
    let provider = provider.clone();
    // On a thread of its own, where waiting for the receiver holds up no other task.
    runtime::handle().spawn_blocking(move || {
        let outcome = runtime::handle().block_on(send_batches(&*provider, &sender));
        sender.send(Message::End(outcome)).ok();
    });

    let (mut results, mut rows_before) = (Vec::new(), 0);
    loop {
        match receiver.recv().map_err(|_| data("the table provider panicked"))? {
            Message::End(Ok(())) => return Ok(results),
            Message::End(Err(error)) => return Err(data(format!("the table provider failed: {error}"))),
            Message::Batch(batch) => {
                for batch in slices(&batch, super::BATCH_ROWS) {
                    results.push(each(layout.conform_at(&batch, rows_before)?)?);
                    rows_before += batch.num_rows();
                }
            }
        }
    }
}

async fn send_batches(provider: &dyn TableProvider, sender: &SyncSender<Message>) -> Result<(), DataFusionError> {
    let config = SessionConfig::new().with_batch_size(BATCH_ROWS).with_target_partitions(1);
    let session = SessionContext::new_with_config(config).state();
    let plan = provider.scan(&session, None, &[], None).await?;
    if plan.boundedness().is_unbounded() {
        return Err(DataFusionError::Plan("its rows never end".into()));
    }
    for partition in 0..plan.output_partitioning().partition_count() {
        let mut batches = plan.execute(partition, session.task_ctx())?;
        while let Some(batch) = batches.try_next().await? {
            if sender.send(Message::Batch(batch)).is_err() {
                return Ok(()); // The caller has failed, and wants no more.
            }
        }
    }
    Ok(())
}
