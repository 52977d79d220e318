//! Collects what a server is started with, and refuses what isn't safe.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ashlar_cube::Session;

use crate::server::Shared;
use crate::tls::Tls;
use crate::upkeep::Upkeep;
use crate::users::Users;
use crate::{Account, Server, StartError};

/// Collects the accounts, addresses and settings of a [`Server`].
#[must_use]
pub struct ServerBuilder {
    session: Session,
    accounts: Vec<Account>,
    http: Option<SocketAddr>,
    postgres: Option<SocketAddr>,
    tls: Option<(PathBuf, PathBuf)>,
    hosts: Vec<String>,
    upkeep: Upkeep,
}

impl Server {
    /// Starts collecting a server of what `session` may read.
    ///
    /// The session's context values are ceilings for every account but admins, who start with them. If it has no time
    /// limit, that is 30 seconds.
    pub fn builder(session: Session) -> ServerBuilder {
        let upkeep = Upkeep::default();
        ServerBuilder {
            session,
            accounts: Vec::new(),
            http: None,
            postgres: None,
            tls: None,
            hosts: Vec::new(),
            upkeep,
        }
    }
}

impl ServerBuilder {
    /// Lets an account in. Nobody gets in without one.
    pub fn with_account(mut self, account: Account) -> Self {
        self.accounts.push(account);
        self
    }

    /// Serves the API and the explorer at this address. Port 0 picks a free one.
    pub fn with_http(self, address: SocketAddr) -> Self {
        Self { http: Some(address), ..self }
    }

    /// Serves the PostgreSQL wire at this address. Port 0 picks a free one.
    pub fn with_postgres(self, address: SocketAddr) -> Self {
        Self { postgres: Some(address), ..self }
    }

    /// Requires TLS on both ports, with a certificate chain and its key in PEM files. Any address but loopback needs it.
    pub fn with_tls(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { tls: Some((certificate.into(), key.into())), ..self }
    }

    /// Without TLS, also answers HTTP requests for this host name, as a proxy in front of the server passes it on.
    pub fn with_host(mut self, name: impl Into<String>) -> Self {
        self.hosts.push(name.into());
        self
    }

    /// Brings in what has changed in the source files, with this pause between one time and the next.
    pub fn with_sync_every(mut self, pause: Duration) -> Self {
        self.upkeep.sync_every = Some(pause);
        self
    }

    /// Calls `report` with a sentence when a `sync` or a scheduled run fails. Otherwise it goes to `tracing`.
    pub fn with_failure_report(mut self, report: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.upkeep.report = Arc::new(report);
        self
    }

    /// Starts the server on threads of its own. Both ports take connections once this returns.
    pub fn start(self) -> Result<Server, StartError> {
        let users = Users::new(self.accounts, &self.session)?;
        let tls = self.tls.map(|(certificate, key)| Tls::read(&certificate, &key)).transpose()?;
        let listen = |address: SocketAddr| {
            if tls.is_none() && !address.ip().to_canonical().is_loopback() {
                return Err(StartError::NeedsTls(address));
            }
            let bound =
                TcpListener::bind(address).and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
            bound.map_err(|source| StartError::Listen { address, source })
        };
        let (http, postgres) = (self.http.map(listen).transpose()?, self.postgres.map(listen).transpose()?);
        let shared = Shared::new(self.session.engine().clone(), users, tls, self.hosts);
        Server::start(shared, http, postgres, self.upkeep).map_err(StartError::Threads)
    }
}
