//! Makes each aggregate from the kernel's states, sharing the states and the inputs that several need.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Float64Array, Int64Array};
use arrow::datatypes::DataType;
use ashlar_kernel::{Aggregate as State, Aggregated, Budget, Feed, Lane, Quantile, Zone, from_ordered};
use datafusion::logical_expr::Expr;

use super::general::{self, GeneralStates};
use super::input::{Argument, unit};
use super::model::FACTS;
use super::{Attribute, View};
use crate::expr::{Aggregate, Native, Scalar};
use crate::store::values::{from_lane, null_buffer};
use crate::{Error, Result};

/// Which of a scan's states make an aggregate, and how.
pub(super) struct Recipe {
    pub aggregate: Arc<Aggregate<Attribute>>,
    /// `None` for DataFusion's accumulator.
    native: Option<Native>,
    pub state: usize,
    /// The type of the argument, and whether its sum needs 128 bits.
    argument: DataType,
    wide: bool,
    /// Whether a location that has rows may have none that count.
    skips_rows: bool,
}

/// What the states of a scan are for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Query,
    /// They are laid out alike whatever the values are, so that those of different scans can be merged.
    Rollup,
    /// A data node's part of a query.
    Share,
}

/// Collects the feeds and the states of one scan.
pub(super) struct ScanStates<'a> {
    view: &'a View<'a>,
    purpose: Purpose,
    /// What tells the feeds apart, and each for every part.
    pub feeds: Vec<(Vec<Option<Expr>>, Vec<Feed>)>,
    pub states: Vec<(State, usize)>,
    /// States that count, by the filter that decides which rows.
    counters: Vec<(Option<Expr>, usize)>,
}

impl<'a> ScanStates<'a> {
    pub fn new(view: &'a View<'a>, purpose: Purpose) -> Self {
        Self { view, purpose, feeds: Vec::new(), states: Vec::new(), counters: Vec::new() }
    }

    /// Adds what `aggregates` need. Counts come last, since a sum may have made them already.
    pub fn add_all(&mut self, aggregates: &[Arc<Aggregate<Attribute>>]) -> Result<Vec<Recipe>> {
        let (counts, others): (Vec<_>, Vec<_>) =
            aggregates.iter().partition(|it| matches!(it.native, Some((Native::Count, _))));
        others.into_iter().chain(counts).map(|aggregate| self.add(aggregate)).collect()
    }

    /// A state that counts just the rows that pass `filter`.
    fn counter(&self, filter: Option<&Scalar<Attribute>>) -> Option<usize> {
        let counter = self.counters.iter().find(|(own, _)| own.as_ref() == filter.map(|filter| &filter.expr));
        counter.map(|&(_, state)| state)
    }

