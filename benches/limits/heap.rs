//! An allocator that can say how far the heap grew while something ran.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};

use mimalloc::MiMalloc;

/// Off while queries are timed, since the threads would contend for the counters.
static COUNTING: AtomicBool = AtomicBool::new(false);
static GROWTH_BYTES: AtomicIsize = AtomicIsize::new(0);
static PEAK_BYTES: AtomicIsize = AtomicIsize::new(0);

/// The most bytes that were allocated, on any thread, beyond those in use when `work` began.
pub fn peak_bytes(work: impl FnOnce()) -> isize {
    GROWTH_BYTES.store(0, Relaxed);
    PEAK_BYTES.store(0, Relaxed);
    COUNTING.store(true, Relaxed);
    work();
    COUNTING.store(false, Relaxed);
    PEAK_BYTES.load(Relaxed)
}

fn count(bytes: isize) {
    if COUNTING.load(Relaxed) {
        PEAK_BYTES.fetch_max(GROWTH_BYTES.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }
}

/// The command line's allocator, with counters.
pub struct Counted;

// SAFETY: every call goes to mimalloc unchanged, and counting allocates nothing.
unsafe impl GlobalAlloc for Counted {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count(new_size as isize - layout.size() as isize);
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.realloc(block, layout, new_size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}
