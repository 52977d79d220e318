//! The flags, their help, and the values that they stand for.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use ashlar_cube::{
    Context, Filter, GetAggregatesQuery, Limit, ParseError, SqlQuery, Value, same_name, value_from_json,
};
use clap::{Args, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use serde_json::value::RawValue;

use crate::columns::Mentions;
use crate::examples;
use crate::node::{ClusterArgs, NodeArgs};
use crate::serve::ServeArgs;

/// Query OLAP cubes over your files, with limits on what a query may hold.
#[derive(Parser)]
#[command(name = "ashlar", version, after_help = examples::OVERVIEW)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a query, and print its result
    #[command(after_help = examples::QUERY)]
    Query(QueryArgs),
    /// Show a query's retrievals, and how large each can get
    #[command(after_help = examples::EXPLAIN)]
    Explain {
        /// Also run the query, and show what each retrieval found
        #[arg(long)]
        analyze: bool,
        #[command(flatten)]
        query: QueryArgs,
    },
    /// Run a read-only SQL statement over the tables, and over cubes.NAME
    #[command(after_help = examples::SQL)]
    Sql(SqlArgs),
    /// Validate a model and its data, and describe what is in them
    #[command(after_help = examples::CHECK)]
    Check(EngineArgs),
    /// Run a decision table over the rows of a file
    #[command(after_help = examples::DECIDE)]
    Decide(DecideArgs),
    /// Bring calculated tables up to date
    #[command(after_help = examples::REFRESH)]
    Refresh {
        #[command(flatten)]
        engine: EngineArgs,
        /// Only this one, and those that it reads
        #[arg(help_heading = None)]
        table: Option<String>,
    },
    /// Run the analytics and calculated tables that are due
    #[command(after_help = examples::RUN)]
    Run {
        /// Go on, and sync the source files before each run
        #[arg(long)]
        watch: bool,
        #[command(flatten)]
        engine: EngineArgs,
    },
    /// Answer JSON requests from standard input, one a line
    #[command(after_help = examples::BATCH)]
    Batch(EngineArgs),
    /// Serve a model: the explorer page, an HTTP API and the PostgreSQL wire
    #[command(after_help = examples::SERVE)]
    Serve(ServeArgs),
    /// Serve a model's cubes as a data node of a cluster
    #[command(after_help = examples::NODE)]
    Node(NodeArgs),
    /// Print a script that makes a shell complete commands and flags
    #[command(after_help = examples::COMPLETIONS)]
    Completions {
        /// The shell
        shell: Shell,
    },
}

#[derive(Args)]
pub struct QueryArgs {
    /// The cube, if the model has several
    #[arg(long)]
    cube: Option<String>,
    /// Levels or columns to group by; a level brings in those above it
    #[arg(long, value_name = "LEVEL,...", value_delimiter = ',')]
    by: Vec<String>,
    /// A measure's name, or 'EXPRESSION as NAME'; repeat it for more
    #[arg(short, long = "measure", value_name = "MEASURE", allow_hyphen_values = true)]
    measures: Vec<String>,
    /// Count only the facts that pass this; repeat it for more
    #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
    conditions: Vec<String>,
    /// A value for $NAME: a number, true, false, null, or else text
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = param)]
    params: Vec<(String, Value)>,
    /// Keep only the rows whose measures pass this
    #[arg(long, value_name = "CONDITION", allow_hyphen_values = true)]
    having: Option<String>,
    /// Add every subtotal, and the grand total
    #[arg(long)]
    subtotals: bool,
    /// Result columns to sort by, as in 'revenue desc'
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',')]
    order_by: Vec<String>,
    /// Skip the first N rows
    #[arg(long, value_name = "N")]
    offset: Option<usize>,
    /// Keep at most N rows
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Group by this level too, and lay its members across the top
    #[arg(long, value_name = "LEVEL")]
    pub pivot: Option<String>,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub engine: EngineArgs,
}

impl QueryArgs {
    pub fn mentions(&self) -> Mentions {
        let lists = [&self.by, &self.measures, &self.conditions, &self.order_by];
        Mentions::new(lists.into_iter().flatten().chain(&self.having).chain(&self.pivot))
    }

    pub fn query(&self) -> GetAggregatesQuery {
        let by: Vec<_> = self.by.iter().map(|level| level.trim()).collect();
        let pivot = self.pivot.as_deref().filter(|pivot| !by.iter().any(|level| same_name(level, pivot)));
        let mut query = GetAggregatesQuery::default()
            .by(by.into_iter().chain(pivot))
            .measures(&self.measures)
            .order_by(self.order_by.iter().map(|key| key.trim()))
            .offset(self.offset.unwrap_or(0));
        query.cube = self.cube.clone();
        query.filter = self.conditions.iter().map(Filter::from).reduce(Filter::and);
        query.params.extend(self.params.iter().cloned());
        query.subtotals = self.subtotals;
        query.having = self.having.clone();
        query.top = self.top;
        query
    }
}

