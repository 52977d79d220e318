//! Gives an alias to each column that DataFusion would refuse, or name in a way that nobody wrote.

use std::ops::ControlFlow;

use hashbrown::{HashMap, HashSet};

use crate::expr::Params;
use crate::expr::ast::{self, Expr, Ident, Query, Select, SelectItem, VisitorMut};
use crate::expr::walk;

/// A result may have a column twice, and a plan may not. Returns the alias of each repeat, with the name that it had.
pub(super) fn rename_repeats(select: &mut Select) -> HashMap<String, String> {
    let (mut seen, mut repeats) = (HashSet::new(), HashMap::new());
    let stars: Vec<_> = select.projection.iter().filter_map(star_of).collect();
    let has_one_table = matches!(&select.from[..], [only] if only.joins.is_empty());
    let is_under_a_star = |name: &[String]| {
        stars.iter().any(|table| table.is_none() || has_one_table || table.as_ref() == name.iter().nth_back(1))
    };
    for (at, item) in select.projection.iter_mut().enumerate() {
        let (name, expr, is_column) = match &*item {
            SelectItem::ExprWithAlias { expr, alias } => (vec![alias.value.clone()], expr, false),
            SelectItem::UnnamedExpr(expr) => match uncast(expr) {
                Expr::Identifier(name) => (vec![name.value.clone()], expr, true),
                Expr::CompoundIdentifier(names) => (names.iter().map(|it| it.value.clone()).collect(), expr, true),
                other => (vec![other.to_string()], expr, false),
            },
            _ => continue,
        };
        let is_repeat = !seen.insert(name.clone()) || is_column && is_under_a_star(&name);
        if let Some(name) = name.last().filter(|_| is_repeat) {
            let alias = format!("{name}#{at}");
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', &alias) };
            repeats.insert(alias, name.clone());
        }
    }
    repeats
}

/// If an item stands for all columns of some tables, the one that it names, if any.
fn star_of(item: &SelectItem) -> Option<Option<String>> {
    let (table, options) = match item {
        SelectItem::Wildcard(options) => (None, options),
        SelectItem::QualifiedWildcard(ast::SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
            (Some(name.0.last()?.as_ident()?.value.clone()), options)
        }
        _ => return None,
    };
    (*options == Default::default()).then_some(table)
}

/// Expressions that differ only in their casts have one name.
fn uncast(expr: &Expr) -> &Expr {
    match expr {
        Expr::Cast { expr, .. } | Expr::Nested(expr) => uncast(expr),
        other => other,
    }
}

/// Names as it was written each column with a literal that is about to become a variable.
pub(super) fn name_literals(query: &mut Query, params: &Params) {
    struct Namer<'a>(&'a Params<'a>);

    impl VisitorMut for Namer<'_> {
        type Break = ();

        fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
            let find = |part: &Expr| match part {
                Expr::Value(it) if matches!(self.0.literal(&it.value), Ok(Some(_))) => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            };
            for item in &mut select.projection {
                if let SelectItem::UnnamedExpr(expr) = item
                    && walk::walk_expressions(&*expr, find).is_break()
                {
                    let alias = Ident::with_quote('"', expr.to_string());
                    *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
                }
            }
            ControlFlow::Continue(())
        }
    }

    let _ = walk::edit(query, &mut Namer(params));
}
