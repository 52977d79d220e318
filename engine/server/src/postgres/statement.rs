//! Cuts a client's text into statements, and tells who answers each. That takes only their tokens.

use std::sync::Arc;

use ashlar_cube::datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use ashlar_cube::datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::command::Command;
use super::fault::{BAD_STATEMENT, TOO_COMPLEX};
use super::{Fault, Result, catalog};

/// The limit on one statement. Tokens take a hundred times the room of their text, so it holds for several too.
const MAX_TEXT_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub enum Statement {
    Command(Command),
    Query(Query),
}

#[derive(Clone)]
pub enum Query {
    /// Anything that isn't known to be something else. The engine refuses what it doesn't take.
    Data(Arc<str>),
    Catalog(Arc<[Token]>),
}

/// The statements of `text` that aren't empty.
pub fn split(text: &str) -> Result<Vec<Statement>> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(Fault::new(TOO_COMPLEX, "SQL text may be at most 1 MiB"));
    }
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, text).tokenize_with_location();
    let tokens = tokens.map_err(|error| Fault::new(BAD_STATEMENT, error.to_string()))?;
    let mut rest = Rest { text, at: Location::new(1, 1) };
    let mut statements = Vec::new();
    for piece in tokens.split_inclusive(|it| it.token == Token::SemiColon) {
        let is_filler = |it: &&TokenWithSpan| matches!(it.token, Token::Whitespace(_) | Token::SemiColon);
        let words: Vec<_> = piece.iter().filter(|it| !is_filler(it)).collect();
        let (Some(first), Some(last)) = (words.first(), words.last()) else { continue };
        rest.take_until(first.span.start);
        let text = rest.take_until(last.span.end);
        let tokens: Vec<_> = words.iter().map(|it| &it.token).collect();
        statements.push(match Command::parse(&tokens) {
            Some(command) => Statement::Command(command),
            None if catalog::is_asked_by(&tokens) => {
                Statement::Query(Query::Catalog(tokens.into_iter().cloned().collect()))
            }
            None => Statement::Query(Query::Data(text.into())),
        });
    }
    Ok(statements)
}

/// What is left of a text. The tokenizer counts in lines and characters, and not in bytes.
struct Rest<'a> {
    text: &'a str,
    at: Location,
}

impl<'a> Rest<'a> {
    fn take_until(&mut self, end: Location) -> &'a str {
        let mut characters = self.text.chars();
        while self.at < end
            && let Some(character) = characters.next()
        {
            let Location { line, column } = self.at;
            self.at = if character == '\n' { Location::new(line + 1, 1) } else { Location::new(line, column + 1) };
        }
        let (taken, left) = self.text.split_at(self.text.len() - characters.as_str().len());
        self.text = left;
        taken
    }
}
