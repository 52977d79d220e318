//! A number as it was written, with all its digits.

use ashlar_dsl::Value;

pub(crate) const MAX_DIGITS: i64 = 38;

/// `digits` times ten to the `exponent`. The digits end in no zero, so equal numbers are equal here.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Exact {
    digits: i128,
    exponent: i64,
}

impl Exact {
    pub fn parse(number: &str) -> Option<Self> {
        let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let significant = all.trim_end_matches('0');
        if matches!(significant, "" | "-") {
            return Some(Self { digits: 0, exponent: 0 });
        }
        let shift = (all.len() - significant.len()) as i64 - fraction.len() as i64;
        Some(Self { digits: significant.parse().ok()?, exponent: i64::from(exponent.parse::<i32>().ok()?) + shift })
    }

    pub fn decimal(self) -> Option<Value> {
        let zeros = u32::try_from(self.exponent.max(0)).ok()?;
        let (digits, scale) = (self.digits.checked_mul(10_i128.checked_pow(zeros)?)?, (-self.exponent).max(0));
        let fits = digits.unsigned_abs() < 10_u128.pow(MAX_DIGITS as u32) && scale <= MAX_DIGITS;
        fits.then_some(Value::Decimal { digits, scale: scale as i8 })
    }

    /// The greatest number of `scale` decimal places that isn't above it, as digits, and whether that is the number
    /// itself. Digits that don't fit come as the nearest that do.
    pub fn floor(self, scale: u8) -> (i128, bool) {
        let shift = self.exponent + i64::from(scale);
        let unit = u32::try_from(shift.unsigned_abs()).map_or(i128::MAX, |places| 10_i128.saturating_pow(places));
        if shift >= 0 { (self.digits.saturating_mul(unit), true) } else { (self.digits.div_euclid(unit), false) }
    }
}
