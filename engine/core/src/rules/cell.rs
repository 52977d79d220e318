//! Reads a condition cell: as the set of values that it accepts, or as SQL if it has a `?`.
//!
//! ```text
//! alternatives = tests { ("," | "||") tests }
//! tests        = test { "&&" test }
//! test         = "not(" alternatives ")" | ("[" | "(") value ".." value ("]" | ")") | [operator] value
//! ```

use ashlar_dsl::ColumnType;
use ashlar_kernel::to_ordered;

use super::set::{Key, Set};
use crate::exact::Exact;
use crate::names::excerpt;
use crate::store::values::Atoms;
use crate::{Error, Result, source};

const MAX_DEPTH: usize = 128;

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

/// Each before any that it starts with.
const OPERATORS: [(&str, Operator); 11] = [
    ("==", Operator::Equal),
    ("=", Operator::Equal),
    ("!=", Operator::Unequal),
    ("<>", Operator::Unequal),
    ("≠", Operator::Unequal),
    ("<=", Operator::AtMost),
    ("≤", Operator::AtMost),
    ("<", Operator::Less),
    (">=", Operator::AtLeast),
    ("≥", Operator::AtLeast),
    (">", Operator::Greater),
];

pub(super) fn is_anything(cell: &str) -> bool {
    matches!(cell, "" | "-" | "*")
}

/// The cell as SQL, with the name of `input` for each `?`, if it has one outside double quotes.
pub(super) fn as_sql(cell: &str, input: &str) -> Option<String> {
    if !cell.contains('?')
        || (cell.matches('"').count().is_multiple_of(2) && !cell.split('"').step_by(2).any(|it| it.contains('?')))
    {
        return None;
    }
    let (mut sql, mut quote) = (String::new(), None);
    for character in cell.chars() {
        match (character, quote) {
            ('?', None) => {
                sql += &format!(" \"{}\" ", input.replace('"', "\"\""));
                continue;
            }
            ('\'' | '"', None) => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            _ => {}
        }
        sql.push(character);
    }
    Some(sql)
}

/// The values that a plain cell accepts.
pub(super) fn parse(cell: &str, column_type: ColumnType) -> Result<Set> {
    let mut parser = Parser { cell, rest: cell, column_type, depth: 0 };
    let set = parser.alternatives()?;
    match parser.rest.trim() {
        "" => Ok(set),
        rest => refuse(format!("`{}` can't follow here; join tests with `,`, `||` or `&&`", excerpt(rest))),
    }
}

/// Whether a bare word looks meant as syntax, or as syntax that an editor has restyled. As text it would match nothing.
fn is_mistyped(word: &str) -> bool {
    word.starts_with(['=', '<', '>', '“', '”', '„'])
        || (word.starts_with(['\'', '‘']) && word.ends_with(['\'', '’']))
        || (word.starts_with('[') && !word.contains(']'))
        || word.contains('\n')
        || matches!(word, "–" | "—" | "−")
}

fn refuse<T>(cause: impl Into<String>) -> Result<T> {
    Err(Error::Rules(cause.into()))
}

struct Parser<'a> {
    cell: &'a str,
    rest: &'a str,
    column_type: ColumnType,
    /// How many `not(` are open.
    depth: usize,
}

/// A value as it is written.
enum Word<'a> {
    Bare(&'a str),
    Quoted(String),
}

/// The first value of a type that isn't below a written one, and the first that is above it.
struct Place {
    at: Key,
    past: Key,
}

impl<'a> Parser<'a> {
    fn alternatives(&mut self) -> Result<Set> {
        let mut sets = vec![self.tests()?];
        while self.comma()? || self.eat("||") {
            sets.push(self.tests()?);
        }
        Ok(Set::union(sets))
    }

    fn tests(&mut self) -> Result<Set> {
        let mut sets = vec![self.test()?];
        while self.eat("&&") {
            sets.push(self.test()?);
        }
        Ok(if sets.len() == 1 { sets.remove(0) } else { Set::intersection(sets, self.column_type) })
    }

    fn test(&mut self) -> Result<Set> {
        self.rest = self.rest.trim_start();
        let after_not = self.rest.split_at_checked(3).filter(|(word, _)| word.eq_ignore_ascii_case("not"));
        if let Some(inner) = after_not.and_then(|(_, rest)| rest.trim_start().strip_prefix('(')) {
            self.rest = inner;
            return self.negation();
        }
        // Text such as `(none)` is no range.
        let has_dots = || self.rest.split([']', ')']).next().is_some_and(|inside| inside.contains(".."));
        let is_quoted = || self.rest[1..].trim_start().starts_with('"');
        if self.rest.starts_with(['[', '(']) && (self.column_type != ColumnType::Text || is_quoted() || has_dots()) {
            return self.range();
        }
        let operator = OPERATORS.iter().find(|(sign, _)| self.eat(sign)).map(|&(_, operator)| operator);
        let word = self.word(&[",", "||", "&&"])?;
        self.comparison(operator, word)
    }

