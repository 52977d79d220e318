//! What variances and correlations are made from.
//!
//! Each group sums the distances of its values from its first one. That avoids the cancellation of plain sums of
//! squares, without the division for each row that running means need.

use super::{Accumulator, Groups, interleaved, merged, spans};
use crate::Stop;
use crate::float::{from_integers, from_ordered_in_place};
use crate::simd::vectorised;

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
    fn add(&mut self, point: [f64; 2]) {
        if self.count == 0.0 {
            std::hint::cold_path();
            self.origin = point;
        }
        let [x, y] = [point[0] - self.origin[0], point[1] - self.origin[1]];
        self.distances = [self.distances[0] + x, self.distances[1] + y];
        self.squares = [self.squares[0] + x * x, self.squares[1] + y * y];
        [self.products, self.count] = [self.products + x * y, self.count + 1.0];
    }

    /// Adds a run in independent lanes, since the compiler may not reorder floats itself.
    #[inline(always)]
    fn add_all(&mut self, xs: &[f64], ys: &[f64]) {
        const LANES: usize = 8;
        // There is at least one of these, which sets the origin.
        let singles = xs.len().saturating_sub(1) % LANES + 1;
        xs.iter().zip(ys).take(singles).for_each(|(&x, &y)| self.add([x, y]));
        let Some((xs, ys)) = xs.get(singles..).zip(ys.get(singles..)) else { return };
        let mut lanes = [[0.0; LANES]; 5];
        for (xs, ys) in xs.as_chunks::<LANES>().0.iter().zip(ys.as_chunks::<LANES>().0) {
            for lane in 0..LANES {
                let [x, y] = [xs[lane] - self.origin[0], ys[lane] - self.origin[1]];
                lanes.iter_mut().zip([x, y, x * x, y * y, x * y]).for_each(|(sums, term)| sums[lane] += term);
            }
        }
        let [x, y, xx, yy, xy] = lanes.map(|sums| sums.iter().sum::<f64>());
        self.distances = [self.distances[0] + x, self.distances[1] + y];
        self.squares = [self.squares[0] + xx, self.squares[1] + yy];
        [self.products, self.count] = [self.products + xy, self.count + xs.len() as f64];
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
    /// A block's inputs, as they are converted.
    inputs: [Vec<i64>; 2],
}

impl MomentSums {
    pub(crate) fn new(floats: bool, groups: usize) -> Self {
        Self { floats, groups: vec![Sums::default(); groups], inputs: Default::default() }
    }

    /// The sums of some groups over all of `parts`, which number them alike and have `copies` of each.
    pub(crate) fn gather<'a>(parts: impl Iterator<Item = &'a Self>, groups: &[u64], copies: usize) -> Self {
        let mut all = Self::new(false, groups.len());
        for part in parts {
            all.floats = part.floats;
            for (sums, &group) in all.groups.iter_mut().zip(groups) {
                part.groups[group as usize * copies..][..copies].iter().for_each(|copy| sums.merge(copy));
            }
        }
        all
    }

    pub(crate) fn moments(&self) -> impl Iterator<Item = Moments> {
        self.groups.iter().map(Sums::moments)
    }
}

impl Accumulator for MomentSums {
    fn empty(&self) -> Box<dyn Accumulator> {
        Box::new(Self::new(self.floats, 0))
    }

    fn grow(&mut self, groups: usize) {
        self.groups.resize(groups, Sums::default());
    }

    fn update(&mut self, groups: Groups, lanes: &[Vec<i64>]) -> Result<(), Stop> {
        let convert = if self.floats { from_ordered_in_place } else { from_integers };
        let mut inputs = self.inputs.iter_mut().zip(lanes).map(|(input, lane)| {
            input.clone_from(lane);
            &*convert(input)
        });
        let xs = inputs.next().expect("moments have an input");
        let (ys, sums) = (inputs.next().unwrap_or(xs), &mut self.groups[..]);
        vectorised! {
            match groups {
                Groups::Runs(runs) => for (group, rows) in spans(runs) {
                    sums[group].add_all(&xs[rows.clone()], &ys[rows]);
                },
                Groups::Each(groups) => {
                    let (xs, ys) = (&xs[..groups.len()], &ys[..groups.len()]);
                    interleaved(groups, #[inline(always)] |row, group| sums[group as usize].add([xs[row], ys[row]]))
                }
            }
        }
        Ok(())
    }

    fn seal(&mut self) -> Result<(), Stop> {
        self.inputs = Default::default();
        Ok(())
    }

    fn merge(&mut self, other: &dyn Accumulator, to: &[u32]) -> Result<(), Stop> {
        merged(&other.cast::<Self>().groups, to).for_each(|(sums, group)| self.groups[group].merge(sums));
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.groups.capacity() * size_of::<Sums>()
    }
}
