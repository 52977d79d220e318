//! Refuses a short statement that stands for a vast one, before DataFusion's planner spells it out.
//!
//! No budget can stop the planner. It copies a CTE wherever that is named, lists every grouping of a `CUBE`, and
//! doubles its work with each subquery in an expression of another.

use std::ops::ControlFlow;

use hashbrown::{HashMap, HashSet};

use crate::expr::ast::{Expr, GroupByExpr, ObjectName, Query, Select, Visitor};
use crate::expr::walk;
use crate::expr::{MAX_GROUPINGS, too_many_groupings};
use crate::{Error, Result};

pub(super) const MAX_STEPS: usize = 20_000;
/// A step takes about as much memory as this many terms of an expression.
const TERMS_PER_STEP: usize = 100;
const MAX_TERMS: usize = MAX_STEPS * TERMS_PER_STEP;
/// Each CTE is planned by itself too, whether or not it is used.
const MAX_TERMS_OF_CTES: usize = 10 * MAX_TERMS;
const MAX_SUBQUERY_DEPTH: usize = 10;

pub(super) fn check(query: &Query) -> Result<()> {
    walk::walk(query, &mut Expansion::default()).break_value().map_or(Ok(()), |error| Err(*error))
}

pub(super) fn too_many_steps() -> Error {
    Error::Query("a statement may have at most 20,000 steps, with each use of a CTE".into())
}

/// What a query comes to, with each CTE in its place.
#[derive(Clone, Copy, Default)]
struct Size {
    terms: usize,
    /// Of subqueries in expressions.
    depth: usize,
}

const STEP: Size = Size { terms: TERMS_PER_STEP, depth: 0 };

#[derive(Default)]
struct Expansion {
    /// The size so far of each query that is being visited.
    open: Vec<Size>,
    /// The name of each CTE, by the address of its query.
    names: HashMap<*const Query, String>,
    in_expressions: HashSet<*const Query>,
    ctes: HashMap<String, Size>,
    terms_of_ctes: usize,
}

type Flow = ControlFlow<Box<Error>>;

fn refuse_if(is_refused: bool, error: impl FnOnce() -> Error) -> Flow {
    if is_refused { ControlFlow::Break(error().into()) } else { ControlFlow::Continue(()) }
}

impl Expansion {
    fn add(&mut self, part: Size) -> Flow {
        let Some(size) = self.open.last_mut() else { return ControlFlow::Continue(()) };
        *size = Size { terms: size.terms + part.terms, depth: size.depth.max(part.depth) };
        refuse_if(size.terms > MAX_TERMS, too_many_steps)?;
        refuse_if(size.depth > MAX_SUBQUERY_DEPTH, || {
            Error::Query(format!("subqueries in expressions may nest at most {MAX_SUBQUERY_DEPTH} deep; use joins"))
        })
    }
}

impl Visitor for Expansion {
    type Break = Box<Error>;

    fn pre_visit_query(&mut self, query: &Query) -> Flow {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        self.names.extend(ctes.map(|cte| (&raw const *cte.query, cte.alias.name.value.clone())));
        self.open.push(STEP);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> Flow {
        let (mut size, address) = (self.open.pop().expect("the query was opened"), std::ptr::from_ref(query));
        size.depth += usize::from(self.in_expressions.remove(&address));
        let Some(name) = self.names.remove(&address) else { return self.add(size) };
        // A name may be given again in an inner scope.
        let known = self.ctes.entry(name).or_default();
        *known = Size { terms: known.terms.max(size.terms), depth: known.depth.max(size.depth) };
        self.terms_of_ctes += size.terms;
        refuse_if(self.terms_of_ctes > MAX_TERMS_OF_CTES, too_many_steps)
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> Flow {
        let cte = name.0.last().and_then(|part| self.ctes.get(&part.as_ident()?.value));
        self.add(cte.copied().unwrap_or(STEP))
    }

    fn pre_visit_select(&mut self, select: &Select) -> Flow {
        let GroupByExpr::Expressions(keys, _) = &select.group_by else { return ControlFlow::Continue(()) };
        let groupings = keys.iter().map(|key| match key {
            Expr::Cube(keys) => 2_usize.saturating_pow(keys.len() as u32),
            Expr::Rollup(keys) => keys.len() + 1,
            Expr::GroupingSets(sets) => sets.len(),
            _ => 1,
        });
        refuse_if(groupings.fold(1, usize::saturating_mul) > MAX_GROUPINGS, too_many_groupings)
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> Flow {
        if let Expr::Subquery(subquery) | Expr::InSubquery { subquery, .. } | Expr::Exists { subquery, .. } = expr {
            self.in_expressions.insert(&raw const **subquery);
        }
        self.add(Size { terms: 1, depth: 0 })
    }
}
