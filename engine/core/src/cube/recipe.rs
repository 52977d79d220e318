//! Makes each aggregate from the kernel's states, sharing the states and the inputs that several need.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Float64Array, Int64Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType;
use ashlar_kernel::{Aggregate as State, Aggregated, Budget, Feed, Lane, Moments, Quantile, from_ordered};
use datafusion::logical_expr::Expr;

use super::general::{self, GeneralStates};
use super::input::{Argument, scale};
use super::model::FACTS;
use super::{Attribute, View};
use crate::expr::{Aggregate, Native, Scalar, Statistic};
use crate::store::values::from_lane;
use crate::{Error, Result};

/// Which of a scan's states make an aggregate, and how.
pub(super) struct Recipe {
    pub aggregate: Arc<Aggregate<Attribute>>,
    /// `None` for DataFusion's accumulator.
    native: Option<Native>,
    state: usize,
    /// The count of the rows that the state saw, if it may be 0 or is needed.
    count: Option<usize>,
    /// The type of the argument, and whether its sum needs 128 bits.
    argument: DataType,
    wide: bool,
}

/// Collects the feeds and the states of one scan.
pub(super) struct ScanStates<'a> {
    view: &'a View<'a>,
    /// Whether a location may have no rows at all, as the grand total may.
    may_be_empty: bool,
    /// What tells the feeds apart, and each for every part.
    pub feeds: Vec<(Vec<Option<Expr>>, Vec<Feed>)>,
    pub states: Vec<(State, usize)>,
}

impl<'a> ScanStates<'a> {
    pub fn new(view: &'a View<'a>, may_be_empty: bool) -> Self {
        Self { view, may_be_empty, feeds: Vec::new(), states: Vec::new() }
    }

    pub fn add(&mut self, aggregate: &Arc<Aggregate<Attribute>>) -> Result<Recipe> {
        let mut recipe = Recipe {
            aggregate: aggregate.clone(),
            native: None,
            state: 0,
            count: None,
            argument: DataType::Null,
            wide: false,
        };
        let filter = aggregate.filter.as_ref();
        let Some((native, scalars, arguments)) = self.native(aggregate)? else {
            let general = aggregate.general.as_ref().expect("what the kernel can't take has a general form");
            let (states, positions) = GeneralStates::new(self.view, general)?;
            let feed = self.feed(filter, vec![None], &[positions])?;
            return Ok(Recipe { state: self.state(State::Foreign(Arc::new(states)), feed), ..recipe });
        };
        let types = || scalars.iter().map(|scalar| &scalar.data_type);
        let floats = types().any(|it| *it != DataType::Int64);
        let mut identity: Vec<_> = scalars.iter().map(|scalar| Some(scalar.expr.clone())).collect();
        let arguments = match native {
            Native::Statistic(_) if floats => {
                identity.push(None);
                arguments.into_iter().zip(types()).filter_map(|(it, from)| it.cast(from, &DataType::Float64)).collect()
            }
            _ => arguments,
        };
        let feed = self.feed(filter, identity, &arguments)?;
        recipe.argument = types().next().cloned().unwrap_or(DataType::Null);
        let stored_rows: usize = self.view.parts(FACTS).map(|part| part.segment.rows()).sum();
        recipe.wide = arguments.iter().any(|it| u128::from(it.magnitude()) * stored_rows as u128 > i64::MAX as u128);
        let state = match native {
            Native::Count => State::Count,
            Native::CountDistinct => State::Distinct(arguments[0].zone),
            Native::Sum | Native::Average if recipe.argument == DataType::Float64 => State::SumFloat,
            Native::Sum | Native::Average if recipe.wide => State::SumWide,
            Native::Sum | Native::Average => State::Sum,
            Native::Min => State::Min,
            Native::Max => State::Max,
            Native::Quantile(_) => State::Values,
            Native::Statistic(_) => State::Moments { floats },
        };
        let skips_rows = filter.is_some() || arguments.iter().any(|argument| argument.nullable);
        let needs_count = match native {
            Native::Average => true,
            Native::Sum | Native::Min | Native::Max => skips_rows || self.may_be_empty,
            _ => false,
        };
        if needs_count {
            let counted = if skips_rows { feed } else { self.feed(None, Vec::new(), &[])? };
            recipe.count = Some(self.state(State::Count, counted));
        }
        Ok(Recipe { native: Some(native), state: self.state(state, feed), ..recipe })
    }

