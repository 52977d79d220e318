//! Compiles a loop for the baseline CPU and for AVX2, and picks one when it runs.

/// Runs the enclosed code with the widest vectors that the CPU has. What it calls must be inlined to gain.
macro_rules! vectorised {
    ($($code:tt)*) => {
        $crate::simd::dispatch(#[inline(always)] || { $($code)* })
    };
}

pub(crate) use vectorised;

/// The same for a closure, which must be marked `#[inline(always)]`.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+fma+lzcnt+popcnt"))]
pub fn dispatch<R, F: FnOnce() -> R>(code: F) -> R {
    code()
}

/// Asks for `words` to be brought into the cache.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(crate) fn prefetch(words: &[u64]) {
    #[cfg(target_arch = "x86_64")]
    for line in words.chunks(8) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 has the instruction, and it changes nothing that a program can see.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(line.as_ptr().cast()) }
    }
}
