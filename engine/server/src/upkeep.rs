//! What a server does by itself: it runs the model's schedules, and syncs its sources.
//!
//! A failure of either changes nothing, is reported, and is tried again.

use std::sync::Arc;
use std::time::Duration;

use ashlar_cube::{Error, RunRecord, SourceFiles};
use tokio::time::sleep;

use crate::server::Shared;

pub struct Upkeep {
    pub sync_every: Option<Duration>,
    pub report: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Default for Upkeep {
    fn default() -> Self {
        Self { sync_every: None, report: Arc::new(|failure| tracing::warn!("{failure}")) }
    }
}

impl Upkeep {
    /// Goes on until the server is closing.
    pub async fn run(&self, shared: &Shared) {
        // A query node has no tables, and its data nodes keep up their own.
        if shared.engine.session().sql_tables().iter().any(|table| table.schema == "public") {
            tokio::join!(self.run_schedules(shared), self.sync(shared));
        }
    }

    async fn run_schedules(&self, shared: &Shared) {
        // A run takes all that the files held when it fell due, if they are followed at all.
        let files = if self.sync_every.is_some() { SourceFiles::Synced } else { SourceFiles::LeftAlone };
        let report = self.report.clone();
        let started = shared.engine.session().start_scheduler(files, move |outcome| match outcome {
            Ok(run @ RunRecord { error: Some(_), .. }) => report(&run.to_string()),
            Ok(_) => {}
            Err(error) => report(&error.to_string()),
        });
        let scheduler = started.inspect_err(|error| (self.report)(&error.to_string()));
        shared.closing.cancelled().await;
        // That waits for a run to be cancelled, which then stays due.
        let _ = tokio::task::spawn_blocking(move || drop(scheduler)).await;
    }

    async fn sync(&self, shared: &Shared) {
        let (Some(pause), session) = (self.sync_every, shared.engine.session()) else { return };
        while shared.closing.run_until_cancelled(sleep(pause)).await.is_some() {
            if let Ok(Err(error)) = shared.work.run(&session, |session, _| session.sync()).await
                && !matches!(error, Error::Cancelled)
            {
                (self.report)(&format!("can't sync: {error}"));
            }
        }
    }
}
