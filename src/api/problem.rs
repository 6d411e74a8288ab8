//! Every error that a client can get, as an RFC 9457 problem.

use axum::{
    Json, Router,
    extract::rejection::PathRejection,
    http::{HeaderName, HeaderValue, Method, StatusCode, Uri, header},
    response::{AppendHeaders, IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    board::InvalidId,
    gateway::{Busy, Refusal, wire::HandshakeError},
    leaderboard::{
        Fault,
        submit::{SignatureError, SubmitError},
    },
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
    pub(super) status: StatusCode,
    detail: String,
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self {
            status,
            detail: detail.to_string(),
            headers: Vec::new(),
        }
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn unauthorized(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, detail)
            .with(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
    }

    pub fn unavailable(detail: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail).with(header::RETRY_AFTER, 1)
    }

    fn with(mut self, name: HeaderName, value: impl Into<HeaderValue>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::UnknownBoard(_)
            | Refusal::UnknownSeason { .. }
            | Refusal::UnknownPlayer(_)
            | Refusal::NotInTheTop(_) => Self::new(StatusCode::NOT_FOUND, refusal),
            Refusal::TooOften(_) => {
                Self::new(StatusCode::TOO_MANY_REQUESTS, refusal).with(header::RETRY_AFTER, 1)
            }
            Refusal::Busy(busy) => {
                let seconds = if busy == Busy::ReadsShed {
                    10..=30
                } else {
                    1..=5
                };
                Self::new(StatusCode::SERVICE_UNAVAILABLE, refusal)
                    .with(header::RETRY_AFTER, fastrand::u32(seconds))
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
            HandshakeError::NoUpgrade | HandshakeError::NoHost | HandshakeError::BadKey => {
                Self::bad_request(error)
            }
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

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        let status = match fault {
            Fault::Malformed(_) => StatusCode::BAD_REQUEST,
            Fault::Expired(_) => StatusCode::UNAUTHORIZED,
            Fault::Unknown(_) => StatusCode::NOT_FOUND,
            Fault::Conflict(_) => StatusCode::CONFLICT,
            Fault::Impossible(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Fault::QueueFull => return Self::unavailable(fault),
            // The cause is left out because it may name hosts. It is in the log.
            Fault::Store(_) => {
                return Self::unavailable(
                    "the ledger cannot be written now; sending the same results again is safe",
                );
            }
        };
        Self::new(status, fault)
    }
}

impl From<SignatureError> for Problem {
    fn from(error: SignatureError) -> Self {
        match error {
            SignatureError::NotAllowed(_) => Self::new(StatusCode::FORBIDDEN, error),
            SignatureError::TooOften(_) => {
                Self::new(StatusCode::TOO_MANY_REQUESTS, error).with(header::RETRY_AFTER, 1)
            }
            _ => Self::new(StatusCode::UNAUTHORIZED, error),
        }
    }
}

impl From<SubmitError> for Problem {
    fn from(error: SubmitError) -> Self {
        match error {
            SubmitError::Signature(error) => error.into(),
            SubmitError::BatchTooLong => Self::new(StatusCode::PAYLOAD_TOO_LARGE, error),
            SubmitError::Fault(fault) => fault.into(),
        }
    }
}

impl From<Problem> for Details {
    fn from(Problem { status, detail, .. }: Problem) -> Self {
        Self {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            detail,
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(mut self) -> Response {
        let headers = [
            (header::CONTENT_TYPE, MEDIA_TYPE),
            (header::CACHE_CONTROL, "no-store"),
        ];
        (
            self.status,
            headers,
            AppendHeaders(std::mem::take(&mut self.headers)),
            Json(Details::from(self)),
        )
            .into_response()
    }
}

/// Makes a router answer an unknown path or method with a problem.
pub fn with_problems<S: Clone + Send + Sync + 'static>(router: Router<S>) -> Router<S> {
    router
        .fallback(async |uri: Uri| {
            Problem::new(
                StatusCode::NOT_FOUND,
                format!("there is nothing at {}", uri.path()),
            )
        })
        .method_not_allowed_fallback(async |method: Method| {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                format!("this address does not take {method}"),
            )
        })
}
