//! `GET /v2/boards/{game}/{mode}/{season}`: checks a request for a stream, and hands its socket to
//! the gateway.

use std::ops::Range;

use axum::{
    Extension,
    extract::State,
    http::{Method, request::Parts},
    response::{IntoResponse, Response},
};

use super::{players::RADIUS, state::Shared};
use crate::{
    api::{
        problem::Problem,
        query::{DELAY, LIMIT, Parameter, Query, TOKEN, Values},
    },
    frame::MAX_FOLLOWED,
    gateway::{
        Refusal, Target, ViewOptions,
        wire::{FrameKind, Handshake, SSE_HEADERS},
    },
    net::{Handover, Peer},
};

/// Each `EventSource` is given a random wait from this range, so that viewers who are cut off
/// together do not all return in the same second.
const RETRY_MS: Range<u64> = 1000..6000;

/// No board shows a longer id.
const MAX_PLAYER_BYTES: usize = 256;

const FRAMES: Parameter = Parameter {
    name: "frames",
    about: "With `compact`, an update has only the fields that changed. With `full`, every update is a full frame.",
    values: Values::Choice(&["diff", "compact", "full"]),
};
const COMPRESS: Parameter = Parameter {
    name: "compress",
    about: "`off` declines compression whatever the client offers.",
    values: Values::Choice(&["on", "off"]),
};
const PLAYER: Parameter = Parameter {
    name: "player",
    about: "A player's id. The stream then also says where that player stands, and who is around.",
    values: Values::Texts {
        most: MAX_FOLLOWED,
        most_bytes: MAX_PLAYER_BYTES,
    },
};
pub const QUERY: &[Parameter] = &[LIMIT, FRAMES, DELAY, COMPRESS, PLAYER, RADIUS, TOKEN];

pub async fn open(
    State(shared): State<Shared>,
    Extension(peer): Extension<Peer>,
    target: Target,
    request: Parts,
) -> Result<Response, Problem> {
    let query = Query::parse(&request.uri, QUERY)?;
    let frames = match query.choice(&FRAMES) {
        "compact" => FrameKind::Compact,
        "full" => FrameKind::Full,
        _ => FrameKind::Diff,
    };
    let options = ViewOptions {
        limit: query.number(&LIMIT),
        frames,
        delay: query.delay(),
    };
    let players: Vec<&str> = query.texts(&PLAYER).iter().map(|id| &**id).collect();
    if players.is_empty() && query.given_number(&RADIUS).is_some() {
        return Err(Problem::bad_request(
            "radius needs a player, as in ?player=ID&radius=2",
        ));
    }
    let handshake = Handshake::new(
        request.version,
        &request.headers,
        query.choice(&COMPRESS) == "on",
    )?;
    let gateway = &shared.gateway;
    let caller = shared.policy.caller(&request, &query, true)?;
    if request.method == Method::HEAD {
        gateway.moment(&target, options.delay).await?;
        return Ok(SSE_HEADERS.into_response());
    }

    let handover = match gateway
        .admit(&target, &caller, options, (&players, query.number(&RADIUS)))
        .await
    {
        Ok(subscription) => Handover::Park {
            subscription,
            encoding: handshake.encoding,
            preamble: handshake.preamble(fastrand::u64(RETRY_MS)),
        },
        Err(Refusal::Busy(busy)) => {
            Handover::Close(handshake.refusal_response(busy, gateway.count_refusal(busy)))
        }
        Err(refusal) => return Err(refusal.into()),
    };
    match peer.hand_over(handover).await {}
}
