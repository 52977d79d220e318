//! Rewrites numbers and dates that a spreadsheet has saved in its own way, so that cells have one notation.
//!
//! As in a table, a value with two readings follows the settings, or else the other values. If neither says, it is
//! refused. SQL is never rewritten: there a comma separates arguments.

use std::ops::Range;

use ashlar_dsl::{ColumnType, DecisionTable};

use super::Sheet;
use crate::source::{Convention, Form};
use crate::{Error, Result};

/// An input or an output whose values a convention bears on.
struct Subject {
    column: usize,
    column_type: ColumnType,
    is_output: bool,
}

impl Sheet {
    pub(super) fn standardise(&mut self, table: &DecisionTable, form: Form) -> Result<()> {
        use ColumnType::{Date, Decimal, Float, Int, Timestamp};
        let dates = self.subjects(table, |it| matches!(it, Date | Timestamp));
        let order = Convention::DayFirst { short_years: table.day_first.is_some() };
        if let Some(day_first) = table.day_first.or_else(|| self.shown(order, &dates)) {
            self.rewrite(order, &dates, |word, _| match order.needed_by(word) {
                Some(needed) if needed != day_first => {
                    Err("has its day and month the other way round than `day_first`")
                }
                _ => Ok(order.standard(word, day_first)),
            })?;
        }

        let (numbers, comma) =
            (self.subjects(table, |it| matches!(it, Int | Float | Decimal(..))), Convention::DecimalComma);
        let shown = if form == Form::Standard { None } else { self.shown(comma, &numbers) };
        if table.decimal_comma.or(shown) == Some(true) {
            self.rewrite(comma, &numbers, |word, column_type| match comma.standard(word, true) {
                number if word.contains(',') && (number.is_none() || column_type == Int) => {
                    Err("has two readings among decimal commas; put a space after a comma between alternatives")
                }
                number => Ok(number),
            })
        } else if table.decimal_comma.is_none() && form != Form::Standard {
            let doubts_points = form == Form::Semicolons && shown.is_none();
            self.rewrite(comma, &numbers, |word, column_type| {
                let readings = || comma.standard(word, true).zip(comma.standard(word, false));
                let is_doubtful = match word.contains(',') {
                    true => column_type != Int,
                    false => doubts_points && readings().is_some_and(|(one, other)| one != other),
                };
                if is_doubtful { Err("has two readings; set `decimal_comma` to true or false") } else { Ok(None) }
            })
        } else {
            Ok(())
        }
    }

    fn subjects(&self, table: &DecisionTable, is_wanted: impl Fn(ColumnType) -> bool) -> Vec<Subject> {
        let all = table.inputs.iter().map(|it| (it, false)).chain(table.outputs.iter().map(|it| (it, true)));
        let subject = |((name, &column_type), is_output): ((&String, &ColumnType), bool)| {
            Some(Subject { column: self.find(name).filter(|_| is_wanted(column_type))?, column_type, is_output })
        };
        all.filter_map(subject).collect()
    }

    /// What the values with only one reading agree on.
    fn shown(&self, convention: Convention, subjects: &[Subject]) -> Option<bool> {
        let mut votes = subjects.iter().flat_map(|subject| {
            self.columns[subject.column].cells.iter().flat_map(move |cell| {
                subject.words(cell, convention).into_iter().filter_map(move |word| {
                    let is_end = cell[..word.start].trim_end().ends_with("..")
                        || cell[word.end..].trim_start().starts_with("..");
                    // Anywhere else, `1,5` may be two alternatives.
                    let is_one = subject.is_output || is_end || !cell[word.clone()].contains(',');
                    is_one.then(|| convention.needed_by(&cell[word]))?
                })
            })
        });
        votes.next().filter(|&first| votes.all(|vote| vote == first))
    }

    /// Replaces each word by what `standard` makes of it, if anything.
    fn rewrite(
        &mut self,
        convention: Convention,
        subjects: &[Subject],
        standard: impl Fn(&str, ColumnType) -> Result<Option<String>, &'static str>,
    ) -> Result<()> {
        for subject in subjects {
            for code in 0..self.columns[subject.column].cells.len() {
                let cell = &self.columns[subject.column].cells[code];
                let (mut rewritten, mut done) = (String::new(), 0);
                for word in subject.words(cell, convention) {
                    let written = &cell[word.clone()];
                    let new = standard(written, subject.column_type).map_err(|fault| {
                        let row =
                            self.columns[subject.column].codes.iter().take_while(|&&it| it as usize != code).count();
                        self.blame(
                            row as u32,
                            subject.column,
                            Error::Rules(format!("`{}` {fault}", crate::names::excerpt(written))),
                        )
                    })?;
                    rewritten.extend([&cell[done..word.start], new.as_deref().unwrap_or(written)]);
                    done = word.end;
                }
                self.columns[subject.column].cells[code] = rewritten + &cell[done..];
            }
        }
        Ok(())
    }
}

impl Subject {
    /// Where the values in a cell are. SQL has none.
    fn words(&self, cell: &str, convention: Convention) -> Vec<Range<usize>> {
        if self.is_output {
            let is_value = [true, false].iter().any(|&holds| convention.standard(cell, holds).is_some());
            return is_value.then_some(0..cell.len()).into_iter().collect();
        } else if cell.contains('?') {
            return Vec::new();
        }
        let is_break = |&(at, sign): &(usize, &str)| {
            let (before, after) = (&cell[..at], &cell[at + sign.len()..]);
            let is_digit = |it: char| it.is_ascii_digit();
            match sign {
                "." => before.ends_with('.') || after.starts_with('.'),
                "," => {
                    convention != Convention::DecimalComma
                        || !before.ends_with(is_digit)
                        || !after.starts_with(is_digit)
                }
                _ => true,
            }
        };
        let breaks = cell.match_indices(|it: char| ".,|&()[]<>=!≠≤≥\"".contains(it)).filter(is_break);
        let mut start = 0;
        let word = |(end, sign): (usize, &str)| {
            let piece = cell[std::mem::replace(&mut start, end + sign.len())..end].trim_start();
            (!piece.is_empty()).then(|| end - piece.len()..end - piece.len() + piece.trim_end().len())
        };
        breaks.chain([(cell.len(), "")]).filter_map(word).collect()
    }
}
