//! Most of the catalog lists things that Ashlar has none of: indexes, constraints, defaults, policies and so on.
//!
//! Clients ask about those in SQL that is beyond DataFusion. But a `SELECT` from an empty table has no rows whatever
//! else it says, so only the names of its columns need to be kept.

use std::ops::ControlFlow;

use ashlar_cube::datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, JoinOperator, ObjectName, Query, Select, SelectItem, SetExpr, TableFactor,
    TableWithJoins, Value, Visitor,
};
use ashlar_cube::walk;

use super::PG_CATALOG_TABLES;
use super::functions::AGGREGATES;
use super::rewrite::{column_name, last_name};

const WITH_ROWS: &[&str] = &[
    "pg_am",
    "pg_attribute",
    "pg_class",
    "pg_database",
    "pg_language",
    "pg_namespace",
    "pg_opclass",
    "pg_proc",
    "pg_range",
    "pg_roles",
    "pg_settings",
    "pg_tables",
    "pg_tablespace",
    "pg_type",
];
/// In `information_schema`.
const STANDARD_VACANT: &[&str] = &[
    "check_constraints",
    "constraint_column_usage",
    "key_column_usage",
    "referential_constraints",
    "routines",
    "sequences",
    "table_constraints",
    "triggers",
    "views",
];

pub fn is_vacant_table(name: &str) -> bool {
    PG_CATALOG_TABLES.contains(&name) && !WITH_ROWS.contains(&name)
}

/// Whether it surely has no rows.
pub fn is_vacant(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(select) => has_no_rows(select),
        SetExpr::Query(query) => is_vacant(&query.body),
        SetExpr::SetOperation { left, right, .. } => is_vacant(left) && is_vacant(right),
        _ => false,
    }
}

/// Reduces a `SELECT` without rows to `SELECT NULL AS a, NULL AS b WHERE false`.
pub fn reduce(select: &mut Select) {
    let named = |item: &SelectItem| {
        let alias = Ident::with_quote('"', column_name(item)?);
        Some(SelectItem::ExprWithAlias { expr: Expr::value(Value::Null), alias })
    };
    let Some(nulls) = select.projection.iter().map(named).collect::<Option<_>>().filter(|_| has_no_rows(select)) else {
        return;
    };
    select.projection = nulls;
    select.from.clear();
    select.selection = Some(Expr::value(Value::Boolean(false)));
    (select.distinct, select.having) = (None, None);
    select.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
}

fn has_no_rows(select: &Select) -> bool {
    // An aggregate of no rows is one row, and so is an empty grouping set.
    let is_plain_key =
        |key: &Expr| !matches!(key, Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) | Expr::Tuple(_));
    let follows_its_input = match &select.group_by {
        GroupByExpr::Expressions(keys, _) if !keys.is_empty() => keys.iter().all(is_plain_key),
        _ => select.having.is_none() && !select.projection.iter().any(aggregates),
    };
    follows_its_input && select.from.iter().any(joins_a_vacant_table)
}

fn aggregates(item: &SelectItem) -> bool {
    /// Breaks at an aggregate that is outside any subquery.
    struct Search {
        subqueries: usize,
    }
    impl Visitor for Search {
        type Break = ();

        fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
            self.subqueries += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
            self.subqueries -= 1;
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
            let is_one = matches!(expr, Expr::Function(call) if AGGREGATES.contains(&last_name(&call.name).as_str()));
            if is_one && self.subqueries == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
    }
    walk::walk(item, &mut Search { subqueries: 0 }).is_break()
}

fn joins_a_vacant_table(tables: &TableWithJoins) -> bool {
    tables.joins.iter().fold(is_vacant_factor(&tables.relation), |vacant, join| match join.join_operator {
        JoinOperator::Join(_) | JoinOperator::Inner(_) | JoinOperator::CrossJoin(_) => {
            vacant || is_vacant_factor(&join.relation)
        }
        JoinOperator::Left(_) | JoinOperator::LeftOuter(_) => vacant,
        _ => false,
    })
}

fn is_vacant_factor(factor: &TableFactor) -> bool {
    match factor {
        TableFactor::Table { name, .. } => is_vacant_name(name),
        TableFactor::Derived { subquery, .. } => is_vacant(&subquery.body),
        TableFactor::NestedJoin { table_with_joins, .. } => joins_a_vacant_table(table_with_joins),
        _ => false,
    }
}

fn is_vacant_name(name: &ObjectName) -> bool {
    let table = last_name(name);
    if name.0.len() == 1 { is_vacant_table(&table) } else { STANDARD_VACANT.contains(&table.as_str()) }
}
