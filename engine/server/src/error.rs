//! Why a server refuses to start. It never falls back on something less safe than what it was asked for.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// Why a server didn't start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// An account is faulty.
    #[error("user `{name}`: {reason}")]
    Account {
        /// The account.
        name: String,
        /// What is wrong with it.
        reason: String,
    },
    /// The address can be reached from other machines, and there is no certificate.
    #[error("{0} is not a loopback address, so passwords and data would cross a network; listening there needs TLS")]
    NeedsTls(SocketAddr),
    /// The certificate or its key can't be used.
    #[error("can't use {} for TLS: {reason}", .file.display())]
    Tls {
        /// The file at fault.
        file: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The address is taken, or isn't this machine's.
    #[error("can't listen on {address}: {source}")]
    Listen {
        /// The address.
        address: SocketAddr,
        /// The system's reason.
        source: io::Error,
    },
    /// The system has no threads to give.
    #[error("can't start the server's threads: {0}")]
    Threads(#[source] io::Error),
}
