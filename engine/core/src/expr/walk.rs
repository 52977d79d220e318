//! Walks SQL's syntax trees.
//!
//! The parser's own walks are compiled anew for each type of visitor, and each is half a megabyte of code. Those here
//! hide the type, so that there is one walk that reads and one that edits.

use std::ops::ControlFlow;

use super::ast::{
    Expr, ObjectName, Query, Select, Statement, TableFactor, ValueWithSpan, Visit, VisitMut, Visitor, VisitorMut,
};

/// Shows each node to `visitor`.
pub fn walk<V: Visitor>(tree: &impl Visit, visitor: &mut V) -> ControlFlow<V::Break> {
    let mut keeper = Keeper { visitor, outcome: ControlFlow::Continue(()) };
    let _ = tree.visit(&mut Hidden(&mut keeper as &mut dyn Visitor<Break = ()>));
    keeper.outcome
}

/// Lets `visitor` edit each node.
pub fn edit<V: VisitorMut>(tree: &mut impl VisitMut, visitor: &mut V) -> ControlFlow<V::Break> {
    let mut keeper = Keeper { visitor, outcome: ControlFlow::Continue(()) };
    let _ = tree.visit(&mut Hidden(&mut keeper as &mut dyn VisitorMut<Break = ()>));
    keeper.outcome
}

/// Shows each expression to `visit`, before those within it.
pub fn walk_expressions<B>(tree: &impl Visit, visit: impl FnMut(&Expr) -> ControlFlow<B>) -> ControlFlow<B> {
    walk(tree, &mut Expressions(visit))
}

/// Lets `visit` edit each expression, after those within it.
pub fn edit_expressions<B>(tree: &mut impl VisitMut, visit: impl FnMut(&mut Expr) -> ControlFlow<B>) -> ControlFlow<B> {
    edit(tree, &mut Expressions(visit))
}

struct Expressions<F>(F);

impl<B, F: FnMut(&Expr) -> ControlFlow<B>> Visitor for Expressions<F> {
    type Break = B;

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<B> {
        self.0(expr)
    }
}

impl<B, F: FnMut(&mut Expr) -> ControlFlow<B>> VisitorMut for Expressions<F> {
    type Break = B;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<B> {
        self.0(expr)
    }
}

/// Keeps what a visitor breaks with, so that the walk needn't know its type.
struct Keeper<'a, V, B> {
    visitor: &'a mut V,
    outcome: ControlFlow<B>,
}

struct Hidden<'a, V: ?Sized>(&'a mut V);

macro_rules! forward {
    ($visitor:ident, $($mutable:ident)?) => {
        forward! {
            $visitor:
            pre_visit_query post_visit_query &$($mutable)? Query,
            pre_visit_select post_visit_select &$($mutable)? Select,
            pre_visit_relation post_visit_relation &$($mutable)? ObjectName,
            pre_visit_table_factor post_visit_table_factor &$($mutable)? TableFactor,
            pre_visit_expr post_visit_expr &$($mutable)? Expr,
            pre_visit_statement post_visit_statement &$($mutable)? Statement,
            pre_visit_value post_visit_value &$($mutable)? ValueWithSpan
        }
    };
    ($visitor:ident: $($before:ident $after:ident $node:ty),+) => {
        forward!($visitor; $($before $node, $after $node),+);
    };
    ($visitor:ident; $($step:ident $node:ty),+) => {
        impl<V: $visitor> $visitor for Keeper<'_, V, V::Break> {
            type Break = ();

            $(fn $step(&mut self, node: $node) -> ControlFlow<()> {
                self.visitor.$step(node).map_break(|value| self.outcome = ControlFlow::Break(value))
            })+
        }

        impl $visitor for Hidden<'_, dyn $visitor<Break = ()> + '_> {
            type Break = ();

            $(fn $step(&mut self, node: $node) -> ControlFlow<()> {
                self.0.$step(node)
            })+
        }
    };
}

forward!(Visitor,);
forward!(VisitorMut, mut);
