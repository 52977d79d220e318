//! A cube: its model, bound to the tables' columns, and its members and facts at a snapshot.
//!
//! Everything above this module reads a cube through a [`View`]: its aggregates by [`View::facts`], and its members by
//! [`View::members`] and [`View::dictionary`].

mod cluster;
mod coding;
mod combined;
mod deferred;
mod export;
mod facts;
mod filter;
mod gather;
mod general;
mod input;
mod join;
mod level;
mod matching;
mod members;
mod model;
mod order;
mod partial;
mod points;
mod recipe;
mod restrict;
mod rollup;
mod rows;
mod scope;
mod space;
mod steps;
mod view;

pub(crate) use facts::{Facts, FactsRequest};
pub(crate) use filter::Condition;
pub(crate) use general::merge_general;
pub(crate) use input::unit;
pub(crate) use members::{Members, select};
pub(crate) use model::{Attribute, CubeModel};
pub(crate) use points::{NONE, Points, present};
pub(crate) use recipe::interpolate;
pub(crate) use rollup::Rollup;
pub(crate) use rows::RowScan;
pub(crate) use scope::{Prefer, RowScope, TableScope};
pub(crate) use space::{Space, Steps};
pub(crate) use view::View;
