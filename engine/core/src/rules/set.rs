//! The values that a plain cell accepts, as ranges over one order.
//!
//! Every value but text stands as an integer, as in the store. So each value has a next one, which for text is itself
//! and a NUL, and every test is a list of ranges that include their start and leave out their end.

use std::hash::{Hash, Hasher};

use ashlar_dsl::ColumnType;
use hashbrown::Equivalent;

use crate::store::values::Atom;

/// An [`Atom`] that owns its text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Number(i128),
    Text(Box<str>),
    /// Beyond every value, where null sorts.
    End,
}

impl Key {
    #[inline]
    pub fn atom(&self) -> Atom<'_> {
        match self {
            Self::Number(number) => Atom::Number(*number),
            Self::Text(text) => Atom::Text(text),
            Self::End => Atom::Null,
        }
    }

    pub fn next(&self) -> Self {
        match self {
            Self::Number(number) => Self::Number(number.saturating_add(1)),
            Self::Text(text) => Self::Text(format!("{text}\0").into()),
            Self::End => Self::End,
        }
    }

    /// The least value of a type.
    pub fn least(column_type: ColumnType) -> Self {
        if column_type == ColumnType::Text { Self::Text("".into()) } else { Self::Number(bounds(column_type).0) }
    }

    /// The same place among the values of a type, as one of them or as the end.
    pub fn within(self, column_type: ColumnType) -> Self {
        match (self, bounds(column_type)) {
            (Self::Number(number), (_, max)) if number > max => Self::End,
            (Self::Number(number), (min, _)) => Self::Number(number.max(min)),
            (other, _) => other,
        }
    }
}

fn bounds(column_type: ColumnType) -> (i128, i128) {
    match column_type {
        ColumnType::Bool => (0, 1),
        ColumnType::Decimal(precision, _) => {
            let max = 10_i128.saturating_pow(precision.into()) - 1;
            (-max, max)
        }
        _ => (i64::MIN.into(), i64::MAX.into()),
    }
}

impl From<Atom<'_>> for Key {
    fn from(atom: Atom) -> Self {
        match atom {
            Atom::Number(number) => Self::Number(number),
            Atom::Text(text) => Self::Text(text.into()),
            Atom::Null => Self::End,
        }
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.atom().hash(state);
    }
}

impl Equivalent<Key> for Atom<'_> {
    fn equivalent(&self, key: &Key) -> bool {
        *self == key.atom()
    }
}

#[derive(Debug, Default)]
pub(super) struct Set {
    /// In order. None is empty, and none touches another.
    pub ranges: Vec<(Key, Key)>,
    pub null: bool,
}

impl Set {
    pub const NULL: Self = Self { ranges: Vec::new(), null: true };

    pub fn anything(column_type: ColumnType) -> Self {
        Self { null: true, ..Self::range(Key::least(column_type), Key::End) }
    }

    pub fn range(start: Key, end: Key) -> Self {
        Self { ranges: if start < end { vec![(start, end)] } else { Vec::new() }, null: false }
    }

    pub fn union(sets: Vec<Self>) -> Self {
        let null = sets.iter().any(|set| set.null);
        let mut ranges: Vec<_> = sets.into_iter().flat_map(|set| set.ranges).collect();
        ranges.sort_unstable();
        ranges.dedup_by(|later, earlier| {
            let touches = later.0 <= earlier.1;
            if touches && later.1 > earlier.1 {
                std::mem::swap(&mut later.1, &mut earlier.1);
            }
            touches
        });
        Self { ranges, null }
    }

    pub fn intersection(sets: Vec<Self>, column_type: ColumnType) -> Self {
        let null = sets.iter().all(|set| set.null);
        let outside = Self::union(sets.into_iter().map(|set| set.others(column_type)).collect());
        Self { null, ..outside.others(column_type) }
    }

    /// The values that it lacks. Null is never among them.
    pub fn others(self, column_type: ColumnType) -> Self {
        let (mut ranges, mut from) = (Vec::new(), Key::least(column_type));
        for (start, end) in self.ranges.into_iter().chain([(Key::End, Key::End)]) {
            ranges.extend((from < start).then_some((from, start)));
            from = end;
        }
        Self { ranges, null: false }
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty() && !self.null
    }

    pub fn contains(&self, value: Atom) -> bool {
        match value {
            Atom::Null => self.null,
            _ => self.first_past(value).is_some_and(|start| start.atom() <= value),
        }
    }

    pub fn meets(&self, other: &Self) -> bool {
        let meets = |(start, end): &(Key, Key)| other.first_past(start.atom()).is_some_and(|theirs| theirs < end);
        (self.null && other.null) || self.ranges.iter().any(meets)
    }

    /// The start of the first range that ends after `value`.
    fn first_past(&self, value: Atom) -> Option<&Key> {
        self.ranges.get(self.ranges.partition_point(|(_, end)| end.atom() <= value)).map(|(start, _)| start)
    }
}