    fn negation(&mut self) -> Result<Set> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return refuse(format!("a cell may nest at most {MAX_DEPTH} levels deep"));
        }
        let set = self.alternatives()?;
        self.depth -= 1;
        if self.eat(")") { Ok(set.others(self.column_type)) } else { refuse("`not(` lacks its `)`") }
    }

    fn range(&mut self) -> Result<Set> {
        let malformed = || refuse("a range has two ends between brackets, as in `[1..10)`");
        let includes_start = self.rest.starts_with('[');
        self.rest = &self.rest[1..];
        let Ok(start) = self.word(&["..", "]", ")"]) else { return malformed() };
        // `[0...5]` would end at a half.
        let has_two_dots = self.eat("..") && !self.rest.starts_with('.');
        let Some(Ok(end)) = has_two_dots.then(|| self.word(&["]", ")"])) else { return malformed() };
        let includes_end = self.eat("]");
        if !includes_end && !self.eat(")") {
            return malformed();
        }
        let (start, end) = (self.place(&start)?, self.place(&end)?);
        Ok(Set::range(if includes_start { start.at } else { start.past }, if includes_end { end.past } else { end.at }))
    }

    fn comparison(&self, operator: Option<Operator>, word: Word) -> Result<Set> {
        let (least, is_null) = (Key::least(self.column_type), word.is_null());
        Ok(match (operator.unwrap_or(Operator::Equal), &word) {
            (_, Word::Bare(word)) if operator.is_none() && is_anything(word) => Set::anything(self.column_type),
            (Operator::Equal, _) if is_null => Set::NULL,
            (Operator::Unequal, _) if is_null => Set::NULL.others(self.column_type),
            (operator, _) => {
                let Place { at, past } = self.place(&word)?;
                match operator {
                    Operator::Equal => Set::range(at, past),
                    Operator::Unequal => Set::range(at, past).others(self.column_type),
                    Operator::Less => Set::range(least, at),
                    Operator::AtMost => Set::range(least, past),
                    Operator::Greater => Set::range(past, Key::End),
                    Operator::AtLeast => Set::range(at, Key::End),
                }
            }
        })
    }

    /// A value in quotes, or a bare one, which ends at one of `stops` or at the `)` of a `not`.
    fn word(&mut self, stops: &[&str]) -> Result<Word<'a>> {
        if self.eat("\"") {
            return self.quoted();
        }
        let (text, mut open) = (self.rest, 0);
        let end = text.char_indices().find(|&(at, character)| {
            let ends = stops.iter().any(|stop| text[at..].starts_with(stop)) || (character == ')' && open == 0);
            open += i32::from(character == '(') - i32::from(character == ')' && !ends);
            ends
        });
        let (word, rest) = text.split_at(end.map_or(text.len(), |(at, _)| at));
        self.rest = rest;
        match word.trim() {
            "" => refuse("a value is missing"),
            word if open > 0 || is_mistyped(word) => {
                refuse(format!("`{}` is no value; if it is text, put it in straight double quotes", excerpt(word)))
            }
            word => Ok(Word::Bare(word)),
        }
    }

    /// The text up to the closing quote. A doubled quote stands for one.
    fn quoted(&mut self) -> Result<Word<'a>> {
        let mut text = String::new();
        loop {
            let Some((piece, rest)) = self.rest.split_once('"') else { return refuse("a quote is never closed") };
            text += piece;
            self.rest = rest;
            let Some(rest) = rest.strip_prefix('"') else { return Ok(Word::Quoted(text)) };
            text.push('"');
            self.rest = rest;
        }
    }

    fn place(&self, word: &Word) -> Result<Place> {
        let text = match word {
            _ if word.is_null() => return refuse("null has no place in the order of values"),
            Word::Bare(text) => text,
            Word::Quoted(text) => text.as_str(),
        };
        let no_number = || Error::Rules(format!("`{}` is no {}", excerpt(text), self.column_type));
        let float = || text.parse::<f64>().ok().filter(|it| it.is_finite()).ok_or_else(no_number);
        // `< 2.5` is a fair test of an int.
        let scaled = |scale| {
            let number = float().and_then(|_| Exact::parse(text.trim_start_matches('+')).ok_or_else(no_number));
            number.map(|number| number.floor(scale)).map(|(floor, is_exact)| (Key::Number(floor), is_exact))
        };
        let (floor, is_exact) = match self.column_type {
            ColumnType::Text => (Key::Text(text.into()), true),
            ColumnType::Int => scaled(0)?,
            ColumnType::Decimal(_, scale) => scaled(scale)?,
            ColumnType::Float => (Key::Number(to_ordered(float()?).into()), true),
            other => (Atoms::of(&source::value_of(text, other)?)?.get(0).into(), true),
        };
        let past = floor.next().within(self.column_type);
        Ok(Place { at: if is_exact { floor.within(self.column_type) } else { past.clone() }, past })
    }

    /// Takes a comma, unless it may mark thousands, or the decimals of a number that is compared.
    fn comma(&mut self) -> Result<bool> {
        let before = &self.cell[..self.cell.len() - self.rest.len()];
        let Some(after) = self.rest.strip_prefix(',') else { return Ok(self.eat(",")) };
        let whole = before.bytes().rev().take_while(u8::is_ascii_digit).count();
        let (lead, digits_after) =
            (&before[..before.len() - whole], after.bytes().take_while(u8::is_ascii_digit).count());
        let starts_number = !lead.ends_with(|it: char| it == '.' || it.is_alphabetic());
        if (1..=3).contains(&whole) && starts_number && digits_after == 3 {
            return refuse("this may be one number or two; leave the comma out, or put a space after it");
        }
        let lead = lead.trim_end_matches(['-', '+']).trim_end();
        if whole > 0 && digits_after > 0 && OPERATORS.iter().any(|&(sign, _)| lead.ends_with(sign)) {
            return refuse(
                "this may be one number or two; write decimals with a point, or put a space after the comma",
            );
        }
        Ok(self.eat(","))
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }
}

impl Word<'_> {
    fn is_null(&self) -> bool {
        matches!(self, Self::Bare(word) if word.eq_ignore_ascii_case("null"))
    }
}
