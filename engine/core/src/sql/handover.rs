//! Hands a grouping to the cube's planner, if it reads one relation through filters and projections, and its keys are
//! levels or columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, DFSchemaRef, ScalarValue};
use datafusion::logical_expr::utils::{grouping_set_to_exprlist, split_conjunction};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};
use hashbrown::HashMap;

use super::{Relation, measure};
use crate::cube::{Attribute, Condition, CubeModel, Space, View};
use crate::engine::Core;
use crate::exec::{Execution, Limits};
use crate::expr::{self, Params, Scalar};
use crate::plan::{Asked, BoundQuery, Plan, SqlGrouping};
use crate::{Result, batch, names};

/// An expression that has grown past this by taking in those beneath it is left to DataFusion, which copies nothing.
const MAX_INLINED_NODES: usize = 256;

/// The rows at some step above a scan, in terms of the facts.
pub(super) struct Facts<'a> {
    cube: &'a CubeModel,
    relation: &'a Relation,
    /// The step's columns, each over the relation's. `None` at the scan itself.
    step: Option<(DFSchemaRef, Vec<Option<Expr>>)>,
    pub conditions: Vec<Arc<Condition>>,
}

impl<'a> Facts<'a> {
    pub fn of(relation: &'a Relation, cube: &'a CubeModel) -> Self {
        Self { cube, relation, step: None, conditions: Vec::new() }
    }

    /// `None` if the kernel can't follow the steps from the scan up to `plan`.
    pub fn at(plan: &LogicalPlan, relation: &'a Relation, cube: &'a CubeModel) -> Option<Result<Self>> {
        let Some(input) = plan.inputs().pop() else { return Some(Ok(Self::of(relation, cube))) };
        let mut facts = match Self::at(input, relation, cube)? {
            Ok(facts) => facts,
            failure => return Some(failure),
        };
        let columns = match plan {
            LogicalPlan::Filter(filter) => {
                for term in split_conjunction(&filter.predicate) {
                    match facts.condition(term)? {
                        Ok(condition) => facts.conditions.push(condition),
                        Err(error) => return Some(Err(error)),
                    }
                }
                return Some(Ok(facts));
            }
            LogicalPlan::Projection(projection) => projection.expr.clone(),
            _ => input.schema().columns().into_iter().map(Expr::Column).collect(),
        };
        let columns = columns.iter().map(|it| facts.inline(it).filter(|it| !it.is_volatile() && is_small(it)));
        facts.step = Some((plan.schema().clone(), columns.collect()));
        Some(Ok(facts))
    }

    /// An expression of this step, over the relation's own columns.
    fn inline(&self, expr: &Expr) -> Option<Expr> {
        let inlined = expr.clone().transform_up(|expr| {
            let own = match expr {
                Expr::Alias(alias) => Some(*alias.expr),
                Expr::Column(column) => match &self.step {
                    Some((schema, all)) => schema.maybe_index_of_column(&column).and_then(|at| all[at].clone()),
                    None => self.attribute(&column).map(|_| Expr::Column(Column::new_unqualified(column.name))),
                },
                Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::SetComparison(_) | Expr::Exists(_) => None,
                Expr::OuterReferenceColumn(..) | Expr::Placeholder(_) => None,
                other => Some(other),
            };
            own.map(Transformed::yes).ok_or_else(|| datafusion::common::plan_datafusion_err!("not over the facts"))
        });
        inlined.ok().map(|it| it.data)
    }

    /// The level or column that an expression of this step is, if it is no more.
    pub fn bare(&self, expr: &Expr) -> Option<Attribute> {
        self.attribute(self.inline(expr)?.try_as_col()?)
    }

    fn attribute(&self, column: &Column) -> Option<Attribute> {
        self.relation.attribute(&column.name)
    }

