//! Errors as PostgreSQL's clients know them: a SQLSTATE and a message.

use std::io;

use ashlar_cube::Error;
use ashlar_cube::arrow::error::ArrowError;
use ashlar_cube::datafusion::error::DataFusionError;
use tokio::task::JoinError;

use super::pgwire::error::{ErrorInfo, PgWireError};
use super::pgwire::messages::PgWireBackendMessage;

pub type Result<T> = std::result::Result<T, Fault>;

pub const BROKEN_CONNECTION: &str = "08006";
pub const BROKEN_PROTOCOL: &str = "08P01";
pub const UNSUPPORTED: &str = "0A000";
pub const OUT_OF_RANGE: &str = "22003";
pub const BAD_SETTING: &str = "22023";
pub const BAD_PARAMETER: &str = "22P02";
pub const NO_SUCH_STATEMENT: &str = "26000";
pub const NOT_ADMITTED: &str = "28000";
pub const WRONG_PASSWORD: &str = "28P01";
pub const NO_SUCH_PORTAL: &str = "34000";
pub const BAD_STATEMENT: &str = "42000";
pub const NO_SUCH_SETTING: &str = "42704";
pub const OUT_OF_MEMORY: &str = "53200";
pub const OVER_A_LIMIT: &str = "54000";
pub const TOO_COMPLEX: &str = "54001";
pub const CANCELLED: &str = "57014";
pub const SHUTTING_DOWN: &str = "57P01";
const INTERNAL: &str = "XX000";

#[derive(Debug)]
pub struct Fault {
    code: String,
    message: String,
    /// Whether the connection ends with it.
    pub fatal: bool,
}

impl Fault {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), fatal: false }
    }

    pub fn fatal(self) -> Self {
        Self { fatal: true, ..self }
    }

    pub fn into_message(self) -> PgWireBackendMessage {
        let severity = if self.fatal { "FATAL" } else { "ERROR" };
        let mut info = ErrorInfo::new(severity.into(), self.code, terminable(&self.message));
        info.severity_nonlocalized = Some(severity.into());
        PgWireBackendMessage::ErrorResponse(info.into())
    }
}

/// The protocol ends a name or a message with a zero byte, so one within users' text would end it early.
pub fn terminable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let code = match error.kind() {
            "result_size" => OVER_A_LIMIT,
            "memory_limit" => OUT_OF_MEMORY,
            "time_limit" | "cancelled" => CANCELLED,
            "overflow" => OUT_OF_RANGE,
            "forbidden" => "42501",
            "data" | "rules" => "22000",
            "storage" => "58030",
            "node" => "58000",
            _ => BAD_STATEMENT,
        };
        Self::new(code, error.to_string())
    }
}

impl From<DataFusionError> for Fault {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::ResourcesExhausted(_) => {
                Self::new(OUT_OF_MEMORY, "this needs more memory than a query of the catalog may have")
            }
            _ => Error::from(error).into(),
        }
    }
}

impl From<ArrowError> for Fault {
    fn from(error: ArrowError) -> Self {
        Error::from(error).into()
    }
}

impl From<PgWireError> for Fault {
    fn from(error: PgWireError) -> Self {
        let info = ErrorInfo::from(error);
        Self { fatal: info.is_fatal(), code: info.code, message: info.message }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::new(BROKEN_CONNECTION, error.to_string()).fatal()
    }
}

impl From<JoinError> for Fault {
    fn from(_: JoinError) -> Self {
        Self::new(INTERNAL, crate::work::BUG)
    }
}
