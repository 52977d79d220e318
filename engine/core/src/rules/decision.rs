//! One version of a decision table, compiled.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use ashlar_dsl::{ColumnType, DecisionTable, HitPolicy, same_name};

use super::action::Actions;
use super::condition::Conditions;
use super::hits::Hits;
use super::sheet::hash;
use super::sieve::Sieve;
use super::tree::Tree;
use super::{Coded, Rows, Sheet};
use crate::cube::select;
use crate::expr::Language;
use crate::types::arrow_type;
use crate::{Error, Result, source};

/// Rules go by their places in rule order, which is the file's unless it has priorities.
pub(crate) struct Decision {
    pub definition: Arc<DecisionTable>,
    pub sheet: Arc<Sheet>,
    fingerprint: String,
    /// The earlier tables that its cells may call.
    calls: Vec<Arc<Decision>>,
    pub(super) language: Language,
    pub inputs: SchemaRef,
    /// What it gives for one row, or for one match if it gives a list.
    pub(super) outputs: Fields,
    /// Each rule's row in the sheet.
    order: Vec<u32>,
    /// In the order of the sheet's columns.
    pub(super) conditions: Vec<Conditions>,
    /// In the order of the outputs.
    pub(super) actions: Vec<Actions>,
    pub(super) sieve: Option<Sieve>,
    tree: OnceLock<Tree>,
    compiled: AtomicU64,
}

impl Decision {
    /// Compiles rules. Their cells may call the functions of `language`, and the `earlier` tables.
    pub fn new(
        definition: Arc<DecisionTable>,
        sheet: Arc<Sheet>,
        language: &Language,
        earlier: &[Arc<Self>],
    ) -> Result<Self> {
        let table = &*definition;
        let columns = columns_of(table, &sheet)?;
        let (of_inputs, of_outputs) = columns.split_at(table.inputs.len());
        let order = rule_order(&sheet, &columns)?;
        let conditions = |(input, (&column, &column_type)): (usize, (&usize, &ColumnType))| {
            let own = &sheet.columns[column];
            let tests = own.cells.iter().map(|_| OnceLock::new()).collect();
            Conditions { column, input, column_type, codes: select(&own.codes, &order), tests }
        };
        let mut conditions: Vec<_> = of_inputs.iter().zip(table.inputs.values()).enumerate().map(conditions).collect();
        conditions.sort_by_key(|conditions| conditions.column);
        let actions = |(output, &column)| Actions::new(table, output, &sheet, column, &order);
        let actions = of_outputs.iter().enumerate().map(actions).collect::<Result<_>>()?;

        let calls: Vec<_> = earlier.iter().filter(|other| sheet.may_call(other.name())).cloned().collect();
        let field = |name: &String, column_type| Field::new(name, arrow_type(column_type), true);
        let inputs: Fields = table.inputs.iter().map(|(name, &column_type)| field(name, column_type)).collect();
        let mut decision = Self {
            fingerprint: fingerprint(table, &sheet, &calls),
            language: language.with_decisions(&calls),
            inputs: Arc::new(Schema::new(inputs)),
            outputs: table.outputs.iter().map(|(name, &own)| field(name, result_type(table.hit, own))).collect(),
            definition,
            sheet,
            calls,
            order,
            conditions,
            actions,
            sieve: None,
            tree: OnceLock::new(),
            compiled: AtomicU64::new(0),
        };
        if decision.definition.validate {
            decision.validate()?;
            decision.sieve = Sieve::new(&decision);
        }
        Ok(decision)
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// Equal just for equal definitions and rules, wherever and whenever they were read.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub fn rule_count(&self) -> u32 {
        self.order.len() as u32
    }

    /// Whether a table that it may call is no longer among `decisions`.
    pub fn is_outdated(&self, decisions: &[Arc<Self>]) -> bool {
        self.calls.iter().any(|called| !decisions.iter().any(|it| Arc::ptr_eq(it, called)))
    }

    /// Arguments as its inputs. A value that its input's type can't hold is an error.
    pub fn rows(&self, arguments: Vec<Coded>) -> Result<Rows> {
        let input = |(argument, input): (Coded, &Arc<Field>)| {
            if argument.values.data_type() == input.data_type() {
                return Ok(argument);
            }
            let converted = source::exactly(argument.into_array()?, input.data_type());
            converted.map(Coded::from).map_err(|it| it.within(format_args!("`{}` of `{}`", input.name(), self.name())))
        };
        arguments.into_iter().zip(self.inputs.fields()).map(input).collect::<Result<_>>().map(Rows)
    }

