//! Sets of locations, column by column.

use ashlar_kernel::rank_tuples;

use super::select;

/// Stands for no code, no place, or no location.
pub(crate) const NONE: u32 = u32::MAX;

/// Locations at one grouping.
#[derive(Clone, Default)]
pub(crate) struct Points {
    pub len: usize,
    /// For each key of the grouping, each location's code.
    pub codes: Vec<Vec<u32>>,
}

impl Points {
    /// Several sets at one grouping, end to end.
    pub fn stack(sets: &[&Self]) -> Self {
        let column = |key: usize| sets.iter().map(|set| &set.codes[key][..]).collect::<Vec<_>>().concat();
        Self { len: sets.iter().map(|set| set.len).sum(), codes: (0..sets[0].codes.len()).map(column).collect() }
    }

    pub fn select(&self, rows: &[u32]) -> Self {
        Self { len: rows.len(), codes: self.codes.iter().map(|codes| select(codes, rows)).collect() }
    }

    /// Each location's place among the distinct ones in order, and how many those are.
    pub fn ranks(&self) -> (Vec<u32>, usize) {
        rank_tuples(&self.codes.iter().map(Vec::as_slice).collect::<Vec<_>>(), self.len)
    }

    /// The distinct locations in order, and the place of each of these among them.
    pub fn distinct(&self) -> (Self, Vec<u32>) {
        let (places, count) = self.ranks();
        let mut rows = vec![0; count];
        places.iter().zip(0..).for_each(|(&place, row)| rows[place as usize] = row);
        (self.select(&rows), places)
    }

    /// The place of each location in `among`, which has none twice, or `NONE`.
    pub fn places_in(&self, among: &Self) -> Vec<u32> {
        let (ranks, count) = Self::stack(&[among, self]).ranks();
        let mut places = vec![NONE; count];
        ranks[..among.len].iter().zip(0..).for_each(|(&rank, place)| places[rank as usize] = place);
        select(&places, &ranks[among.len..])
    }

    pub fn bytes(&self) -> usize {
        self.len * self.codes.len() * 4
    }
}

/// The rows whose entry is not `NONE`.
pub(crate) fn present(entries: &[u32]) -> Vec<u32> {
    (0..).zip(entries).filter_map(|(row, &entry)| (entry != NONE).then_some(row)).collect()
}
