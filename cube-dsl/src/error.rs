//! What can be wrong with something said.

use std::fmt;
use std::path::PathBuf;

/// A fault in a model, and where it is.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct ModelError {
    /// The keys that lead to the fault, such as `cubes`, `sales`, `measures`, `revenue`.
    pub keys: Vec<String>,
    /// The cause.
    pub message: String,
    /// The line, if the model came from a file.
    pub line: Option<Box<SourceLine>>,
}

/// One line of a model file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceLine {
    /// The model file.
    pub file: PathBuf,
    /// Counted from 1.
    pub number: usize,
    /// The line as written.
    pub text: String,
}

impl ModelError {
    /// A fault in the value that `keys` lead to.
    pub fn new(keys: &[&str], message: impl Into<String>) -> Self {
        Self { keys: crate::strings(keys.iter().copied()), message: message.into(), line: None }
    }
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.keys.is_empty() {
            write!(f, "{}: ", self.keys.join("."))?;
        }
        f.write_str(&self.message)?;
        match self.line.as_deref() {
            Some(SourceLine { file, number, text }) => {
                write!(f, "\n  --> {}, line {number}\n   | {text}", file.display())
            }
            None => Ok(()),
        }
    }
}

/// Text that doesn't spell the type or the limit that it should.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(pub(crate) String);
