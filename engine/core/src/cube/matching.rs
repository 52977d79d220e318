//! Finds the rows that a delete, an update or a scan is about.

use std::sync::Arc;

use arrow::array::ArrayRef;
use ashlar_kernel::Predicate;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::model::FACTS;
use super::{Attribute, Condition, View};
use crate::Result;
use crate::store::{KeyFinder, Part};

impl View<'_> {
    /// The part and the place, in order, of each live fact that passes `conditions`.
    pub fn matching(&self, conditions: &[Arc<Condition>]) -> Result<Vec<(u32, u32)>> {
        let table = self.table(FACTS);
        if let Some(keys) = self.listed_keys(conditions) {
            let mut rows: Vec<_> =
                KeyFinder::new(&table.schema, &table.parts).find(&keys)?.into_iter().flatten().collect();
            rows.sort_unstable();
            rows.dedup();
            return Ok(rows);
        }
        let mut rows = Vec::new();
        for ((part, filter), index) in self.filtered_parts(conditions)?.into_iter().zip(0..) {
            rows.extend(part.select(filter, self.budget)?.into_iter().map(|row| (index, row)));
        }
        Ok(rows)
    }

    /// Each part of the facts, with the kernel's test for `conditions`.
    pub fn filtered_parts(&self, conditions: &[Arc<Condition>]) -> Result<Vec<(Part, Predicate)>> {
        let filters = self.lower_all(conditions.iter().map(|condition| &condition.test))?.predicates;
        Ok(self.parts(FACTS).cloned().zip(filters).collect())
    }

    /// If the conditions only spell out keys, an array for each key column. Rows are clustered by their levels, so
    /// looking for a key would otherwise read the whole column.
    fn listed_keys(&self, conditions: &[Arc<Condition>]) -> Option<Vec<ArrayRef>> {
        let key = &self.table(FACTS).schema.key;
        let values_of = |&column: &usize| {
            let on_column =
                |condition: &&Arc<Condition>| condition.test.inputs == [Attribute::Column { source: FACTS, column }];
            ScalarValue::iter_to_array(listed(&conditions.iter().find(on_column)?.test.expr)?).ok()
        };
        let keys: Vec<_> = key.iter().map(values_of).collect::<Option<_>>()?;
        (conditions.len() == key.len() && (key.len() == 1 || keys.iter().all(|values| values.len() == 1)))
            .then_some(keys)
    }
}

/// The constants, if `test` says that a bare column equals one of them.
fn listed(test: &Expr) -> Option<Vec<ScalarValue>> {
    match test {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            Some([listed(left)?, listed(right)?].concat())
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if left.try_as_col().is_some() => {
            Some(vec![right.as_literal()?.clone()])
        }
        Expr::InList(InList { expr, list, negated: false }) if expr.try_as_col().is_some() => {
            list.iter().map(|value| value.as_literal().cloned()).collect()
        }
        _ => None,
    }
}
