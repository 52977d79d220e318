//! The private Tokio runtime, for what DataFusion does asynchronously and for calls that must not block.
//!
//! Tokio panics on a nested `block_on`, and on dropping a runtime inside another. So this one is never dropped, and
//! blocking calls wait for it on a channel.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, Runtime};

use crate::{Error, Result};

/// What an expression nested to the limit needs.
const STACK_BYTES: usize = if cfg!(debug_assertions) { 16 << 20 } else { 1 << 20 };

pub(crate) fn handle() -> &'static Handle {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let runtime = Builder::new_multi_thread()
            .thread_name("ashlar-async")
            .thread_stack_size(4 * STACK_BYTES)
            .enable_all()
            .build();
        runtime.expect("the process can start threads")
    });
    RUNTIME.handle()
}

/// Does `work` on a thread where it may block. A panic there is a panic here.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    handle().spawn_blocking(work).await.unwrap_or_else(|failure| match failure.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Err(Error::Cancelled),
    })
}

/// Runs `work` with room for an expression nested to the limit, however small the caller's stack is.
pub(crate) fn with_deep_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(STACK_BYTES, 4 * STACK_BYTES, work)
}
