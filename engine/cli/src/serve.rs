//! `ashlar serve`: its flags, and what it prints.

use std::net::SocketAddr;

use ashlar_cube::{Limit, User};
use ashlar_server::{Account, Server};
use clap::Args;

use crate::args::{EngineArgs, ServiceArgs};
use crate::failure::Failure;
use crate::open::{open, wait_for_signal};
use crate::output;

/// The one user of a model that has none.
const GUEST: &str = "ashlar";

#[derive(Args)]
pub struct ServeArgs {
    /// Where to serve the explorer and the API; port 0 picks a free one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:7700")]
    http: SocketAddr,
    /// Where to serve the PostgreSQL wire
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:7701")]
    postgres: SocketAddr,
    /// Without TLS, also answer to this host name, as a proxy passes it on; repeat it for more
    #[arg(long = "host", value_name = "NAME")]
    hosts: Vec<String>,
    #[command(flatten)]
    service: ServiceArgs,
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
    builder = builder.with_failure_report(|failure| output::report(failure));
    for user in users {
        builder = builder.with_account(Account::from_env(user)?);
    }
    if let Some((password, token)) = &guest {
        builder = builder.with_account(Account::new(GUEST, password).with_token(token));
    }
    if let Some((certificate, key)) = args.service.tls() {
        builder = builder.with_tls(certificate, key);
    }
    if let Limit::AtMost(pause) = args.service.sync_every {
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
