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
