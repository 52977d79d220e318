//! Matches the rows of a segment with those of a joined table, once for each distinct foreign key.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::kernels::cmp::neq;
use arrow::compute::{cast, nullif};
use arrow::datatypes::DataType;
use ashlar_kernel::{Column, Distinct, PAGE_ROWS};

use super::coding::combine;
use super::model::{FACTS, Path};
use super::{Attribute, View};
use crate::store::{KeyFinder, Segment, Stored, show_key};
use crate::{Error, Result};

/// The distinct foreign keys of a segment. They outlive any change to the joined table.
pub(super) struct ForeignKeys {
    pub basis: Arc<Column>,
    pub distinct: Distinct,
}

impl View<'_> {
    pub(super) fn foreign_keys(&self, join: usize, segment: &Segment) -> Result<Arc<ForeignKeys>> {
        let on = &self.cube.sources[join].on;
        segment.cache.get_or_build(&format!("keys in {on:?}"), &[], self.budget, || {
            let basis =
                combine(on.iter().map(|&column| segment.columns[column].integers.clone()).collect(), self.budget)?;
            Ok(ForeignKeys { distinct: Distinct::of(&basis, self.budget)?, basis })
        })
    }

    /// For each distinct foreign key, the part and the row that it matches: the row of nulls, if no other.
    pub(super) fn matches(&self, join: usize, segment: &Segment) -> Result<Arc<Vec<(u32, u32)>>> {
        let (source, table) = (&self.cube.sources[join], self.table(join));
        let name = format!("matches of {:?} in {}", source.on, source.table);
        segment.cache.get_or_build(&name, &[table.into()], self.budget, || {
            let (keys, finder) = (self.foreign_keys(join, segment)?, KeyFinder::new(&table.schema, &table.parts));
            let found = self.budget.pool().map_each(keys.distinct.rows().chunks(PAGE_ROWS), |rows| {
                self.budget.check()?;
                let as_key = |(&column, &key): (&usize, &usize)| {
                    convert(segment.columns[column].take(rows)?, table.schema.columns.field(key).data_type())
                };
                finder.find(&source.on.iter().zip(&table.schema.key).map(as_key).collect::<Result<Vec<_>>>()?)
            })?;
            Ok(found.into_iter().flatten().map(|found| found.unwrap_or((table.parts.len() as u32, 0))).collect())
        })
    }

    /// How many facts have no match in a join.
    pub fn unmatched_count(&self, join: usize) -> Result<u64> {
        match &self.shares {
            Some(shares) => shares.unmatched_count(join, self),
            None => Ok(self.unmatched(join)?.iter().map(|rows| rows.len() as u64).sum()),
        }
    }

    /// For each part of the facts, the live rows that have none.
    fn unmatched(&self, join: usize) -> Result<Vec<Vec<u32>>> {
        let source = &self.cube.sources[join];
        let key = self.cube.scalar(Attribute::Column { source: join, column: source.schema.key[0] })?;
        let name = format!("join `{}` of the cube `{}`", source.name, self.cube.name());
        let level = self.level_of(FACTS, &Path::new(name, None, key.with_expr(key.expr.clone().is_null())?, None))?;
        let filters = super::filter::of_members(&level, &level.members.values);
        self.parts(FACTS).zip(filters).map(|(part, filter)| part.select(filter, self.budget)).collect()
    }

    pub(super) fn check_required_joins(&self) -> Result<()> {
        for (join, source) in self.cube.sources.iter().enumerate().filter(|(_, source)| source.required) {
            let unmatched = self.unmatched(join)?;
            let Some((part, rows)) = self.parts(FACTS).zip(&unmatched).find(|(_, rows)| !rows.is_empty()) else {
                continue;
            };
            let on: Vec<_> =
                source.on.iter().map(|&column| Attribute::Column { source: source.parent, column }).collect();
            let values = Stored::take_each(&self.columns(FACTS, &part.segment, &on)?, &rows[..1])?;
            let names: Vec<_> = on.iter().map(|&column| self.cube.full_name(column)).collect();
            return Err(Error::Data(format!(
                "the cube `{}` requires a row of `{}` for each fact, and there is none for {} (facts without a match: {})",
                self.cube.name(),
                source.schema.name(),
                show_key(names.iter().map(String::as_str), &values),
                unmatched.iter().map(Vec::len).sum::<usize>()
            )));
        }
        Ok(())
    }
}

/// Foreign keys in the key's type. One that the type can't hold, as an integer can't 1.5, becomes null.
fn convert(values: ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if values.data_type() == to {
        return Ok(values);
    }
    let converted = cast(&values, to)?;
    Ok(nullif(&converted, &neq(&cast(&converted, values.data_type())?, &values)?)?)
}