    /// The kernel's form of an aggregate, if it has one for the values that the facts have now.
    #[allow(clippy::type_complexity, reason = "it is taken apart at once")]
    fn native<'s>(
        &self,
        of: &'s Aggregate<Attribute>,
    ) -> Result<Option<(Native, &'s [Scalar<Attribute>], Vec<Argument>)>> {
        let Some((native, scalars)) = &of.native else { return Ok(None) };
        let lower = if *native == Native::CountDistinct { View::identities } else { View::argument };
        let arguments = scalars.iter().map(|scalar| lower(self.view, scalar)).collect::<Result<Option<_>>>()?;
        Ok(arguments.map(|arguments| (*native, &scalars[..], arguments)))
    }

    fn feed(
        &mut self,
        filter: Option<&Scalar<Attribute>>,
        mut identity: Vec<Option<Expr>>,
        arguments: &[Argument],
    ) -> Result<usize> {
        identity.insert(0, filter.map(|filter| filter.expr.clone()));
        if let Some(known) = self.feeds.iter().position(|(other, _)| *other == identity) {
            return Ok(known);
        }
        let filters = self.view.lower_all(filter)?.predicates.into_iter().enumerate();
        let feed = |(part, filter): (usize, _)| Feed {
            filter,
            inputs: arguments.iter().map(|it| it.inputs[part].clone()).collect(),
        };
        self.feeds.push((identity, filters.map(feed).collect()));
        Ok(self.feeds.len() - 1)
    }

    fn state(&mut self, state: State, feed: usize) -> usize {
        let same = |(other, read): &(State, usize)| {
            *read == feed
                && std::mem::discriminant(other) == std::mem::discriminant(&state)
                && !matches!(state, State::Foreign(_))
        };
        self.states.iter().position(same).unwrap_or_else(|| {
            self.states.push((state, feed));
            self.states.len() - 1
        })
    }
}

impl Recipe {
    /// The aggregate's value at each location.
    pub fn values(&self, states: &Aggregated, budget: &Budget) -> Result<ArrayRef> {
        let Some(native) = self.native else {
            return general::values(states.accumulators(self.state), &self.aggregate, budget);
        };
        let counts = self.count.map(|count| states.integers(count, budget)).transpose()?.unwrap_or_default();
        let nulls = counts
            .contains(&0)
            .then(|| NullBuffer::new(BooleanBuffer::collect_bool(counts.len(), |at| counts[at] > 0)));
        let unit = 10f64.powi(scale(&self.argument).unwrap_or(0) as i32);
        let is_float = self.argument == DataType::Float64;
        let exact_sums = || match self.wide {
            true => states.wide_sums(self.state, budget),
            false => Ok(states.integers(self.state, budget)?.into_iter().map(i128::from).collect()),
        };
        Ok(match (native, &self.aggregate.data_type) {
            (Native::Count | Native::CountDistinct, _) => {
                Arc::new(Int64Array::from(states.integers(self.state, budget)?))
            }
            (Native::Min | Native::Max, data_type) => {
                let valid = nulls.map_or_else(Vec::new, |nulls| nulls.iter().collect());
                from_lane(Lane { values: states.integers(self.state, budget)?, valid }, data_type)
            }
            (Native::Sum, DataType::Float64) => {
                Arc::new(Float64Array::new(states.float_sums(self.state, budget)?.into(), nulls))
            }
            (Native::Sum, DataType::Int64) if !self.wide => {
                Arc::new(Int64Array::new(states.integers(self.state, budget)?.into(), nulls))
            }
            (Native::Sum, DataType::Int64) => {
                let sums = exact_sums()?.into_iter().map(i64::try_from).collect::<Result<Vec<_>, _>>();
                Arc::new(Int64Array::new(sums.map_err(|_| Error::overflow("the sum"))?.into(), nulls))
            }
            (Native::Sum, decimal) => {
                Arc::new(Decimal128Array::new(exact_sums()?.into(), nulls).with_data_type(decimal.clone()))
            }
            (Native::Average, _) => {
                let mut means = match is_float {
                    true => states.float_sums(self.state, budget)?,
                    false => exact_sums()?.into_iter().map(|sum| sum as f64).collect(),
                };
                means.iter_mut().zip(&counts).for_each(|(sum, &count)| *sum /= count as f64 * unit);
                Arc::new(Float64Array::new(means.into(), nulls))
            }
            (Native::Quantile(p), _) => {
                let number = |value: i64| if is_float { from_ordered(value) } else { value as f64 };
                let between =
                    |Quantile { below, above, fraction }| interpolate(number(below), number(above), fraction) / unit;
                let quantiles = states.quantiles(self.state, p, budget)?;
                Arc::new(quantiles.into_iter().map(|it| it.map(between)).collect::<Float64Array>())
            }
            (Native::Statistic(statistic), _) => Arc::new(
                states.moments(self.state, budget)?.into_iter().map(|it| read(statistic, it)).collect::<Float64Array>(),
            ),
        })
    }
}

fn interpolate(below: f64, above: f64, fraction: f64) -> f64 {
    let step = above - below;
    if below == above {
        below
    } else if step.is_finite() {
        below + step * fraction
    } else {
        below * (1.0 - fraction) + above * fraction
    }
}

fn read(statistic: Statistic, Moments { count, xx, yy, xy }: Moments) -> Option<f64> {
    let freedom = |sample: bool| Some(count - f64::from(u8::from(sample))).filter(|&freedom| freedom > 0.0);
    match statistic {
        Statistic::Variance { sample } => Some(xx / freedom(sample)?),
        Statistic::Deviation { sample } => Some((xx / freedom(sample)?).sqrt()),
        Statistic::Covariance { sample } => Some(xy / freedom(sample)?),
        Statistic::Correlation => {
            (count > 1.0 && xx != 0.0 && yy != 0.0).then(|| (xy / xx.sqrt() / yy.sqrt()).clamp(-1.0, 1.0))
        }
    }
}
