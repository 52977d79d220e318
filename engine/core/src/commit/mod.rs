//! Changes the tables: commits, `sync`, and merging.
//!
//! All of them work on a [`Draft`] of the next snapshot, which no reader can see, and then publish it by swapping one
//! pointer. A failure drops the draft, and `what_if` is a draft that is never published. Writers take turns; readers
//! never wait for them.

mod apply;
mod change;
mod draft;
mod merge;
mod merger;
mod output;
mod reclassify;
mod restore;
mod sync;

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use ashlar_kernel::Budget;
pub use change::Change;
pub(crate) use draft::{Clash, Draft, Removal, Report, SILENT};
pub(crate) use merge::Effort;
pub(crate) use merger::Merger;
pub(crate) use output::Replaced;
use parking_lot::{Mutex, RwLock};

use crate::Result;
use crate::engine::Core;
use crate::store::folder::{Folder, SegmentFiles, Staged};
use crate::store::{Snapshot, wait_for};

/// A commit that has been published.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Commit {
    /// The version that it made.
    pub version: u64,
    /// The tables whose rows it changed, in model order.
    pub tables: Vec<String>,
    /// The decision tables whose rules it changed, in model order.
    pub decisions: Vec<String>,
}

/// The latest snapshot, and the right to replace it.
pub(crate) struct Head {
    snapshot: RwLock<Arc<Snapshot>>,
    writer: Mutex<Writer>,
    /// Those of the state folder. A merge adds one without being the writer.
    segment_files: Option<Arc<SegmentFiles>>,
    subscribers: Mutex<Vec<Sender<Commit>>>,
}

/// Whoever holds this may publish.
struct Writer {
    folder: Option<Folder>,
}

impl Head {
    pub fn new(snapshot: Snapshot, folder: Option<Folder>) -> Self {
        Self {
            snapshot: RwLock::new(Arc::new(snapshot)),
            segment_files: folder.as_ref().map(Folder::segment_files),
            writer: Mutex::new(Writer { folder }),
            subscribers: Mutex::default(),
        }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.read().clone()
    }

    pub fn subscribe(&self) -> Receiver<Commit> {
        let (sender, receiver) = channel();
        self.subscribers.lock().push(sender);
        receiver
    }
}

impl Core {
    /// Makes one commit of what `edit` does to a draft, and returns the version.
    pub fn commit(
        &self,
        budget: &Budget,
        progress: Report,
        edit: impl FnOnce(&mut Draft) -> Result<()>,
    ) -> Result<u64> {
        let mut writer = wait_for(&self.head.writer, budget)?;
        let mut draft = Draft::new(self, &self.head.snapshot(), budget);
        (draft.progress, draft.is_real) = (progress, true);
        crate::runtime::with_deep_stack(|| edit(&mut draft).and_then(|()| draft.check()))?;
        let (version, tables) = (draft.snapshot.version + u64::from(draft.is_commit), draft.changed_tables());
        let decisions = draft.snapshot.catalog.rules.changed_since(&self.head.snapshot().catalog.rules);
        draft.merge_crumbs()?;
        self.publish(&mut writer, Snapshot { version, ..draft.snapshot }, None)?;
        if draft.is_commit {
            let commit = Commit { version, tables, decisions };
            self.head.subscribers.lock().retain(|subscriber| subscriber.send(commit.clone()).is_ok());
        }
        Ok(version)
    }

    /// Hands the latest snapshot to `work` at a moment when no commit is under way.
    pub fn between_commits<T>(&self, budget: &Budget, work: impl FnOnce(Arc<Snapshot>) -> T) -> Result<T> {
        let _writer = wait_for(&self.head.writer, budget)?;
        Ok(work(self.head.snapshot()))
    }

    /// Saves a snapshot, and only then shows it. `staged` is a segment of it that has been written already.
    fn publish(&self, writer: &mut Writer, snapshot: Snapshot, staged: Option<Staged>) -> Result<()> {
        if let Some(folder) = &mut writer.folder {
            folder.save(&snapshot, staged)?;
        }
        // The old snapshot may be the last holder of large segments, so it is dropped after the lock.
        let _old = std::mem::replace(&mut *self.head.snapshot.write(), Arc::new(snapshot));
        Ok(())
    }
}
