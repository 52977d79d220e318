//! Finds the distinct values of a column, so that work can be done once for each and then spread over the rows.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use hashbrown::HashMap;

use crate::column::page_rows;
use crate::{Budget, Column, PAGE_ROWS, Stop};

/// For each value that a thread finds: its slot in a hash table that is growing, and its copies while they are sorted.
const SPARSE_BYTES: usize = 64;

/// The distinct values of a column in order, null last, with a row that has each.
#[derive(Debug)]
pub struct Distinct {
    values: Vec<i64>,
    rows: Vec<u32>,
}

impl Distinct {
    /// Whether the column's range is so narrow that an array can stand in for a hash table.
    pub fn is_dense(column: &Column) -> bool {
        column.zone().span() < (2 * column.rows() as u64).max(256)
    }

    /// Finds them, with memory from the shared pool.
    pub fn of(column: &Column, budget: &Budget) -> Result<Self, Stop> {
        let (null_row, pooled) = (AtomicU32::new(0), budget.pooled());
        let visit = |page: usize, found: &mut dyn FnMut(&[i64], u32)| {
            let rows = page_rows(page, column.rows());
            let lane = column.read(rows.clone());
            if lane.valid.is_empty() {
                found(&lane.values, rows.start as u32);
            }
            for ((&valid, &value), row) in lane.valid.iter().zip(&lane.values).zip(rows.start as u32..) {
                if valid { found(&[value], row) } else { null_row.store(row, Relaxed) }
            }
            budget.check()
        };
        let (pages, min) = (column.rows().div_ceil(PAGE_ROWS), column.zone().min);
        let (values, mut rows): (Vec<i64>, Vec<u32>) = if Self::is_dense(column) {
            const UNSEEN: u32 = u32::MAX;
            let _slots = pooled.reserve(4 * column.zone().span() as usize)?;
            let seen: Vec<_> = (0..=column.zone().span()).map(|_| AtomicU32::new(UNSEEN)).collect();
            budget.map(pages, |page| {
                visit(page, &mut |values, first| {
                    for (value, row) in values.iter().zip(first..) {
                        let slot = &seen[(value - min) as usize];
                        if slot.load(Relaxed) == UNSEEN {
                            slot.store(row, Relaxed);
                        }
                    }
                })
            })?;
            let seen = seen.into_iter().map(AtomicU32::into_inner).enumerate().filter(|&(_, row)| row != UNSEEN);
            seen.map(|(offset, row)| (min + offset as i64, row)).unzip()
        } else {
            let start = || Ok((HashMap::<i64, u32>::new(), pooled.reserve(0)?));
            let seen = budget.pool().fold(pages, start, |(seen, room), page| {
                room.resize(SPARSE_BYTES * seen.len())?;
                visit(page, &mut |values, first| seen.extend(values.iter().copied().zip(first..)))
            })?;
            let (seen, _rooms): (Vec<_>, Vec<_>) = seen.into_iter().unzip();
            let mut seen: Vec<_> = seen.into_iter().flatten().collect();
            seen.sort_unstable_by_key(|&(value, _)| value);
            seen.dedup_by_key(|&mut (value, _)| value);
            seen.into_iter().unzip()
        };
        rows.extend(column.has_nulls().then(|| null_row.into_inner()));
        Ok(Self { values, rows })
    }

    /// For each distinct value, a row that has it.
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    /// Whether [`Self::recode`] would give back the column as it is.
    pub fn are_coded_as(&self, codes: &[u32]) -> bool {
        self.values.iter().copied().eq(codes.iter().map(|&code| i64::from(code)))
    }

    /// The column in which each of `column`'s values is replaced by its entry in `codes`.
    pub fn recode(&self, column: &Column, codes: &[u32], budget: &Budget) -> Result<Column, Stop> {
        let null = codes.last().copied().unwrap_or(0);
        let pairs = self.values.iter().copied().zip(codes.iter().copied());
        if !Self::is_dense(column) {
            let table: HashMap<i64, u32> = pairs.collect();
            return translate(column, null, budget, |value| table[&value]);
        }
        let min = column.zone().min;
        let mut table = vec![0; column.zone().span() as usize + 1];
        pairs.for_each(|(value, code)| table[(value - min) as usize] = code);
        translate(column, null, budget, |value| table[(value - min) as usize])
    }
}

fn translate(column: &Column, null: u32, budget: &Budget, code: impl Fn(i64) -> u32 + Sync) -> Result<Column, Stop> {
    Column::build(column.rows(), budget, |rows, lane| {
        column.read_into(rows, lane, 0);
        if lane.valid.is_empty() {
            lane.values.iter_mut().for_each(|value| *value = code(*value).into());
        }
        for (value, valid) in lane.values.iter_mut().zip(lane.valid.drain(..)) {
            *value = if valid { code(*value) } else { null }.into();
        }
        Ok(())
    })
}
