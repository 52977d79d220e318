//! Looks names up, and says what there is when that fails.

use ashlar_dsl::same_name;

use crate::{Error, Result};

/// The place of `name` among `known`, which are the `kind`s of something.
pub(crate) fn find<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Result<usize> {
    known.clone().position(|it| same_name(it, name)).ok_or_else(|| unknown(kind, name, known))
}

/// The error for a name that is no `kind`. It lists those that are, or if they are many the most alike.
pub(crate) fn unknown(kind: &str, name: &str, known: impl IntoIterator<Item = impl Into<String>>) -> Error {
    const LISTED: usize = 30;
    const ALIKE: usize = 8;
    let mut known: Vec<String> = known.into_iter().map(Into::into).collect();
    let more = if known.len() > LISTED { known.len() - ALIKE } else { 0 };
    if more > 0 {
        let name: String = name.to_lowercase().chars().take(100).collect();
        known.sort_by_cached_key(|it| {
            datafusion::common::utils::datafusion_strsim::levenshtein(&it.to_lowercase(), &name)
        });
        known.truncate(ALIKE);
    }
    let choices = match (known.is_empty(), more) {
        (true, _) => format!("no {kind} was given"),
        (_, 0) => format!("choose from {}", known.join(", ")),
        _ => format!("choose from {} and {more} more", known.join(", ")),
    };
    Error::Query(format!("there is no {kind} `{}`; {choices}", excerpt(name)))
}

/// `text`, cut short if it would swamp a message.
pub(crate) fn excerpt(text: &str) -> String {
    text.char_indices().nth(120).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// A name given outside any expression, where the double quotes that SQL might need are optional.
pub(crate) fn unquoted(name: &str) -> &str {
    let name = name.trim();
    name.strip_prefix('"').and_then(|name| name.strip_suffix('"')).unwrap_or(name)
}
