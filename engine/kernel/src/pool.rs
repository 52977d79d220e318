//! Runs numbered tasks on the caller's thread and on a set of helpers.
//!
//! The caller always works on its own job, so a short query never waits behind a long one, a job of one task
//! touches no other thread, and jobs may nest. The helpers take one task from each running job in turn.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// Room for an expression nested to the limit, in a debug build too. Untouched pages cost nothing.
const HELPER_STACK_BYTES: usize = 16 << 20;

/// How long a caller waits for its helpers before it sleeps.
const SPIN: Duration = Duration::from_micros(200);

/// The threads of one engine.
pub struct Pool {
    helpers: Option<rayon::ThreadPool>,
    queue: Arc<Queue>,
    threads: usize,
}

#[derive(Default)]
struct Queue {
    state: Mutex<QueueState>,
    /// Signalled when the last helper leaves a job.
    left: Condvar,
}

#[derive(Default)]
struct QueueState {
    jobs: VecDeque<Arc<Job>>,
    awake: usize,
}

struct Job {
    /// Runs one task as the given worker, and says whether there may be more. Its true lifetime is the call of
    /// [`Pool::share`] that made it.
    step: &'static (dyn Fn(usize) -> bool + Sync),
    /// Helpers inside `step`. Changed only under the queue's lock.
    inside: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Pool {
    /// A pool in which a job runs on `threads` threads, its caller's included.
    pub fn new(threads: usize) -> Result<Self, rayon::ThreadPoolBuildError> {
        let builder = rayon::ThreadPoolBuilder::new()
            .num_threads(threads.saturating_sub(1))
            .stack_size(HELPER_STACK_BYTES)
            .thread_name(|index| format!("ashlar-{index}"));
        let helpers = (threads > 1).then(|| builder.build()).transpose()?;
        Ok(Self { helpers, queue: Arc::default(), threads: threads.max(1) })
    }

    /// How many threads a job may run on.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The results of `task` for `0..tasks`, in order, or the error of the earliest task that fails.
    pub fn map<T: Send, E: Send>(
        &self,
        tasks: usize,
        task: impl Fn(usize) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        if tasks <= 1 {
            return (0..tasks).map(task).collect();
        }
        let done = self.fold(tasks, || Ok(Vec::new()), |done, index| task(index).map(|it| done.push((index, it))))?;
        let mut done: Vec<_> = done.into_iter().flatten().collect();
        done.sort_unstable_by_key(|(index, _)| *index);
        Ok(done.into_iter().map(|(_, result)| result).collect())
    }

    /// Like [`Pool::map`], but each task takes one of `items`.
    pub fn map_each<I: Send, T: Send, E: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        task: impl Fn(I) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        let items: Vec<_> = items.into_iter().map(|item| Mutex::new(Some(item))).collect();
        self.map(items.len(), |index| task(items[index].lock().take().expect("each task runs once")))
    }

    /// Runs `task` for `0..tasks` with a state for each thread that takes part, and returns those states.
    pub fn fold<S: Send, E: Send>(
        &self,
        tasks: usize,
        start: impl Fn() -> Result<S, E> + Sync,
        task: impl Fn(&mut S, usize) -> Result<(), E> + Sync,
    ) -> Result<Vec<S>, E> {
        let states: Vec<Mutex<Option<S>>> = (0..self.threads).map(|_| Mutex::new(None)).collect();
        let next = AtomicUsize::new(0);
        let failure = Mutex::new(None);
        let run = |worker: usize, index| match &mut *states[worker].lock() {
            Some(state) => task(state, index),
            empty => task(empty.insert(start()?), index),
        };
        self.share(tasks.saturating_sub(1), &|worker| {
            let index = next.fetch_add(1, Ordering::Relaxed);
            if index < tasks
                && let Err(error) = run(worker, index)
            {
                next.store(tasks, Ordering::Relaxed);
                let mut failure = failure.lock();
                if failure.as_ref().is_none_or(|&(earliest, _)| index < earliest) {
                    *failure = Some((index, error));
                }
            }
            next.load(Ordering::Relaxed) < tasks
        });
        match failure.into_inner() {
            Some((_, error)) => Err(error),
            None => Ok(states.into_iter().filter_map(Mutex::into_inner).collect()),
        }
    }

    /// Calls `step` until it returns false, here as worker 0 and on up to `wanted` more helpers.
    fn share(&self, wanted: usize, step: &(dyn Fn(usize) -> bool + Sync)) {
        let Some(helpers) = self.helpers.as_ref().filter(|_| wanted > 0) else {
            while step(0) {}
            return;
        };
        // SAFETY: a helper calls `step` only after counting itself inside a job that it found queued, under the
        // queue's lock. Below, whether or not a task panics, the job is unqueued and then awaited until nobody is
        // inside, all before `step`'s borrow ends.
        let erased = unsafe {
            std::mem::transmute::<&(dyn Fn(usize) -> bool + Sync), &'static (dyn Fn(usize) -> bool + Sync)>(step)
        };
        let job = Arc::new(Job { step: erased, inside: AtomicUsize::new(0), panic: Mutex::new(None) });
        let mut state = self.queue.state.lock();
        state.jobs.push_back(job.clone());
        let to_wake = wanted.min(self.threads - 1 - state.awake);
        state.awake += to_wake;
        drop(state);

        let own = catch_unwind(AssertUnwindSafe(|| {
            for _ in 0..to_wake {
                let queue = self.queue.clone();
                helpers.spawn(move || queue.help());
            }
            while step(0) {}
        }));

        let mut state = self.queue.state.lock();
        state.jobs.retain(|other| !Arc::ptr_eq(other, &job));
        // A helper's last task ends sooner than a sleeping thread wakes.
        let is_helped = || job.inside.load(Ordering::Relaxed) > 0;
        MutexGuard::unlocked(&mut state, || {
            let start = Instant::now();
            while is_helped() && start.elapsed() < SPIN {
                std::thread::yield_now();
            }
        });
        self.queue.left.wait_while(&mut state, |_| is_helped());
        drop(state);
        if let Some(panic) = own.err().or_else(|| job.panic.lock().take()) {
            resume_unwind(panic);
        }
    }
}

impl Queue {
    /// Takes one task from each job in turn, until there is no job.
    fn help(&self) {
        let worker = 1 + rayon::current_thread_index().expect("helpers run on the pool");
        let mut state = self.state.lock();
        while let Some(job) = state.jobs.pop_front() {
            state.jobs.push_back(job.clone());
            job.inside.fetch_add(1, Ordering::Relaxed);
            drop(state);
            let more = catch_unwind(AssertUnwindSafe(|| (job.step)(worker))).unwrap_or_else(|panic| {
                *job.panic.lock() = Some(panic);
                false
            });
            state = self.state.lock();
            if !more {
                state.jobs.retain(|other| !Arc::ptr_eq(other, &job));
            }
            if job.inside.fetch_sub(1, Ordering::Relaxed) == 1 {
                self.left.notify_all();
            }
        }
        state.awake -= 1;
    }
}
