//! What one query may spend: threads, time and memory. Every loop asks it between blocks whether to go on.

use std::error::Error;
use std::fmt;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::Pool;

/// Why work ended early.
#[derive(Debug, Clone)]
pub enum Stop {
    /// A retrieval has more locations than it may.
    Locations,
    /// The deadline passed.
    Time,
    /// The budget's own memory limit was reached.
    Memory,
    /// The shared pool ran out, and this budget held the most of it.
    PoolExhausted,
    /// Somebody asked.
    Cancelled,
    /// Code outside the kernel failed.
    Failed(Arc<dyn Error + Send + Sync>),
}

/// The flag that stops all work under a budget. It can be raised from any thread, even before the work starts.
#[derive(Debug, Clone, Default)]
pub struct Halt(Arc<OnceLock<Stop>>);

impl Halt {
    /// Raises the flag, and returns the reason for which it was first raised.
    pub fn raise(&self, reason: Stop) -> Stop {
        self.0.get_or_init(|| reason).clone()
    }
}

/// The working memory that all queries of an engine share.
pub struct MemoryPool {
    capacity: usize,
    state: Mutex<PoolState>,
    freed: Condvar,
}

#[derive(Default)]
struct PoolState {
    used: usize,
    holders: Vec<Arc<Account>>,
}

impl MemoryPool {
    /// A pool of `capacity` bytes.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, state: Mutex::default(), freed: Condvar::new() }
    }

    /// Its size in bytes.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The bytes now reserved.
    pub fn used(&self) -> usize {
        self.state.lock().used
    }
}

/// One budget's standing with the pool.
struct Account {
    pool: Arc<MemoryPool>,
    max_bytes: usize,
    /// Changed only under the pool's lock.
    held: AtomicUsize,
    deadline: Option<Instant>,
    halt: Halt,
}

impl Account {
    #[inline]
    fn check(&self) -> Result<(), Stop> {
        match self.halt.0.get() {
            Some(reason) => Err(reason.clone()),
            None if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) => {
                Err(self.halt.raise(Stop::Time))
            }
            None => Ok(()),
        }
    }

    /// Takes `bytes` from the pool. If they aren't there, whoever would hold the most is stopped.
    fn take(self: &Arc<Self>, bytes: usize) -> Result<(), Stop> {
        let mut state = self.pool.state.lock();
        loop {
            let held = self.held.load(Relaxed);
            let wanted = held.saturating_add(bytes);
            if wanted > self.max_bytes {
                return Err(self.halt.raise(Stop::Memory));
            }
            if bytes <= self.pool.capacity - state.used {
                state.holders.extend((held == 0).then(|| self.clone()));
                state.used += bytes;
                self.held.store(wanted, Relaxed);
                return Ok(());
            }
            let largest = state.holders.iter().max_by_key(|holder| holder.held.load(Relaxed));
            largest.filter(|holder| holder.held.load(Relaxed) > wanted).unwrap_or(self).halt.raise(Stop::PoolExhausted);
            self.check()?;
            self.pool.freed.wait_for(&mut state, Duration::from_millis(5));
        }
    }

    fn give_back(self: &Arc<Self>, bytes: usize) {
        let mut state = self.pool.state.lock();
        state.used -= bytes;
        if self.held.fetch_sub(bytes, Relaxed) == bytes {
            state.holders.retain(|holder| !Arc::ptr_eq(holder, self));
        }
        self.pool.freed.notify_all();
    }
}

/// Memory that counts against a budget until this is dropped.
#[must_use]
pub struct Reservation {
    account: Arc<Account>,
    bytes: usize,
}

impl Reservation {
    /// Grows or shrinks to `bytes`.
    pub fn resize(&mut self, bytes: usize) -> Result<(), Stop> {
        if bytes > self.bytes {
            self.account.take(bytes - self.bytes)?;
        } else if bytes < self.bytes {
            self.account.give_back(self.bytes - bytes);
        }
        self.bytes = bytes;
        Ok(())
    }

    /// Grows by `bytes`.
    pub fn grow(&mut self, bytes: usize) -> Result<(), Stop> {
        self.resize(self.bytes.saturating_add(bytes))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.account.give_back(self.bytes);
        }
    }
}

/// The threads, the deadline, the memory and the stop flag of one piece of work.
#[derive(Clone)]
pub struct Budget {
    pool: Arc<Pool>,
    account: Arc<Account>,
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget").field("halt", &self.account.halt).finish_non_exhaustive()
    }
}

