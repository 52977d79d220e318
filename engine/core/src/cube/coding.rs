//! Gives each row of a segment the code of its member in a level.
//!
//! The work is done once for each distinct input, never for each row: once for each row of a joined table, or each
//! date, or each text. Only the last step, a table look-up, touches every row.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use ashlar_kernel::{Budget, Column, Distinct, rank};

use super::model::Path;
use super::{Attribute, Members, View};
use crate::Result;
use crate::expr::Scalar;
use crate::store::{Segment, Stored, naming_bad_row};

/// A level over one segment.
pub(super) struct Coded {
    /// Their parents are codes of the same segment's level above.
    pub members: Arc<Members>,
    pub codes: Arc<Column>,
    /// The codes that some row has, in order.
    pub reached: Vec<u32>,
}

impl Coded {
    /// `codes` has one for each distinct value of `basis`.
    fn new(
        members: Arc<Members>,
        basis: &Arc<Column>,
        distinct: &Distinct,
        codes: &[u32],
        budget: &Budget,
    ) -> Result<Self> {
        let reached = rank(&codes.iter().map(|&code| code.into()).collect::<Vec<_>>()).distinct;
        let reached = reached.into_iter().map(|code| code as u32).collect();
        // A column of text has a sorted dictionary, so as a top level it is its own codes.
        let codes =
            if distinct.are_coded_as(codes) { basis.clone() } else { distinct.recode(basis, codes, budget)?.into() };
        Ok(Self { members, codes, reached })
    }
}

