//! `GET …/players/{id}/rank` and `…/around`: where one player stands.

use axum::{
    Json,
    extract::{Path, State, rejection::PathRejection},
    http::{header, request::Parts},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Problem, Shared,
    excerpt::{Entry, Label, entries},
    request::{Parameter, Query, TOKEN, Values},
};
use crate::gateway::Target;

const RADIUS: Parameter = Parameter {
    name: "radius",
    about: "How many neighbours on each side.",
    values: Values::Number { least: 0, most: 10, default: 5 },
};
pub const RANK_QUERY: &[Parameter] = &[TOKEN];
pub const AROUND_QUERY: &[Parameter] = &[RADIUS, TOKEN];

#[derive(Deserialize)]
pub struct Player {
    pub player: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Rank<'a> {
    #[serde(flatten)]
    label: Label<'a>,
    precision: &'static str,
    #[serde(flatten)]
    me: Entry<'a>,
    total_players: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct Around<'a> {
    #[serde(flatten)]
    label: Label<'a>,
    me: Entry<'a>,
    entries: Vec<Entry<'a>>,
}

fn personal(answer: impl Serialize) -> Response {
    ([(header::CACHE_CONTROL, "no-store")], Json(answer)).into_response()
}

pub async fn rank(
    State(shared): State<Shared>,
    target: Target,
    path: Result<Path<Player>, PathRejection>,
    request: Parts,
) -> Result<Response, Problem> {
    let caller = shared.policy.caller(&request, &Query::parse(&request.uri, RANK_QUERY)?, false)?;
    let (excerpt, index) = shared.gateway.around(&target, &caller, &path?.player, 0).await?;
    let total = shared.gateway.total_players(&target).await?;
    let me = entries(&excerpt)[index];
    // The count is a read of its own, and may be from just before the player joined.
    Ok(personal(Rank { label: Label::of(&excerpt), precision: "exact", me, total_players: total.max(me.rank) }))
}

pub async fn around(
    State(shared): State<Shared>,
    target: Target,
    path: Result<Path<Player>, PathRejection>,
    request: Parts,
) -> Result<Response, Problem> {
    let query = Query::parse(&request.uri, AROUND_QUERY)?;
    let (radius, caller) = (query.number(&RADIUS), shared.policy.caller(&request, &query, false)?);
    let (excerpt, index) = shared.gateway.around(&target, &caller, &path?.player, radius).await?;
    let entries = entries(&excerpt);
    Ok(personal(Around { label: Label::of(&excerpt), me: entries[index], entries }))
}