impl Budget {
    /// A budget of at most `max_bytes` from `memory`, which ends at `deadline` or when `halt` is raised.
    pub fn new(
        pool: Arc<Pool>,
        memory: Arc<MemoryPool>,
        max_bytes: usize,
        deadline: Option<Instant>,
        halt: Halt,
    ) -> Self {
        Self { pool, account: Arc::new(Account { pool: memory, max_bytes, held: AtomicUsize::new(0), deadline, halt }) }
    }

    /// A budget for work that is no query, such as loading.
    pub fn unlimited(pool: Arc<Pool>, halt: Halt) -> Self {
        Self::new(pool, Arc::new(MemoryPool::new(usize::MAX)), usize::MAX, None, halt)
    }

    /// A budget that stops when this one does, for building what will outlive it. Its memory counts against nothing.
    pub fn unmetered(&self) -> Self {
        self.drawing_on(Arc::new(MemoryPool::new(usize::MAX)))
    }

    /// The same, but its memory counts against the shared pool, though not against this budget's own limit.
    pub fn pooled(&self) -> Self {
        self.drawing_on(self.account.pool.clone())
    }

    fn drawing_on(&self, memory: Arc<MemoryPool>) -> Self {
        Self::new(self.pool.clone(), memory, usize::MAX, self.account.deadline, self.account.halt.clone())
    }

    /// The threads.
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// The time until its deadline, if it has one.
    pub fn time_left(&self) -> Option<Duration> {
        self.account.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// Its own limit on memory, if it has one.
    pub fn max_bytes(&self) -> Option<u64> {
        (self.account.max_bytes < usize::MAX).then_some(self.account.max_bytes as u64)
    }

    /// Fails if the work must stop.
    #[inline]
    pub fn check(&self) -> Result<(), Stop> {
        self.account.check()
    }

    /// Stops the work on every thread, and returns the first reason given.
    pub fn stop(&self, reason: Stop) -> Stop {
        self.account.halt.raise(reason)
    }

    /// The reason for which the work was stopped, if it was.
    pub fn stopped(&self) -> Option<&Stop> {
        self.account.halt.0.get()
    }

    /// Reserves memory that is about to be allocated.
    pub fn reserve(&self, bytes: usize) -> Result<Reservation, Stop> {
        let mut reservation = Reservation { account: self.account.clone(), bytes: 0 };
        reservation.resize(bytes).map(|()| reservation)
    }

    /// Whether `bytes` would leave as much again to spare. A faster way that needs more memory asks this first.
    pub(crate) fn affords(&self, bytes: usize) -> bool {
        let Account { pool, max_bytes, held, .. } = &*self.account;
        bytes <= (max_bytes - held.load(Relaxed)).min(pool.capacity - pool.used()) / 2
    }

    /// [`Pool::map`], checking the budget before each task.
    pub fn map<T: Send>(&self, tasks: usize, task: impl Fn(usize) -> Result<T, Stop> + Sync) -> Result<Vec<T>, Stop> {
        self.pool.map(tasks, |index| self.check().and_then(|()| task(index)))
    }

    /// Joins pieces of the given lengths into one vector, making them in parallel.
    pub fn concat<T: Copy + Send, I: Iterator<Item = T>>(
        &self,
        lengths: &[usize],
        piece: impl Fn(usize) -> I + Sync,
    ) -> Result<Vec<T>, Stop> {
        let total = lengths.iter().sum();
        let mut all = Vec::with_capacity(total);
        let mut rest = &mut all.spare_capacity_mut()[..total];
        let slots = lengths.iter().map(|&len| rest.split_off_mut(..len).expect("the lengths add up to the total"));
        self.pool.map_each(slots.enumerate(), |(index, slots): (_, &mut [MaybeUninit<T>])| {
            self.check()?;
            let written = crate::simd::vectorised! {
                slots.iter_mut().zip(piece(index)).fold(0, |written, (slot, item)| {
                    slot.write(item);
                    written + 1
                })
            };
            assert_eq!(written, slots.len(), "a piece is as long as was said");
            Ok(())
        })?;
        // SAFETY: the slots cover `..total`, and each task asserted that it wrote all of its own. Zeroing first would
        // be a serial pass over the whole result.
        unsafe { all.set_len(total) };
        Ok(all)
    }

    /// `item(0)` to `item(len - 1)`, made in parallel.
    pub fn tabulate<T: Copy + Send>(&self, len: usize, item: impl Fn(usize) -> T + Sync) -> Result<Vec<T>, Stop> {
        let pages = || (0..len.div_ceil(crate::PAGE_ROWS)).map(|page| crate::column::page_rows(page, len));
        let lengths: Vec<_> = pages().map(|rows| rows.len()).collect();
        self.concat(&lengths, |page| crate::column::page_rows(page, len).map(&item))
    }
}
