//! Who is asking, and from where.
//!
//! Another web site can make a user's browser send requests here, and can point a name of its own at loopback to read
//! the answers. So a request must be for one of our names, and from no origin but ours. There are no cookies, and no
//! response allows another origin anything.

use std::net::IpAddr;
use std::sync::Arc;

use ashlar_cube::Error;
use axum::extract::{Request, State};
use axum::http::header::{self, AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::Refusal;
use crate::server::Shared;
use crate::users::{REFUSAL_DELAY, User};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const ON_EVERY_RESPONSE: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

pub async fn keep_other_sites_out(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let mut response = match check_site(&shared, request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    response.headers_mut().extend(ON_EVERY_RESPONSE.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// The user whose password or token the request carries.
pub async fn sign_in(shared: &Shared, headers: &HeaderMap) -> Result<Arc<User>, Refusal> {
    let refuse = |why: &str| Refusal::new(StatusCode::UNAUTHORIZED, Error::Forbidden(why.into()));
    let Some((scheme, secret)) = text(headers, AUTHORIZATION).and_then(|value| value.split_once(' ')) else {
        return Err(refuse("sign in, with `Authorization: Basic` and a password or `Bearer` and a token"));
    };
    let by_password = || {
        let pair = String::from_utf8(BASE64_STANDARD.decode(secret.trim()).ok()?).ok()?;
        pair.split_once(':').and_then(|(name, password)| shared.users.by_password(name, password))
    };
    let user = match scheme.to_ascii_lowercase().as_str() {
        "basic" => by_password(),
        "bearer" => shared.users.by_token(secret.trim()),
        _ => None,
    };
    if user.is_none() {
        shared.http.failed_sign_ins.add_one();
        tokio::time::sleep(REFUSAL_DELAY).await;
    }
    user.cloned().ok_or_else(|| refuse("the name, password or token is wrong"))
}

pub fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

fn check_site(shared: &Shared, headers: &HeaderMap) -> Result<(), Refusal> {
    let host = text(headers, HOST).unwrap_or_default();
    // Under TLS, a browser has already refused any name that isn't on the certificate.
    if shared.tls.is_none() && !host.parse().is_ok_and(|host: Authority| is_ours(shared, host.host())) {
        return Err(Refusal::forbidden("this server answers to localhost, and to the host names that it was given"));
    }
    let origin = text(headers, ORIGIN).and_then(|origin| origin.split_once("://"));
    if headers.contains_key(ORIGIN) && !origin.is_some_and(|(_, site)| site.eq_ignore_ascii_case(host)) {
        return Err(Refusal::forbidden("pages of other sites may not use this server"));
    }
    Ok(())
}

fn is_ours(shared: &Shared, name: &str) -> bool {
    let is_loopback = name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback());
    is_loopback || shared.hosts.iter().map(String::as_str).chain(["localhost"]).any(|it| it.eq_ignore_ascii_case(name))
}
