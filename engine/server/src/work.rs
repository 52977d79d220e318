//! Runs the library's blocking calls away from the threads that serve the sockets.
//!
//! Work stops when whoever waits for it stops waiting. That is how a closed connection, a cancel request and the
//! server's own end all reach a query.

use std::time::Duration;

use ashlar_cube::Session;
use tokio::task::JoinError;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// A canceller only reaches a query that has started. So it is tried at this interval, until the work has ended.
const INSISTENCE: Duration = Duration::from_millis(10);

/// What a client is told of a job that panicked.
pub const BUG: &str = "Ashlar has a bug, which this request met; the server's log says where";

#[derive(Default)]
pub struct Work {
    running: TaskTracker,
    stop: CancellationToken,
}

impl Work {
    /// Runs `job` in a clone of `session`. If this future is dropped, the job's queries are cancelled, and so is the
    /// token that it is given. It fails only if `job` panics.
    pub async fn run<T: Send + 'static>(
        &self,
        session: &Session,
        job: impl FnOnce(Session, &CancellationToken) -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let (session, stop) = (session.clone(), self.stop.child_token());
        let (canceller, stopped) = (session.canceller(), stop.clone());
        let _abandoned = stop.clone().drop_guard();
        let mut job = tokio::task::spawn_blocking(move || job(session, &stop));
        let overseer = self.running.spawn(async move {
            if let Some(ended) = stopped.run_until_cancelled(&mut job).await {
                return ended;
            }
            loop {
                canceller.cancel();
                if let Ok(ended) = timeout(INSISTENCE, &mut job).await {
                    return ended;
                }
            }
        });
        overseer.await?
    }

    /// Cancels every job, now and from now on.
    pub fn cancel(&self) {
        self.stop.cancel();
    }

    /// Cancels every job, and waits until they have ended.
    pub async fn end(&self) {
        self.cancel();
        self.running.close();
        self.running.wait().await;
    }
}
