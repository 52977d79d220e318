//! Finds a table's rows by key, and checks that keys are unique and not null.
//!
//! Each segment indexes its own rows when first asked. The index holds row numbers only, and compares keys in place.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::LazyLock;

use arrow::array::{Array, ArrayRef};
use arrow::util::display::array_value_to_string;
use ashlar_kernel::{Column, PAGE_ROWS, Zone};
use hashbrown::{DefaultHashBuilder, HashTable};

use super::values::{Atom, Atoms};
use super::{Part, Segment, TableSchema};
use crate::{Error, Result};

/// A segment's rows, by key.
pub(super) enum KeyIndex {
    /// For a key of one column with a narrow range: the row of each value from the least on, or `NO_ROW`.
    Dense(Vec<u32>),
    Hashed(HashTable<u32>),
}

const NO_ROW: u32 = u32::MAX;

/// The key columns of one segment.
struct Keys<'a>(Vec<(&'a Column, Option<Atoms<'a>>)>);

impl<'a> Keys<'a> {
    fn of(segment: &'a Segment, key: &[usize]) -> Result<Self> {
        let column = |&index: &usize| {
            let stored = &segment.columns[index];
            Ok((&*stored.integers, stored.dictionary.as_deref().map(Atoms::of).transpose()?))
        };
        key.iter().map(column).collect::<Result<_>>().map(Self)
    }

    #[inline]
    fn atoms(&self, row: u32) -> impl Iterator<Item = Atom<'a>> {
        self.0.iter().map(move |(column, dictionary)| match (column.get(row as usize), dictionary) {
            (Some(code), Some(values)) => values.get(code as usize),
            (Some(value), None) => Atom::Number(value.into()),
            (None, _) => Atom::Null,
        })
    }

    /// The range of the first column's values, unless they are in a dictionary.
    fn zone(&self) -> Option<Zone> {
        self.0[0].1.is_none().then(|| self.0[0].0.zone())
    }

    /// Indexes the rows. Fails with a row whose key has a null, or is that of an earlier row.
    fn index(&self) -> Result<KeyIndex, u32> {
        let rows = self.0[0].0.rows();
        if let ([(column, _)], Some(zone)) = (&self.0[..], self.zone())
            && zone.span() < 4 * rows as u64
        {
            let mut slots = vec![NO_ROW; zone.span() as usize + 1];
            for first in (0..rows).step_by(PAGE_ROWS) {
                let lane = column.read(first..rows.min(first + PAGE_ROWS));
                for (at, row) in (0..lane.values.len()).zip(first as u32..) {
                    let slot = &mut slots[(lane.get(at).ok_or(row)? - zone.min) as usize];
                    if std::mem::replace(slot, row) != NO_ROW {
                        return Err(row);
                    }
                }
            }
            return Ok(KeyIndex::Dense(slots));
        }
        let mut table = HashTable::with_capacity(rows);
        for row in 0..rows as u32 {
            let own = hash(self.atoms(row));
            let same = |&other: &u32| self.atoms(other).eq(self.atoms(row));
            if self.atoms(row).any(|atom| atom == Atom::Null) || table.find(own, same).is_some() {
                return Err(row);
            }
            table.insert_unique(own, row, |&row| hash(self.atoms(row)));
        }
        Ok(KeyIndex::Hashed(table))
    }
}

#[inline]
fn hash<'a>(key: impl Iterator<Item = Atom<'a>>) -> u64 {
    static SEED: LazyLock<DefaultHashBuilder> = LazyLock::new(DefaultHashBuilder::default);
    let mut hasher = SEED.build_hasher();
    key.for_each(|atom| atom.hash(&mut hasher));
    hasher.finish()
}

/// Looks keys up among some parts of a table.
pub(crate) struct KeyFinder<'a> {
    schema: &'a TableSchema,
    parts: &'a [Part],
}

impl<'a> KeyFinder<'a> {
    pub fn new(schema: &'a TableSchema, parts: &'a [Part]) -> Self {
        Self { schema, parts }
    }

