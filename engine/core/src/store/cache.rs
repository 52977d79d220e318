//! What cubes work out from a segment or a table, kept for as long as the other tables that it read stay the same.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ashlar_kernel::Budget;
use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::Result;

/// Names one state of one table. A later state has a greater stamp.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp(u64);

impl Stamp {
    pub fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Default)]
pub(crate) struct Cache(Mutex<HashMap<String, Arc<Mutex<Option<Entry>>>>>);

struct Entry {
    reads: Vec<Stamp>,
    value: Arc<dyn Any + Send + Sync>,
}

impl Cache {
    /// The value called `key` for the table states `reads`. If it must be built, others who want it wait.
    pub fn get_or_build<T: Any + Send + Sync>(
        &self,
        key: &str,
        reads: &[Stamp],
        budget: &Budget,
        build: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let slot = self.0.lock().entry_ref(key).or_default().clone();
        let mut entry = loop {
            match slot.try_lock_for(Duration::from_millis(5)) {
                Some(entry) => break entry,
                None => budget.check()?,
            }
        };
        if let Some(entry) = entry.as_ref().filter(|entry| entry.reads == reads) {
            return Ok(entry.value.clone().downcast().expect("a key names values of one type"));
        }
        let value = Arc::new(build()?);
        // A reader of an old snapshot must not push out what everyone else needs.
        if entry.as_ref().is_none_or(|entry| entry.reads.iter().zip(reads).all(|(old, new)| old.0 <= new.0)) {
            *entry = Some(Entry { reads: reads.into(), value: value.clone() });
        }
        Ok(value)
    }
}
