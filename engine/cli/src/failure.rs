//! Why a command failed, what it says about that, and its exit status.

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use ashlar_cluster::SetupError;
use ashlar_cube::Error;
use ashlar_server::StartError;

use crate::output;

const FAILED: u8 = 1;
const WRONG_USAGE: u8 = 2;
const LIMITED: u8 = 3;
/// What a shell reports for a command that SIGINT ended.
pub const INTERRUPTED: u8 = 130;

pub enum Failure {
    /// Flags that don't go together.
    Usage(String),
    Engine(Error),
    Server(StartError),
    Cluster(SetupError),
    /// Runs that have said why they failed.
    Runs {
        failed: usize,
        of: usize,
    },
    Io {
        doing: String,
        error: io::Error,
    },
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Engine(error)
    }
}

impl From<StartError> for Failure {
    fn from(error: StartError) -> Self {
        match error {
            StartError::NeedsTls(_) => Self::Usage(format!("{error}: give --tls-cert and --tls-key")),
            _ => Self::Server(error),
        }
    }
}

impl From<SetupError> for Failure {
    fn from(error: SetupError) -> Self {
        match error {
            SetupError::NeedsTls(_) => {
                Self::Usage(format!("{error}: give a data node --tls-cert and --tls-key, and call it at https://"))
            }
            SetupError::NoAuthority(_) => Self::Usage(format!("{error}: give --nodes-ca FILE")),
            SetupError::NoToken | SetupError::Token | SetupError::Url { .. } => Self::Usage(error.to_string()),
            _ => Self::Cluster(error),
        }
    }
}

impl Failure {
    pub fn report(self) -> ExitCode {
        let (status, message) = match self {
            // The reader has all that it wants, as `head` does.
            Self::Io { error, .. } if error.kind() == ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
            Self::Io { doing, error } => (FAILED, format!("can't {doing}: {error}")),
            Self::Runs { failed, of } => (FAILED, format!("{failed} of {of} runs failed")),
            Self::Server(error) => (FAILED, error.to_string()),
            Self::Cluster(error) => (FAILED, error.to_string()),
            Self::Usage(message) => (WRONG_USAGE, message),
            Self::Engine(error @ Error::Cancelled) => (INTERRUPTED, error.to_string()),
            Self::Engine(error) if error.is_limit() => (LIMITED, format!("{error}{}", hint(&error))),
            Self::Engine(error) => (FAILED, error.to_string()),
        };
        output::report(message);
        status.into()
    }
}

/// A line that names the flag for the limit that was broken. The engine's memory pool has none.
fn hint(error: &Error) -> String {
    let (limit, value) = match error {
        Error::RetrievalResultSize(size) => (size.limit.to_string(), "N"),
        Error::TimeLimit { .. } => ("time".into(), "TIME"),
        Error::MemoryLimit { set_by: Some(_), .. } => ("memory".into(), "SIZE"),
        _ => return String::new(),
    };
    format!("\nhint: raise the limit with --{limit}-limit {value}, or lift it with --{limit}-limit none")
}
