//! Puts a lone number or date into the standard notation, for cells that hold more than a value, as rules do.

use super::block::Origin;
use super::{date, number};

/// A habit of writing that some people have, and others don't.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Convention {
    DecimalComma,
    /// With `short_years`, two digits may be a year.
    DayFirst {
        short_years: bool,
    },
}

impl Convention {
    /// Whether `word` can only be read if the convention holds, or only if it fails.
    pub fn needed_by(self, word: &str) -> Option<bool> {
        match self {
            Self::DecimalComma => number::read(word, Origin::Semicolons)?.needs(),
            Self::DayFirst { short_years } => date::read(word, short_years)?.needs(),
        }
    }

    /// `word` with a decimal point, or in ISO 8601, if it is a value where the convention `holds` or fails.
    pub fn standard(self, word: &str, holds: bool) -> Option<String> {
        Some(match self {
            Self::DecimalComma => number::read(word, Origin::Semicolons)?.given(holds)?.to_string(),
            Self::DayFirst { short_years } => date::read(word, short_years)?.given(holds)?.to_string(),
        })
    }
}
