//! `GET /v2/boards` and `/v2/boards/{game}/{mode}` say which boards and seasons exist. `/v2/clock`
//! gives the time by which versions are dated.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, HeaderValue, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::state::Shared;
use crate::{
    api::{
        openapi::JSON,
        problem::Problem,
        query::{DELAY, Parameter, Query, TOKEN},
        representation::Representation,
    },
    board::{BoardId, SeasonId},
    gateway::{
        Gateway,
        clock::{self, Millis},
    },
    source::Source,
};

pub const QUERY: &[Parameter] = &[DELAY, TOKEN];
const MAX_LIST_AGE_MS: usize = 1000;
const SEASONS_IN_THE_LIST: usize = 8;
const SEASONS_OF_ONE_BOARD: usize = 60;

#[derive(Serialize, JsonSchema)]
pub struct Summary {
    id: BoardId,
    title: String,
    /// The seasons that can be read, starting with the current one.
    seasons: Vec<SeasonId>,
}

#[derive(Serialize, JsonSchema)]
pub struct Listing {
    boards: Vec<Summary>,
}

#[derive(Serialize, JsonSchema)]
pub struct Clock {
    now_ms: i64,
}

fn summary(Source { id, rules, .. }: &Source, at_ms: u64, max_seasons: usize) -> Summary {
    Summary {
        id: id.clone(),
        title: rules.title.clone(),
        seasons: rules.seasons(at_ms, max_seasons),
    }
}

pub async fn list(State(shared): State<Shared>, request: HeaderMap) -> Response {
    let listing = {
        let mut cached = shared.board_list.lock();
        cached.take_if(|(expires_at, _)| *expires_at <= clock::now());
        let (_, listing) = cached.get_or_insert_with(|| render_list(&shared.gateway));
        listing.clone()
    };
    listing.respond(&request, HeaderValue::from_static("no-cache"))
}

/// Returns the list of boards, with the time until which it may be served again.
fn render_list(gateway: &Gateway) -> (Millis, Arc<Representation>) {
    let now_ms = gateway.store_now_ms();
    let boards: Vec<_> = gateway
        .boards()
        .iter()
        .filter(|source| !source.rules.is_unlisted)
        .map(|source| summary(source, now_ms, SEASONS_IN_THE_LIST))
        .collect();
    // The list is cached for a millisecond for each board, since a short list is cheap to render
    // again.
    let expires_at = clock::now() + boards.len().min(MAX_LIST_AGE_MS) as Millis;
    let body = serde_json::to_vec(&Listing { boards }).expect("it is plain data");
    (expires_at, Arc::new(Representation::of_file(JSON, body)))
}

pub async fn describe(
    State(shared): State<Shared>,
    board: BoardId,
    uri: Uri,
) -> Result<impl IntoResponse, Problem> {
    let delay = Query::parse(&uri, QUERY)?.delay();
    let at_ms = shared.gateway.store_now_ms() - delay.as_millis() as u64;
    let source = shared.gateway.source(&board)?;
    Ok(Json(summary(&source, at_ms, SEASONS_OF_ONE_BOARD)))
}

pub async fn clock(State(shared): State<Shared>) -> Result<impl IntoResponse, Problem> {
    let now_ms = shared.gateway.store_clock.now_ms().await;
    let now_ms = now_ms.ok_or_else(|| {
        Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the frame log's store does not answer",
        )
    })?;
    Ok((
        [(header::CACHE_CONTROL, "no-store")],
        Json(Clock { now_ms }),
    ))
}
