//! A value for each row of a segment, worked out a block at a time.

use std::sync::Arc;

use crate::block::BLOCK_ROWS;
use crate::float::{from_integers, from_ordered_in_place};
use crate::selection::Selection;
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
    /// Null for every row.
    Null,
    /// Arithmetic on integers. Whoever builds it has proved from the zones that it can't overflow.
    Exact(Arithmetic, Box<[Input; 2]>),
    /// Arithmetic on floats.
    Float(Arithmetic, Box<[Input; 2]>),
    /// One float over another, or null if that is zero.
    Quotient(Box<[Input; 2]>),
    /// An integer as a float, divided by the given power of ten.
    ToFloat(Box<Input>, f64),
    /// The value of the first arm whose test a row passes, or else the last. All are worked out, so none may fail.
    Choice(Vec<(Predicate, Input)>, Box<Input>),
    /// The row's number plus this, for an accumulator that reads the segment itself.
    Position(i64),
    /// Anything else.
    Computed(Arc<dyn Computed>),
}

/// Buffers for the parts of an input, kept from block to block.
#[derive(Default)]
pub(crate) struct Spare(Vec<Lane>);

impl Spare {
    pub(crate) fn lend<T>(&mut self, len: usize, work: impl FnOnce(&mut Lane, &mut Self) -> T) -> T {
        let mut lane = self.0.pop().unwrap_or_default();
        lane.reset(len);
        let result = work(&mut lane, self);
        self.0.push(lane);
        result
    }
}

impl Input {
    /// Whether any row may be null.
    pub fn is_nullable(&self) -> bool {
        match self {
            Self::Column(column) => column.has_nulls(),
            Self::Lookup(_, table) => !table.valid.is_empty(),
            Self::Constant(_) | Self::Position(_) => false,
            Self::Null | Self::Quotient(_) | Self::Computed(_) => true,
            Self::Exact(_, sides) | Self::Float(_, sides) => sides.iter().any(Self::is_nullable),
            Self::ToFloat(whole, _) => whole.is_nullable(),
            Self::Choice(arms, otherwise) => otherwise.is_nullable() || arms.iter().any(|(_, arm)| arm.is_nullable()),
        }
    }

