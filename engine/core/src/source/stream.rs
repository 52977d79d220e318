//! Parallel work on a sequence that can only be produced in order.

use ashlar_kernel::Pool;
use parking_lot::Mutex;

use crate::Result;

/// The pool wants to know its number of tasks, so they go in waves. Threads idle only as a wave ends.
const TASKS_PER_THREAD: usize = 32;

/// The results of `work` on each item, in order, or the earliest error.
///
/// A thread produces an item only when it is ready to work on it, so no more items are held than there are threads.
pub(super) fn map<I, T: Send>(
    pool: &Pool,
    items: impl Iterator<Item = Result<I>> + Send,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let items = Mutex::new(Some(items.enumerate()));
    let next = || {
        let mut items = items.lock();
        let next = items.as_mut()?.next();
        if !matches!(next, Some((_, Ok(_)))) {
            *items = None;
        }
        next
    };
    let task = |_| {
        let done = next().map(|(index, item)| (index, item.and_then(&work)));
        if matches!(done, Some((_, Err(_)))) {
            *items.lock() = None;
        }
        Result::<_>::Ok(done)
    };
    let mut done = Vec::new();
    while items.lock().is_some() {
        done.extend(pool.map(TASKS_PER_THREAD * pool.threads(), task)?.into_iter().flatten());
    }
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
