//! A column of actions. Literals are read once and copied; only the other cells are compiled and evaluated.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, StringArray, new_null_array};
use arrow::compute::{concat, interleave};
use arrow::datatypes::DataType;
use ashlar_dsl::{ColumnType, DecisionTable, Value, same_name};
use hashbrown::HashMap;

use super::formula::Formula;
use super::set::Key;
use super::{Coded, Decision, Rows, Sheet};
use crate::cube::select;
use crate::names::excerpt;
use crate::source::Convention;
use crate::store::values::{Atom, Atoms};
use crate::types::{arrow_type, scalar, value_at};
use crate::{Error, Result, source};

pub(super) struct Actions {
    /// Its place in the sheet.
    column: usize,
    /// Each rule's cell, in rule order, and then the default's place among the literals.
    codes: Vec<u32>,
    /// The value of each distinct cell, or null if it is no literal, and then the default.
    literals: ArrayRef,
    /// The cells that are no literals.
    formulas: HashMap<u32, OnceLock<Result<Box<Formula>>>>,
    ranking: HashMap<Key, u32>,
}

impl Actions {
    /// Reads an output's column of `sheet`, whose rows are in `order`.
    pub fn new(table: &DecisionTable, output: usize, sheet: &Sheet, column: usize, order: &[u32]) -> Result<Self> {
        let (name, &column_type) = table.outputs.get_index(output).expect("the output is the table's");
        let (cells, data_type) = (&sheet.columns[column].cells, arrow_type(column_type));
        let setting = |key: &str, value: &Value| {
            let value = source::exactly(scalar(value).to_array()?, &data_type);
            value.map_err(|cause| Error::Query(cause.to_string()).in_model(&["decisions", &table.name, key, name]))
        };
        let default = table.defaults.iter().find(|(it, _)| same_name(it, name)).map_or(&Value::Null, |(_, it)| it);
        let mut ranking = HashMap::new();
        for (value, rank) in table.ranking.iter().filter(|(it, _)| same_name(it, name)).flat_map(|(_, it)| it).zip(0..)
        {
            ranking.entry(Key::from(Atoms::of(&setting("ranking", value)?)?.get(0))).or_insert(rank);
        }

        let (mut literals, mut formulas) = (Vec::<ArrayRef>::new(), HashMap::new());
        if column_type == ColumnType::Text {
            literals.push(Arc::new(cells.iter().map(|cell| text(cell)).collect::<StringArray>()));
        } else {
            let null = new_null_array(&data_type, 1);
            for (cell, code) in cells.iter().zip(0..) {
                let literal = literal(cell, column_type, table);
                match &literal {
                    Some(Ok(_)) => {}
                    Some(Err(error)) => drop(formulas.insert(code, OnceLock::from(Err(error.clone())))),
                    None => drop(formulas.insert(code, OnceLock::new())),
                }
                literals.push(literal.and_then(Result::ok).unwrap_or_else(|| null.clone()));
            }
        }
        literals.push(setting("defaults", default)?);
        let literals = concat(&literals.iter().map(|it| &**it).collect::<Vec<_>>())?;
        let codes = select(&sheet.columns[column].codes, order).into_iter().chain([cells.len() as u32]).collect();
        Ok(Self { column, codes, literals, formulas, ranking })
    }

    /// Where a value stands in the ranking. One that isn't in it comes last.
    pub fn rank(&self, value: Atom) -> u32 {
        self.ranking.get(&value).copied().unwrap_or(u32::MAX)
    }

    pub fn is_ranked(&self) -> bool {
        !self.ranking.is_empty()
    }

    /// A rule's value, if it is a literal.
    pub fn literal(&self, rule: u32) -> Option<ArrayRef> {
        self.place_of_literal(rule).map(|place| self.literals.slice(place, 1))
    }

    /// The same, without Arrow.
    pub fn literal_value(&self, rule: u32) -> Option<Value> {
        self.place_of_literal(rule).map(|place| value_at(&self.literals, place))
    }

    fn place_of_literal(&self, rule: u32) -> Option<usize> {
        Some(self.codes[rule as usize]).filter(|code| !self.formulas.contains_key(code)).map(|code| code as usize)
    }
}

/// What a cell of a text column stands for: itself, less any quotes around it.
fn text(cell: &str) -> Option<&str> {
    let inner = cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"'));
    (!cell.is_empty()).then(|| inner.unwrap_or(cell))
}

