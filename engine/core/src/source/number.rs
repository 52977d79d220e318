//! Numbers as people write them.

use std::fmt;

use super::block::Origin;
use super::spelling::Reading;

/// The fewest digits of a phone number that is written in threes, as `912 345 678` is.
pub(super) const PHONE_DIGITS: usize = 9;

/// A number in digits, taken apart but not yet given a type.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Numeral<'a> {
    sign: &'a str,
    /// With any marks between its thousands.
    whole: &'a str,
    /// What follows the decimal mark, if there is one.
    fraction: Option<&'a str>,
    /// What follows the `e`, if there is one.
    exponent: Option<&'a str>,
}

/// The readings of `text` as a number. The convention at stake is whether the comma is the decimal mark.
pub(super) fn read(text: &str, origin: Origin) -> Option<Reading<Numeral<'_>>> {
    let point = Numeral::parse(text, false);
    let is_ungrouped = point.is_some_and(|point| point.whole.bytes().all(|byte| byte.is_ascii_digit()));
    let comma = || Numeral::parse(text, true);
    match origin {
        _ if is_ungrouped && point?.fraction.is_none() => point.map(Reading::Plain),
        Origin::Typed => point.filter(|_| is_ungrouped).map(Reading::Plain),
        Origin::Commas if is_ungrouped || point.is_none() => Reading::of(None, point, None),
        Origin::Tabs if is_ungrouped => Reading::of(comma(), point, Some(false)),
        _ => Reading::of(comma(), point, None),
    }
}

/// Whether `text` is a float that has no digits.
pub(super) fn is_not_finite(text: &str) -> bool {
    let word = text.strip_prefix(['-', '+']).unwrap_or(text);
    ["inf", "infinity", "nan"].iter().any(|known| word.eq_ignore_ascii_case(known))
}

impl<'a> Numeral<'a> {
    /// Takes apart a number such as `-1,234.5e3`, or with `decimal_comma` `-1.234,5e3`.
    pub fn parse(text: &'a str, decimal_comma: bool) -> Option<Self> {
        let (decimal_mark, thousands_mark) = if decimal_comma { (',', '.') } else { ('.', ',') };
        let unsigned = text.strip_prefix(['-', '+', '−']).unwrap_or(text);
        let (first, mut rest) = split_digits(unsigned);
        if (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && let Some(mark) = rest.chars().next()
            && [thousands_mark, ' ', '\u{a0}', '\u{202f}', '\'', '’'].contains(&mark)
        {
            while let Some((group, after)) = rest.strip_prefix(mark).map(split_digits) {
                rest = (group.len() == 3).then_some(after)?;
            }
        }
        let whole = &unsigned[..unsigned.len() - rest.len()];
        let (fraction, after) = rest.strip_prefix(decimal_mark).map(split_digits).unzip();
        let exponent = match after.unwrap_or(rest) {
            "" => None,
            rest => Some(rest.strip_prefix(['e', 'E']).filter(|exponent| exponent.parse::<i16>().is_ok())?),
        };
        let has_digits = !whole.is_empty() || fraction.is_some_and(|fraction| !fraction.is_empty());
        has_digits.then_some(Self { sign: &text[..text.len() - unsigned.len()], whole, fraction, exponent })
    }

    /// Whether it is written as an integer.
    pub fn is_whole(&self) -> bool {
        self.fraction.is_none() && self.exponent.is_none()
    }

    /// Whether reading it as a number would lose something: the zeros of `007`, the shape of a phone number, or the
    /// last digits of an id that is too long for an int.
    pub fn is_code(&self) -> bool {
        let is_phone = || self.sign == "+" && self.whole.len() >= 7;
        let is_too_long = || self.whole.len() > 18 && self.int().is_none();
        let is_too_large = || self.exponent.is_some() && self.float(&mut String::new()).is_none();
        (self.whole.len() > 1 && self.whole.starts_with('0'))
            || if self.is_whole() { is_phone() || is_too_long() } else { is_too_large() }
    }

    /// Whether plain spaces part its digits, as they do in amounts and in phone numbers alike.
    pub fn is_spaced(&self) -> bool {
        self.whole.contains(' ')
    }

    /// Whether it is too short for a phone number, or has what none has.
    pub fn is_amount(&self) -> bool {
        self.whole.bytes().filter(u8::is_ascii_digit).count() < PHONE_DIGITS || !self.is_whole() || self.is_negative()
    }

    pub fn int(&self) -> Option<i64> {
        self.scaled(0)?.try_into().ok()
    }

    /// The number times `10^scale`, if that is an integer.
    pub fn scaled(&self, scale: u8) -> Option<i128> {
        let fraction = self.fraction.unwrap_or_default().trim_end_matches('0');
        let mut digits = self.whole.bytes().chain(fraction.bytes()).filter(u8::is_ascii_digit);
        let digits = digits.try_fold(0_u128, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()))?;
        if digits == 0 {
            return Some(0);
        }
        let shift = i64::from(scale) + self.exponent.map_or(Ok(0), str::parse::<i64>).ok()? - fraction.len() as i64;
        let power = 10_u128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
        let size =
            if shift >= 0 { digits.checked_mul(power)? } else { (digits % power == 0).then(|| digits / power)? };
        i128::try_from(size).ok().map(|size| if self.is_negative() { -size } else { size })
    }

    /// The nearest float, if there is a finite one. `scratch` saves an allocation.
    pub fn float(&self, scratch: &mut String) -> Option<f64> {
        scratch.clear();
        scratch.extend(self.whole.chars().filter(char::is_ascii_digit));
        scratch.extend([".", self.fraction.unwrap_or_default(), "e", self.exponent.unwrap_or("0")]);
        let size = scratch.parse::<f64>().ok().filter(|size| size.is_finite())?;
        Some(if self.is_negative() { -size } else { size })
    }

    fn is_negative(&self) -> bool {
        !matches!(self.sign, "" | "+")
    }
}

/// With a decimal point, and no mark between its thousands.
impl fmt::Display for Numeral<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole: String = self.whole.chars().filter(char::is_ascii_digit).collect();
        write!(f, "{}{whole}", if self.is_negative() { "-" } else { "" })?;
        self.fraction.iter().try_for_each(|fraction| write!(f, ".{fraction}"))?;
        self.exponent.iter().try_for_each(|exponent| write!(f, "e{exponent}"))
    }
}

/// The digits that start `text`, and the rest.
pub(super) fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
