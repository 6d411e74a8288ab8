//! Reads a request's body within limits of size, time and memory.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    http::StatusCode,
};
use futures_util::StreamExt;
use tokio::time::timeout;

use super::{
    budget::{Charge, LARGE_ADMIN_BODIES},
    problem::Problem,
    uploads::UPLOADS,
};
use crate::net::{Activity, ConnectionHandle};

const BODY_TIMEOUT: Duration = Duration::from_secs(20);
/// An admin's body up to this size needs no budget, so that a freeze or a ban is never refused
/// because of sheets.
const SMALL_ADMIN_BODY: usize = 64 << 10;
/// A larger body is charged at least this much, which limits how many admin connections can be
/// waiting with one.
const MIN_ADMIN_CHARGE: usize = 4 << 20;

/// A body with a size limit, which its `Content-Length` does not exceed.
pub struct LimitedBody {
    body: Body,
    max_bytes: usize,
}

fn too_large(max_bytes: usize) -> Problem {
    Problem::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("this request's body is limited to {max_bytes} bytes"),
    )
}

impl LimitedBody {
    pub fn new(body: Body, max_bytes: usize) -> Result<Self, Problem> {
        if body.size_hint().lower() > max_bytes as u64 {
            return Err(too_large(max_bytes));
        }
        let max_bytes = body
            .size_hint()
            .exact()
            .map_or(max_bytes, |declared| declared as usize);
        Ok(Self { body, max_bytes })
    }

    /// Reads a body whose sender is not known yet. The caller must charge the result to a budget
    /// before it awaits anything.
    pub async fn read_unauthenticated(
        self,
        connection: &ConnectionHandle,
    ) -> Result<Vec<u8>, Problem> {
        connection.set_activity(Activity::Uploading);
        let (mut upload, evicted) = UPLOADS.begin(connection.address);
        let read = self.read(|length, capacity| {
            upload.grow(length, capacity);
            Ok(())
        });
        let body = tokio::select! {
            biased;
            _ = evicted => Err(Problem::unavailable("too many bodies are arriving, and this was the slowest")),
            body = read => body,
        };
        // After a successful read the activity stays as it is, so that the connection is not closed
        // just before its signature is checked.
        if body.is_err() {
            connection.set_activity(Activity::Anonymous);
        }
        body
    }

    /// A large body is charged in full at its start. If each were charged as it grew, several could
    /// use up the budget and none would finish.
    pub async fn read_from_admin(self) -> Result<(Vec<u8>, Option<Charge>), Problem> {
        let full_charge = self.max_bytes.max(MIN_ADMIN_CHARGE);
        let mut charge = None;
        let read = self.read(|length, _| {
            if length > SMALL_ADMIN_BODY && charge.is_none() {
                charge = Some(LARGE_ADMIN_BODIES.charge(full_charge)?);
            }
            Ok(())
        });
        Ok((read.await?, charge))
    }

    /// Before the buffer grows, `account` is called with its new length and capacity.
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
                if length > self.max_bytes {
                    return Err(too_large(self.max_bytes));
                }
                let capacity = length.next_power_of_two().min(self.max_bytes);
                account(length, capacity)?;
                bytes.reserve_exact(capacity - bytes.len());
                bytes.extend_from_slice(&part);
            }
            Ok(())
        };
        let late = |_| {
            Problem::new(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body took more than {BODY_TIMEOUT:?} to arrive"),
            )
        };
        timeout(BODY_TIMEOUT, read).await.map_err(late)??;
        Ok(bytes)
    }
}
