//! `…/players`: where one player stands, or several among themselves.

use axum::{
    Extension, Json,
    extract::{Path, Request, State, rejection::PathRejection},
    http::{header, request::Parts},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    excerpt::{Entry, Label, entries},
    state::Shared,
};
use crate::{
    api::{
        body::LimitedBody,
        budget::{TOKEN_HOLDERS_LISTS, VIEWERS_LISTS},
        problem::Problem,
        query::{Parameter, Query, TOKEN, Values},
    },
    frame::{MAX_RADIUS, Standing},
    gateway::{Caller, Excerpt, PlayerPosition, Target},
    leaderboard::parse_json,
    net::Peer,
    source::{Placed, positions_among},
};

const MAX_FRIENDS: usize = 1000;
const MAX_FRIENDS_BYTES: usize = 512 << 10;
/// The ids are in memory several times: in the body, in the read, and in its cache key.
const MEMORY_PER_BYTE: usize = 4;
pub const RADIUS: Parameter = Parameter {
    name: "radius",
    about: "How many neighbours on each side.",
    values: Values::Number {
        least: 0,
        most: MAX_RADIUS,
        default: 5,
    },
};
const IDS: Parameter = Parameter {
    name: "ids",
    about: "Up to 1,000 players' ids, with commas between.",
    values: Values::Text,
};
pub const RANK_QUERY: &[Parameter] = &[TOKEN];
pub const AROUND_QUERY: &[Parameter] = &[RADIUS, TOKEN];
pub const FRIENDS_QUERY: &[Parameter] = &[IDS, TOKEN];

#[derive(Deserialize)]
pub struct Player {
    pub player: String,
}

fn standing_of(excerpt: &Excerpt, position: &PlayerPosition) -> Standing {
    match position {
        PlayerPosition::InExcerpt(index) => {
            let Entry { rank, place, .. } = entries(excerpt)[*index];
            Standing {
                rank: Some(rank),
                approximate: None,
                place,
                row: excerpt.window.rows[*index].clone(),
            }
        }
        PlayerPosition::WithoutNeighbours(placed) => placed.into(),
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Rank<'a> {
    #[serde(flatten)]
    label: Label<'a>,
    /// `exact` or `approximate`.
    precision: &'static str,
    #[serde(flatten)]
    me: Standing,
    /// Null on a merged board, which knows only its top.
    total_players: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Around<'a> {
    #[serde(flatten)]
    label: Label<'a>,
    me: Standing,
    /// Empty for a player below the exact tier.
    entries: Vec<Entry<'a>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ids {
    #[schemars(length(max = MAX_FRIENDS))]
    ids: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Friends<'a> {
    #[serde(flatten)]
    label: Label<'a>,
    entries: Vec<Friend>,
    /// The ids that are not on the board.
    missing: Vec<&'a str>,
}

#[derive(Serialize, JsonSchema)]
struct Friend {
    /// The rank among these players, which is always exact. With shared places: 1, 2, 2, 4.
    position: usize,
    #[serde(flatten)]
    standing: Standing,
}

fn uncached_json(answer: impl Serialize) -> Response {
    ([(header::CACHE_CONTROL, "no-store")], Json(answer)).into_response()
}

pub async fn rank(
    State(shared): State<Shared>,
    target: Target,
    path: Result<Path<Player>, PathRejection>,
    request: Parts,
) -> Result<Response, Problem> {
    let caller = shared
        .policy
        .caller(&request, &Query::parse(&request.uri, RANK_QUERY)?, false)?;
    let (excerpt, position) = shared
        .gateway
        .around(&target, &caller, &path?.player, 0)
        .await?;
    let me = standing_of(&excerpt, &position);
    let (precision, total_players) = match position {
        PlayerPosition::WithoutNeighbours(Placed {
            estimate: Some(estimate),
            ..
        }) => ("approximate", Some(estimate.players)),
        // The total is read separately, and may be from just before the player joined.
        _ => (
            "exact",
            shared
                .gateway
                .total_players(&target)
                .await?
                .map(|total| total.max(me.rank.unwrap_or(0))),
        ),
    };
    Ok(uncached_json(Rank {
        label: Label::of(&excerpt),
        precision,
        me,
        total_players,
    }))
}

pub async fn around(
    State(shared): State<Shared>,
    target: Target,
    path: Result<Path<Player>, PathRejection>,
    request: Parts,
) -> Result<Response, Problem> {
    let query = Query::parse(&request.uri, AROUND_QUERY)?;
    let radius = query.number(&RADIUS);
    let caller = shared.policy.caller(&request, &query, false)?;
    let (excerpt, position) = shared
        .gateway
        .around(&target, &caller, &path?.player, radius)
        .await?;
    Ok(uncached_json(Around {
        label: Label::of(&excerpt),
        me: standing_of(&excerpt, &position),
        entries: entries(&excerpt),
    }))
}

pub async fn friends_by_get(
    State(shared): State<Shared>,
    target: Target,
    request: Parts,
) -> Result<Response, Problem> {
    let query = Query::parse(&request.uri, FRIENDS_QUERY)?;
    let ids = query
        .text(&IDS)
        .ok_or_else(|| Problem::bad_request("name the players, as in ?ids=a,b,c"))?;
    let ids = ids
        .split(',')
        .filter(|id| !id.is_empty())
        .map(str::to_owned)
        .collect();
    let caller = shared.policy.caller(&request, &query, false)?;
    friends(&shared, &target, &caller, ids).await
}

pub async fn friends_by_post(
    State(shared): State<Shared>,
    Extension(peer): Extension<Peer>,
    target: Target,
    request: Request,
) -> Result<Response, Problem> {
    let (request, body) = request.into_parts();
    let body = LimitedBody::new(body, MAX_FRIENDS_BYTES)?
        .read_unauthenticated(&peer.connection)
        .await?;
    // The token is checked only after the body has arrived. A valid token protects its connection
    // from being closed, and a stalled upload must not get that protection.
    let caller = shared
        .policy
        .caller(&request, &Query::parse(&request.uri, RANK_QUERY)?, false)?;
    let budget = if caller.holder.is_some() {
        &TOKEN_HOLDERS_LISTS
    } else {
        &VIEWERS_LISTS
    };
    let _charge = budget.charge(body.len() * MEMORY_PER_BYTE)?;
    let Ids { ids } = parse_json(&body)?;
    friends(&shared, &target, &caller, ids).await
}

async fn friends(
    shared: &Shared,
    target: &Target,
    caller: &Caller,
    mut ids: Vec<String>,
) -> Result<Response, Problem> {
    if ids.len() > MAX_FRIENDS {
        return Err(Problem::bad_request(format!(
            "at most {MAX_FRIENDS} ids can be ranked together, not {}",
            ids.len()
        )));
    }
    ids.sort_unstable();
    ids.dedup();
    let (excerpt, found) = shared.gateway.friends(target, caller, &ids).await?;
    let positions = positions_among(&found, excerpt.header.ties);
    let entries = found
        .iter()
        .zip(positions)
        .map(|(placed, position)| Friend {
            position,
            standing: placed.into(),
        })
        .collect();
    let present: std::collections::HashSet<&str> =
        found.iter().map(|placed| &*placed.row.player_id).collect();
    let missing = ids
        .iter()
        .map(String::as_str)
        .filter(|id| !present.contains(id))
        .collect();
    Ok(uncached_json(Friends {
        label: Label::of(&excerpt),
        entries,
        missing,
    }))
}
