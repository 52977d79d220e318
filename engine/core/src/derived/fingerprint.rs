//! Fingerprints of everything but rows that a job's result depends on. They hold across restarts.
//!
//! A source's row keeps its id when new rules or a new model compute its columns again, so a job must notice that itself.

use std::collections::BTreeSet;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;

use crate::store::TableSchema;
use crate::types::type_name;
use crate::{Result, rules};

#[derive(Default)]
pub(crate) struct Fingerprint(Vec<String>);

impl Fingerprint {
    pub fn add(&mut self, fact: impl Into<String>) {
        self.0.push(fact.into());
    }

    /// Adds the rules that `expression` calls and, if they are `steady`, its constants, into which other calls were folded.
    pub fn add_expression(&mut self, expression: &Expr, steady: bool) -> Result<()> {
        self.0.extend(rules::used_by(expression).iter().map(|decision| decision.fingerprint().to_string()));
        expression.apply(|part| {
            self.0.extend(part.as_literal().filter(|_| steady).map(ToString::to_string));
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(())
    }

    /// Adds how some columns of a table come about, whatever their order in it.
    pub fn add_columns(&mut self, schema: &TableSchema, mut used: BTreeSet<usize>) -> Result<()> {
        let mut columns = BTreeSet::new();
        while let Some(column) = used.pop_last() {
            let field = schema.columns.field(column);
            let mut about = Self(vec![field.name().to_lowercase(), type_name(field.data_type())]);
            if let Some(scalar) = schema.formula(column) {
                about.add(&schema.definition.columns[field.name()]);
                about.add_expression(&scalar.expr, true)?;
                used.extend(&scalar.inputs);
            }
            columns.insert(about.0);
        }
        self.0.extend(columns.into_iter().flatten());
        Ok(())
    }

    pub fn finish(self) -> String {
        blake3::hash(serde_json::json!(self.0).to_string().as_bytes()).to_string()
    }
}
