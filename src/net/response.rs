//! Keeps a request's resources reserved until its response has been written.

use std::{any::Any, sync::Arc};

use axum::{
    http::{HeaderValue, header},
    response::Response,
};
use bytes::Bytes;

use super::http_connections::ConnectionHandle;

/// A value that is dropped only when the response has been written, such as a charge to a memory
/// budget. A client that does not read leaves its response in memory, and that memory must still be
/// counted.
#[derive(Clone)]
pub struct KeptUntilSent(pub Arc<dyn Any + Send + Sync>);

impl KeptUntilSent {
    pub fn attach_to(self, mut response: Response) -> Response {
        response.extensions_mut().insert(self);
        response
    }
}

/// A body that keeps another value alive until hyper has written it.
struct BodyWithGuard<T> {
    body: Bytes,
    _guard: T,
}

impl<T> AsRef<[u8]> for BodyWithGuard<T> {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

/// Marks the connection of an authenticated request as idle again. That happens at once, or once
/// the response has been written if it has a [`KeptUntilSent`].
pub async fn finish(mut response: Response, connection: &ConnectionHandle) -> Response {
    let Some(busy) = connection.busy_guard() else {
        return response;
    };
    if connection.are_others_waiting() {
        // Closing an idle connection later could cut off a request that is just being sent.
        response
            .headers_mut()
            .insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    let Some(KeptUntilSent(kept)) = response.extensions_mut().remove() else {
        return response;
    };
    let (head, body) = response.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX)
        .await
        .expect("every response is already in memory");
    let body = Bytes::from_owner(BodyWithGuard {
        body,
        _guard: (kept, busy),
    });
    Response::from_parts(head, body.into())
}
