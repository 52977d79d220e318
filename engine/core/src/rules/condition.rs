//! A column of conditions. Each distinct cell is compiled once, when it is first needed.

use std::sync::OnceLock;

use arrow::datatypes::DataType;
use ashlar_dsl::ColumnType;

use super::formula::Formula;
use super::set::Set;
use super::{Decision, cell};
use crate::Result;

pub(super) struct Conditions {
    /// Its place in the sheet.
    pub column: usize,
    /// Its place among the inputs.
    pub input: usize,
    pub column_type: ColumnType,
    /// Each rule's cell, in rule order.
    pub codes: Vec<u32>,
    pub tests: Vec<OnceLock<Result<Test>>>,
}

pub(super) enum Test {
    Plain(Set),
    Sql(Box<Formula>),
}

impl Decision {
    /// What a rule asks of one input.
    pub(super) fn test<'a>(&self, conditions: &'a Conditions, rule: u32) -> Result<&'a Test> {
        let code = conditions.codes[rule as usize] as usize;
        let test = conditions.tests[code].get_or_init(|| self.compile_test(conditions, code));
        test.as_ref().map_err(|error| self.blame(rule, conditions.column, error.clone()))
    }

    /// The same, if it is a plain cell.
    pub(super) fn set<'a>(&self, conditions: &'a Conditions, rule: u32) -> Option<&'a Set> {
        if let Ok(Test::Plain(set)) = self.test(conditions, rule) { Some(set) } else { None }
    }

    fn compile_test(&self, conditions: &Conditions, code: usize) -> Result<Test> {
        let (text, input) = (&self.sheet.columns[conditions.column].cells[code], self.inputs.field(conditions.input));
        if cell::is_anything(text) {
            return Ok(Test::Plain(Set::anything(conditions.column_type)));
        }
        self.counted(match cell::as_sql(text, input.name()) {
            Some(sql) => Formula::new(&sql, &DataType::Boolean, self).map(|formula| Test::Sql(formula.into())),
            None => cell::parse(text, conditions.column_type).map(Test::Plain),
        })
    }
}
