//! `GET …/players/{id}/rank` and `…/around`: where one player stands.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, State, rejection::PathRejection},
    http::{Uri, header},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};

use super::{
    Problem,
    excerpt::{Entry, Label, entries},
    request::Query,
};
use crate::gateway::{Gateway, Target};

#[derive(Deserialize)]
pub struct Player {
    player: String,
}

#[derive(Serialize)]
struct Rank<'a> {
    #[serde(flatten)]
    label: Label<'a>,
    precision: &'static str,
    #[serde(flatten)]
    me: Entry<'a>,
    total_players: usize,
}

#[derive(Serialize)]
struct Around<'a> {
    #[serde(flatten)]
    label: Label<'a>,
    me: Entry<'a>,
    entries: Vec<Entry<'a>>,
}

fn personal(answer: impl Serialize) -> Response {
    ([(header::CACHE_CONTROL, "no-store")], Json(answer)).into_response()
}

pub async fn rank(
    State(gateway): State<Arc<Gateway>>,
    target: Target,
    path: Result<Path<Player>, PathRejection>,
    uri: Uri,
) -> Result<Response, Problem> {
    Query::parse(&uri, &["token"])?;
    let Path(Player { player }) = path?;
    let ((excerpt, index), total) =
        tokio::try_join!(gateway.around(&target, &player, 0), gateway.total_players(&target))?;
    let me = entries(&excerpt)[index];
    // The count is a read of its own, and may be from just before the player joined.
    Ok(personal(Rank { label: Label::of(&excerpt), precision: "exact", me, total_players: total.max(me.rank) }))
}

pub async fn around(
    State(gateway): State<Arc<Gateway>>,
    target: Target,
    path: Result<Path<Player>, PathRejection>,
    uri: Uri,
) -> Result<Response, Problem> {
    let radius = Query::parse(&uri, &["radius", "token"])?.number("radius", 0..=10, 5)?;
    let (excerpt, index) = gateway.around(&target, &path?.player, radius).await?;
    let entries = entries(&excerpt);
    Ok(personal(Around { label: Label::of(&excerpt), me: entries[index], entries }))
}
