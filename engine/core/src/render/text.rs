//! Shows users' text so that it can't drive a terminal, or pass for one of a table's own labels.

use std::fmt::{self, Write};

/// Stands for a level that is summed over.
pub(super) const TOTAL: &str = "Total";
/// Stands for the null member, and for a null value.
pub(super) const NULL: &str = "(null)";

/// Text with its control characters spelt out, as `\n` or `\u{1b}`.
pub(super) struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| if is_unprintable(c) { c.escape_default().fmt(f) } else { f.write_char(c) })
    }
}

/// A text value: bare if it can be read in only one way, and otherwise in quotes.
pub(super) struct Literal<'a>(pub &'a str);

impl fmt::Display for Literal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0;
        let misleading = ["", TOTAL, NULL].iter().any(|label| text.eq_ignore_ascii_case(label))
            || text.trim().len() < text.len()
            || text.starts_with('"')
            || text.contains(is_unprintable);
        if misleading {
            write!(f, "\"{}\"", Escaped(&text.replace('\\', "\\\\").replace('"', "\\\"")))
        } else {
            f.write_str(text)
        }
    }
}

/// An expression on one line.
pub(super) fn one_line(expression: &str) -> String {
    Escaped(&expression.trim().lines().map(str::trim).collect::<Vec<_>>().join(" ")).to_string()
}

/// Control characters, and the invisible ones that break a line or turn it around.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200b}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}
