//! The `ashlar` command: flags in, text out. Whatever it does, a program can do through `ashlar-cube`.
//!
//! Results go to standard output, and everything else to standard error.

mod args;
mod failure;
mod open;
mod output;

use std::io;
use std::mem::ManuallyDrop;
use std::process::ExitCode;

use clap::Parser;

use args::{Cli, Command, EngineArgs, Format, QueryArgs};
use failure::Failure;
use open::open;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Query(args) => query(&args),
        Command::Explain { query, analyze } => explain(&query, analyze),
        Command::Check(args) => check(&args),
        Command::Batch(args) => batch(&args),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn query(args: &QueryArgs) -> Result<(), Failure> {
    let format = args.output.format()?;
    if format == Format::Mermaid {
        return Err(Failure::Usage("Mermaid draws a plan, not a result; use `ashlar explain`".into()));
    }
    if args.pivot.is_some() && format == Format::Json {
        return Err(Failure::Usage("--pivot makes a table or CSV, not JSON".into()));
    }
    let cells = ManuallyDrop::new(open(&args.engine)?.execute(&args.query())?);
    let pivot = args.pivot.as_deref().map(|level| cells.pivot(level)).transpose()?;
    args.output.write(|out| match (format, pivot) {
        (Format::Table, Some(pivot)) => writeln!(out, "{pivot}"),
        (Format::Table, None) => writeln!(out, "{}", *cells),
        (Format::Csv, Some(pivot)) => pivot.write_csv(out),
        (Format::Csv, None) => cells.write_csv(out),
        (Format::Json | Format::Mermaid, _) => cells.write_json(out),
    })
}

fn explain(args: &QueryArgs, analyze: bool) -> Result<(), Failure> {
    let format = args.output.format()?;
    if format == Format::Csv {
        return Err(Failure::Usage("a plan comes as a table, as JSON or as Mermaid, not as CSV".into()));
    }
    let (session, query) = (open(&args.engine)?, args.query());
    let plan = if analyze { session.explain_analyze(&query) } else { session.explain(&query) }?;
    let text = match format {
        Format::Json => plan.to_json(),
        Format::Mermaid => plan.to_mermaid(),
        Format::Table | Format::Csv => plan.to_string(),
    };
    args.output.write(|out| writeln!(out, "{text}"))?;
    plan.run.map(|run| run.rows).transpose()?;
    Ok(())
}

fn check(args: &EngineArgs) -> Result<(), Failure> {
    let description = open(args)?.engine().describe()?;
    output::print(|out| writeln!(out, "{description}"))
}

fn batch(args: &EngineArgs) -> Result<(), Failure> {
    match open(args) {
        Ok(mut session) => session
            .answer_lines(io::stdin().lock(), io::stdout().lock())
            .map_err(|error| Failure::Io { doing: "read a request or write its answer".into(), error }),
        Err(error) => {
            output::print(|out| writeln!(out, "{}", error.to_json()))?;
            Err(error.into())
        }
    }
}
