//! What cubes work out from a segment or a table, kept for as long as the other tables and the rules that it read stay the same.

use std::any::Any;
use std::sync::{Arc, Weak};
use std::time::Duration;

use ashlar_kernel::Budget;
use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::Result;

/// Names something that never changes, such as one state of a table or one version of some rules, without keeping it
/// alive.
#[derive(Clone)]
pub(crate) struct Stamp(Weak<dyn Any + Send + Sync>);

impl<T: Any + Send + Sync> From<&Arc<T>> for Stamp {
    fn from(named: &Arc<T>) -> Self {
        Self(Arc::<T>::downgrade(named))
    }
}

impl PartialEq for Stamp {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

/// A key has an entry for each set of table states that some snapshot still holds. So a pinned session or a `what_if`
/// pushes out nothing that others need.
#[derive(Default)]
pub(crate) struct Cache(Mutex<HashMap<String, Arc<Mutex<Vec<Entry>>>>>);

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
        let find = |entries: &mut Vec<Entry>| {
            entries.retain(|entry| entry.reads.iter().all(|stamp| stamp.0.strong_count() > 0));
            let entry = entries.iter().find(|entry| entry.reads == reads)?;
            Some(entry.value.clone().downcast().expect("a key names values of one type"))
        };
        let mut entries = wait_for(&slot, budget)?;
        if let Some(value) = find(&mut entries) {
            return Ok(value);
        }
        let value = Arc::new(build()?);
        entries.push(Entry { reads: reads.into(), value: value.clone() });
        Ok(value)
    }
}

/// Takes a lock, unless the budget stops first.
pub(crate) fn wait_for<'a, T>(lock: &'a Mutex<T>, budget: &Budget) -> Result<parking_lot::MutexGuard<'a, T>> {
    loop {
        match lock.try_lock().or_else(|| lock.try_lock_for(Duration::from_millis(5))) {
            Some(guard) => return Ok(guard),
            None => budget.check()?,
        }
    }
}
