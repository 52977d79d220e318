//! The values that go into a decision and come out of it. Where they repeat, they travel as codes.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};

use crate::Result;
use crate::cube::select;
use crate::store::values::{Atom, Atoms, pick};

/// A value for each row.
#[derive(Clone)]
pub(crate) struct Coded {
    pub values: ArrayRef,
    /// Each row's place among the values. Without them, the values are the rows' own.
    pub codes: Option<Vec<u32>>,
}

impl From<ArrayRef> for Coded {
    fn from(values: ArrayRef) -> Self {
        Self { values, codes: None }
    }
}

impl Coded {
    /// The `values` at `codes`. They stay coded unless there are more values than rows.
    pub fn new(values: ArrayRef, codes: Vec<u32>) -> Result<Self> {
        if values.len() > codes.len() {
            pick(&values, codes).map(Self::from)
        } else {
            Ok(Self { values, codes: Some(codes) })
        }
    }

    pub fn into_array(self) -> Result<ArrayRef> {
        match self.codes {
            Some(codes) => pick(&self.values, codes),
            None => Ok(self.values),
        }
    }

    /// The values of some rows.
    pub(super) fn take(&self, rows: &[u32]) -> Result<ArrayRef> {
        pick(&self.values, self.codes.as_ref().map_or_else(|| rows.to_vec(), |codes| select(codes, rows)))
    }

    /// Each row's value, in a form that compares.
    pub(super) fn atoms(&self) -> Result<Vec<Atom<'_>>> {
        let atoms = Atoms::of(&self.values)?;
        Ok(match &self.codes {
            Some(codes) => codes.iter().map(|&code| atoms.get(code as usize)).collect(),
            None => (0..self.values.len()).map(|row| atoms.get(row)).collect(),
        })
    }

    fn len(&self) -> usize {
        self.codes.as_ref().map_or(self.values.len(), Vec::len)
    }

    fn slice(&self, rows: Range<usize>) -> Self {
        match &self.codes {
            Some(codes) => Self { values: self.values.clone(), codes: Some(codes[rows].to_vec()) },
            None => self.values.slice(rows.start, rows.len()).into(),
        }
    }
}

/// The inputs of a decision, in its own order and types. There is at least one.
pub(crate) struct Rows(pub(super) Vec<Coded>);

impl Rows {
    pub(super) fn len(&self) -> usize {
        self.0[0].len()
    }

    /// The rows in one or more pieces of at most `max_rows`.
    pub(super) fn pieces(&self, max_rows: usize) -> impl Iterator<Item = Self> {
        (0..self.len().max(1)).step_by(max_rows).map(move |first| {
            Self(self.0.iter().map(|input| input.slice(first..self.len().min(first + max_rows))).collect())
        })
    }
}
