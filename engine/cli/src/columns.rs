//! Which columns of a data file one query can read, so that the others needn't be loaded.

use ashlar_cube::datafusion::sql::sqlparser::dialect::GenericDialect;
use ashlar_cube::datafusion::sql::sqlparser::keywords::Keyword;
use ashlar_cube::datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

/// The text of a query that names every column that it reads.
pub struct Mentions(String);

impl Mentions {
    pub fn new<'a>(parts: impl IntoIterator<Item = &'a String>) -> Self {
        Self(parts.into_iter().map(|part| part.to_lowercase() + "\n").collect())
    }

    /// Those of a single `SELECT` from one table, without a wildcard. Other statements have ways to read columns unnamed.
    pub fn of_statement(text: &String) -> Option<Self> {
        let tokens = Tokenizer::new(&GenericDialect, text).tokenize().ok()?;
        let tokens: Vec<_> = tokens.iter().filter(|token| !matches!(token, Token::Whitespace(_))).collect();
        let is =
            |token: &Token, keywords: &[Keyword]| matches!(token, Token::Word(it) if keywords.contains(&it.keyword));
        let count = |keywords: &[Keyword]| tokens.iter().filter(|token| is(token, keywords)).count();
        let is_wildcard = |around: &[&Token]| match around {
            [count, Token::LParen, Token::Mul] => !is(count, &[Keyword::COUNT]),
            [_, Token::Word(word), Token::Mul] => {
                [Keyword::SELECT, Keyword::DISTINCT, Keyword::ALL].contains(&word.keyword)
            }
            [_, Token::Number(..), Token::Mul] => false,
            [_, Token::RParen, Token::Mul] => count(&[Keyword::ON]) > 0,
            [.., last] => **last == Token::Mul,
            [] => false,
        };
        // An alias such as `t (a, b)` names columns by their places.
        let renames_columns = tokens
            .iter()
            .skip_while(|token| !is(token, &[Keyword::FROM]))
            .take_while(|token| !is(token, &[Keyword::WHERE, Keyword::GROUP, Keyword::HAVING, Keyword::ORDER]))
            .any(|token| **token == Token::LParen);
        let is_simple = matches!(tokens[..], [first, second, ..] if is(first, &[Keyword::SELECT]) && *second != Token::Mul)
            && count(&[Keyword::SELECT, Keyword::FROM, Keyword::TABLE, Keyword::JOIN]) == 2
            && !text.to_lowercase().contains("information_schema")
            && !renames_columns
            && !tokens.windows(3).any(is_wildcard);
        is_simple.then(|| Self::new([text]))
    }

    /// Whether a column may be among them. A name is spelt differently where its quotes are doubled.
    pub fn include(&self, column: &str) -> bool {
        column.to_lowercase().split(['"', '`', '\'']).all(|part| self.0.contains(part))
    }
}
