//! Ashlar's aggregation kernel. It knows codes and numbers, and has never heard of a name or a type.
//!
//! Every value is an `i64` in a [`Column`]. A [`Scan`] picks rows with a [`Predicate`], numbers their keys with one of
//! three [`Strategy`]s, and folds their [`Input`]s into [`Accumulator`]s, all under one [`Budget`]. What comes back
//! is [`Aggregated`]: locations in key order, with states that can still be merged.
//!
//! This crate is a part of `ashlar-cube`, and its API follows that crate's needs.

mod accumulator;
mod aggregated;
mod block;
mod budget;
mod column;
mod distinct;
mod encoding;
mod feed;
mod flags;
mod float;
mod grouping;
mod input;
mod key;
mod offsets;
mod permute;
mod pool;
mod predicate;
mod rank;
mod removed;
mod scan;
mod selection;
mod simd;
mod value_set;

pub use accumulator::{Accumulator, Aggregate, Groups, Moments, Quantile, Run, Total};
pub use aggregated::{Aggregated, Regrouping};
pub use block::Zone;
pub use budget::{Budget, Halt, MemoryPool, Reservation, Stop};
pub use column::{Column, Lane, PAGE_ROWS};
pub use distinct::Distinct;
pub use feed::Feed;
pub use float::{from_ordered, to_ordered};
pub use grouping::Strategy;
pub use input::{Arithmetic, Computed, Input};
pub use key::{Digit, Key};
pub use pool::Pool;
pub use predicate::{Comparison, Predicate};
pub use rank::{Ranked, rank, rank_tuples, sorted_order};
pub use removed::Removed;
pub use scan::{Part, Scan};
pub use simd::dispatch as vectorised;
pub use value_set::ValueSet;
