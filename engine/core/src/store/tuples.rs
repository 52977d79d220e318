//! Finds rows by their values, where those may repeat or be null, as the keys of groups may.
//!
//! There is no index to build or keep. Zones and dictionaries narrow the search, and what is left is compared.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use ashlar_kernel::{Budget, Predicate, ValueSet, Zone};
use hashbrown::{HashMap, HashSet};

use super::TableState;
use super::values::{Atom, Atoms};
use crate::Result;

/// Some rows, each as bytes that are equal just for equal values. Null equals null.
pub(crate) struct Tuples {
    bytes: Vec<u8>,
    /// Where each row starts, and where the last one ends.
    bounds: Vec<usize>,
}

impl Tuples {
    pub fn of(columns: &[ArrayRef], rows: usize) -> Result<Self> {
        let columns = columns.iter().map(|values| Atoms::of(values)).collect::<Result<Vec<_>>>()?;
        let (mut bytes, mut bounds) = (Vec::new(), vec![0]);
        for row in 0..rows {
            for atoms in &columns {
                let atom = atoms.get(row);
                bytes.push((atom == Atom::Null).into());
                match atom {
                    Atom::Number(number) => bytes.extend(number.to_le_bytes()),
                    // No UTF-8 has this last byte.
                    Atom::Text(text) => bytes.extend(text.as_bytes().iter().chain(&[0xff])),
                    Atom::Null => {}
                }
            }
            bounds.push(bytes.len());
        }
        Ok(Self { bytes, bounds })
    }

    /// Those of the first `width` columns.
    pub fn of_batch(batch: &RecordBatch, width: usize) -> Result<Self> {
        Self::of(&batch.columns()[..width], batch.num_rows())
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.bounds.windows(2).map(|bounds| &self.bytes[bounds[0]..bounds[1]])
    }

    /// For each, whether it pairs off with an equal one of `others`. None of those pairs off twice.
    pub fn paired_with(&self, others: &Self) -> Vec<bool> {
        let mut left = HashMap::<_, usize>::new();
        others.iter().for_each(|tuple| *left.entry(tuple).or_default() += 1);
        self.iter()
            .map(|tuple| left.get_mut(tuple).filter(|left| **left > 0).map(|left| *left -= 1).is_some())
            .collect()
    }
}

/// The rows of `batch` that don't pair off with one of `others` in their first `width` columns.
pub(crate) fn unpaired(batch: &RecordBatch, others: &RecordBatch, width: usize) -> Result<RecordBatch> {
    if batch.num_rows() == 0 || others.num_rows() == 0 {
        return Ok(batch.clone());
    }
    let paired = Tuples::of_batch(batch, width)?.paired_with(&Tuples::of_batch(others, width)?);
    Ok(filter_record_batch(batch, &BooleanArray::from_iter(paired.into_iter().map(|paired| Some(!paired))))?)
}

/// The values that one column may have.
pub(crate) struct Sieve<'a> {
    column: usize,
    /// For the segments in which it is a lane, if it can be one.
    lane: Option<Arc<ValueSet>>,
    /// For those in which it has a dictionary, if it can have one.
    atoms: HashSet<Atom<'a>>,
}

/// A dictionary up to this size is always worth reading.
const FEW_VALUES: usize = 4096;

impl<'a> Sieve<'a> {
    pub fn of_values(column: usize, values: &'a ArrayRef) -> Result<Self> {
        let atoms = Atoms::of(values)?;
        let each = || (0..values.len()).map(|row| atoms.get(row));
        let point = |atom| if let Atom::Number(number) = atom { i64::try_from(number).ok() } else { None };
        let lane =
            || ValueSet::new(each().filter_map(point).map(|it| Zone { min: it, max: it }), values.null_count() > 0);
        let lane = (!matches!(atoms, Atoms::Text(_))).then(|| Arc::new(lane()));
        Ok(Self {
            column,
            lane,
            atoms: if matches!(atoms, Atoms::Lane(_)) { HashSet::new() } else { each().collect() },
        })
    }

    /// For a column that is always a lane.
    pub fn of_ranges(column: usize, ranges: impl IntoIterator<Item = Zone>) -> Self {
        Self { column, lane: Some(Arc::new(ValueSet::new(ranges, false))), atoms: HashSet::new() }
    }
}

impl TableState {
    /// The live rows that pass all `sieves`, and maybe some others.
    pub fn sift(&self, sieves: &[Sieve], budget: &Budget) -> Result<Vec<(u32, u32)>> {
        let has_lane = sieves.iter().any(|sieve| sieve.lane.is_some());
        self.select(budget, |segment| {
            let (mut lanes, mut coded) = (Vec::new(), Vec::new());
            for sieve in sieves {
                let stored = &segment.columns[sieve.column];
                match (&stored.dictionary, &sieve.lane) {
                    (None, Some(set)) => lanes.push(Predicate::In(stored.integers.clone(), set.clone())),
                    (Some(values), _) if values.len() <= FEW_VALUES || !has_lane => {
                        let atoms = Atoms::of(values)?;
                        let codes = (0..values.len()).filter(|&code| sieve.atoms.contains(&atoms.get(code)));
                        let set = ValueSet::new(codes.map(|code| Zone::from(code..code + 1)), false);
                        coded.push(Predicate::In(stored.integers.clone(), Arc::new(set)));
                    }
                    _ => {}
                }
            }
            Ok(Predicate::All([lanes, coded].concat()))
        })
    }

    /// For each row of `wanted`, a live row of its own with the same values in the first `width` columns, if there is one.
    pub fn find_equal(&self, wanted: &RecordBatch, width: usize, budget: &Budget) -> Result<Vec<(u32, u32)>> {
        if wanted.num_rows() == 0 {
            return Ok(Vec::new());
        }
        let sieves = (0..width).map(|column| Sieve::of_values(column, wanted.column(column)));
        let candidates = self.sift(&sieves.collect::<Result<Vec<_>>>()?, budget)?;
        let columns = (0..width).map(|column| self.take(column, &candidates)).collect::<Result<Vec<_>>>()?;
        let paired = Tuples::of(&columns, candidates.len())?.paired_with(&Tuples::of_batch(wanted, width)?);
        Ok(candidates.into_iter().zip(paired).filter_map(|(row, paired)| paired.then_some(row)).collect())
    }
}
