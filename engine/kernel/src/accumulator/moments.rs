//! What variances and correlations are made from.
//!
//! Each group sums the distances of its values from its first one. That avoids the cancellation of plain sums of
//! squares, without the division for each row that running means need.

use super::{Accumulator, Groups, merged};
use crate::{Stop, from_ordered};

/// Sums over a group of two inputs' distances from their means. With one input, only `xx` means anything.
#[derive(Debug, Clone, Copy, Default)]
pub struct Moments {
    /// The number of rows.
    pub count: f64,
    /// The mean of each input.
    pub means: [f64; 2],
    /// The sum of the first input's squared distances.
    pub xx: f64,
    /// The same for the second input.
    pub yy: f64,
    /// The sum of the products of the two distances.
    pub xy: f64,
}

impl Moments {
    /// Adds the rows of another group.
    pub fn merge(&mut self, other: &Self) {
        let about_means = |&Self { count, means, xx, yy, xy }: &Self| Sums {
            origin: means,
            distances: [0.0; 2],
            squares: [xx, yy],
            products: xy,
            count,
        };
        let mut sums = about_means(self);
        sums.merge(&about_means(other));
        *self = sums.moments();
    }
}

/// One cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Sums {
    origin: [f64; 2],
    distances: [f64; 2],
    squares: [f64; 2],
    products: f64,
    count: f64,
}

impl Sums {
    #[inline(always)]
    fn add(&mut self, point: [f64; 2], on_first_row: impl FnOnce()) {
        if self.count == 0.0 {
            std::hint::cold_path();
            self.origin = point;
            on_first_row();
        }
        let [x, y] = [point[0] - self.origin[0], point[1] - self.origin[1]];
        self.distances = [self.distances[0] + x, self.distances[1] + y];
        self.squares = [self.squares[0] + x * x, self.squares[1] + y * y];
        self.products += x * y;
        self.count += 1.0;
    }

    fn moments(&self) -> Moments {
        let Self { origin, distances: [x, y], squares, products, count } = *self;
        // Rounding may leave a little below zero. `max` would also hide a NaN.
        let spread = |sum: f64| if sum < 0.0 { 0.0 } else { sum };
        let (xx, yy) = (spread(squares[0] - x * x / count), spread(squares[1] - y * y / count));
        Moments { count, means: [origin[0] + x / count, origin[1] + y / count], xx, yy, xy: products - x * y / count }
    }

    /// Adds `other`, moved to this origin.
    fn merge(&mut self, other: &Self) {
        if self.count == 0.0 {
            *self = *other;
        } else if other.count > 0.0 {
            let step = [other.origin[0] - self.origin[0], other.origin[1] - self.origin[1]];
            let moved = |i: usize, j: usize| {
                step[i] * other.distances[j] + step[j] * other.distances[i] + other.count * step[i] * step[j]
            };
            for (axis, step) in step.iter().enumerate() {
                self.squares[axis] += other.squares[axis] + moved(axis, axis);
                self.distances[axis] += other.distances[axis] + other.count * step;
            }
            self.products += other.products + moved(0, 1);
            self.count += other.count;
        }
    }
}

pub(crate) struct MomentSums {
    floats: bool,
    groups: Vec<Sums>,
    reached: Option<Vec<u32>>,
}

impl MomentSums {
    pub(crate) fn new(floats: bool) -> Self {
        Self { floats, groups: Vec::new(), reached: None }
    }

    pub(crate) fn moments(&self) -> impl Iterator<Item = Moments> {
        self.groups.iter().map(Sums::moments)
    }
}

impl Accumulator for MomentSums {
    fn empty(&self) -> Box<dyn Accumulator> {
        Box::new(Self::new(self.floats))
    }

    fn grow(&mut self, groups: usize) {
        self.groups.resize(groups, Sums::default());
    }

    fn update(&mut self, groups: Groups, lanes: &[Vec<i64>]) -> Result<(), Stop> {
        let (sums, x, y) = (&mut self.groups[..], &lanes[0][..], &lanes[lanes.len() - 1][..]);
        let reached = &mut self.reached;
        let mut add =
            |group: usize, point| sums[group].add(point, || reached.iter_mut().for_each(|it| it.push(group as u32)));
        match self.floats {
            true => groups.for_each(|group, row| add(group, [from_ordered(x[row]), from_ordered(y[row])])),
            false => groups.for_each(|group, row| add(group, [x[row] as f64, y[row] as f64])),
        }
        Ok(())
    }

    fn reached(&mut self) -> Option<&[u32]> {
        Some(self.reached.get_or_insert_default())
    }

    fn merge(&mut self, other: &dyn Accumulator, to: &[u32]) -> Result<(), Stop> {
        merged(&other.cast::<Self>().groups, to).for_each(|(sums, group)| self.groups[group].merge(sums));
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.groups.capacity() * size_of::<Sums>()
    }
}
