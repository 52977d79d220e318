//! Decision tables: rules, compiled into functions.
//!
//! A [`Sheet`] is the rules as text, and a [`Decision`] is one version of them, which never changes. Plain cells are
//! parsed into sets of values, and only SQL cells go to DataFusion. The rules that match a row are found by a tree, or,
//! where all cells are plain and the bitmaps fit, by a sieve. The hit policy then turns matches into outputs.
//!
//! Invariant: the tree, the sieve and a scan of the rules find the same matches.

mod action;
mod book;
mod cell;
mod condition;
mod decider;
mod decision;
mod formula;
mod function;
mod hits;
mod intervals;
mod notation;
mod policy;
mod review;
mod rows;
mod set;
mod sheet;
mod sieve;
mod tree;

pub(crate) use book::Book;
pub use decider::{Decided, Decider, Verdict};
pub(crate) use decision::Decision;
pub(crate) use function::{Call, listed, narrowed, used_by};
pub use review::Flaw;
pub(crate) use rows::{Coded, Rows};
pub(crate) use sheet::{Origin, Sheet};
