//! Spares `ORDER BY … LIMIT` over facts from spelling out the rows that can't be among the first.
//!
//! If so many rows of a sample are at least as good as some value, no worse row is wanted. That becomes one more filter,
//! which the kernel applies before any other column is read.

use std::sync::Arc;

use arrow::array::{Array, new_empty_array};
use arrow::compute::{SortOptions, concat, filter, is_not_null, sort_limit};
use ashlar_kernel::PAGE_ROWS;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, FetchType, Filter, Limit, LogicalPlan, SkipType, Sort, lit};

use super::Reading;
use super::handover::{Facts, relation_under};
use crate::Result;

/// A sample is one page in this many, and at least the first and the last, where clustering puts a level's ends.
const PAGES_PER_SAMPLE: usize = 32;

/// The same step, with such a filter beneath its sort if one can be found.
pub(super) fn narrowed(limit: Limit, reading: &Reading) -> Result<LogicalPlan> {
    let input = match (limit.get_skip_type()?, limit.get_fetch_type()?) {
        (SkipType::Literal(skip), FetchType::Literal(Some(fetch @ 1..))) => {
            with_filter(&limit.input, skip.saturating_add(fetch), reading)?
        }
        _ => None,
    };
    Ok(LogicalPlan::Limit(Limit { input: input.map_or(limit.input, Arc::new), ..limit }))
}

fn with_filter(step: &LogicalPlan, wanted: usize, reading: &Reading) -> Result<Option<LogicalPlan>> {
    Ok(match step {
        LogicalPlan::Projection(projection) => with_filter(&projection.input, wanted, reading)?.map(|input| {
            let mut projection = projection.clone();
            projection.input = input.into();
            LogicalPlan::Projection(projection)
        }),
        LogicalPlan::Sort(sort) if let Some(test) = test_for(sort, wanted, reading)? => {
            let input = LogicalPlan::Filter(Filter::try_new(test, sort.input.clone())?).into();
            Some(LogicalPlan::Sort(Sort { input, ..sort.clone() }))
        }
        _ => None,
    })
}

/// A test that the first `wanted` rows pass, if the first key is a level or a column of the facts.
fn test_for(sort: &Sort, wanted: usize, reading: &Reading) -> Result<Option<Expr>> {
    let Some((key, relation)) = sort.expr.first().zip(relation_under(&sort.input)) else { return Ok(None) };
    let view = reading.view(relation.source)?;
    let facts = Facts::at(&sort.input, relation, view.cube).transpose()?;
    let Some((attribute, facts)) = facts.and_then(|facts| Some((facts.bare(&key.expr)?, facts))) else {
        return Ok(None);
    };
    if view.is_remote() || !view.cube.parts.is_empty() || facts.conditions.iter().any(|it| it.test.expr.is_volatile()) {
        return Ok(None);
    }
    let scan = view.row_scan(&[attribute], &facts.conditions)?;
    let (pages, gaps) = (scan.pages(), 1 + scan.pages() / PAGES_PER_SAMPLE);
    if pages < 4 || wanted > PAGE_ROWS {
        return Ok(None);
    }
    // Arrow selects only if nulls come first, and otherwise sorts everything.
    let order = Some(SortOptions { descending: !key.asc, nulls_first: true });
    // Only the best are kept from page to page, so the memory doesn't grow with the table.
    let mut best = new_empty_array(view.cube.field(attribute).data_type());
    for page in (0..=gaps).map(|at| at * (pages - 1) / gaps) {
        let (columns, _, _memory) = scan.read_some(std::iter::once(page), None, view.budget)?;
        let values = filter(&columns[0], &is_not_null(&columns[0])?)?;
        best = sort_limit(&concat(&[best.as_ref(), values.as_ref()])?, order, Some(wanted))?;
    }
    if best.len() < wanted {
        return Ok(None);
    }
    let (value, bar) = (key.expr.clone(), lit(ScalarValue::try_from_array(&best, wanted - 1)?));
    let test = if key.asc { value.clone().lt_eq(bar) } else { value.clone().gt_eq(bar) };
    Ok(Some(if key.nulls_first { test.or(value.is_null()) } else { test }))
}
