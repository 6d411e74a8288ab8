//! Reads a request's body within limits of size, time, and memory for all requests together.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    http::StatusCode,
};
use futures_util::StreamExt;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::Problem;

const BODY_WAIT: Duration = Duration::from_secs(20);
/// In bytes, taken as they arrive, so that a client that sends nothing holds nothing.
static ROOM: Semaphore = Semaphore::const_new(256 << 20);

pub async fn read(body: Body, most_bytes: usize) -> Result<Vec<u8>, Problem> {
    let too_large =
        || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("this request's body is limited to {most_bytes} bytes"));
    if body.size_hint().lower() > most_bytes as u64 {
        return Err(too_large());
    }
    let (mut parts, mut bytes, mut room) = (body.into_data_stream(), Vec::new(), None);
    let read = async {
        while let Some(part) = parts.next().await {
            let part = part.map_err(|error| Problem::bad_request(format!("the body is broken: {error}")))?;
            if bytes.len() + part.len() > most_bytes {
                return Err(too_large());
            }
            let taken = ROOM
                .try_acquire_many(part.len() as u32)
                .map_err(|_| Problem::unavailable("too many large requests are arriving"))?;
            match &mut room {
                None => room = Some(taken),
                Some(held) => SemaphorePermit::merge(held, taken),
            }
            bytes.extend_from_slice(&part);
        }
        Ok(())
    };
    let late =
        |_| Problem::new(StatusCode::REQUEST_TIMEOUT, format!("the body took more than {BODY_WAIT:?} to arrive"));
    timeout(BODY_WAIT, read).await.map_err(late)??;
    Ok(bytes)
}
