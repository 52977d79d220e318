//! Calls a decision table directly: on one row, on a batch, or on a file.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::compute::concat_batches;
use arrow::datatypes::Field;
use ashlar_dsl::{ColumnType, HitPolicy, Value, same_name};
use ashlar_kernel::{Pool, to_ordered};
use serde_json::value::RawValue;

use super::function::listed;
use super::policy::Answers;
use super::{Coded, Decision, Flaw, Rows};
use crate::store::values::Atom;
use crate::types::{scalar, value_at};
use crate::{Cells, Error, Result, batch, names, source};

/// What a thread takes at a time: enough to hide the cost of a task, and few enough to stay in the cache.
const TASK_ROWS: usize = 16_384;

/// A decision table, with the rules that were in force when [`Session::decider`](crate::Session::decider) gave it. It
/// is cheap to clone, and safe to share between threads.
#[derive(Clone)]
pub struct Decider {
    pub(crate) decision: Arc<Decision>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) version: u64,
}

/// What a decision table gives for a batch of rows.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Decided {
    /// One or more batches, with a row for each row and a column for each output. Under `all` and `output_order` the
    /// columns are lists, with an item for each match.
    pub batches: Vec<RecordBatch>,
    /// How many distinct cells of the table have been compiled so far, less "anything" and literal actions.
    pub compiled: u64,
    /// How many cell tests and index look-ups this call made.
    pub tests: u64,
}

/// What a decision table gives for one row.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Verdict {
    /// The numbers of all the rules that matched, in rule order.
    pub rules: Vec<usize>,
    /// The outputs, in the table's order: once, or under `all` and `output_order` once for each match.
    pub outputs: Vec<Vec<Value>>,
}

impl Decider {
    /// Decides each row, in parallel. Columns are matched to inputs by name, and any others are ignored.
    pub fn decide(&self, rows: &RecordBatch) -> Result<Decided> {
        let answers = self.in_tasks(rows, |rows| self.outputs(rows))?;
        let tests = answers.iter().map(|(_, tests)| tests).sum();
        let batches = answers.into_iter().map(|(batch, _)| batch).collect();
        Ok(Decided { batches, compiled: self.decision.compiled(), tests })
    }

    /// For each row, the numbers of all the rules that match it, in rule order, whatever the hit policy allows.
    pub fn matching_rules(&self, rows: &RecordBatch) -> Result<Vec<Vec<usize>>> {
        Ok(self.in_tasks(rows, |rows| self.numbers(rows))?.into_iter().flatten().collect())
    }

    /// Decides one row, given a value for each input in the table's order.
    pub fn decide_row(&self, inputs: &[Value]) -> Result<Verdict> {
        let (decision, wanted) = (&self.decision, self.decision.inputs.fields().len());
        if inputs.len() != wanted {
            return Err(Error::Query(format!("`{}` takes {wanted} inputs, not {}", decision.name(), inputs.len())));
        }
        if let Some(verdict) = self.without_arrow(inputs) {
            return Ok(verdict);
        }
        let arguments = inputs.iter().map(|value| Ok(scalar(value).to_array()?.into()));
        let rows = decision.rows(arguments.collect::<Result<Vec<_>>>()?)?;
        let columns = decision.answer(&rows, 0..decision.outputs.len())?.columns;
        let columns = columns.into_iter().map(Coded::into_array).collect::<Result<Vec<_>>>()?;
        let outputs = (0..columns[0].len()).map(|at| columns.iter().map(|it| value_at(it, at)).collect()).collect();
        Ok(Verdict { rules: self.numbers(&rows)?.remove(0), outputs })
    }

    /// Decides each row of a data file. The result has the file's columns, then the outputs, and last `rules`, the
    /// numbers of the rules that matched. A name that is taken gets the table's before it, as in `risk.band`.
    pub fn decide_file(&self, file: impl AsRef<Path>) -> Result<Cells> {
        let rows = source::read_whole(file.as_ref(), &self.decision.definition.inputs, &self.pool)?;
        let decided = self.decide(&rows)?.batches;
        let decided = concat_batches(decided[0].schema_ref(), &decided)?;
        let matching = self.matching_rules(&rows)?;
        let numbers = Arc::new(matching.iter().flatten().map(|&number| number as i64).collect::<Int64Array>());
        let numbers = listed(numbers, Some(OffsetBuffer::from_lengths(matching.iter().map(Vec::len))));

        let (mut names, mut columns): (Vec<_>, Vec<_>) = named_columns(&rows).unzip();
        for (name, values) in named_columns(&decided).chain([("rules".into(), numbers)]) {
            let is_taken = names.iter().any(|other| same_name(other, &name));
            names.push(if is_taken { format!("{}.{name}", self.decision.name()) } else { name });
            columns.push(values);
        }
        Ok(Cells::of_rows(batch::named(names, &columns, rows.num_rows())?, self.version))
    }

    /// The rules that can never fire, and those that overlap against the hit policy, as far as their cells are plain.
    pub fn flaws(&self) -> Vec<Flaw> {
        self.decision.flaws()
    }

