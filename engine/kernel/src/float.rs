//! Floats as integers that sort alike, so that zones, ranges, minima and ranks need no twin for floats.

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

/// Reverses the order of the negative floats, whose bits otherwise grow as they fall.
#[inline]
fn flip(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}
