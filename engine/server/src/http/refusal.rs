//! An error as an HTTP response: the JSON that `batch` would print, under a status that fits it.

use ashlar_cube::Error;
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use tokio::task::JoinError;

pub struct Refusal {
    status: StatusCode,
    error: Error,
}

impl Refusal {
    pub fn new(status: StatusCode, error: Error) -> Self {
        Self { status, error }
    }

    pub fn forbidden(why: impl Into<String>) -> Self {
        Error::Forbidden(why.into()).into()
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            // Not 408 or 504 for the time limit: browsers and proxies would send the query again.
            _ if error.is_limit() => StatusCode::UNPROCESSABLE_ENTITY,
            "forbidden" => StatusCode::FORBIDDEN,
            "cancelled" => StatusCode::SERVICE_UNAVAILABLE,
            "storage" => StatusCode::INTERNAL_SERVER_ERROR,
            "node" => StatusCode::BAD_GATEWAY,
            _ => StatusCode::BAD_REQUEST,
        };
        Self { status, error }
    }
}

impl From<JoinError> for Refusal {
    fn from(_: JoinError) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, Error::Query(crate::work::BUG.into()))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response =
            (self.status, [(CONTENT_TYPE, "application/json")], self.error.to_json() + "\n").into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            // After a Basic challenge, a browser opens its own dialog, and then sends the password unasked.
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
