//! Stops a session's queries: on request, or when nobody waits for them any more.

use std::sync::{Arc, Weak};

use ashlar_kernel::{Halt, Stop};
use parking_lot::Mutex;

/// Stops the queries of one session, from any thread.
#[derive(Debug, Clone, Default)]
pub struct Canceller {
    running: Arc<Mutex<Vec<Weak<Halt>>>>,
}

impl Canceller {
    /// Stops the queries that are running now, and says whether there were any.
    pub fn cancel(&self) -> bool {
        let running: Vec<_> = self.running.lock().iter().filter_map(Weak::upgrade).collect();
        running.iter().for_each(|halt| drop(halt.raise(Stop::Cancelled)));
        !running.is_empty()
    }

    /// The flag of a new query, which counts as running until this is dropped.
    pub(crate) fn admit(&self) -> Arc<Halt> {
        let (halt, mut running) = (Arc::default(), self.running.lock());
        running.retain(|other| other.strong_count() > 0);
        running.push(Arc::downgrade(&halt));
        halt
    }
}

/// Cancels a query when the future that waits for it is dropped.
pub(crate) struct CancelOnDrop(pub Arc<Halt>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.raise(Stop::Cancelled);
    }
}
