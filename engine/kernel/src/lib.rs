//! x
mod pool;
pub use pool::Pool;
