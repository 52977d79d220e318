//! Numbers as people read them.

use std::fmt;
use std::time::Duration;

/// A count, with thousands separators: 100,000.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Count(pub u64);

impl Count {
    /// The count with its noun: "1 row", "2 rows".
    pub(crate) fn of(self, noun: &str) -> String {
        format!("{self} {noun}{}", if self.0 == 1 { "" } else { "s" })
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.0.to_string();
        separate_thousands(&mut text);
        f.pad(&text)
    }
}

/// A size in the largest unit that it fills: 256 MiB, 1.5 GiB.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [("TiB", 1_u64 << 40), ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
        let Some((name, unit)) = units.into_iter().find(|&(_, unit)| self.0 >= unit) else {
            return f.write_str(&Count(self.0).of("byte"));
        };
        let size = format!("{:.1}", self.0 as f64 / unit as f64);
        write!(f, "{} {name}", size.trim_end_matches(".0"))
    }
}

/// A measured time: 0.42 ms, 37 ms, 1.50 s.
pub(super) struct Elapsed(pub Duration);

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_secs_f64() * 1e3 {
            millis @ ..10.0 => write!(f, "{millis:.2} ms"),
            millis @ ..1000.0 => write!(f, "{millis:.0} ms"),
            millis => write!(f, "{:.2} s", millis / 1e3),
        }
    }
}

/// Puts commas into the whole part of `number`.
pub(super) fn separate_thousands(number: &mut String) {
    let start = usize::from(number.starts_with('-'));
    let digits = number[start..].bytes().take_while(u8::is_ascii_digit).count();
    for from_end in (3..digits).step_by(3) {
        number.insert(start + digits - from_end, ',');
    }
}

/// How a table rounds a column of floats.
///
/// All take as many places as the longest needs, up to [`Self::PLACES`]. A small value takes more, so that it never
/// shows as 0, and a very large one fewer, so that a sum's rounding error stays out of sight.
#[derive(Clone, Copy)]
pub(super) struct Rounding {
    places: usize,
}

impl Rounding {
    const PLACES: i32 = 4;
    const FEWEST_DIGITS: i32 = 4;
    const MOST_DIGITS: i32 = 14;

    pub(super) fn for_column(floats: impl Iterator<Item = f64>) -> Self {
        let mut places = 0;
        for number in floats {
            places = places.max(Self::own_places(number).map_or(0, |(needed, _)| needed));
            if places >= Self::PLACES as usize {
                return Self { places: Self::PLACES as usize };
            }
        }
        Self { places }
    }

    /// Writes a finite `number`.
    pub(super) fn write(self, number: f64, out: &mut impl fmt::Write) -> fmt::Result {
        match Self::own_places(number) {
            // Adding zero takes the sign off -0.
            Some((needed, allowed)) => write!(out, "{:.*}", self.places.clamp(needed, allowed), number + 0.0),
            None => write!(out, "{number:.*e}", Self::FEWEST_DIGITS as usize - 1),
        }
    }

    /// The places that `number` needs, and the most that it may have. `None` if it reads better with an exponent.
    fn own_places(number: f64) -> Option<(usize, usize)> {
        if number == 0.0 {
            return Some((0, Self::PLACES as usize));
        }
        if !(1e-6..1e15).contains(&number.abs()) {
            return None;
        }
        let whole_digits = number.abs().log10().floor() as i32 + 1;
        let allowed =
            Self::PLACES.clamp(Self::FEWEST_DIGITS - whole_digits, Self::MOST_DIGITS.max(whole_digits) - whole_digits);
        let mut digits = (number.abs() * 10_f64.powi(allowed)).round() as u64;
        let mut needed = allowed;
        while needed > 0 && digits.is_multiple_of(10) {
            (digits, needed) = (digits / 10, needed - 1);
        }
        Some((needed as usize, allowed as usize))
    }
}
