//! Reads a request's body within limits of size, time and memory.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    http::StatusCode,
};
use futures_util::StreamExt;
use tokio::time::timeout;

use super::{
    Problem,
    budget::{Charge, LARGE_ADMIN_BODIES},
    uploads::UPLOADS,
};
use crate::net::conversations::{Claim, Ticket};

const BODY_WAIT: Duration = Duration::from_secs(20);
/// An admin's body up to this size needs no budget, so that a freeze or a ban is never refused because of sheets.
const SMALL_ADMIN_BODY: usize = 64 << 10;
/// A larger one is charged at least this, so that few of the admin listener's connections can be waiting with one.
const LEAST_ADMIN_CHARGE: usize = 4 << 20;

/// A body that has not said that it is too large.
pub struct LimitedBody {
    body: Body,
    most_bytes: usize,
}

fn too_large(most_bytes: usize) -> Problem {
    Problem::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("this request's body is limited to {most_bytes} bytes"),
    )
}

impl LimitedBody {
    pub fn new(body: Body, most_bytes: usize) -> Result<Self, Problem> {
        if body.size_hint().lower() > most_bytes as u64 {
            return Err(too_large(most_bytes));
        }
        let most_bytes = body
            .size_hint()
            .exact()
            .map_or(most_bytes, |declared| declared as usize);
        Ok(Self { body, most_bytes })
    }

    /// The caller must charge the result to a budget before it waits for anything.
    pub async fn read_from_stranger(self, ticket: &Ticket) -> Result<Vec<u8>, Problem> {
        ticket.claim(Claim::Uploading);
        let (mut upload, displaced) = UPLOADS.begin(ticket.address);
        let read = self.read(|length, capacity| {
            upload.grow(length, capacity);
            Ok(())
        });
        let body = tokio::select! {
            biased;
            _ = displaced => Err(Problem::unavailable("too many bodies are arriving, and this was the slowest")),
            body = read => body,
        };
        // A whole body is about to be checked, and must not lose its connection just then.
        if body.is_err() {
            ticket.claim(Claim::Ordinary);
        }
        body
    }

    /// A large body is charged in full at once, so that of many that arrive together some are sure to finish.
    pub async fn read_from_admin(self) -> Result<(Vec<u8>, Option<Charge>), Problem> {
        let full_charge = self.most_bytes.max(LEAST_ADMIN_CHARGE);
        let mut charge = None;
        let read = self.read(|length, _| {
            if length > SMALL_ADMIN_BODY && charge.is_none() {
                charge = Some(LARGE_ADMIN_BODIES.charge(full_charge)?);
            }
            Ok(())
        });
        Ok((read.await?, charge))
    }

    /// `account` is told the length and the capacity that the buffer is about to have.
    async fn read(
        self,
        mut account: impl FnMut(usize, usize) -> Result<(), Problem>,
    ) -> Result<Vec<u8>, Problem> {
        let mut parts = self.body.into_data_stream();
        let mut bytes = Vec::new();
        let read = async {
            while let Some(part) = parts.next().await {
                let part = part.map_err(|error| {
                    Problem::bad_request(format!("the body is broken: {error}"))
                })?;
                let length = bytes.len() + part.len();
                if length > self.most_bytes {
                    return Err(too_large(self.most_bytes));
                }
                let capacity = length.next_power_of_two().min(self.most_bytes);
                account(length, capacity)?;
                bytes.reserve_exact(capacity - bytes.len());
                bytes.extend_from_slice(&part);
            }
            Ok(())
        };
        let late = |_| {
            Problem::new(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body took more than {BODY_WAIT:?} to arrive"),
            )
        };
        timeout(BODY_WAIT, read).await.map_err(late)??;
        Ok(bytes)
    }
}
