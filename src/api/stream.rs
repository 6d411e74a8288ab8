//! `GET /v2/boards/{game}/{mode}/{season}`: checks the request, then leaves HTTP behind.

use std::{ops::Range, sync::Arc};

use axum::{
    Extension,
    extract::State,
    http::{Method, request::Parts},
    response::{IntoResponse, Response},
};

use super::{
    Problem,
    listener::{Handover, Takeover},
    request::Query,
};
use crate::{
    frame::Bye,
    gateway::{
        Gateway, Refusal, Target, ViewOptions,
        wire::{Handshake, SSE_HEADERS},
    },
};

/// Each viewer is given its own wait, so that a crowd does not return in the same second.
const RETRY_MS: Range<u64> = 1000..6000;

pub async fn open(
    State(gateway): State<Arc<Gateway>>,
    Extension(takeover): Extension<Takeover>,
    target: Target,
    request: Parts,
) -> Result<Response, Problem> {
    let query = Query::parse(&request.uri, &["limit", "frames", "delay", "compress", "token"])?;
    let only_full_frames = query.switch("frames", "diff", "full")?;
    let options = ViewOptions { limit: query.limit()?, only_full_frames, delay: query.delay()? };
    let handshake = Handshake::new(request.version, &request.headers, !query.switch("compress", "on", "off")?)?;
    if request.method == Method::HEAD {
        gateway.moment(&target, options.delay).await?;
        return Ok(SSE_HEADERS.into_response());
    }

    let retry_ms = fastrand::u64(RETRY_MS);
    let handover = match gateway.admit(&target, options).await {
        Ok(audience) => {
            Handover::Park { audience, encoding: handshake.encoding, greeting: handshake.greeting(retry_ms) }
        }
        Err(Refusal::Busy(busy)) => {
            Handover::Farewell(handshake.farewell(Bye { reason: busy.reason().into(), retry_ms }))
        }
        Err(refusal) => return Err(refusal.into()),
    };
    match takeover.take(handover).await {}
}