    /// An inlined expression under the names that the cube's own expressions use, with its schema and its inputs.
    fn bind(&self, expr: Expr, read: impl Fn(Attribute) -> Attribute) -> Result<(Expr, DFSchemaRef, Vec<Attribute>)> {
        let (mut fields, mut inputs) = (Vec::new(), Vec::new());
        let renamed = expr.transform_up(|expr| {
            let Some(attribute) = expr.try_as_col().and_then(|it| self.attribute(it)).map(&read) else {
                return Ok(Transformed::no(expr));
            };
            let field = self.cube.field(attribute);
            if !inputs.contains(&attribute) {
                fields.push(arrow::datatypes::Field::new(field.name(), field.data_type().clone(), true));
                inputs.push(attribute);
            }
            Ok(Transformed::yes(Expr::Column(Column::new_unqualified(field.name()))))
        })?;
        Ok((renamed.data, Arc::new(DFSchema::try_from(Schema::new(fields))?), inputs))
    }

    /// One term of a filter, unless it reads more than one fact.
    pub fn condition(&self, term: &Expr) -> Option<Result<Arc<Condition>>> {
        let inlined = self.inline(term)?;
        let text = names::excerpt(&inlined.human_display().to_string());
        Some(self.bind(inlined, |it| it).and_then(|(expr, schema, mentions)| {
            let test = Scalar::new(expr, &schema, &mentions)?;
            Ok(Arc::new(Condition { text, test, mentions, is_held: false }))
        }))
    }

    /// What one column of a grouping asks for, if the kernel gives the type that it has in the plan.
    fn asked(&self, expr: &Expr, data_type: &DataType) -> Option<Result<Asked>> {
        let call = self.inline(expr)?;
        if let Expr::AggregateFunction(call) = &call
            && let Some(name) = measure::named_by(call)
        {
            return Some(Ok(Asked::Measure(name.into())));
        }
        let text = names::excerpt(&call.human_display().to_string());
        let aggregate = self
            .bind(call, |it| self.cube.stored_as(it))
            .and_then(|(call, schema, inputs)| expr::Aggregate::of_statement(text, call, schema, inputs));
        let is_alike = |own: &DataType| match (own, data_type) {
            (DataType::Decimal128(_, own), DataType::Decimal128(_, wanted)) => own == wanted,
            _ => *own == crate::types::normal_type(data_type),
        };
        match aggregate {
            Ok(aggregate) => is_alike(&aggregate.data_type).then(|| Ok(Asked::Aggregate(aggregate.into()))),
            Err(error) => Some(Err(error)),
        }
    }
}

fn is_small(expr: &Expr) -> bool {
    !expr::has_more_nodes(expr, MAX_INLINED_NODES)
}

/// The relation that a step reads, if it has only filters and projections.
pub(super) fn relation_under(mut step: &LogicalPlan) -> Option<&Relation> {
    loop {
        step = match step {
            LogicalPlan::Filter(_) | LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => step.inputs()[0],
            LogicalPlan::TableScan(scan) if scan.filters.is_empty() && scan.fetch.is_none() => {
                return Relation::of(scan);
            }
            _ => return None,
        }
    }
}

/// The keys of a grouping that cut a timestamp to a period. With a filter there are none, since few rows may pass it.
pub(super) fn period_keys(
    grouping: &Aggregate,
    relation: &Relation,
    cube: &CubeModel,
) -> Result<Vec<(Expr, Scalar<Attribute>)>> {
    let facts = Facts::at(&grouping.input, relation, cube).transpose()?.filter(|it| it.conditions.is_empty());
    let Some(facts) = facts else { return Ok(Vec::new()) };
    let keys = grouping_set_to_exprlist(&grouping.group_expr)?.into_iter().filter_map(|key| facts.inline(key));
    let with_value = |key: Expr| {
        let (expr, schema, inputs) = facts.bind(key.clone(), |it| it)?;
        Ok((key, Scalar::new(expr, &schema, &inputs)?))
    };
    keys.filter(expr::truncates_a_column).map(with_value).collect()
}

/// A grouping in the planner's terms.
pub(super) struct Handover {
    grouping: SqlGrouping,
    /// The result's key columns.
    keys: Vec<Attribute>,
    /// For each set, its `__grouping_id`, if the result has that column.
    ids: Option<Vec<ScalarValue>>,
    schema: DFSchemaRef,
}

