//! The `ashlar` command: flags in, text out. Whatever it does, a program can do through `ashlar-cube`.
//!
//! Results go to standard output, and everything else to standard error.

mod args;
mod columns;
mod examples;
mod failure;
mod node;
mod open;
mod output;
mod runs;
mod serve;

use std::io;
use std::mem::ManuallyDrop;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;

use args::{Cli, Command, DecideArgs, EngineArgs, Format, QueryArgs, SqlArgs};
use failure::Failure;
use open::{ask, open};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Query(args) => query(&args),
        Command::Explain { query, analyze } => explain(&query, analyze),
        Command::Sql(args) => sql(&args),
        Command::Check(args) => check(&args),
        Command::Decide(args) => decide(&args),
        Command::Refresh { engine, table } => runs::refresh(&engine, table.as_deref()),
        Command::Run { engine, watch: false } => runs::run_due(&engine),
        Command::Run { engine, watch: true } => runs::watch(&engine),
        Command::Batch(args) => batch(&args),
        Command::Serve(args) => serve::serve(&args),
        Command::Node(args) => node::node(&args),
        Command::Completions { shell } => completions(shell),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn query(args: &QueryArgs) -> Result<(), Failure> {
    let format = args.output.format_of_rows()?;
    if args.pivot.is_some() && format == Format::Json {
        return Err(Failure::Usage("--pivot makes a table or CSV, not JSON".into()));
    }
    let cells = ManuallyDrop::new(ask(&args.engine, Some(args.mentions()), |session| session.execute(&args.query()))?);
    match args.pivot.as_deref().map(|level| cells.pivot(level)).transpose()? {
        Some(pivot) if format == Format::Csv => args.output.write(|out| pivot.write_csv(out)),
        Some(pivot) => args.output.write(|out| writeln!(out, "{pivot}")),
        None => args.output.write_rows(&cells, format),
    }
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

fn sql(args: &SqlArgs) -> Result<(), Failure> {
    let format = args.output.format_of_rows()?;
    let cells = ask(&args.engine, args.mentions(), |session| session.sql(args.query()))?;
    args.output.write_rows(&ManuallyDrop::new(cells), format)
}

fn check(args: &EngineArgs) -> Result<(), Failure> {
    let session = open(args)?;
    let description = session.describe()?;
    let mut warnings = String::new();
    for name in description.decisions.iter().map(|decision| &decision.name) {
        warnings.extend(session.decider(name)?.flaws().iter().map(|flaw| format!("\nwarning: in `{name}`, {flaw}")));
    }
    output::print(|out| writeln!(out, "{description}{}{warnings}", if warnings.is_empty() { "" } else { "\n" }))
}

fn decide(args: &DecideArgs) -> Result<(), Failure> {
    let format = args.output.format_of_rows()?;
    args.output.write_rows(&open(&args.engine)?.decider(&args.decision)?.decide_file(&args.rows)?, format)
}

fn batch(args: &EngineArgs) -> Result<(), Failure> {
    match open(args) {
        Ok(mut session) => session
            .answer_lines(io::stdin().lock(), io::stdout().lock())
            .map_err(|error| Failure::Io { doing: "read a request or write its answer".into(), error }),
        Err(Failure::Engine(error)) => {
            output::print(|out| writeln!(out, "{}", error.to_json()))?;
            Err(error.into())
        }
        Err(other) => Err(other),
    }
}

fn completions(shell: Shell) -> Result<(), Failure> {
    // The generator panics if a write fails, as one does on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ashlar", &mut script);
    output::print(|out| out.write_all(&script))
}
