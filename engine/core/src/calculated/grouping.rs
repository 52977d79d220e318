//! One grouping of a statement, whose groups are kept as states in an internal table.
//!
//! New rows are merged into their groups where the aggregates allow. Any other group that a change touches is worked
//! out again from its rows. Nothing is ever subtracted, which would leave zeros for nulls, and let floats drift.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take};
use arrow::datatypes::{Field, Int64Type, Schema, SchemaRef};
use ashlar_kernel::Zone;
use datafusion::logical_expr::{Aggregate, Expr, Filter, LogicalPlan};
use hashbrown::HashMap;

use super::analysis::Tables;
use super::news::Side;
use super::states::{States, stored_type};
use super::touched::{Trace, is_among};
use crate::derived::Work;
use crate::expr::Language;
use crate::store::{Snapshot, TableState, Tuples, is_about_rows, unpaired};
use crate::types::{column_type, type_name};
use crate::{Result, batch};

pub(crate) struct Grouping {
    /// As the statement has it.
    pub(super) node: LogicalPlan,
    /// The sources whose rows it follows.
    pub(super) tables: Tables,
    /// Its keys, and then its states.
    pub schema: SchemaRef,
    /// An aggregate that can't be merged, if it has one.
    pub(super) unmergeable: Option<String>,
    /// The same grouping, for the states in place of the aggregates.
    partial: Aggregate,
    keys: usize,
    states: States,
}

/// The groups that a change touches, as states.
pub(super) struct Regrouped {
    pub old: RecordBatch,
    pub old_ids: Vec<Zone>,
    pub new: RecordBatch,
    pub rows_read: u64,
}

impl Grouping {
    /// Fails with what can't be kept.
    pub(super) fn new(
        node: &LogicalPlan,
        aggregate: &Aggregate,
        tables: Tables,
        language: &Language,
    ) -> Result<Self, String> {
        let unplanned = |_| "a grouping whose states can't be kept".to_string();
        let states = States::of(aggregate, language).map_err(unplanned)?;
        let partial = Aggregate::try_new(aggregate.input.clone(), aggregate.group_expr.clone(), states.calls());
        let partial = partial.map_err(|cause| unplanned(cause.into()))?;
        let types = partial.schema.fields().iter().map(|field| field.data_type());
        if let Some(unfit) = types.clone().find(|it| column_type(&stored_type(it)).is_none()) {
            return Err(format!("a grouping with values of the type {}", type_name(unfit)));
        }
        let fields: Vec<_> =
            types.enumerate().map(|(at, it)| Field::new(at.to_string(), stored_type(it), true)).collect();
        let (keys, unmergeable) = (fields.len() - partial.aggr_expr.len(), states.unmergeable());
        Ok(Self {
            node: node.clone(),
            tables,
            schema: Arc::new(Schema::new(fields)),
            unmergeable,
            partial,
            keys,
            states,
        })
    }

