//! The statements that are about the connection, and read no table.

use ashlar_cube::arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use ashlar_cube::datafusion::sql::sqlparser::tokenizer::Token;

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    Begin(Option<Isolation>),
    /// `COMMIT` or `ROLLBACK`, with that word. Nothing was written, so they are the same.
    End(&'static str),
    /// Makes, releases or returns to a savepoint, with its word. For the same reason, there is nothing to do.
    Savepoint(&'static str),
    /// Without a value, it is put back as it was when the connection began.
    Set {
        name: String,
        value: Option<String>,
        scope: Scope,
    },
    /// The same as a call of `set_config`, which gives the value.
    SetConfig {
        name: String,
        value: String,
        scope: Scope,
    },
    SetIsolation(Option<Isolation>, Scope),
    ResetAll,
    Show(String),
    ShowAll,
    /// Forgets a prepared statement, or all of them.
    Deallocate(Option<String>),
    DiscardAll,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scope {
    Connection,
    Transaction,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Isolation {
    /// Each statement reads the latest commit.
    ReadCommitted,
    /// A transaction reads one snapshot. With no writes, that is serializable too.
    RepeatableRead,
}

/// The longest has about a dozen words. A long query is not worth spelling out to learn that it is none of them.
const MAX_TOKENS: usize = 64;

impl Command {
    pub fn parse(tokens: &[&Token]) -> Option<Self> {
        if tokens.len() > MAX_TOKENS {
            return None;
        }
        let words: Vec<_> = tokens.iter().map(|token| spell(token)).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        // The keyword is PostgreSQL's way to reset a value, and 'default' in quotes is a value of Ashlar's.
        let resets = matches!(tokens.last(), Some(Token::Word(word)) if word.quote_style.is_none());
        let resets = resets && words.last() == Some(&"default");
        Some(match words[..] {
            ["begin", ref modes @ ..] | ["start", "transaction", ref modes @ ..] => Self::Begin(isolation(modes)),
            ["commit" | "end"] | ["commit" | "end", "work" | "transaction"] => Self::End("COMMIT"),
            ["rollback" | "abort"] | ["rollback" | "abort", "work" | "transaction"] => Self::End("ROLLBACK"),
            ["rollback", ref rest @ ..] if rest.contains(&"to") => Self::Savepoint("ROLLBACK"),
            ["savepoint", _] => Self::Savepoint("SAVEPOINT"),
            ["release", _] | ["release", "savepoint", _] => Self::Savepoint("RELEASE"),
            ["set", "transaction", ref modes @ ..] => Self::SetIsolation(isolation(modes), Scope::Transaction),
            ["set", "session", "characteristics", ref modes @ ..] => {
                Self::SetIsolation(isolation(modes), Scope::Connection)
            }
            ["set", "local", ref rest @ ..] => assignment(rest, resets, Scope::Transaction)?,
            ["set", "session", ref rest @ ..] | ["set", ref rest @ ..] => assignment(rest, resets, Scope::Connection)?,
            ["reset", "all"] => Self::ResetAll,
            ["reset", "time", "zone"] => Self::Set { name: "timezone".into(), value: None, scope: Scope::Connection },
            ["reset", name] => Self::Set { name: name.into(), value: None, scope: Scope::Connection },
            ["show", "transaction", "isolation", "level"] => Self::Show("transaction_isolation".into()),
            ["show", "time", "zone"] => Self::Show("timezone".into()),
            ["show", "all"] => Self::ShowAll,
            ["show", name] => Self::Show(name.into()),
            ["select", "set_config", ..] => set_config(&tokens[2..])?,
            ["select", "pg_catalog", ".", "set_config", ..] => set_config(&tokens[4..])?,
            ["deallocate", name] | ["deallocate", "prepare", name] => {
                Self::Deallocate((name != "all").then(|| name.into()))
            }
            ["discard", "all"] => Self::DiscardAll,
            _ => return None,
        })
    }

    /// The columns of its result, if it has one. They are all text.
    pub fn columns(&self) -> Option<SchemaRef> {
        let names = match self {
            Self::SetConfig { .. } => vec!["set_config"],
            Self::Show(name) => vec![name.as_str()],
            Self::ShowAll => vec!["name", "setting"],
            _ => return None,
        };
        Some(
            Schema::new(Fields::from_iter(names.into_iter().map(|name| Field::new(name, DataType::Utf8, true)))).into(),
        )
    }

    /// What the client is told when it is done.
    pub fn tag(&self) -> &'static str {
        match self {
            Self::Begin(_) => "BEGIN",
            Self::End(tag) | Self::Savepoint(tag) => tag,
            Self::Set { value: None, .. } | Self::ResetAll => "RESET",
            Self::Set { .. } | Self::SetIsolation(..) => "SET",
            Self::SetConfig { .. } => "SELECT 1",
            Self::Show(_) | Self::ShowAll => "SHOW",
            Self::Deallocate(Some(_)) => "DEALLOCATE",
            Self::Deallocate(None) => "DEALLOCATE ALL",
            Self::DiscardAll => "DISCARD ALL",
        }
    }
}

fn assignment(words: &[&str], resets: bool, scope: Scope) -> Option<Command> {
    let (name, value) = match words {
        ["time", "zone", value @ ..] => ("timezone", value),
        ["names", value @ ..] => ("client_encoding", value),
        [name, "=" | "to", value @ ..] => (*name, value),
        _ => return None,
    };
    // `500ms` without quotes is two tokens.
    Some(Command::Set { name: name.into(), value: (!resets).then(|| value.concat()), scope })
}

/// Its arguments must be constants.
fn set_config(arguments: &[&Token]) -> Option<Command> {
    use Token::{Comma, LParen, RParen, SingleQuotedString as Text};
    let [LParen, Text(name), Comma, Text(value), Comma, is_local, RParen] = arguments else { return None };
    let scope = if spell(is_local).parse().ok()? { Scope::Transaction } else { Scope::Connection };
    Some(Command::SetConfig { name: name.clone(), value: value.clone(), scope })
}

fn isolation(modes: &[&str]) -> Option<Isolation> {
    modes.iter().find_map(|word| match *word {
        "committed" | "uncommitted" => Some(Isolation::ReadCommitted),
        "repeatable" | "serializable" => Some(Isolation::RepeatableRead),
        _ => None,
    })
}

/// A token without its quotes, and in lower case if it had none.
pub fn spell(token: &Token) -> String {
    match token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_lowercase(),
        Token::Word(word) => word.value.clone(),
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => text.clone(),
        other => other.to_string(),
    }
}
