//! `GET /v2/boards/{game}/{mode}/{season}`: checks the request, then leaves HTTP behind.

use std::ops::Range;

use axum::{
    Extension,
    extract::State,
    http::{Method, request::Parts},
    response::{IntoResponse, Response},
};

use super::{
    Problem, Shared,
    connection::{Handover, Peer},
    request::{DELAY, LIMIT, Parameter, Query, TOKEN, Values},
};
use crate::gateway::{
    Refusal, Target, ViewOptions,
    wire::{Handshake, SSE_HEADERS},
};

/// Each plain `EventSource` is given its own wait, so that a crowd that is cut off does not return in the same second.
const RETRY_MS: Range<u64> = 1000..6000;

const FRAMES: Parameter = Parameter {
    name: "frames",
    about: "With `full`, every update is a full frame.",
    values: Values::Switch { default: "diff", other: "full" },
};
const COMPRESS: Parameter = Parameter {
    name: "compress",
    about: "`off` declines compression whatever the client offers.",
    values: Values::Switch { default: "on", other: "off" },
};
pub const QUERY: &[Parameter] = &[LIMIT, FRAMES, DELAY, COMPRESS, TOKEN];

pub async fn open(
    State(shared): State<Shared>,
    Extension(peer): Extension<Peer>,
    target: Target,
    request: Parts,
) -> Result<Response, Problem> {
    let query = Query::parse(&request.uri, QUERY)?;
    let only_full_frames = query.is_switched(&FRAMES);
    let options = ViewOptions { limit: query.number(&LIMIT), only_full_frames, delay: query.delay() };
    let handshake = Handshake::new(request.version, &request.headers, !query.is_switched(&COMPRESS))?;
    let (gateway, caller) = (&shared.gateway, shared.policy.caller(&request, &query, true)?);
    if request.method == Method::HEAD {
        gateway.moment(&target, options.delay).await?;
        return Ok(SSE_HEADERS.into_response());
    }

    let handover = match gateway.admit(&target, &caller, options).await {
        Ok(seat) => {
            Handover::Park { seat, encoding: handshake.encoding, greeting: handshake.greeting(fastrand::u64(RETRY_MS)) }
        }
        Err(Refusal::Busy(busy)) => Handover::Farewell(handshake.farewell(busy, gateway.turn_away(busy))),
        Err(refusal) => return Err(refusal.into()),
    };
    match peer.hand_over(handover).await {}
}
