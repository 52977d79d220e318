//! A run of a calculated table or an analytic, as a line for people and as JSON.

use std::fmt;

use serde_json::{Value as Json, json};

use super::Count;
use super::text::{Escaped, one_line};
use crate::RunRecord;

impl fmt::Display for RunRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", Escaped(&self.name))?;
        if let Some(window) = self.window {
            window.start.iter().try_for_each(|start| write!(f, "from {start} "))?;
            write!(f, "until {}, ", window.end)?;
        }
        if let Some(error) = &self.error {
            return write!(f, "failed: {}", one_line(&error.message));
        }
        let reasons: Vec<_> = self.reasons.iter().map(ToString::to_string).collect();
        match self.mode {
            Some(mode) if reasons.is_empty() => write!(f, "{mode}, ")?,
            Some(mode) => write!(f, "{mode} ({}), ", reasons.join(", "))?,
            None => {}
        }
        write!(f, "{} read", Count(self.rows_read).of("row"))?;
        if self.late_rows > 0 { write!(f, ", {} late", Count(self.late_rows)) } else { Ok(()) }
    }
}

impl RunRecord {
    /// The run as one line of JSON, as the `refresh`, `run_due` and `history` requests list it.
    pub(crate) fn to_json(&self) -> String {
        let mut run = json!({ "name": self.name, "started": self.started.to_string() });
        if let Some(window) = self.window {
            run["window_start"] = window.start.map(|start| start.to_string()).into();
            run["window_end"] = window.end.to_string().into();
        }
        if let Some(mode) = self.mode {
            (run["table"], run["mode"], run["reasons"]) = (json!(self.name), json!(mode), json!(self.reasons));
        }
        (run["rows_read"], run["late_rows"]) = (Json::from(self.rows_read), Json::from(self.late_rows));
        if let Some(error) = &self.error {
            run["error"] = json!(error);
        }
        run.to_string()
    }
}