/// The value of a cell of another column, unless it is SQL.
fn literal(cell: &str, column_type: ColumnType, table: &DecisionTable) -> Option<Result<ArrayRef>> {
    let data_type = arrow_type(column_type);
    if cell.is_empty() || cell.eq_ignore_ascii_case("null") {
        return Some(Ok(new_null_array(&data_type, 1)));
    }
    // An input may be called `y`, which is also a way to write true.
    if table.inputs.keys().any(|input| same_name(input, cell)) {
        return None;
    }
    if data_type.is_numeric() {
        // A spreadsheet may turn `1.5` into the first of May, which is no subtraction.
        let is_date = || cell.find('-') == Some(4) && source::value_of(cell, ColumnType::Date).is_ok();
        if cell.parse::<f64>().is_ok() || is_date() {
            return Some(source::value_of(cell, column_type));
        }
        return Some(marked_number(cell, table)?.and_then(|number| source::value_of(&number, column_type)));
    }
    let value = source::value_of(cell, column_type);
    // A date that doesn't exist is no subtraction.
    let is_date = data_type != DataType::Boolean && cell.starts_with(|it: char| it.is_ascii_digit());
    (value.is_ok() || is_date).then_some(value)
}

/// A number such as `1,234.50` without its marks. Where commas are known to be decimal, they are points by now.
fn marked_number(cell: &str, table: &DecisionTable) -> Option<Result<String>> {
    let fault = match [false, true].map(|holds| Convention::DecimalComma.standard(cell, holds)) {
        [None, None] => return None,
        [None, Some(_)] => "has a decimal comma; write a point, or set `decimal_comma = true`",
        [Some(one), Some(other)] if one != other && table.decimal_comma.is_none() => {
            "has two readings; set `decimal_comma` to true or false"
        }
        [Some(number), _] => return Some(Ok(number)),
    };
    Some(Err(Error::Rules(format!("`{}` {fault}", excerpt(cell)))))
}

impl Decision {
    /// A rule's action, unless it is a literal.
    pub(super) fn formula<'a>(&self, actions: &'a Actions, rule: u32) -> Result<Option<&'a Formula>> {
        let code = actions.codes[rule as usize];
        let Some(slot) = actions.formulas.get(&code) else { return Ok(None) };
        let sql = &self.sheet.columns[actions.column].cells[code as usize];
        match slot.get_or_init(|| self.counted(Formula::new(sql, actions.literals.data_type(), self)).map(Box::new)) {
            Ok(formula) => Ok(Some(formula)),
            Err(error) => Err(self.blame(rule, actions.column, error.clone())),
        }
    }

    /// The values that `rules` give, each in the row that `row_of` has for its place.
    pub(super) fn act(
        &self,
        actions: &Actions,
        rules: &[u32],
        rows: &Rows,
        row_of: impl Fn(usize) -> u32,
    ) -> Result<Coded> {
        let codes = select(&actions.codes, rules);
        let mut computed = BTreeMap::<u32, Vec<usize>>::new();
        if !actions.formulas.is_empty() {
            let places = codes.iter().enumerate().filter(|(_, code)| actions.formulas.contains_key(*code));
            places.for_each(|(place, &code)| computed.entry(code).or_default().push(place));
        }
        if computed.is_empty() {
            return Coded::new(actions.literals.clone(), codes);
        }
        let mut sources: Vec<_> = codes.iter().map(|&code| (0, code as usize)).collect();
        let mut arrays = vec![actions.literals.clone()];
        for places in computed.into_values() {
            let formula = self.formula(actions, rules[places[0]])?.expect("the cell is no literal");
            let some: Vec<_> = places.iter().map(|&place| row_of(place)).collect();
            let values = formula.evaluate(rows, &some).map_err(|error| {
                // Rules share the cell, so the one to blame is that of a row that fails alone.
                let fails = |(&place, &row): (&usize, &u32)| Some((place, formula.evaluate(rows, &[row]).err()?));
                let (place, error) = places.iter().zip(&some).find_map(fails).unwrap_or((places[0], error));
                self.blame(rules[place], actions.column, error)
            })?;
            places.iter().enumerate().for_each(|(at, &place)| sources[place] = (arrays.len(), at));
            arrays.push(values);
        }
        Ok(interleave(&arrays.iter().map(|it| &**it as &dyn Array).collect::<Vec<_>>(), &sources)?.into())
    }
}
