//! A first row that is no data: a row of units, or the header itself under a title that is as wide as the table.
//!
//! It might be data after all, so it isn't dropped on a guess. The file is refused until a setting says which it is.

use ashlar_dsl::{TableDefinition, same_name};

use super::block::{Block, Column};
use super::evidence::is_word;
use super::spelling::Spelling;
use super::{data, excerpt};
use crate::Result;

/// How many rows show what a column holds, to judge the first row by.
const SAMPLE_ROWS: usize = 1000;

/// Fails if the first row has only words, where the rows under it have numbers.
pub(super) fn refuse_units(table: &TableDefinition, block: &Block) -> Result<()> {
    if !block.under_header || block.rows < 2 || table.skip_first.is_some() {
        return Ok(());
    }
    let spelling = Spelling::of(table);
    let value = |column, row| Column::cell(column, row).filter(|cell| !spelling.is_null(cell));
    let below = |column| (1..block.rows.min(SAMPLE_ROWS)).filter_map(move |row| value(column, row));
    let (mut units, mut labels) = (Vec::new(), Vec::new());
    for column in &block.columns {
        let Some(first) = value(column, 0) else { continue };
        let is_declared = table.types.keys().any(|name| same_name(name, &column.name));
        if !is_word(first) {
            return Ok(());
        } else if !is_declared && below(column).next().is_some() && !below(column).any(is_word) {
            units.push((first, column));
        } else {
            labels.push((first, column));
        }
    }
    let Some(&(unit, column)) = units.first() else { return Ok(()) };
    // One odd value in an otherwise ordinary row just makes its column text. A label that comes again is ordinary.
    let stands_out = || {
        let recurs = |&(label, column): &(&str, _)| below(column).any(|cell| cell == label);
        is_caption(unit) && below(column).count() > 1 && !labels.iter().any(recurs)
    };
    if units.len() > 1 || (labels.is_empty() && block.columns.len() > 1) || stands_out() {
        return Err(data(format!(
            "{} has only words, with `{}` above the values of `{}`; set `skip_first = 1` if it is a row of units, \
             `header_line` if it names the columns under a title, or `skip_first = 0` if it is data",
            (block.place)(0),
            excerpt(unit),
            column.name
        )));
    }
    Ok(())
}

/// Whether a word could be a unit or a name, as `kg`, `m2` and `%` could. `-`, `$5` and `12a` are odd values.
fn is_caption(word: &str) -> bool {
    match word.matches(|it: char| it.is_ascii_digit()).count() {
        0 => word.contains(|it: char| it.is_alphabetic() || "%‰°$€£¥₹".contains(it)),
        1 => word.starts_with(char::is_alphabetic),
        _ => word.contains(char::is_alphabetic) && word.contains(' '),
    }
}
