//! Picks some rows of a table, and makes a table of them. Both cost what is picked, where zones can skip the rest.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::SchemaRef;
use ashlar_kernel::{Budget, Column, PAGE_ROWS, Predicate, ValueSet, Zone};

use super::{Part, Segment, Stored, TableState};
use crate::Result;

impl TableState {
    /// The part and the place, in order, of each live row that passes the test made for its segment.
    pub fn select(&self, budget: &Budget, test: impl Fn(&Segment) -> Result<Predicate>) -> Result<Vec<(u32, u32)>> {
        let mut rows = Vec::new();
        for (part, index) in self.parts.iter().zip(0..) {
            rows.extend(part.select(test(&part.segment)?, budget)?.into_iter().map(|row| (index, row)));
        }
        Ok(rows)
    }

    pub fn id_of(&self, (part, row): (u32, u32)) -> u64 {
        self.parts[part as usize].segment.ids.get(row as usize).expect("every row has an id") as u64
    }

    /// The ids of `rows`, each as a range.
    pub fn ids_of(&self, rows: &[(u32, u32)]) -> Vec<Zone> {
        rows.iter().map(|&row| self.id_of(row) as i64).map(|id| Zone { min: id, max: id }).collect()
    }

    /// The values of `rows` in one column.
    pub fn take(&self, column: usize, rows: &[(u32, u32)]) -> Result<ArrayRef> {
        let pieces = self.by_part(rows).map(|(part, rows)| part.segment.columns[column].take(&rows));
        let pieces = pieces.collect::<Result<Vec<_>>>()?;
        Ok(match &pieces[..] {
            [] => new_empty_array(self.schema.columns.field(column).data_type()),
            [only] => only.clone(),
            several => concat(&several.iter().map(|piece| &**piece).collect::<Vec<&dyn Array>>())?,
        })
    }

    /// The values of `rows` in the first columns, which are those of `schema`.
    pub fn batch(&self, schema: &SchemaRef, rows: &[(u32, u32)]) -> Result<RecordBatch> {
        let columns = (0..schema.fields().len()).map(|column| self.take(column, rows));
        Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
    }

    /// A state with only `rows`, which are live and in order. `reserve` is told the size of each copy before it is made.
    pub fn only(&self, rows: &[(u32, u32)], budget: &Budget, reserve: impl Fn(usize) -> Result<()>) -> Result<Self> {
        let mut parts = Vec::new();
        for (part, rows) in self.by_part(rows) {
            let segment = &part.segment;
            if rows.len() == part.live_rows() {
                parts.push(part.clone());
            } else if rows.len() > segment.rows() / 2 {
                let (mut removed, mut kept) = (part.removed.clone(), rows.iter().copied().peekable());
                let (others, bits) = (0..segment.rows() as u32, Arc::make_mut(&mut removed));
                others.filter(|row| kept.next_if_eq(row).is_none()).for_each(|row| bits.insert(row as usize));
                parts.push(Part { segment: segment.clone(), removed });
            } else {
                reserve(segment.bytes().div_ceil(segment.rows()) * rows.len())?;
                parts.extend(budget.pool().map_each(rows.chunks(PAGE_ROWS), |rows| {
                    budget.check()?;
                    let columns = segment.columns.iter().map(|column| column.gather(rows)).collect::<Result<_>>()?;
                    Result::<_>::Ok(Part::from(Segment::with_ids(columns, Column::encode(segment.ids.gather(rows)))))
                })?);
            }
        }
        Ok(Self { parts, ..self.fork() })
    }

    /// The greatest live value of a column that is a lane.
    pub fn greatest(&self, column: usize, budget: &Budget) -> Result<Option<i64>> {
        let mut greatest = None;
        for part in self.parts.iter().rev() {
            let values = &part.segment.columns[column];
            let zone = values.integers.zone();
            if zone.is_empty() || greatest >= Some(zone.max) {
                continue;
            }
            // The zone's own greatest value may have been removed, so the search reaches ever further down.
            for reach in (0..8).map(|bytes| (1u64 << (8 * bytes)) - 1).chain([u64::MAX]) {
                let range = Zone { min: zone.max.saturating_sub_unsigned(reach), ..zone };
                let found = match part.removed.count() {
                    0 => Some(zone.max),
                    _ => values
                        .integers
                        .gather(&part.select(values.within(range, false), budget)?)
                        .values
                        .into_iter()
                        .max(),
                };
                greatest = greatest.max(found);
                if greatest >= Some(range.min) || range.min <= zone.min {
                    break;
                }
            }
        }
        Ok(greatest)
    }

    /// Each run of `rows` that is in one part.
    fn by_part<'a>(&'a self, rows: &'a [(u32, u32)]) -> impl Iterator<Item = (&'a Part, Vec<u32>)> {
        let runs = rows.chunk_by(|a, b| a.0 == b.0);
        runs.map(|rows| (&self.parts[rows[0].0 as usize], rows.iter().map(|row| row.1).collect()))
    }
}

impl Segment {
    /// The test for the row with the id `first`, and those that arrived after it.
    pub fn ids_from(&self, first: u64) -> Predicate {
        Predicate::In(self.ids.clone(), Arc::new(ValueSet::new([Zone { min: first as i64, max: i64::MAX }], false)))
    }
}

impl Stored {
    /// The test of a lane for the values in `range`, and for null if `null`.
    pub fn within(&self, range: Zone, null: bool) -> Predicate {
        Predicate::In(self.integers.clone(), Arc::new(ValueSet::new([range], null)))
    }

    /// A column of `rows`. It shares the dictionary, unless reading that would cost more than reading the rows.
    fn gather(&self, rows: &[u32]) -> Result<Self> {
        match &self.dictionary {
            Some(values) if values.len() > rows.len() => Self::encode(&self.take(rows)?),
            _ => Ok(Self { integers: Arc::new(Column::encode(self.integers.gather(rows))), ..self.clone() }),
        }
    }
}
