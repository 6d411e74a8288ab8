//! `GET /v2/boards` and `/v2/boards/{game}/{mode}`: which boards and seasons there are. `/v2/clock`: their time.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, HeaderValue, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    api::{
        Problem, Shared,
        openapi::JSON,
        representation::Representation,
        request::{DELAY, Parameter, Query, TOKEN},
    },
    board::{BoardId, SeasonId},
    gateway::clock::{self, Millis},
    source::Source,
};

pub const QUERY: &[Parameter] = &[DELAY, TOKEN];
const LONGEST_KEPT_MS: usize = 1000;
const SEASONS_IN_THE_LIST: usize = 8;
const SEASONS_OF_ONE_BOARD: usize = 60;

#[derive(Serialize, JsonSchema)]
pub struct Summary {
    id: BoardId,
    title: String,
    /// The current one first.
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

fn summary(Source { id, rules, .. }: &Source, at_ms: u64, most_seasons: usize) -> Summary {
    Summary {
        id: id.clone(),
        title: rules.title.clone(),
        seasons: rules.seasons(at_ms, most_seasons),
    }
}

/// The list of boards as it was last written, and until when that is served.
pub type Listed = Mutex<Option<(Millis, Arc<Representation>)>>;

pub async fn list(State(shared): State<Shared>, request: HeaderMap) -> Response {
    let mut listed = shared.listed.lock();
    listed.take_if(|(until, _)| *until <= clock::now());
    let (_, listing) = listed.get_or_insert_with(|| {
        let now_ms = shared.gateway.store_now_ms();
        let shown = shared
            .gateway
            .boards()
            .into_iter()
            .filter(|source| !source.rules.is_unlisted);
        let boards: Vec<_> = shown
            .map(|source| summary(&source, now_ms, SEASONS_IN_THE_LIST))
            .collect();
        // A short list costs nothing to write again.
        let until = clock::now() + boards.len().min(LONGEST_KEPT_MS) as Millis;
        (
            until,
            Arc::new(Representation::of_file(
                JSON,
                serde_json::to_vec(&Listing { boards }).expect("it is plain data"),
            )),
        )
    });
    let listing = listing.clone();
    drop(listed);
    listing.respond(&request, HeaderValue::from_static("no-cache"))
}

pub async fn describe(
    State(shared): State<Shared>,
    board: BoardId,
    uri: Uri,
) -> Result<impl IntoResponse, Problem> {
    let at_ms =
        shared.gateway.store_now_ms() - Query::parse(&uri, QUERY)?.delay().as_millis() as u64;
    Ok(Json(summary(
        &*shared.gateway.source(&board)?,
        at_ms,
        SEASONS_OF_ONE_BOARD,
    )))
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