    /// For each row of `keys`, which has an array for each key column, the part and the live row that has it.
    pub fn find(&self, keys: &[ArrayRef]) -> Result<Vec<Option<(u32, u32)>>> {
        let wanted = keys.iter().map(|array| Atoms::of(array)).collect::<Result<Vec<_>>>()?;
        let key_at = |at: usize| wanted.iter().map(move |atoms| atoms.get(at));
        let number_at = |at: usize| match wanted[0].get(at) {
            Atom::Number(number) => i64::try_from(number).ok(),
            _ => None,
        };
        let mut found = vec![None; keys[0].len()];
        let numbers = (0..found.len()).filter_map(number_at);
        let range = numbers.fold(Zone::EMPTY, |zone, number| zone.union(Zone { min: number, max: number }));
        for (part, index) in self.parts.iter().zip(0..) {
            let stored = Keys::of(&part.segment, &self.schema.key)?;
            let zone = stored.zone();
            // Keys that arrive in order thus never touch the indexes of older segments.
            if zone.is_some_and(|zone| zone.max < range.min || range.max < zone.min) {
                continue;
            }
            let key_index = self.index(&part.segment)?;
            for (at, found) in found.iter_mut().enumerate().filter(|(_, found)| found.is_none()) {
                let row = match key_index {
                    KeyIndex::Dense(slots) => {
                        let offset = number_at(at).zip(zone).map(|(number, zone)| number.wrapping_sub(zone.min));
                        offset.and_then(|offset| slots.get(offset as usize)).filter(|&&row| row != NO_ROW)
                    }
                    KeyIndex::Hashed(table) => table.find(hash(key_at(at)), |&row| stored.atoms(row).eq(key_at(at))),
                };
                *found = row.filter(|&&row| !part.removed.contains(row as usize)).map(|&row| (index, row));
            }
        }
        Ok(found)
    }

    /// Checks that no key within a segment is null or repeated.
    pub fn check_unique(&self, segment: &Segment) -> Result<()> {
        if self.schema.key.is_empty() { Ok(()) } else { self.index(segment).map(drop) }
    }

    /// The key columns of some rows.
    pub fn keys_of(&self, segment: &Segment, rows: &[u32]) -> Result<Vec<ArrayRef>> {
        self.schema.key.iter().map(|&column| segment.columns[column].take(rows)).collect()
    }

    fn index<'s>(&self, segment: &'s Segment) -> Result<&'s KeyIndex> {
        if let Some(index) = segment.key_index.get() {
            return Ok(index);
        }
        let index = Keys::of(segment, &self.schema.key)?.index().map_err(|row| self.bad_key(segment, row))?;
        Ok(segment.key_index.get_or_init(|| index))
    }

    /// The error for a row whose key is null or taken.
    pub fn bad_key(&self, segment: &Segment, row: u32) -> Error {
        let values = match self.keys_of(segment, &[row]) {
            Ok(values) => values,
            Err(error) => return error,
        };
        let names = self.schema.key.iter().map(|&column| self.schema.columns.field(column).name().as_str());
        let table = self.schema.name();
        Error::Data(match names.clone().zip(&values).find(|(_, value)| value.is_null(0)) {
            Some((name, _)) => format!("table `{table}` has a row in which the key column `{name}` is null"),
            None => format!("table `{table}` would have two rows with the key {}", show_key(names, &values)),
        })
    }
}

/// `id = 7, line = 2`, from the first row of `values`.
pub(crate) fn show_key<'a>(names: impl Iterator<Item = &'a str>, values: &[ArrayRef]) -> String {
    let show = |(name, value): (&str, &ArrayRef)| match value.is_null(0) {
        true => format!("{name} = null"),
        false => format!("{name} = {}", array_value_to_string(value, 0).unwrap_or_default()),
    };
    names.zip(values).map(show).collect::<Vec<_>>().join(", ")
}
