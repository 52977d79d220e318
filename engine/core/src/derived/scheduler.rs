//! A thread that makes runs as they fall due. It asks the clock again and again, since a clock can jump.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::RunRecord;
use super::runner::Runner;
use crate::{Canceller, Error, Result, Session};

const TICK: Duration = Duration::from_millis(200);
/// A job that fails stays due. It rests before the next attempt, twice as long each time.
const FIRST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(60);

/// Makes runs in the background. Dropping it cancels the run that is under way, and waits for that.
#[derive(Debug)]
#[must_use = "the scheduler stops when it is dropped"]
pub struct Scheduler {
    thread: Option<(Sender<()>, JoinHandle<()>)>,
    canceller: Canceller,
}

/// What a [`Scheduler`] does about the tables' source files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SourceFiles {
    /// It [syncs](Session::sync) them whenever something is due, before it runs.
    Synced,
    /// Nothing.
    LeftAlone,
}

impl Session {
    /// Starts a thread that does what [`run_due`](Self::run_due) does, whenever something is due.
    ///
    /// `report` is given each run, failed or not, and the error of a sync that fails, after which the runs go ahead.
    pub fn start_scheduler(
        &self,
        files: SourceFiles,
        mut report: impl FnMut(Result<RunRecord>) + Send + 'static,
    ) -> Result<Scheduler> {
        self.check_may("start a scheduler")?;
        let (session, (alive, dropped)) = (self.engine().session(), channel());
        let canceller = session.canceller();
        let mut rests = vec![None; session.engine().core.jobs.all.len()];
        let thread = std::thread::Builder::new().name("ashlar-schedule".into()).spawn(move || {
            loop {
                match tick(&session, files, &mut rests, &mut report) {
                    Ok(()) | Err(Error::Cancelled) => {}
                    Err(error) => report(Err(error)),
                }
                if dropped.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
        });
        let thread = thread.map_err(|cause| Error::Query(format!("can't start the scheduler's thread: {cause}")))?;
        Ok(Scheduler { thread: Some((alive, thread)), canceller })
    }
}

/// `rests` has, for each job whose last run failed, when that was and how long it rests.
fn tick(
    session: &Session,
    files: SourceFiles,
    rests: &mut [Option<(Instant, Duration)>],
    report: &mut impl FnMut(Result<RunRecord>),
) -> Result<()> {
    let (runner, mut unsynced) = (Runner::new(session)?, files == SourceFiles::Synced);
    for (job, rest) in session.engine().core.jobs.all.iter().zip(rests) {
        if rest.is_some_and(|(since, length)| since.elapsed() < length) || runner.due(job)?.is_none() {
            continue;
        }
        match std::mem::take(&mut unsynced).then(|| session.sync()) {
            Some(Err(Error::Cancelled)) => return Err(Error::Cancelled),
            Some(Err(error)) => report(Err(error)),
            _ => {}
        }
        if let Some(run) = runner.run_if_due(job)? {
            let length = rest.map_or(FIRST_REST, |(_, length)| LONGEST_REST.min(2 * length));
            *rest = run.error.is_some().then(|| (Instant::now(), length));
            report(Ok(run));
        }
    }
    Ok(())
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        let Some((alive, thread)) = self.thread.take() else { return };
        drop(alive);
        // A tick may be just about to start, and so not be there to cancel yet. `report` itself may be the one to drop.
        while !thread.is_finished() && thread.thread().id() != std::thread::current().id() {
            self.canceller.cancel();
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
