//! What aggregates read from each row.

use std::sync::Arc;

use crate::block::{BLOCK_ROWS, Rows, bit};
use crate::simd::vectorised;
use crate::{Column, Lane, Predicate, Stop, from_ordered, to_ordered};

/// A value that the kernel can't work out itself.
pub trait Computed: Send + Sync {
    /// The values for these rows of a segment.
    fn compute(&self, rows: &[u32]) -> Result<Lane, Stop>;
}

/// An operator of an [`Input`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
}

/// A value for each row of a segment. Floats are in their [ordered](to_ordered) form.
#[derive(Clone)]
pub enum Input {
    /// A column's value.
    Column(Arc<Column>),
    /// The entry of a table at a column's code.
    Lookup(Arc<Column>, Arc<Lane>),
    /// The same for every row.
    Constant(i64),
    /// Arithmetic on integers. Whoever builds it has proved from the zones that it can't overflow.
    Exact(Arithmetic, Box<[Input; 2]>),
    /// Arithmetic on floats.
    Float(Arithmetic, Box<[Input; 2]>),
    /// An integer as a float, divided by the given power of ten.
    ToFloat(Box<Input>, f64),
    /// The row's number plus this, for an accumulator that reads the segment itself.
    Position(i64),
    /// Anything else.
    Computed(Arc<dyn Computed>),
}

/// The inputs of some aggregates. They skip a row that fails the filter, or in which any input is null.
#[derive(Clone)]
pub struct Feed {
    /// Which rows count.
    pub filter: Predicate,
    /// None for a count of rows, two for a correlation, and otherwise one.
    pub inputs: Vec<Input>,
}

/// The rows of one block that passed a scan's filter.
#[derive(Clone, Copy)]
pub(crate) struct Selection<'a> {
    pub block: usize,
    pub block_rows: usize,
    pub rows: Rows<'a>,
    pub len: usize,
}

/// What a feed gave for some rows.
#[derive(Default)]
pub(crate) struct Fed {
    /// One for each input.
    pub lanes: Vec<Vec<i64>>,
    /// Which rows count. Empty if all do.
    pub valid: Vec<bool>,
    /// Buffers for the right-hand sides of arithmetic.
    spare: Vec<Vec<i64>>,
}

impl Feed {
    pub(crate) fn read(&self, selection: Selection, fed: &mut Fed) -> Result<(), Stop> {
        fed.valid.clear();
        if self.filter.judge_block(selection.block) != Some(true) {
            let mask = &mut [false; BLOCK_ROWS][..selection.block_rows];
            selection.rows.for_each(|_, row| mask[row] = true);
            self.filter.refine(selection.block, mask)?;
            let valid = flags(&mut fed.valid, selection.len);
            selection.rows.for_each(|at, row| valid[at] = mask[row]);
        }
        fed.lanes.resize(self.inputs.len(), Vec::new());
        for (input, lane) in self.inputs.iter().zip(&mut fed.lanes) {
            lane.resize(selection.len, 0);
            input.read(selection, lane, &mut fed.valid, &mut fed.spare)?;
        }
        Ok(())
    }
}

fn flags(valid: &mut Vec<bool>, len: usize) -> &mut [bool] {
    valid.resize(len, true);
    valid
}

impl Input {
    /// Writes a value to `out` for each selected row, and clears the flags of nulls.
    fn read(
        &self,
        selection: Selection,
        out: &mut [i64],
        valid: &mut Vec<bool>,
        spare: &mut Vec<Vec<i64>>,
    ) -> Result<(), Stop> {
        let Selection { block, rows, len, .. } = selection;
        match self {
            Self::Column(column) => {
                let block = column.block(block);
                block.decode(rows, out);
                if let Some(bits) = block.validity {
                    let valid = flags(valid, len);
                    rows.for_each(|at, row| valid[at] &= bit(bits, row));
                }
            }
            Self::Lookup(codes, table) => {
                codes.block(block).decode(rows, out);
                if !table.valid.is_empty() {
                    flags(valid, len)
                        .iter_mut()
                        .zip(&*out)
                        .for_each(|(valid, &code)| *valid &= table.valid[code as usize]);
                }
                out.iter_mut().for_each(|code| *code = table.values[*code as usize]);
            }
            Self::Constant(value) => out.fill(*value),
            Self::Exact(operator, sides) | Self::Float(operator, sides) => {
                let mut right = spare.pop().unwrap_or_default();
                right.resize(len, 0);
                sides[0].read(selection, out, valid, spare)?;
                sides[1].read(selection, &mut right, valid, spare)?;
                // Wrapping, since the values that stand in for nulls prove nothing.
                match (matches!(self, Self::Exact(..)), operator) {
                    (true, Arithmetic::Add) => combine(out, &right, i64::wrapping_add),
                    (true, Arithmetic::Subtract) => combine(out, &right, i64::wrapping_sub),
                    (true, Arithmetic::Multiply) => combine(out, &right, i64::wrapping_mul),
                    (false, Arithmetic::Add) => combine_floats(out, &right, |a, b| a + b),
                    (false, Arithmetic::Subtract) => combine_floats(out, &right, |a, b| a - b),
                    (false, Arithmetic::Multiply) => combine_floats(out, &right, |a, b| a * b),
                }
                spare.push(right);
            }
            Self::ToFloat(whole, divisor) => {
                whole.read(selection, out, valid, spare)?;
                let divisor = *divisor;
                vectorised!(out.iter_mut().for_each(|value| *value = to_ordered(*value as f64 / divisor)));
            }
            Self::Position(base) => rows.for_each(|at, row| out[at] = base + (block * BLOCK_ROWS + row) as i64),
            Self::Computed(computed) => {
                // A row that doesn't count is not computed, so it can't fail.
                let (mut places, mut wanted) = (Vec::with_capacity(len), Vec::with_capacity(len));
                rows.for_each(|at, row| {
                    if valid.get(at).is_none_or(|&counts| counts) {
                        places.push(at);
                        wanted.push((block * BLOCK_ROWS + row) as u32);
                    }
                });
                let lane = if wanted.is_empty() { Lane::default() } else { computed.compute(&wanted)? };
                places.iter().zip(&lane.values).for_each(|(&at, &value)| out[at] = value);
                places.iter().zip(&lane.valid).for_each(|(&at, &flag)| flags(valid, len)[at] = flag);
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn combine(left: &mut [i64], right: &[i64], operator: impl Fn(i64, i64) -> i64) {
    vectorised!(left.iter_mut().zip(right).for_each(|(left, &right)| *left = operator(*left, right)));
}

#[inline(always)]
fn combine_floats(left: &mut [i64], right: &[i64], operator: impl Fn(f64, f64) -> f64) {
    combine(left, right, |a, b| to_ordered(operator(from_ordered(a), from_ordered(b))));
}
