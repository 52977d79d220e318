//! `ashlar serve`: its flags, and what it prints.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use ashlar_cube::{Context, Limit, User};
use ashlar_server::{Account, Server};
use clap::Args;

use crate::args::EngineArgs;
use crate::failure::Failure;
use crate::open::{open, wait_for_signal};
use crate::output;

/// The one user of a model that has none.
const GUEST: &str = "ashlar";

pub const EXAMPLES: &str = "\
The limits are ceilings for all but admins, and --time-limit is 30s unless it is given.

Examples:
  ashlar serve orders.csv
  ashlar serve model.toml --state state --sync-every 10s
  ashlar serve model.toml --http 0.0.0.0:443 --postgres 0.0.0.0:5432 --tls-cert cert.pem --tls-key key.pem";

#[derive(Args)]
pub struct ServeArgs {
    /// Where to serve the explorer and the API; port 0 picks a free one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:7700")]
    http: SocketAddr,
    /// Where to serve the PostgreSQL wire
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:7701")]
    postgres: SocketAddr,
    /// Require TLS, with this certificate chain in PEM; any address but loopback needs it
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Without TLS, also answer to this host name, as a proxy passes it on; repeat it for more
    #[arg(long = "host", value_name = "NAME")]
    hosts: Vec<String>,
    /// How often to bring in changes to the source files, or 'none'
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = interval)]
    sync_every: Limit<Duration>,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn serve(args: &ServeArgs) -> Result<(), Failure> {
    let session = open(&args.engine)?;
    let users = session.engine().users();
    if let Some(User { name, .. }) = users.iter().find(|user| user.admin && args.engine.state.is_none()) {
        return Err(Failure::Usage(format!("`{name}` is an admin, whose commits would be lost; give --state DIR")));
    }
    let guest = users.is_empty().then(|| (Account::random_secret(), Account::random_secret()));

    let mut builder = Server::builder((*session).clone()).with_http(args.http).with_postgres(args.postgres);
    builder = builder.with_failure_report(|failure| drop(writeln!(io::stderr(), "error: {failure}")));
    for user in users {
        builder = builder.with_account(Account::from_env(user)?);
    }
    if let Some((password, token)) = &guest {
        builder = builder.with_account(Account::new(GUEST, password).with_token(token));
    }
    if let Some((certificate, key)) = args.tls_cert.as_ref().zip(args.tls_key.as_ref()) {
        builder = builder.with_tls(certificate, key);
    }
    if let Limit::AtMost(pause) = args.sync_every {
        builder = builder.with_sync_every(pause);
    }
    let signal = wait_for_signal();
    let server = args.hosts.iter().fold(builder, |builder, host| builder.with_host(host)).start()?;

    let (url, postgres) = (server.url().unwrap_or_default(), server.postgres_address().unwrap_or(args.postgres));
    output::print(|out| {
        writeln!(out, "http on {url}\npostgres on {postgres}")?;
        let Some((password, token)) = &guest else { return Ok(()) };
        writeln!(out, "user {GUEST}\npassword {password}\nexplorer at {url}/#token={token}")
    })?;
    let _ = signal.recv();
    server.stop();
    Ok(())
}

/// Reads a time as a time limit is spelt.
fn interval(text: &str) -> Result<Limit<Duration>, String> {
    let mut context = Context::default();
    let time = context.set_by_name("time_limit", Some(text)).ok().and(context.time_limit);
    let is_sound = |time: &Limit<Duration>| *time != Limit::AtMost(Duration::ZERO) && text != "default";
    time.filter(is_sound).ok_or_else(|| "give a time such as 30s or 5m, or none".into())
}
