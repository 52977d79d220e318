//! The server's certificate, as each port needs it.

use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::StartError;

pub struct Tls {
    pub http: TlsAcceptor,
    pub postgres: TlsAcceptor,
    /// The chain as it was read. SCRAM binds a sign-in to it.
    pub pem: Vec<u8>,
}

impl Tls {
    pub fn read(certificate: &Path, key: &Path) -> Result<Self, StartError> {
        let fault =
            |file: &Path, reason: &dyn Display| StartError::Tls { file: file.into(), reason: reason.to_string() };
        let pem = fs::read(certificate).map_err(|error| fault(certificate, &error))?;
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem).collect();
        let chain = chain.map_err(|error| fault(certificate, &error))?;
        if chain.is_empty() {
            return Err(fault(certificate, &"it holds no certificate in PEM"));
        }
        let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| fault(key, &error))?;
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but it is what pgwire and tonic are built with"
        )]
        let provider = Arc::new(ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
            .map_err(|error| fault(key, &error))?;
        let speaking = |protocol: &str| {
            let mut config = config.clone();
            config.alpn_protocols = vec![protocol.into()];
            TlsAcceptor::from(Arc::new(config))
        };
        Ok(Self { http: speaking("http/1.1"), postgres: speaking("postgresql"), pem })
    }
}