    /// Writes a value to `out` for each selected row, and clears the flags of nulls. No flags stand for all set.
    pub(crate) fn read(
        &self,
        selection: Selection,
        out: &mut [i64],
        valid: &mut Vec<bool>,
        spare: &mut Spare,
    ) -> Result<(), Stop> {
        let Selection { block, rows, len, .. } = selection;
        match self {
            Self::Column(column) => {
                let block = selection.of(column);
                block.decode(rows, out);
                selection.drop_nulls(valid, &block);
            }
            Self::Lookup(codes, table) => {
                selection.of(codes).decode(rows, out);
                if !table.valid.is_empty() {
                    flags(valid, len)
                        .iter_mut()
                        .zip(&*out)
                        .for_each(|(valid, &code)| *valid &= table.valid[code as usize]);
                }
                out.iter_mut().for_each(|code| *code = table.values[*code as usize]);
            }
            Self::Constant(value) => vectorised!(out.fill(*value)),
            Self::Null => flags(valid, len).fill(false),
            Self::Exact(operator, sides) => spare.lend(len, |right, spare| {
                sides[0].read(selection, out, valid, spare)?;
                sides[1].read(selection, &mut right.values, valid, spare)?;
                // Wrapping, since the values that stand in for nulls prove nothing.
                match operator {
                    Arithmetic::Add => combine(out, &right.values, i64::wrapping_add),
                    Arithmetic::Subtract => combine(out, &right.values, i64::wrapping_sub),
                    Arithmetic::Multiply => combine(out, &right.values, i64::wrapping_mul),
                }
                Ok(())
            })?,
            Self::Float(..) | Self::Quotient(_) | Self::ToFloat(..) => {
                self.read_floats(selection, out, valid, spare)?;
                vectorised!(out.iter_mut().for_each(|bits| *bits = to_ordered(f64::from_bits(*bits as u64))));
            }
            Self::Choice(arms, otherwise) => choose(arms, otherwise, selection, out, valid, spare)?,
            Self::Position(base) => selection.for_each(|at, row| out[at] = base + (block * BLOCK_ROWS + row) as i64),
            Self::Computed(computed) => {
                // A row that doesn't count is not computed, so it can't fail.
                let (mut places, mut wanted) = (Vec::with_capacity(len), Vec::with_capacity(len));
                selection.for_each(|at, row| {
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

    /// The same for floats, as they are and not in their ordered form, so that arithmetic converts only at its ends.
    fn read_floats<'a>(
        &self,
        selection: Selection,
        out: &'a mut [i64],
        valid: &mut Vec<bool>,
        spare: &mut Spare,
    ) -> Result<&'a mut [f64], Stop> {
        match self {
            Self::Float(_, sides) | Self::Quotient(sides) => spare.lend(selection.len, |right, spare| {
                let left = sides[0].read_floats(selection, out, valid, spare)?;
                let right = sides[1].read_floats(selection, &mut right.values, valid, spare)?;
                match self {
                    Self::Float(Arithmetic::Add, _) => combine(left, right, |a, b| a + b),
                    Self::Float(Arithmetic::Subtract, _) => combine(left, right, |a, b| a - b),
                    Self::Float(Arithmetic::Multiply, _) => combine(left, right, |a, b| a * b),
                    _ => {
                        combine(left, right, |a, b| a / b);
                        if vectorised!(right.iter().fold(false, |any, &divisor| any | (divisor == 0.0))) {
                            combine(flags(valid, selection.len), right, |valid, divisor| valid & (divisor != 0.0));
                        }
                    }
                }
                Ok(left)
            }),
            &Self::ToFloat(ref whole, divisor) => {
                whole.read(selection, out, valid, spare)?;
                let floats = from_integers(out);
                if divisor != 1.0 {
                    vectorised!(floats.iter_mut().for_each(|float| *float /= divisor));
                }
                Ok(floats)
            }
            Self::Constant(ordered) => {
                let floats = bytemuck::cast_slice_mut(out);
                vectorised!(floats.fill(from_ordered(*ordered)));
                Ok(floats)
            }
            _ => self.read(selection, out, valid, spare).map(|()| from_ordered_in_place(out)),
        }
    }
}

/// Lays the arms over one another, the first on top.
fn choose(
    arms: &[(Predicate, Input)],
    otherwise: &Input,
    selection: Selection,
    out: &mut [i64],
    valid: &mut Vec<bool>,
    spare: &mut Spare,
) -> Result<(), Stop> {
    let (mut chosen_valid, mut passes) = (Vec::new(), Vec::new());
    otherwise.read(selection, out, &mut chosen_valid, spare)?;
    for (test, arm) in arms.iter().rev().filter(|(test, _)| test.judge_block(selection.block) != Some(false)) {
        passes.clear();
        test.narrow(selection, &mut passes)?;
        let passes = flags(&mut passes, selection.len);
        spare.lend(selection.len, |lane, spare| {
            if let &Input::Constant(value) = arm {
                overlay(out, passes.iter().map(|_| value), passes);
            } else {
                arm.read(selection, &mut lane.values, &mut lane.valid, spare)?;
                overlay(out, lane.values.iter().copied(), passes);
            }
            if !(lane.valid.is_empty() && chosen_valid.is_empty()) {
                let chosen = flags(&mut chosen_valid, selection.len).iter_mut().zip(lane.valid_mut()).zip(&*passes);
                vectorised!(chosen.for_each(|((under, over), &passes)| *under = (*over & passes) | (*under & !passes)));
            }
            Ok::<_, Stop>(())
        })?;
    }
    if chosen_valid.contains(&false) {
        combine(flags(valid, selection.len), &chosen_valid, |valid, chosen| valid & chosen);
    }
    Ok(())
}

/// Blends by arithmetic. The compiler would make a choice into a masked store, which some CPUs take ages over.
fn overlay(under: &mut [i64], over: impl Iterator<Item = i64>, passes: &[bool]) {
    vectorised! {
        for ((under, over), &passes) in under.iter_mut().zip(over).zip(passes) {
            *under = under.wrapping_add(over.wrapping_sub(*under) & -i64::from(passes));
        }
    }
}

fn flags(valid: &mut Vec<bool>, len: usize) -> &mut [bool] {
    valid.resize(len, true);
    valid
}

#[inline(always)]
fn combine<L: Copy, R: Copy>(left: &mut [L], right: &[R], operator: impl Fn(L, R) -> L) {
    vectorised!(left.iter_mut().zip(right).for_each(|(left, &right)| *left = operator(*left, right)));
}