    /// Whether a group can be worked out alone. Among grouping sets, one row is in several.
    pub(super) fn can_redo(&self) -> bool {
        !self.partial.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_)))
    }

    /// The states of the rows in `snapshot`.
    pub(super) fn states(&self, work: &Work, snapshot: &Arc<Snapshot>) -> Result<Vec<RecordBatch>> {
        work.run(LogicalPlan::Aggregate(self.partial.clone()), snapshot, &self.schema)
    }

    /// The groups that some states stand for, as the statement's own grouping would give them.
    pub(super) fn finish(&self, states: &RecordBatch) -> Result<RecordBatch> {
        let (keys, columns) = states.columns().split_at(self.keys);
        batch::typed(
            self.node.schema().inner(),
            &[keys.to_vec(), self.states.finish(columns)].concat(),
            states.num_rows(),
        )
    }

    /// What becomes of the `stored` groups when some rows are removed and added. `None` if all must be worked out again.
    pub(super) fn regroup(
        &self,
        stored: &TableState,
        removed: &[Side],
        added: &[Side],
        work: &Work,
    ) -> Result<Option<Regrouped>> {
        let of_side = |sides: &[Side]| match Side::rows_among(sides, &self.tables) {
            0 => self.concat([]),
            _ => self.concat(&self.states(work, &Side::snapshot(sides, work))?),
        };
        let (mut stale, mut fresh) = (of_side(removed)?, of_side(added)?);
        let mut rows_read = Side::rows_among(added, &self.tables);
        if self.unmergeable.is_some() {
            stale = self.concat([&stale, &unpaired(&fresh, &stale, self.keys)?])?;
            (fresh, rows_read) = (self.concat([])?, 0);
        }
        let mut redone = self.concat([])?;
        if stale.num_rows() > 0 {
            if !self.can_redo() {
                return Ok(None);
            }
            let others = unpaired(&fresh, &stale, self.keys)?;
            redone = match self.redo(&stale, work) {
                // The planner may move the test of the keys beneath a step that drops the rows on which a key fails.
                Err(error) if is_about_rows(&error) => return Ok(None),
                other => other?,
            };
            rows_read =
                (rows_read + self.rows_in(&others)).saturating_sub(self.rows_in(&fresh)) + self.rows_in(&redone);
            fresh = others;
        }
        let found = stored.find_equal(&self.concat([&stale, &fresh])?, self.keys, work.budget)?;
        let old = stored.batch(&self.schema, &found)?;
        let new = self.concat([&redone, &self.merge(&old, &fresh)?])?;
        Ok(Some(Regrouped { old, old_ids: stored.ids_of(&found), new, rows_read }))
    }

    /// The states of the groups with the keys of `groups`, from their rows. One that has none left is not among them.
    fn redo(&self, groups: &RecordBatch, work: &Work) -> Result<RecordBatch> {
        let Aggregate { input, group_expr, aggr_expr, .. } = self.partial.clone();
        let traces: Vec<_> = group_expr.iter().map(|key| Trace::of(key, &input)).collect();
        let mut narrowed = Vec::new();
        for &table in &self.tables {
            let own = traces.iter().zip(groups.columns()).filter_map(|(trace, keys)| Some((trace.as_ref()?, keys)));
            let sieves = own.filter(|(trace, _)| trace.table == table).map(|(trace, keys)| trace.sieve(keys));
            let sieves: Vec<_> = sieves.filter_map(Result::transpose).collect::<Result<_>>()?;
            if !sieves.is_empty() {
                let source = work.table(table);
                narrowed.push(Side { table, rows: work.only(source, &source.sift(&sieves, work.budget)?)? });
            }
        }
        let input = match self.keys {
            0 => input,
            _ => {
                let test = is_among(&group_expr, &Tuples::of_batch(groups, self.keys)?);
                Arc::new(LogicalPlan::Filter(Filter::try_new(test, input)?))
            }
        };
        let plan = LogicalPlan::Aggregate(Aggregate::try_new(input, group_expr, aggr_expr)?);
        self.concat(&work.run(plan, &Side::snapshot(&narrowed, work), &self.schema)?)
    }

    /// Each group of `fresh`, merged with the one of `old` that has its key.
    fn merge(&self, old: &RecordBatch, fresh: &RecordBatch) -> Result<RecordBatch> {
        if old.num_rows() == 0 || fresh.num_rows() == 0 {
            return Ok(fresh.clone());
        }
        let (old_keys, fresh_keys) = (Tuples::of_batch(old, self.keys)?, Tuples::of_batch(fresh, self.keys)?);
        let places: HashMap<_, u32> = old_keys.iter().zip(0..).collect();
        let places: UInt32Array = fresh_keys.iter().map(|key| places.get(key).copied()).collect();
        let aligned = old.columns()[self.keys..].iter().map(|column| take(column, &places, None));
        let (keys, states) = fresh.columns().split_at(self.keys);
        let merged = self.states.merge(&aligned.collect::<Result<Vec<_>, _>>()?, states)?;
        batch::typed(&self.schema, &[keys.to_vec(), merged].concat(), fresh.num_rows())
    }

    fn rows_in(&self, groups: &RecordBatch) -> u64 {
        groups.column(self.keys + States::ROWS).as_primitive::<Int64Type>().iter().flatten().sum::<i64>() as u64
    }

    fn concat<'b>(&self, batches: impl IntoIterator<Item = &'b RecordBatch>) -> Result<RecordBatch> {
        Ok(concat_batches(&self.schema, batches)?)
    }
}
