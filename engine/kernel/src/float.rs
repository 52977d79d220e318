//! Floats as integers that sort alike, so that zones, ranges, minima and ranks need no twin for floats.

use crate::simd::vectorised;

/// The integer that stands for `value`. The two zeros become one, and so do all NaNs, which sort last.
#[inline]
pub fn to_ordered(value: f64) -> i64 {
    flip(if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits() as i64)
}

/// The float that `ordered` stands for.
#[inline]
pub fn from_ordered(ordered: i64) -> f64 {
    f64::from_bits(flip(ordered) as u64)
}

/// [`from_ordered`] for many.
pub(crate) fn from_ordered_in_place(values: &mut [i64]) -> &mut [f64] {
    vectorised!(values.iter_mut().for_each(|value| *value = flip(*value)));
    bytemuck::cast_slice_mut(values)
}

/// Around this float, adding one to the bits adds one to the value.
pub(crate) const MIDDLE: f64 = (3u64 << 51) as f64;

/// An integer within 2⁵¹ of zero as a float. Few CPUs can convert vectors of 64 bits, and all can do this.
#[inline(always)]
pub(crate) fn from_small(value: i64) -> f64 {
    f64::from_bits(MIDDLE.to_bits().wrapping_add_signed(value)) - MIDDLE
}

/// Replaces integers by the nearest floats.
pub(crate) fn from_integers(values: &mut [i64]) -> &mut [f64] {
    vectorised! {
        match values.iter().fold(0, |bits, value| bits | value.wrapping_add(1 << 51)) >> 52 {
            0 => values.iter_mut().for_each(|value| *value = from_small(*value).to_bits() as i64),
            _ => values.iter_mut().for_each(|value| *value = (*value as f64).to_bits() as i64),
        }
    }
    bytemuck::cast_slice_mut(values)
}

/// Reverses the order of the negative floats, whose bits otherwise grow as they fall.
#[inline]
fn flip(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}