impl View<'_> {
    pub(super) fn coded(&self, source: usize, segment: &Segment, path: &Path) -> Result<Arc<Coded>> {
        let (name, reads) = self.cache_key(source, path);
        segment.cache.get_or_build(&name, &reads, self.budget, || match self.cube.join_before(source, path) {
            Some(join) => self.code_through(join, segment, path),
            None => self.code_here(source, segment, path),
        })
    }

    /// For a path that lies wholly beyond one join: codes the joined table, and carries the codes over.
    fn code_through(&self, join: usize, segment: &Segment, path: &Path) -> Result<Coded> {
        let (keys, codes) = (self.foreign_keys(join, segment)?, self.codes_by_key(join, segment, path)?);
        Coded::new(self.level_of(join, path)?.members.clone(), &keys.basis, &keys.distinct, &codes, self.budget)
    }

    /// The code of such a path for each distinct foreign key of a segment.
    fn codes_by_key(&self, join: usize, segment: &Segment, path: &Path) -> Result<Vec<u32>> {
        let (level, matches) = (self.level_of(join, path)?, self.matches(join, segment)?);
        let codes = self.budget.tabulate(matches.len(), |at| {
            let (part, row) = (&level.parts[matches[at].0 as usize], matches[at].1 as usize);
            let code = part.coded.codes.get(row).expect("null is a member, with a code");
            part.map.as_ref().map_or(code as u32, |map| map[code as usize])
        })?;
        Ok(codes)
    }

    /// For any other path: finds a column that decides the member, and evaluates one row for each of its values.
    fn code_here(&self, source: usize, segment: &Segment, path: &Path) -> Result<Coded> {
        let basis = self.basis(source, segment, path)?;
        // Beneath a joined table's levels there is often its foreign key, whose parents need no pass over the rows.
        let join = path.parent.as_ref().and_then(|parent| self.cube.join_before(source, parent));
        let keys =
            join.map(|join| self.foreign_keys(join, segment)).transpose()?.filter(|it| Arc::ptr_eq(&it.basis, &basis));
        let distinct = match &keys {
            Some(keys) => &keys.distinct,
            None => &Distinct::of(&basis, self.budget)?,
        };
        let rows = distinct.rows();
        let own = path.columns.iter().filter(|&&(owner, _)| owner == source);
        let text_bytes = own.map(|&(_, column)| segment.columns[column].dictionary_bytes()).sum();
        let _room = Members::room(rows.len(), text_bytes, self.budget)?;
        let parents = match (&path.parent, join.filter(|_| keys.is_some())) {
            (Some(parent), Some(join)) => self.codes_by_key(join, segment, parent)?,
            (Some(parent), None) => self
                .coded(source, segment, parent)?
                .codes
                .gather(rows)
                .values
                .into_iter()
                .map(|code| code as u32)
                .collect(),
            (None, _) => vec![0; rows.len()],
        };
        let evaluate = |scalar| self.evaluate(source, segment, scalar, rows, path);
        let (values, sort_keys) = (evaluate(&path.value)?, path.sort_by.as_ref().map(evaluate).transpose()?);
        let (members, codes) = Members::gather(&parents, &values, sort_keys.as_deref())?;
        Coded::new(Arc::new(members), &basis, distinct, &codes, self.budget)
    }

    /// A column in which equal rows have the same member and the same sort key.
    pub(super) fn basis(&self, source: usize, segment: &Segment, path: &Path) -> Result<Arc<Column>> {
        if let Some(column) = self.deciding_column(source, segment, path) {
            return Ok(column);
        }
        let parent = path.parent.iter().map(|parent| Ok(self.coded(source, segment, parent)?.codes.clone()));
        let own = [&path.value].into_iter().chain(&path.sort_by).map(|it| self.derive(source, segment, it, path));
        combine(parent.chain(own.map(|stored| Ok(stored?.integers))).collect::<Result<_>>()?, self.budget)
    }

    /// The one column of the segment that the whole path follows from, if there is one and its values repeat.
    fn deciding_column(&self, source: usize, segment: &Segment, path: &Path) -> Option<Arc<Column>> {
        let mut columns =
            path.columns.iter().flat_map(|&(owner, column)| match self.cube.route(source, owner).first() {
                Some(&join) => self.cube.sources[join].on.clone(),
                None => vec![column],
            });
        let only = columns.next().filter(|&first| columns.all(|column| column == first))?;
        Some(segment.columns[only].integers.clone()).filter(|column| Distinct::is_dense(column))
    }

    /// An expression's value in every row.
    fn derive(&self, source: usize, segment: &Segment, scalar: &Scalar<Attribute>, path: &Path) -> Result<Stored> {
        // Coding the inputs now leaves the pages nothing to wait for.
        let mut columns = self.columns(source, segment, &scalar.inputs)?;
        if scalar.as_input().is_some() {
            return Ok(columns.remove(0));
        }
        let explain = |rows: &[u32]| self.evaluate(source, segment, scalar, rows, path).map(drop);
        Stored::derive(scalar, &columns, segment.rows(), self.budget, explain)
    }

    /// The values of one of a path's expressions in some rows of a segment.
    pub(super) fn evaluate(
        &self,
        source: usize,
        segment: &Segment,
        scalar: &Scalar<Attribute>,
        rows: &[u32],
        path: &Path,
    ) -> Result<ArrayRef> {
        let columns = self.columns(source, segment, &scalar.inputs)?;
        let attempt = |some: Range<usize>| {
            let values = scalar.evaluate(Stored::take_each(&columns, &rows[some.clone()])?, some.len());
            values.map_err(|error| error.in_data().within(&path.key))
        };
        let schema = &self.table(source).schema;
        let name = |at: usize| format!("table `{}`, {}", schema.name(), schema.name_stored_row(segment, rows[at]));
        naming_bad_row(rows.len(), attempt, name)
    }

    /// The values of `attributes` in the rows of a segment of the facts.
    pub fn fact_columns(&self, segment: &Segment, attributes: &[Attribute]) -> Result<Vec<Stored>> {
        self.columns(super::model::FACTS, segment, attributes)
    }

    /// The values of `attributes` in the rows of a segment. All but its own columns come as codes of members.
    pub(super) fn columns(&self, source: usize, segment: &Segment, attributes: &[Attribute]) -> Result<Vec<Stored>> {
        let column = |&attribute: &Attribute| match attribute {
            Attribute::Column { source: owner, column } if owner == source => Ok(segment.columns[column].clone()),
            _ => {
                let coded = self.coded(source, segment, &*self.cube.path(attribute)?)?;
                let (integers, values) = (coded.codes.clone(), coded.members.values.clone());
                Ok(Stored { integers, data_type: values.data_type().clone(), dictionary: Some(values) })
            }
        };
        attributes.iter().map(column).collect()
    }
}

/// A column in which two rows are equal just where they are in all of `columns`, of which there is at least one.
pub(super) fn combine(columns: Vec<Arc<Column>>, budget: &Budget) -> Result<Arc<Column>> {
    let narrow = |column: Arc<Column>| -> Result<_> {
        if column.zone().span() < 1 << 31 && !column.has_nulls() {
            return Ok(column);
        }
        let distinct = Distinct::of(&column, budget)?;
        Ok(Arc::new(distinct.recode(&column, &(0..distinct.rows().len() as u32).collect::<Vec<_>>(), budget)?))
    };
    let mut columns = columns.into_iter();
    let first = columns.next().expect("there is a column");
    columns.try_fold(first, |high, low| {
        let (high, low) = (narrow(high)?, narrow(low)?);
        let (high_min, low_min, radix) = (high.zone().min, low.zone().min, low.zone().span() as i64 + 1);
        let paired = Column::build(high.rows(), budget, |rows, lane| {
            high.read_into(rows.clone(), lane, 0);
            for (high, low) in lane.values.iter_mut().zip(low.read(rows).values) {
                *high = (*high - high_min) * radix + (low - low_min);
            }
            Ok(())
        });
        Ok(Arc::new(paired?))
    })
}
