//! Gives the shared column of an outer join with `USING` its value from the side that has the row.
//!
//! DataFusion reads a bare name from the left side, and `*` from the side whose name sorts first.

use std::ops::ControlFlow;

use crate::expr::ast::{
    self, Expr, Ident, JoinConstraint, JoinOperator, Query, Select, SelectItem, TableFactor, VisitorMut,
};
use crate::expr::walk;
use crate::{Error, Result};

pub(super) fn merge_keys(select: &mut Select) -> Result<()> {
    let mut keys = Keys { values: Vec::new(), depth: 0 };
    let (mut is_bare_name_wrong, has_star) =
        (false, select.projection.iter().any(|it| matches!(it, SelectItem::Wildcard(_))));
    for from in &select.from {
        let (left, is_alone) = (name_of(&from.relation), select.from.len() == 1 && from.joins.len() == 1);
        for join in &from.joins {
            use JoinOperator::{FullOuter, Left, LeftOuter, Right, RightOuter};
            match (&join.join_operator, &left, name_of(&join.relation)) {
                (Left(JoinConstraint::Using(names)) | LeftOuter(JoinConstraint::Using(names)), Some(left), _)
                    if is_alone =>
                {
                    keys.set(names, |key| format!("{left}.{key}"))?;
                }
                (Right(on) | RightOuter(on) | FullOuter(on), Some(left), Some(right))
                    if let JoinConstraint::Using(names) = on
                        && is_alone =>
                {
                    keys.set(names, |key| format!("coalesce({left}.{key}, {right}.{key})"))?;
                    is_bare_name_wrong = true;
                }
                (Right(on) | RightOuter(on) | FullOuter(on), ..)
                    if matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural) =>
                {
                    return Err(Error::Query(
                        "a right or full join can't be NATURAL, and takes USING only as the one join of two named \
                         tables; write ON"
                            .into(),
                    ));
                }
                (Left(on) | LeftOuter(on), ..)
                    if has_star && matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural) =>
                {
                    let refusal = "under `*`, a left join can't be NATURAL, and takes USING only as the one join of a named table; name the columns, or write ON";
                    return Err(Error::Query(refusal.into()));
                }
                _ => {}
            }
        }
    }
    for item in &mut select.projection {
        match item {
            SelectItem::UnnamedExpr(Expr::Identifier(name)) if is_bare_name_wrong && keys.value(name).is_some() => {
                *item = SelectItem::ExprWithAlias { expr: Expr::Identifier(name.clone()), alias: name.clone() };
            }
            SelectItem::Wildcard(options) => {
                for (column_name, expr) in keys.values.iter().cloned() {
                    let items =
                        &mut options.opt_replace.get_or_insert(ast::ReplaceSelectItem { items: Vec::new() }).items;
                    if items.iter().all(|it| it.column_name.value != column_name.value) {
                        items.push(Box::new(ast::ReplaceSelectElement { expr, column_name, as_keyword: true }));
                    }
                }
            }
            _ => {}
        }
    }
    if is_bare_name_wrong {
        let _ = walk::edit(select, &mut keys);
    }
    Ok(())
}

/// The shared columns of one `SELECT`. As a visitor, it puts their values for their names, outside any subquery.
struct Keys {
    values: Vec<(Ident, Expr)>,
    depth: usize,
}

impl Keys {
    fn set(&mut self, names: &[ast::ObjectName], text: impl Fn(&Ident) -> String) -> Result<()> {
        let value = |key: Ident| crate::expr::parse(&text(&key)).map(|value| (key, value));
        self.values = names.iter().filter_map(last_part).map(value).collect::<Result<_>>()?;
        Ok(())
    }

    fn value(&self, name: &Ident) -> Option<&Expr> {
        self.values.iter().find(|(key, _)| key.value == name.value).map(|(_, value)| value)
    }
}

impl VisitorMut for Keys {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::Identifier(name) = expr
            && self.depth == 0
            && let Some(value) = self.value(name)
        {
            *expr = value.clone();
        }
        ControlFlow::Continue(())
    }
}

fn name_of(table: &TableFactor) -> Option<Ident> {
    match table {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Some(Ident::with_quote('"', &alias.name.value))
        }
        TableFactor::Table { name, args: None, .. } => last_part(name),
        _ => None,
    }
}

fn last_part(name: &ast::ObjectName) -> Option<Ident> {
    Some(Ident::with_quote('"', &name.0.last()?.as_ident()?.value))
}
