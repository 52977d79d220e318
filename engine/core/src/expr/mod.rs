//! The one expression language: DataFusion's SQL, with exact arithmetic.
//!
//! Text is [parsed](parse) under the size limits, its names are bound by a [`Scope`], and DataFusion types it. What
//! comes out is a [`Scalar`] or an [`Aggregate`] over the scope's inputs. All use of DataFusion's planner is here.

mod aggregate;
mod arithmetic;
mod bind;
mod calendar;
mod comparison;
mod dialect;
mod growth;
mod intrinsic;
mod language;
mod parse;
mod plan;
mod portable;
mod scalar;
mod shape;
mod simplify;
mod spread;
mod sum;
mod truncation;
pub mod walk;
mod window;

pub(crate) use aggregate::{Aggregate, General, Native, is_standard};
pub(crate) use arithmetic::{as_exact, as_quotient};
pub(crate) use bind::{Params, Scope, dotted, explained, names_in, without_samples};
pub(crate) use calendar::{Calendar, is_part_of_column};
pub(crate) use datafusion::sql::sqlparser::ast;
pub(crate) use dialect::Dialect;
pub(crate) use growth::widest_constant;
pub(crate) use intrinsic::as_canonical;
pub(crate) use language::Language;
pub use parse::has_too_many_dots;
pub(crate) use parse::{conjuncts, parse, parse_named, parse_statement};
pub(crate) use plan::{
    MAX_GROUPINGS, MAX_SUBTOTAL_COLUMNS, changing_function_in, constant, each_expression, each_step, grouping_sets,
    too_many_groupings, type_plan, variable,
};
pub(crate) use portable::Portable;
pub(crate) use scalar::{Scalar, exact_cast, guarded};
pub(crate) use simplify::{coarser, has_more_nodes};
pub(crate) use truncation::{Period, truncates_a_column};
