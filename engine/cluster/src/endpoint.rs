//! Reads a data node's URL. Plain text is for loopback alone.

use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use url::{Host, Url};

use crate::SetupError;
use crate::wire::{CONNECT_TIME, FRAME_BYTES, PING_INTERVAL, PING_PATIENCE, root_cause};

/// The URL in its usual spelling, and how to connect to it.
pub fn parse(text: &str, authority: Option<&Certificate>) -> Result<(Url, Endpoint), SetupError> {
    let fault = |reason: &str| SetupError::Url { url: text.into(), reason: reason.into() };
    let url = Url::parse(text).ok().filter(is_bare_origin);
    let url = url.ok_or_else(|| fault("give it as https://HOST:PORT, or on loopback as http://HOST:PORT"))?;
    let endpoint = Endpoint::from_shared(url.to_string())
        .map_err(|error| fault(&root_cause(&error)))?
        .connect_timeout(CONNECT_TIME)
        .tcp_nodelay(true)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_PATIENCE)
        // Otherwise the next query would be the one to find that the node's machine has restarted.
        .keep_alive_while_idle(true)
        .max_frame_size(FRAME_BYTES);
    let endpoint = match (url.scheme(), authority) {
        ("http", _) if is_loopback(&url) => endpoint,
        ("http", _) => return Err(SetupError::NeedsTls(text.into())),
        (_, None) => return Err(SetupError::NoAuthority(text.into())),
        (_, Some(authority)) => {
            let tls = ClientTlsConfig::new().ca_certificate(authority.clone()).timeout(CONNECT_TIME);
            endpoint.tls_config(tls).map_err(|error| fault(&root_cause(&error)))?
        }
    };
    Ok((url, endpoint))
}

fn is_bare_origin(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https") && url.as_str() == url.origin().ascii_serialization() + "/"
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}
