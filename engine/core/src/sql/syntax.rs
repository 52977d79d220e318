//! A statement as it was written: one query, with its names in lower case.

use std::ops::ControlFlow;

use datafusion::common::ScalarValue;
use hashbrown::HashMap;

use super::aliases::{name_literals, rename_repeats};
use super::relation::CUBES;
use crate::expr::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Query, Select, VisitMut, VisitorMut,
};
use crate::expr::walk;
use crate::expr::{self, Params};
use crate::{Error, Result};

pub(super) struct Syntax {
    pub query: Box<Query>,
    pub explain: Option<Explain>,
    /// Aliases and quoted names as they were written, by their lower case.
    pub spellings: HashMap<String, String>,
    /// For each column that repeats another, its alias and its name.
    pub repeats: HashMap<String, String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Explain {
    Plan,
    Analyze,
}

impl Syntax {
    pub fn parse(text: &str) -> Result<Self> {
        let (statement, spellings) = expr::parse_statement(text)?;
        let (statement, explain) = match statement {
            ast::Statement::Explain { statement, analyze, format: None, options: None, .. } => {
                (*statement, Some(if analyze { Explain::Analyze } else { Explain::Plan }))
            }
            other => (other, None),
        };
        let ast::Statement::Query(mut query) = statement else { return Err(writes()) };
        super::expansion::check(&query)?;
        let _ = walk::edit(&mut query, &mut MeasureOwners);
        if let ControlFlow::Break(error) = walk::edit(&mut query, &mut Repairs) {
            return Err(*error);
        }
        let repeats =
            if let ast::SetExpr::Select(select) = &mut *query.body { rename_repeats(select) } else { HashMap::new() };
        Ok(Self { query, explain, spellings, repeats })
    }

    /// Replaces each param, and each number that a float can't hold, by a variable. Returns their values.
    pub fn take_literals(&mut self, params: &Params) -> Result<Vec<ScalarValue>> {
        name_literals(&mut self.query, params);
        let mut literals = Vec::new();
        let outcome = walk::edit_expressions(&mut self.query, |expr| {
            let Expr::Value(written) = expr else { return ControlFlow::Continue(()) };
            match params.literal(&written.value) {
                Ok(Some(value)) => {
                    // The same value must be the same expression, for `SELECT` to match `GROUP BY`.
                    let known = literals
                        .iter()
                        .take(MAX_COMPARED)
                        .position(|it: &ScalarValue| *it == value && it.data_type() == value.data_type());
                    let place = known.unwrap_or(literals.len());
                    literals.extend(known.is_none().then_some(value));
                    *expr = Expr::Identifier(ast::Ident::new(format!("@{place}")));
                }
                Ok(None) => {}
                Err(error) => return ControlFlow::Break(error),
            }
            ControlFlow::Continue(())
        });
        outcome.break_value().map_or(Ok(literals), Err)
    }
}

/// A long `IN` list of params is not searched for each of them.
const MAX_COMPARED: usize = 256;

pub(super) fn writes() -> Error {
    Error::Query("SQL is read-only: a statement is a query, or `EXPLAIN` and a query".into())
}

/// The tables that a statement names, in lower case.
pub(crate) fn tables_in(text: &str) -> Result<Vec<String>> {
    let statement = ast::Statement::Query(Syntax::parse(text)?.query);
    let statement = datafusion::sql::parser::Statement::Statement(statement.into());
    let (tables, _) = datafusion::sql::resolve::resolve_table_references(&statement, true)?;
    let name = |table: datafusion::common::TableReference| match table.schema() {
        Some(CUBES) => format!("{CUBES}.{}", table.table()),
        _ => table.table().into(),
    };
    Ok(tables.into_iter().map(name).collect())
}

/// Rewrites or refuses what DataFusion would answer wrongly.
struct Repairs;

impl VisitorMut for Repairs {
    type Break = Box<Error>;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Box<Error>> {
        let mut pending = vec![&*query.body];
        while let Some(body) = pending.pop() {
            let ast::SetExpr::SetOperation { left, op, set_quantifier, right } = body else { continue };
            if *op != ast::SetOperator::Union && *set_quantifier == ast::SetQuantifier::All {
                let refusal =
                    format!("`{op} ALL` is not supported; drop `ALL`, or number the repeats with `row_number()`");
                return ControlFlow::Break(Error::Query(refusal).into());
            }
            pending.extend([&**left, &**right]);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Box<Error>> {
        super::using::merge_keys(select).map_or_else(|error| ControlFlow::Break(error.into()), ControlFlow::Continue)
    }
}

/// Turns `measure(name)` into `measure('cube.name')`, since two cubes may have a measure of one name.
struct MeasureOwners;

impl VisitorMut for MeasureOwners {
    type Break = ();

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        cube_of(select).map_or(ControlFlow::Continue(()), |cube| qualify(select, &cube))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let cube = query.body.as_select().and_then(cube_of);
        cube.map_or(ControlFlow::Continue(()), |cube| qualify(&mut query.order_by, &cube))
    }
}

fn cube_of(select: &Select) -> Option<String> {
    let ast::TableFactor::Table { name, .. } = &select.from.first()?.relation else { return None };
    let [.., schema, cube] = &name.0[..] else { return None };
    (schema.as_ident()?.value == CUBES).then_some(cube.as_ident()?.value.clone())
}

fn qualify(clauses: &mut impl VisitMut, cube: &str) -> ControlFlow<()> {
    walk::edit_expressions(clauses, |expr| {
        if let Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) = expr
            && name.to_string() == super::measure::NAME
            && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] = &mut list.args[..]
            && let Expr::Identifier(measure) = argument
        {
            *argument = Expr::value(ast::Value::SingleQuotedString(format!("{cube}.{}", measure.value)));
        }
        ControlFlow::Continue(())
    })
}
