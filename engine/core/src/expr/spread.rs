//! Variances and correlations over a frame that slides.
//!
//! DataFusion subtracts each row that leaves, so an outlier spoils the rows after it. Here nothing is subtracted: the
//! frame is two stacks of moments, and each row is merged about twice.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use ashlar_kernel::Moments;
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;

use super::aggregate::Statistic;

#[derive(Debug)]
pub(super) struct Spread {
    statistic: Statistic,
    /// For each of the earlier rows, the moments from it to the last of them. The earliest is on top.
    earlier: Vec<Moments>,
    /// Each later row by itself, and all of them together.
    later: Vec<Moments>,
    all_later: Moments,
}

impl Spread {
    pub fn new(statistic: Statistic) -> Self {
        Self { statistic, earlier: Vec::new(), later: Vec::new(), all_later: Moments::default() }
    }
}

impl Accumulator for Spread {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let (xs, ys) = (cast(&values[0], &DataType::Float64)?, cast(&values[values.len() - 1], &DataType::Float64)?);
        for (x, y) in xs.as_primitive::<Float64Type>().iter().zip(ys.as_primitive::<Float64Type>()) {
            // A value that isn't finite has no distance from its mean.
            let of_row = |(x, y): (f64, f64)| {
                let (xx, yy) = (0.0 * x.abs(), 0.0 * y.abs());
                Moments { count: 1.0, means: [x, y], xx, yy, xy: xx * yy }
            };
            let row = x.zip(y).map(of_row).unwrap_or_default();
            self.all_later = united(self.all_later, row);
            self.later.push(row);
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in 0..values[0].len() {
            if self.earlier.is_empty() {
                self.all_later = Moments::default();
                for row in self.later.drain(..).rev() {
                    self.earlier.push(united(self.earlier.last().copied().unwrap_or_default(), row));
                }
            }
            self.earlier.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.statistic.of(united(self.earlier.last().copied().unwrap_or_default(), self.all_later)).into())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + size_of::<Moments>() * (self.earlier.capacity() + self.later.capacity())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window is never merged")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }
}

fn united(mut moments: Moments, more: Moments) -> Moments {
    if more.count > 0.0 {
        moments.merge(&more);
    }
    moments
}
