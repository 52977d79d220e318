//! How nodes know each other: a query node shows the shared token on every call, and a data node its certificate.

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use subtle::ConstantTimeEq;
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tonic::service::Interceptor;
use tonic::transport::{Certificate, Identity};
use tonic::{Request, Status};

use crate::SetupError;

const HEADER: &str = "authorization";
const MAX_TOKEN_BYTES: usize = 1_024;

/// The token that a cluster's nodes share, and the files that TLS needs.
///
/// Whoever has the token can read all that a data node serves.
#[derive(Clone)]
#[must_use]
pub struct Credentials {
    bearer: AsciiMetadataValue,
    identity: Option<(PathBuf, PathBuf)>,
    authority: Option<PathBuf>,
}

impl Credentials {
    /// With this token, which should be long and random.
    pub fn new(token: &str) -> Result<Self, SetupError> {
        if !(1..=MAX_TOKEN_BYTES).contains(&token.len()) || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(SetupError::Token);
        }
        let mut bearer: AsciiMetadataValue = format!("Bearer {token}").parse().map_err(|_| SetupError::Token)?;
        bearer.set_sensitive(true);
        Ok(Self { bearer, identity: None, authority: None })
    }

    /// With the token in the environment variable `ASHLAR_TOKEN`.
    pub fn from_env() -> Result<Self, SetupError> {
        let token = env::var_os("ASHLAR_TOKEN").filter(|token| !token.is_empty()).ok_or(SetupError::NoToken)?;
        Self::new(&token.to_string_lossy())
    }

    /// For a data node: requires TLS, with a certificate chain and its key in PEM files.
    pub fn with_certificate(self, chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { identity: Some((chain.into(), key.into())), ..self }
    }

    /// For a query node: trusts the certificates in this PEM file, and those that they have signed. No other is trusted.
    pub fn with_authority(self, certificates: impl Into<PathBuf>) -> Self {
        Self { authority: Some(certificates.into()), ..self }
    }

    /// What a query node sends with each call.
    pub(crate) fn headers(&self) -> MetadataMap {
        let mut headers = MetadataMap::new();
        headers.insert(HEADER, self.bearer.clone());
        headers
    }

    /// Refuses a call that lacks the token, before its body is read.
    pub(crate) fn gate(&self) -> impl Interceptor + Clone + Send + Sync + use<> {
        // Hashes are compared, so that the time tells nothing of the token's length either.
        let wanted = blake3::hash(self.bearer.as_bytes());
        move |request: Request<()>| {
            let shown = request.metadata().get(HEADER).map(|shown| blake3::hash(shown.as_bytes()));
            let is_right = shown.is_some_and(|shown| shown.as_slice().ct_eq(wanted.as_slice()).into());
            if is_right { Ok(request) } else { Err(Status::unauthenticated("wrong token")) }
        }
    }

    /// The data node's certificate and key, and the file to blame if they don't go together.
    pub(crate) fn identity(&self) -> Result<Option<(Identity, &Path)>, SetupError> {
        let Some((chain, key)) = &self.identity else { return Ok(None) };
        Ok(Some((Identity::from_pem(read_pem(chain, "CERTIFICATE")?, read_pem(key, "PRIVATE KEY")?), key)))
    }

    pub(crate) fn authority(&self) -> Result<Option<Certificate>, SetupError> {
        self.authority.as_deref().map(|file| read_pem(file, "CERTIFICATE").map(Certificate::from_pem)).transpose()
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { identity, authority, .. } = self;
        f.debug_struct("Credentials").field("identity", identity).field("authority", authority).finish_non_exhaustive()
    }
}

/// Tonic takes a file without a section of that `label` as an empty list, which would fail only at the first handshake.
fn read_pem(file: &Path, label: &str) -> Result<Vec<u8>, SetupError> {
    let fault = |reason| SetupError::Tls { file: file.into(), reason };
    let pem = fs::read(file).map_err(|error| fault(error.to_string()))?;
    let has_section = String::from_utf8_lossy(&pem).contains(&format!(" {label}-----"));
    if has_section { Ok(pem) } else { Err(fault(format!("it holds no {} in PEM", label.to_lowercase()))) }
}
