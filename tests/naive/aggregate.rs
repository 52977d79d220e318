//! Aggregates by their textbook definitions, over all of a location's values at once.

use std::collections::BTreeSet;
use std::fmt;

use ashlar_cube::Value;

use super::value::{float, sum};
use super::{Expr, Overflow, Row, Scope, Sorted, order};

#[derive(Debug, Clone)]
pub struct Aggregate {
    pub function: Function,
    /// None for `count(*)`, and two for `corr`.
    pub arguments: Vec<Expr>,
    pub filter: Option<Expr>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Function {
    Count,
    CountDistinct,
    Sum,
    Min,
    Max,
    Avg,
    Median,
    Quantile(f64),
    Var,
    Stddev,
    Corr,
}

impl Aggregate {
    pub fn evaluate(&self, facts: &[&Row]) -> Result<Value, Overflow> {
        let facts = self.filter.as_ref().map_or_else(|| Ok(facts.to_vec()), |filter| filter.keep(facts))?;
        let mut columns = vec![Vec::new(); self.arguments.len()];
        for fact in &facts {
            let values = self.arguments.iter().map(|argument| argument.evaluate(Scope::Fact(fact)));
            let values: Row = values.collect::<Result<_, _>>()?;
            if !values.contains(&Value::Null) {
                columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
            }
        }
        let Some(values) = columns.first() else { return Ok(Value::Int(facts.len() as i64)) };
        let floats = |column: usize| columns[column].iter().map(float).collect::<Vec<_>>();
        Ok(match self.function {
            Function::Count => Value::Int(values.len() as i64),
            Function::CountDistinct => {
                Value::Int(values.iter().cloned().map(Sorted).collect::<BTreeSet<_>>().len() as i64)
            }
            Function::Sum => sum(values)?,
            Function::Min => values.iter().cloned().min_by(order).into(),
            Function::Max => values.iter().cloned().max_by(order).into(),
            Function::Avg => mean(&floats(0)).into(),
            Function::Median => quantile(floats(0), 0.5).into(),
            Function::Quantile(share) => quantile(floats(0), share).into(),
            Function::Var => variance(&floats(0)).into(),
            Function::Stddev => variance(&floats(0)).map(f64::sqrt).into(),
            Function::Corr => correlation(&floats(0), &floats(1)).into(),
        })
    }
}

fn mean(xs: &[f64]) -> Option<f64> {
    (!xs.is_empty()).then(|| xs.iter().sum::<f64>() / xs.len() as f64)
}

fn quantile(mut xs: Vec<f64>, share: f64) -> Option<f64> {
    xs.sort_by(f64::total_cmp);
    let place = share * xs.len().checked_sub(1)? as f64;
    let (below, above) = (xs[place.floor() as usize], xs[place.ceil() as usize]);
    Some(below + (above - below) * place.fract())
}

fn covariance(xs: &[f64], ys: &[f64]) -> Option<f64> {
    let (x_mean, y_mean) = (mean(xs)?, mean(ys)?);
    let products = xs.iter().zip(ys).map(|(x, y)| (x - x_mean) * (y - y_mean));
    (xs.len() > 1).then(|| products.sum::<f64>() / (xs.len() - 1) as f64)
}

fn variance(xs: &[f64]) -> Option<f64> {
    covariance(xs, xs)
}

fn correlation(xs: &[f64], ys: &[f64]) -> Option<f64> {
    let spread = (variance(xs)? * variance(ys)?).sqrt();
    covariance(xs, ys).filter(|_| spread > 0.0).map(|covariance| covariance / spread)
}

impl fmt::Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arguments = self.arguments.iter().map(Expr::to_string).collect::<Vec<_>>().join(", ");
        match self.function {
            Function::Count if arguments.is_empty() => write!(f, "count(*)"),
            Function::CountDistinct => write!(f, "count(distinct {arguments})"),
            Function::Quantile(share) => write!(f, "quantile_cont({arguments}, {share:?})"),
            named => write!(f, "{}({arguments})", format!("{named:?}").to_lowercase()),
        }?;
        self.filter.iter().try_for_each(|filter| write!(f, " filter (where {filter})"))
    }
}
