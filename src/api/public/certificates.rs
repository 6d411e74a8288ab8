//! `GET …/standings/certified`, its files, and the key that signs them.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, State, rejection::PathRejection},
    http::{HeaderValue, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{excerpt::Label, state::Shared};
use crate::{
    api::{
        openapi::JSON,
        problem::Problem,
        query::{Parameter, Query, TOKEN},
    },
    certificate::{ALGORITHM, Certificate, Summary},
    gateway::{Excerpt, Target},
};

pub const QUERY: &[Parameter] = &[TOKEN];
pub const PEM: &str = "application/x-pem-file";

#[derive(Serialize, JsonSchema)]
pub struct Certified<'a> {
    #[serde(flatten)]
    label: Label<'a>,
    #[serde(flatten)]
    summary: &'a Summary,
    /// The path of the file that `sha256` and `signature` are of.
    entries_url: String,
    algorithm: &'static str,
}

#[derive(Deserialize)]
pub struct Revision {
    revision: u32,
}

async fn find(
    shared: &Shared,
    target: &Target,
    revision: Option<u32>,
    request: &Parts,
) -> Result<(Excerpt, Arc<Certificate>), Problem> {
    let caller = shared
        .policy
        .caller(request, &Query::parse(&request.uri, QUERY)?, false)?;
    let missing = match revision {
        Some(_) => {
            "this season has no such revision; revision 0 lasts only while the standings are provisional"
        }
        None => {
            "this season has no certified standings; they come once a season with results has closed and nothing in it is frozen"
        }
    };
    shared
        .gateway
        .certificate(target, &caller, revision)
        .await?
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, missing))
}

pub async fn summary(
    State(shared): State<Shared>,
    target: Target,
    request: Parts,
) -> Result<Response, Problem> {
    let (excerpt, certificate) = find(&shared, &target, None, &request).await?;
    let (
        board,
        Certificate {
            season, summary, ..
        },
    ) = (&target.board, &*certificate);
    let entries_url = format!(
        "/v2/games/{}/modes/{}/seasons/{season}/standings/certified/{}",
        board.game(),
        board.mode(),
        summary.revision
    );
    let answer = Certified {
        label: Label::of(&excerpt),
        summary,
        entries_url,
        algorithm: ALGORITHM,
    };
    Ok(([(header::CACHE_CONTROL, "no-cache")], Json(answer)).into_response())
}

pub async fn file(
    State(shared): State<Shared>,
    target: Target,
    path: Result<Path<Revision>, PathRejection>,
    request: Parts,
) -> Result<Response, Problem> {
    let revision = path?.revision;
    let (_, certificate) = find(&shared, &target, Some(revision), &request).await?;
    let lasts = if revision > 0 && target.season.is_some() {
        "public, max-age=86400, no-transform"
    } else {
        "no-cache, no-transform"
    };
    let headers = [(header::CONTENT_TYPE, JSON), (header::CACHE_CONTROL, lasts)];
    Ok((headers, certificate.file.clone()).into_response())
}

pub async fn key(State(shared): State<Shared>) -> Result<Response, Problem> {
    let pem = shared.gateway.certificate_key.lock().clone();
    let pem = pem.ok_or_else(|| {
        Problem::new(
            StatusCode::NOT_FOUND,
            "the publishers have no certificate_key",
        )
    })?;
    Ok(([(header::CONTENT_TYPE, HeaderValue::from_static(PEM))], pem).into_response())
}