    pub(crate) fn decide_json(&self, rows: &[&RawValue]) -> Result<Decided> {
        self.decide(&source::from_json_rows(rows, &self.decision.inputs)?)
    }

    /// The verdict, if the sieve and the literals are enough for it.
    fn without_arrow(&self, inputs: &[Value]) -> Option<Verdict> {
        let (decision, hit) = (&self.decision, self.decision.definition.hit);
        let atoms = inputs.iter().zip(decision.definition.inputs.values()).map(|(value, &own)| atom(value, own));
        let rules = decision.sieve.as_ref()?.matches(&atoms.collect::<Option<Vec<_>>>()?);
        let chosen = match (hit, &rules[..]) {
            (HitPolicy::All, all) => all,
            (_, []) if hit.picks_one() => &[decision.rule_count()],
            (HitPolicy::First, [first, ..]) => std::slice::from_ref(first),
            (_, only @ [_]) if hit.picks_one() => only,
            _ => return None,
        };
        let literals = |&rule: &u32| decision.actions.iter().map(|actions| actions.literal_value(rule)).collect();
        let outputs = chosen.iter().map(literals).collect::<Option<_>>()?;
        Some(Verdict { rules: rules.iter().map(|&rule| decision.number(rule)).collect(), outputs })
    }

    /// Runs `task` on one or more slices of a batch, in parallel.
    fn in_tasks<T: Send>(&self, batch: &RecordBatch, task: impl Fn(&Rows) -> Result<T> + Sync) -> Result<Vec<T>> {
        let known = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
        let column = |input: &Arc<Field>| Ok(batch.column(names::find("column", input.name(), known.clone())?));
        let columns = self.decision.inputs.fields().iter().map(column).collect::<Result<Vec<_>>>()?;
        self.pool.map_each((0..batch.num_rows().max(1)).step_by(TASK_ROWS), |first| {
            let len = TASK_ROWS.min(batch.num_rows() - first);
            let inputs = columns.iter().map(|column| coded(column.slice(first, len)));
            task(&self.decision.rows(inputs.collect::<Result<Vec<_>>>()?)?)
        })
    }

    fn outputs(&self, rows: &Rows) -> Result<(RecordBatch, u64)> {
        let outputs = &self.decision.outputs;
        let Answers { columns, lists, tests } = self.decision.answer(rows, 0..outputs.len())?;
        let columns = columns.into_iter().map(|values| Ok(listed(values.into_array()?, lists.clone())));
        let names = outputs.iter().map(|output| output.name());
        Ok((batch::named(names, &columns.collect::<Result<Vec<_>>>()?, rows.len())?, tests))
    }

    fn numbers(&self, rows: &Rows) -> Result<Vec<Vec<usize>>> {
        let mut numbers = Vec::new();
        for rows in self.decision.in_pieces(rows) {
            let hits = self.decision.hits(&rows)?;
            let of_row = |own| <[u32]>::iter(&hits.rules[own]).map(|&rule| self.decision.number(rule)).collect();
            numbers.extend(hits.by_row(rows.len()).map(of_row));
        }
        Ok(numbers)
    }
}

/// A column as an input. A dictionary's values are then looked up once each.
fn coded(column: ArrayRef) -> Result<Coded> {
    match column.as_any_dictionary_opt().filter(|it| it.keys().null_count() == 0 && !it.values().is_empty()) {
        Some(dictionary) => {
            let codes = dictionary.normalized_keys().into_iter().map(|key| key as u32).collect();
            Coded::new(dictionary.values().clone(), codes)
        }
        None => Ok(column.into()),
    }
}

/// A value as an input of some type, if it needs no conversion that could fail.
fn atom(value: &Value, input: ColumnType) -> Option<Atom<'_>> {
    Some(Atom::Number(match (value, input) {
        (Value::Null, _) => return Some(Atom::Null),
        (Value::Text(text), ColumnType::Text) => return Some(Atom::Text(text)),
        (&Value::Int(number), ColumnType::Int) | (&Value::Timestamp(number), ColumnType::Timestamp) => number.into(),
        (&Value::Int(number), ColumnType::Float) => to_ordered(number as f64).into(),
        (&Value::Float(number), ColumnType::Float) => to_ordered(number).into(),
        (&Value::Bool(truth), ColumnType::Bool) => truth.into(),
        (&Value::Date(days), ColumnType::Date) => days.into(),
        (&Value::Decimal { digits, scale }, ColumnType::Decimal(precision, own)) if scale == own as i8 => {
            Some(digits).filter(|digits| digits.unsigned_abs() < 10_u128.saturating_pow(precision.into()))?
        }
        _ => return None,
    }))
}

fn named_columns(batch: &RecordBatch) -> impl Iterator<Item = (String, ArrayRef)> {
    batch.schema_ref().fields().iter().map(|field| field.name().clone()).zip(batch.columns().iter().cloned())
}

impl fmt::Debug for Decider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decider").field("name", &self.decision.name()).finish_non_exhaustive()
    }
}
