//! The ops of calculated tables and recurring analytics. Each answers with a list of runs.

use super::Answer;
use super::fields::Fields;
use crate::{Result, RunRecord, Session};

pub(super) fn refresh(session: &mut Session, mut fields: Fields<'_>) -> Result<Answer> {
    let table: Option<String> = fields.take("table")?;
    fields.finish()?;
    table.map_or_else(|| session.refresh_all(), |table| session.refresh(&table)).map(answer)
}

pub(super) fn run_due(session: &mut Session, fields: Fields<'_>) -> Result<Answer> {
    fields.finish()?;
    session.run_due().map(answer)
}

pub(super) fn history(session: &mut Session, mut fields: Fields<'_>) -> Result<Answer> {
    let name: String = fields.require("name")?;
    fields.finish()?;
    session.history(&name).map(answer)
}

fn answer(runs: Vec<RunRecord>) -> Answer {
    Answer::json(format!(r#"{{"runs":[{}]}}"#, runs.iter().map(RunRecord::to_json).collect::<Vec<_>>().join(",")))
}
