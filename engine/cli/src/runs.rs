//! `refresh` and `run`: a line for each run of a calculated table or an analytic.

use std::sync::mpsc::channel;

use ashlar_cube::{RunRecord, SourceFiles};

use crate::args::EngineArgs;
use crate::failure::Failure;
use crate::open::open;
use crate::output;

pub fn refresh(args: &EngineArgs, table: Option<&str>) -> Result<(), Failure> {
    require_state(args, "`refresh` needs --state DIR, or it would forget what it did")?;
    let session = open(args)?;
    print(&table.map_or_else(|| session.refresh_all(), |table| session.refresh(table))?)
}

pub fn run_due(args: &EngineArgs) -> Result<(), Failure> {
    require_state(args, "`run` needs --state DIR or --watch, or it would forget what it did")?;
    let runs = open(args)?.run_due()?;
    let (printed, failed) = (print(&runs), runs.iter().filter(|run| run.error.is_some()).count());
    if failed > 0 { Err(Failure::Runs { failed, of: runs.len() }) } else { printed }
}

/// Goes on until the process is stopped, or nobody reads what it prints.
pub fn watch(args: &EngineArgs) -> Result<(), Failure> {
    let (session, (sender, reports)) = (open(args)?, channel());
    if !session
        .engine()
        .describe()?
        .tables
        .iter()
        .filter_map(|table| table.derivation.as_ref())
        .any(|it| it.schedule().is_some())
    {
        return Err(Failure::Usage("nothing in the model has a schedule, so there is nothing to watch for".into()));
    }
    let _scheduler = session.start_scheduler(SourceFiles::Synced, move |report| drop(sender.send(report)))?;
    reports.into_iter().try_for_each(|report| match report {
        Ok(run) => print(&[run]),
        Err(error) => {
            output::report(error);
            Ok(())
        }
    })
}

fn require_state(args: &EngineArgs, refusal: &str) -> Result<(), Failure> {
    args.state.as_ref().map(drop).ok_or_else(|| Failure::Usage(refusal.into()))
}

fn print(runs: &[RunRecord]) -> Result<(), Failure> {
    output::print(|out| runs.iter().try_for_each(|run| writeln!(out, "{run}")))
}
