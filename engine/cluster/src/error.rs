//! Why a node refuses to start or to connect. It never falls back on something less safe than what it was asked for.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// Why a data node or a cluster can't be set up. Later failures are the engine's [`Error`](ashlar_cube::Error)s.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// The environment has no token.
    #[error("the nodes of a cluster share a secret; set ASHLAR_TOKEN to the same long random text for each")]
    NoToken,
    /// The token can't be sent.
    #[error("the cluster's token must be 1 to 1,024 letters, digits and marks in ASCII, without spaces")]
    Token,
    /// A data node's URL is faulty.
    #[error("can't use `{url}` as a data node: {reason}")]
    Url {
        /// The URL, as it was given.
        url: String,
        /// What is wrong with it.
        reason: String,
    },
    /// The address can be reached from other machines, and TLS isn't in use.
    #[error("{0} is not on loopback, so the token and the data would cross a network; that needs TLS")]
    NeedsTls(String),
    /// A data node is reached over TLS, and no certificate is trusted.
    #[error("nothing vouches for {0}; its certificate, or the one that signed it, must be trusted")]
    NoAuthority(String),
    /// A certificate or its key can't be used.
    #[error("can't use {} for TLS: {reason}", .file.display())]
    Tls {
        /// The file at fault.
        file: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The address is taken or isn't this machine's, or the system has no threads to serve it with.
    #[error("can't listen on {address}: {source}")]
    Listen {
        /// The address.
        address: SocketAddr,
        /// The system's reason.
        source: io::Error,
    },
}
