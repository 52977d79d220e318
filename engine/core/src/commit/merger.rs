//! The thread that merges segments in the background. It starts at the first commit, and ends with the engine.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use ashlar_kernel::{Budget, Halt, Stop};

use super::Effort;
use crate::engine::Core;

/// After so long without a commit, the engine counts as idle.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Merger {
    /// `None` if the thread could not be started. Commits still merge the smallest parts themselves.
    thread: OnceLock<Option<(SyncSender<()>, JoinHandle<()>)>>,
    halt: Halt,
}

impl Merger {
    /// Says that there has been a commit.
    pub fn wake(&self, core: &Arc<Core>) {
        let start = || {
            let ((sender, commits), core) = (sync_channel(1), core.clone());
            let budget = Budget::unlimited(core.pool.clone(), self.halt.clone());
            let thread =
                std::thread::Builder::new().name("ashlar-merge".into()).spawn(move || run(&core, &commits, &budget));
            Some((sender, thread.ok()?))
        };
        if let Some((sender, _)) = self.thread.get_or_init(start) {
            // If the channel is full, the thread already knows.
            let _ = sender.try_send(());
        }
    }
}

fn run(core: &Core, commits: &Receiver<()>, budget: &Budget) {
    let merge = |effort| match crate::runtime::with_deep_stack(|| core.merge(effort, budget)) {
        Ok(merged) => merged,
        Err(error) => {
            tracing::warn!(%error, "a merge failed, and changed nothing");
            false
        }
    };
    while commits.recv().is_ok() {
        loop {
            // Sleeping, rather than waiting on the channel, spares each commit the cost of a wake-up.
            if !merge(Effort::Busy) {
                std::thread::park_timeout(PAUSE / 10);
            }
            match commits.recv_timeout(PAUSE) {
                Ok(()) => {}
                Err(RecvTimeoutError::Timeout) if merge(Effort::Idle) => {}
                Err(_) => break,
            }
        }
    }
}

impl Drop for Merger {
    fn drop(&mut self) {
        self.halt.raise(Stop::Cancelled);
        if let Some((sender, thread)) = self.thread.take().flatten() {
            drop(sender);
            thread.thread().unpark();
            // A panic there has been printed, and has published nothing.
            let _ = thread.join();
        }
    }
}
