//! Every error that a client can get, as an RFC 9457 problem.

use axum::{
    Json,
    extract::rejection::PathRejection,
    http::{HeaderName, HeaderValue, StatusCode, header},
    response::{AppendHeaders, IntoResponse, Response},
};

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    board::InvalidId,
    gateway::{Busy, Refusal, wire::HandshakeError},
    token::TokenError,
};

pub const MEDIA_TYPE: &str = "application/problem+json";

/// An RFC 9457 problem.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub struct Details {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    detail: String,
}

#[derive(Debug)]
pub struct Problem {
    status: StatusCode,
    detail: String,
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self { status, detail: detail.to_string(), headers: Vec::new() }
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn unauthorized(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, detail).with(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
    }

    fn with(mut self, name: HeaderName, value: impl Into<HeaderValue>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::UnknownBoard(_) | Refusal::UnknownSeason { .. } | Refusal::UnknownPlayer(_) => {
                Self::new(StatusCode::NOT_FOUND, refusal)
            }
            Refusal::TooOften(_) => Self::new(StatusCode::TOO_MANY_REQUESTS, refusal).with(header::RETRY_AFTER, 1),
            Refusal::Busy(busy) => {
                let seconds = if busy == Busy::ReadsShed { 10..=30 } else { 1..=5 };
                Self::new(StatusCode::SERVICE_UNAVAILABLE, refusal).with(header::RETRY_AFTER, fastrand::u32(seconds))
            }
        }
    }
}

impl From<TokenError> for Problem {
    fn from(error: TokenError) -> Self {
        Self::unauthorized(error)
    }
}

impl From<HandshakeError> for Problem {
    fn from(error: HandshakeError) -> Self {
        match error {
            HandshakeError::NoUpgrade | HandshakeError::NoHost | HandshakeError::BadKey => Self::bad_request(error),
            HandshakeError::WrongVersion => Self::new(StatusCode::UPGRADE_REQUIRED, error)
                .with(header::SEC_WEBSOCKET_VERSION, 13)
                .with(header::UPGRADE, HeaderValue::from_static("websocket")),
        }
    }
}

impl From<InvalidId> for Problem {
    fn from(error: InvalidId) -> Self {
        Self::bad_request(error)
    }
}

impl From<PathRejection> for Problem {
    fn from(rejection: PathRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let title = self.status.canonical_reason().unwrap_or_default();
        let body = Details { r#type: "about:blank", title, status: self.status.as_u16(), detail: self.detail };
        let headers = [(header::CONTENT_TYPE, MEDIA_TYPE), (header::CACHE_CONTROL, "no-store")];
        (self.status, headers, AppendHeaders(self.headers), Json(body)).into_response()
    }
}