    fn add(&mut self, aggregate: &Arc<Aggregate<Attribute>>) -> Result<Recipe> {
        let mut recipe = Recipe {
            aggregate: aggregate.clone(),
            native: None,
            state: 0,
            argument: DataType::Null,
            wide: false,
            skips_rows: false,
        };
        let (filter, uniform) = (aggregate.filter.as_ref(), self.purpose == Purpose::Rollup);
        let Some((native, scalars, arguments)) = self.native(aggregate)? else {
            let general = aggregate.general.as_ref().expect("what the kernel can't take has a general form");
            // Another node may have used the kernel, whose states can be made only from the rows themselves.
            let keeps_rows = self.purpose == Purpose::Share
                && !matches!(aggregate.native, None | Some((Native::Min | Native::Max, _)));
            let (states, positions) = GeneralStates::new(self.view, general, keeps_rows)?;
            let feed = self.feed(filter, vec![None], &[positions])?;
            return Ok(Recipe { state: self.state(State::Foreign(Arc::new(states)), feed), ..recipe });
        };
        if let (Native::Count, Some(state)) = (native, self.counter(filter)) {
            return Ok(Recipe { native: Some(native), state, ..recipe });
        }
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
        recipe.wide =
            uniform || arguments.iter().any(|it| u128::from(it.magnitude()) * stored_rows as u128 > i64::MAX as u128);
        recipe.skips_rows = uniform || filter.is_some() || arguments.iter().any(Argument::is_nullable);
        let state = match native {
            Native::Count => State::Count,
            Native::CountDistinct => State::Distinct(arguments[0].zone),
            Native::Sum | Native::Average if recipe.argument == DataType::Float64 => State::SumFloat,
            Native::Sum | Native::Average if recipe.wide => State::SumWide(arguments[0].zone),
            Native::Sum | Native::Average => State::Sum(arguments[0].zone),
            Native::Min | Native::Max => {
                State::Extremes { least: native == Native::Min, greatest: native == Native::Max }
            }
            Native::Quantile(_) => State::Values,
            Native::Statistic(_) => State::Moments { floats },
        };
        let counts = state.counts() && !uniform && !arguments.iter().any(Argument::is_nullable);
        let state = self.state(state, feed);
        self.counters.extend(counts.then(|| (filter.map(|filter| filter.expr.clone()), state)));
        Ok(Recipe { native: Some(native), state, ..recipe })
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
        let Some(known) = self.states.iter().position(same) else {
            self.states.push((state, feed));
            return self.states.len() - 1;
        };
        if let (State::Extremes { least, greatest }, State::Extremes { least: lower, greatest: upper }) =
            (&mut self.states[known].0, state)
        {
            (*least, *greatest) = (*least || lower, *greatest || upper);
        }
        known
    }
}

impl Recipe {
    pub fn is_native(&self) -> bool {
        self.native.is_some()
    }

    pub fn exact_sums(&self, states: &Aggregated, budget: &Budget) -> Result<Vec<i128>> {
        match self.wide {
            true => Ok(states.sums(self.state, budget)?),
            false => Ok(states.sums::<i64>(self.state, budget)?.into_iter().map(i128::from).collect()),
        }
    }

    /// The aggregate's value at each location.
    pub fn values(&self, states: &Aggregated, budget: &Budget) -> Result<ArrayRef> {
        let Some(native) = self.native else {
            return general::values(states.accumulators(self.state), &self.aggregate, budget);
        };
        let unit = unit(&self.argument);
        let is_float = self.argument == DataType::Float64;
        let exact_sums = || self.exact_sums(states, budget);
        let may_be_null = matches!(native, Native::Sum) && (self.skips_rows || states.locations() == 1);
        let counts =
            if may_be_null || native == Native::Average { states.counts(self.state, budget)? } else { Vec::new() };
        let nulls = null_buffer(counts.iter().map(|&count| count > 0).collect());
        Ok(match (native, &self.aggregate.data_type) {
            (Native::Count, _) => Arc::new(Int64Array::from(states.counts(self.state, budget)?)),
            (Native::CountDistinct, _) => Arc::new(Int64Array::from(states.distinct_counts(self.state, budget)?)),
            (Native::Min | Native::Max, data_type) => {
                let extreme = |zone: Zone| (if native == Native::Min { zone.min } else { zone.max }, !zone.is_empty());
                let (values, valid) = states.extremes(self.state, budget)?.into_iter().map(extreme).unzip();
                from_lane(Lane { values, valid }, data_type)
            }
            (Native::Sum, DataType::Float64) => {
                Arc::new(Float64Array::new(states.sums(self.state, budget)?.into(), nulls))
            }
            (Native::Sum, DataType::Int64) if !self.wide => {
                Arc::new(Int64Array::new(states.sums(self.state, budget)?.into(), nulls))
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
                    true => states.sums::<f64>(self.state, budget)?,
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
                states.moments(self.state, budget)?.into_iter().map(|it| statistic.of(it)).collect::<Float64Array>(),
            ),
        })
    }
}

/// The value so far from `below` to `above`.
pub(crate) fn interpolate(below: f64, above: f64, fraction: f64) -> f64 {
    let step = above - below;
    if below == above {
        below
    } else if step.is_finite() {
        below + step * fraction
    } else {
        below * (1.0 - fraction) + above * fraction
    }
}