#[derive(Args)]
pub struct SqlArgs {
    #[command(flatten)]
    pub engine: EngineArgs,
    /// The statement
    #[arg(help_heading = None)]
    statement: String,
    /// A value for $NAME: a number, true, false, null, or else text
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = param, help_heading = None)]
    params: Vec<(String, Value)>,
    #[command(flatten, next_help_heading = None)]
    pub output: OutputArgs,
}

impl SqlArgs {
    pub fn mentions(&self) -> Option<Mentions> {
        Mentions::of_statement(&self.statement)
    }

    pub fn query(&self) -> SqlQuery {
        let mut query = SqlQuery::new(&self.statement);
        query.params.extend(self.params.iter().cloned());
        query
    }
}

/// Reads `name=value`. The value is JSON if it can be, so that plain text needs no second pair of quotes.
fn param(flag: &str) -> Result<(String, Value), String> {
    let (name, text) = flag.split_once('=').ok_or("give a name and a value, as in year=2026")?;
    let is_json = !text.starts_with(['[', '{']) && serde_json::from_str::<&RawValue>(text).is_ok();
    let value = if is_json { value_from_json(text).map_err(|error| error.to_string())? } else { text.into() };
    Ok((name.trim_start_matches('$').into(), value))
}

#[derive(Args)]
pub struct DecideArgs {
    #[command(flatten)]
    pub engine: EngineArgs,
    /// The decision table
    #[arg(help_heading = None)]
    pub decision: String,
    /// A data file with a column for each of its inputs
    #[arg(value_name = "FILE", help_heading = None)]
    pub rows: PathBuf,
    #[command(flatten, next_help_heading = None)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct OutputArgs {
    /// Mermaid is for `explain` [default: by the extension of --output, or else table]
    #[arg(long)]
    pub format: Option<Format>,
    /// Write to this file, and not to standard output
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    pub file: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
    Mermaid,
}

#[derive(Args)]
pub struct EngineArgs {
    /// A model file (.toml), or a data file to take as a cube
    pub model: PathBuf,
    /// Threads to load and query with [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// Keep the tables and their commits in this folder, and start from it
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// See only what this role of the model's may
    #[arg(long)]
    pub role: Option<String>,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    #[command(flatten)]
    pub limits: LimitArgs,
}

/// The flags of the commands that stay up, and listen.
#[derive(Args)]
pub struct ServiceArgs {
    /// Require TLS, with this certificate chain in PEM; any address but loopback needs it
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// How often to bring in changes to the source files, or 'none'
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = interval)]
    pub sync_every: Limit<Duration>,
}

impl ServiceArgs {
    /// The certificate chain and its key.
    pub fn tls(&self) -> Option<(&PathBuf, &PathBuf)> {
        self.tls_cert.as_ref().zip(self.tls_key.as_ref())
    }
}

/// Reads a time as a time limit is spelt.
fn interval(text: &str) -> Result<Limit<Duration>, String> {
    let mut context = Context::default();
    let time = context.set_by_name("time_limit", Some(text)).ok().and(context.time_limit);
    let is_sound = |time: &Limit<Duration>| *time != Limit::AtMost(Duration::ZERO) && text != "default";
    time.filter(is_sound).ok_or_else(|| "give a time such as 30s or 5m, or none".into())
}

/// Each flag is parsed into a context that holds its one value, so a faulty one is refused before any data is read.
#[derive(Args)]
#[command(next_help_heading = "Limits (each overrides the cube's, and may be 'none' or 'default')")]
pub struct LimitArgs {
    /// Locations in any one retrieval
    #[arg(long, value_name = "N", value_parser = limit("intermediate_limit"))]
    intermediate_limit: Option<Context>,
    /// Locations in all of a query's retrievals together
    #[arg(long, value_name = "N", value_parser = limit("transient_limit"))]
    transient_limit: Option<Context>,
    /// A query's wall time, as in 500ms or 30s
    #[arg(long, value_name = "TIME", value_parser = limit("time_limit"))]
    time_limit: Option<Context>,
    /// A query's working memory, as in 256MiB
    #[arg(long, value_name = "SIZE", value_parser = limit("memory_limit"))]
    memory_limit: Option<Context>,
}

impl LimitArgs {
    pub fn store_in(&self, context: &mut Context) {
        let given = [self.intermediate_limit, self.transient_limit, self.time_limit, self.memory_limit];
        given.into_iter().flatten().for_each(|value| context.set(value));
    }
}

fn limit(name: &'static str) -> impl Fn(&str) -> Result<Context, ParseError> + Clone {
    move |text| {
        let mut context = Context::default();
        context.set_by_name(name, Some(text)).map(|()| context)
    }
}