impl Handover {
    /// `None` if it is DataFusion's to run. The cube has a column for each of the `computed` keys.
    pub fn new(
        grouping: &Aggregate,
        relation: &Relation,
        cube: &CubeModel,
        computed: &[(Expr, Attribute)],
    ) -> Result<Option<Self>> {
        let Some(facts) = Facts::at(&grouping.input, relation, cube).transpose()? else { return Ok(None) };
        let written = grouping_set_to_exprlist(&grouping.group_expr)?;
        let key = |expr: &&Expr| match facts.inline(expr)? {
            Expr::Column(column) => facts.attribute(&column),
            other => computed.iter().find(|(key, _)| *key == other).map(|(_, column)| *column),
        };
        let Some(keys) = written.iter().map(key).collect::<Option<Vec<_>>>() else { return Ok(None) };
        // A set may have one of two keys that stand for the same column, and the kernel can't tell them apart.
        let has_sets = matches!(grouping.group_expr[..], [Expr::GroupingSet(_)]);
        if has_sets && keys.iter().enumerate().any(|(at, key)| keys[..at].contains(key)) {
            return Ok(None);
        }

        let values = grouping.schema.fields().iter().skip(grouping.group_expr_len()?).zip(&grouping.aggr_expr);
        let asked = values.map(|(field, expr)| facts.asked(expr, field.data_type()));
        let Some(asked) = asked.collect::<Option<Result<_>>>().transpose()? else { return Ok(None) };

        let flags = sets_of(grouping)?;
        let of_set = |set: &Vec<bool>| keys.iter().zip(set).filter_map(|(&key, &has)| has.then_some(key)).collect();
        let sets = flags.iter().map(of_set).collect();
        let id_type = (grouping.group_expr_len()? > keys.len()).then(|| grouping.schema.field(keys.len()).data_type());
        let ids = id_type.map(|to| ids(&flags).map(|id| ScalarValue::from(id).cast_to(to)).collect()).transpose()?;
        let (schema, grouping) = (grouping.schema.clone(), SqlGrouping { sets, conditions: facts.conditions, asked });
        Ok(Some(Self { grouping, keys, ids, schema }))
    }

    /// Plans it, and hands it to `then`. Earlier groupings of the statement have `spent` locations.
    pub fn plan<T>(
        &self,
        view: &View,
        (core, limits, spent): (&Core, &Limits, u64),
        params: &Params,
        then: impl FnOnce(&mut Execution) -> Result<T>,
    ) -> Result<T> {
        let (query, mut space) = (BoundQuery::of_sql(&self.grouping, view, params)?, Space::default());
        let plan = Plan::new(query, view, &mut space)?;
        then(&mut Execution::new(&plan, view, space, limits, core)?.after(spent))
    }

    /// Runs it. There is a batch for each set.
    pub fn rows(&self, execution: &mut Execution) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        for (index, (rows, set)) in execution.rows()?.into_iter().zip(&self.grouping.sets).enumerate() {
            let key = |(key, field): (&Attribute, &arrow::datatypes::FieldRef)| match set.contains(key) {
                true => execution.key_column(&rows, *key),
                false => Ok(arrow::array::new_null_array(field.data_type(), rows.len)),
            };
            let mut columns = self.keys.iter().zip(self.schema.fields()).map(key).collect::<Result<Vec<ArrayRef>>>()?;
            columns.extend(self.ids.as_ref().map(|ids| ids[index].to_array_of_size(rows.len)).transpose()?);
            columns.extend(rows.measures);
            batches.push(batch::named(self.schema.fields().iter().map(|it| it.name()), &columns, rows.len)?);
        }
        Ok(batches)
    }
}

/// For each set of a grouping, which of its key columns that has.
pub(super) fn sets_of(grouping: &Aggregate) -> Result<Vec<Vec<bool>>> {
    let keys = grouping_set_to_exprlist(&grouping.group_expr)?;
    let flags = |set: Vec<Expr>| keys.iter().map(|&key| set.contains(key)).collect();
    Ok(expr::grouping_sets(&grouping.group_expr)?.into_iter().map(flags).collect())
}

/// DataFusion's number for each set: a bit for each key that it lacks, and above those how often it has come before.
pub(super) fn ids(sets: &[Vec<bool>]) -> impl Iterator<Item = u64> {
    let mut seen = HashMap::new();
    sets.iter().map(move |set| {
        let before = *seen.entry(set).and_modify(|times| *times += 1).or_insert(0);
        set.iter().fold(before, |id, &has| id << 1 | u64::from(!has))
    })
}