    /// The matches of each row, in rule order.
    pub(super) fn hits(&self, rows: &Rows) -> Result<Hits> {
        match &self.sieve {
            Some(sieve) => sieve.hits(rows),
            None => self.tree.get_or_init(|| Tree::new(&self.conditions, self.rule_count())).hits(self, rows),
        }
    }

    /// What people call a rule: its place in the file, from 1.
    pub(super) fn number(&self, rule: u32) -> usize {
        self.order[rule as usize] as usize + 1
    }

    /// How many distinct cells have been compiled, less "anything" and literal actions.
    pub(super) fn compiled(&self) -> u64 {
        self.compiled.load(Relaxed)
    }

    pub(super) fn counted<T>(&self, compiled: Result<T>) -> Result<T> {
        compiled.inspect(|_| _ = self.compiled.fetch_add(1, Relaxed))
    }

    pub(super) fn blame(&self, rule: u32, column: usize, error: Error) -> Error {
        self.sheet.blame(self.order[rule as usize], column, error)
    }

    fn validate(&self) -> Result<()> {
        let compile = |rule| {
            self.conditions.iter().try_for_each(|conditions| self.test(conditions, rule).map(drop))?;
            self.actions.iter().try_for_each(|actions| self.formula(actions, rule).map(drop))
        };
        (0..self.rule_count()).try_for_each(compile).map_err(|error| Error::Rules(error.to_string()))
    }
}

/// The sheet's column for each input, and then for each output.
fn columns_of(table: &DecisionTable, sheet: &Sheet) -> Result<Vec<usize>> {
    let names = || table.inputs.keys().chain(table.outputs.keys()).map(String::as_str);
    let refusal = |fault: String| {
        let names = names().collect::<Vec<_>>().join(", ");
        Error::Rules(format!(
            "{}: {fault}; the header needs {names}, and may have description and priority",
            sheet.place
        ))
    };
    let is_known = |name: &str| names().chain(["description", "priority"]).any(|known| same_name(known, name));
    if let Some(column) = sheet.columns.iter().find(|column| !is_known(&column.name)) {
        return Err(refusal(format!("the column `{}` is no input or output", column.name)));
    }
    names().map(|name| sheet.find(name).ok_or_else(|| refusal(format!("there is no column `{name}`")))).collect()
}

/// The sheet's rows by priority, blanks last. A `priority` that is among the `used` columns orders nothing.
fn rule_order(sheet: &Sheet, used: &[usize]) -> Result<Vec<u32>> {
    let mut order: Vec<u32> = (0..sheet.columns[0].codes.len() as u32).collect();
    // A row with nothing but a description is a heading. As a rule it would match every row, and give nulls.
    let is_blank = |row: u32, column: usize| {
        sheet.columns[column].cells[sheet.columns[column].codes[row as usize] as usize].is_empty()
    };
    if let Some(description) = sheet.find("description").filter(|column| !used.contains(column)) {
        order.retain(|&row| (0..sheet.columns.len()).any(|column| is_blank(row, column) == (column == description)));
    }
    let Some(column) = sheet.find("priority").filter(|column| !used.contains(column)) else { return Ok(order) };
    let own = &sheet.columns[column];
    let priority = |(&code, row): (&u32, u32)| match own.cells[code as usize].as_str() {
        "" => Ok(i64::MAX),
        cell => cell.parse().map_err(|_| sheet.blame(row, column, Error::Rules("it is no whole number".into()))),
    };
    let priorities = own.codes.iter().zip(0..).map(priority).collect::<Result<Vec<i64>>>()?;
    order.sort_by_key(|&row| priorities[row as usize]);
    Ok(order)
}

fn result_type(hit: HitPolicy, output: ColumnType) -> ColumnType {
    match (hit, output) {
        (HitPolicy::Count, _) => ColumnType::Int,
        (HitPolicy::Sum, ColumnType::Decimal(_, scale)) => ColumnType::Decimal(38, scale),
        _ => output,
    }
}

fn fingerprint(table: &DecisionTable, sheet: &Sheet, calls: &[Arc<Decision>]) -> String {
    let DecisionTable { name, inputs, outputs, hit, defaults, ranking, .. } = table;
    let calls: Vec<_> = calls.iter().map(|called| called.fingerprint()).collect();
    hash(&(format!("{name:?} {inputs:?} {outputs:?} {hit} {defaults:?} {ranking:?}"), &sheet.columns, calls))
}
