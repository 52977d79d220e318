//! A fingerprint of everything but rows that a calculated table's result depends on. It holds across restarts.
//!
//! A source's row keeps its id when new rules or a new model compute its columns again, so those columns count too.

use std::collections::BTreeSet;
use std::sync::Arc;

use ashlar_dsl::CalculatedTable;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;

use super::analysis::{each_node, tables_in};
use crate::sql::Statement;
use crate::store::TableSchema;
use crate::types::type_name;
use crate::{Result, rules};

pub(super) fn fingerprint(
    table: &CalculatedTable,
    statement: &Statement,
    schemas: &[Arc<TableSchema>],
) -> Result<String> {
    let mut facts = vec![table.sql.clone(), format!("{:?}", table.incremental)];
    let mut expressions = Vec::new();
    each_node(&statement.plan, |node| expressions.extend(node.expressions()));
    let named: BTreeSet<_> = expressions.iter().flat_map(Expr::column_refs).map(|it| it.name.to_lowercase()).collect();
    for expression in &expressions {
        describe(expression, statement.changing.is_none(), &mut facts)?;
    }
    for schema in tables_in(&statement.plan).into_iter().map(|table| &schemas[table]) {
        let fields = schema.columns.fields();
        let mut used: BTreeSet<_> =
            (0..fields.len()).filter(|&at| named.contains(&fields[at].name().to_lowercase())).collect();
        let mut columns = BTreeSet::new();
        while let Some(column) = used.pop_last() {
            let (name, mut about) = (fields[column].name(), Vec::new());
            about.extend([name.to_lowercase(), type_name(fields[column].data_type())]);
            if let Some(scalar) = schema.formula(column) {
                about.push(schema.definition.columns[name].clone());
                describe(&scalar.expr, true, &mut about)?;
                used.extend(&scalar.inputs);
            }
            columns.insert(about);
        }
        facts.extend(columns.into_iter().flatten());
    }
    Ok(blake3::hash(serde_json::json!(facts).to_string().as_bytes()).to_string())
}

/// Adds the rules that `expression` calls and, if they are `steady`, its constants, into which other calls were folded.
fn describe(expression: &Expr, steady: bool, facts: &mut Vec<String>) -> Result<()> {
    facts.extend(rules::used_by(expression).iter().map(|decision| decision.fingerprint().to_string()));
    expression.apply(|part| {
        facts.extend(part.as_literal().filter(|_| steady).map(ToString::to_string));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}
