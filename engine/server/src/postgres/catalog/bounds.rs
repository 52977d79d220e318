//! Bounds on a query of the catalog, for the work that neither a time limit nor a memory pool can stop: planning, and
//! the making of one value.

use std::collections::HashMap;
use std::ops::ControlFlow;

use ashlar_cube::datafusion::sql::sqlparser::ast::{
    Expr, ObjectName, Query, Select, SelectItem, Statement, TableFactor, Visitor,
};
use ashlar_cube::walk;

use super::functions;
use super::rewrite::last_name;
use crate::postgres::fault::{TOO_COMPLEX, UNSUPPORTED};
use crate::postgres::{Fault, Result};

/// SQLAlchemy names up to 3,000 tables in a list, twice, with four tokens for each.
pub const MAX_TOKENS: usize = 32_768;
/// In all of its strings and parameters together.
pub const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 128;
const MAX_PARTS: usize = 128;
/// A subquery whose column is `a || a` doubles `a`, and a `WITH` table that is read twice doubles the plan. Nested, these
/// multiply.
const MAX_GROWTH: usize = 1_024;

/// Refuses a query that is too deep or has too many parts to recurse over. Anything else may rely on that.
pub fn check_size(statement: &Statement) -> Result<()> {
    walk::walk(statement, &mut Size::default()).break_value().map_or(Ok(()), Err)
}

/// Refuses a query that could grow without bound, or that reads or calls something unknown.
pub fn check_growth(statement: &Statement) -> Result<()> {
    let mut growth = Growth { factor: 1, readings: HashMap::new() };
    walk::walk(statement, &mut growth).break_value().map_or(Ok(()), Err)?;
    if growth.readings.values().fold(growth.factor, |factor, &times| factor.saturating_mul(times.max(1))) > MAX_GROWTH {
        return Err(too_complex());
    }
    Ok(())
}

pub fn too_complex() -> Fault {
    Fault::new(TOO_COMPLEX, "this is too complex for a query of the catalog")
}

#[derive(Default)]
struct Size {
    depth: usize,
    parts: usize,
}

impl Size {
    fn verdict(&self) -> ControlFlow<Fault> {
        if self.depth > MAX_DEPTH || self.parts > MAX_PARTS {
            ControlFlow::Break(too_complex())
        } else {
            ControlFlow::Continue(())
        }
    }
}

impl Visitor for Size {
    type Break = Fault;

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<Fault> {
        self.depth += 1;
        self.verdict()
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Fault> {
        self.depth -= 1;
        self.verdict()
    }

    fn pre_visit_select(&mut self, _: &Select) -> ControlFlow<Fault> {
        self.parts += 1;
        self.verdict()
    }

    fn pre_visit_table_factor(&mut self, _: &TableFactor) -> ControlFlow<Fault> {
        self.parts += 1;
        self.verdict()
    }
}

struct Growth {
    factor: usize,
    /// How often each `WITH` table is read.
    readings: HashMap<String, usize>,
}

impl Visitor for Growth {
    type Break = Fault;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Fault> {
        if query.with.as_ref().is_some_and(|with| with.recursive) || !query.pipe_operators.is_empty() {
            return unsupported("recursion or pipes");
        }
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.readings.entry(table.alias.name.value.to_lowercase()).or_default();
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Fault> {
        self.factor = self.factor.saturating_mul(select.projection.iter().map(columns_in).fold(1, usize::max));
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<Fault> {
        self.readings.entry(last_name(name)).and_modify(|times| *times += 1);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Fault> {
        match factor {
            TableFactor::Table { args: None, .. } | TableFactor::Derived { .. } | TableFactor::NestedJoin { .. } => {
                ControlFlow::Continue(())
            }
            TableFactor::Table { name, .. } if last_name(name) == "pg_get_keywords" => ControlFlow::Continue(()),
            _ => unsupported("functions in FROM"),
        }
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Fault> {
        match expr {
            Expr::Function(call) if !functions::is_known(&last_name(&call.name)) => {
                unsupported(&format!("`{}`", call.name))
            }
            Expr::Cube(_) | Expr::Rollup(_) | Expr::GroupingSets(_) => unsupported("grouping sets"),
            _ => ControlFlow::Continue(()),
        }
    }
}

fn columns_in(item: &SelectItem) -> usize {
    let mut count = 0;
    let _ = walk::walk_expressions(item, |expr| {
        count += usize::from(matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)));
        ControlFlow::<()>::Continue(())
    });
    count
}

fn unsupported(what: &str) -> ControlFlow<Fault> {
    ControlFlow::Break(Fault::new(UNSUPPORTED, format!("a query of the catalog can't use {what}")))
}
