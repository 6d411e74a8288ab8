//! The memory that whole bodies, and what is made of them, may take. Each kind of caller has a budget of its own.

use std::{any::Any, sync::Arc};

use axum::response::Response;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Problem;

pub static SIGNED_RESULTS: Budget = Budget::new(128 << 20, "too many results are being stored");
pub static VIEWERS_LISTS: Budget =
    Budget::new(16 << 20, "too many lists of players are being ranked");
pub static TOKEN_HOLDERS_LISTS: Budget =
    Budget::new(16 << 20, "too many lists of players are being ranked");
pub static LARGE_ADMIN_BODIES: Budget =
    Budget::new(64 << 20, "other large sheets or rulings are in progress");

pub struct Budget {
    bytes: Semaphore,
    refusal: &'static str,
}

/// A part of a budget, given back when it is dropped.
pub type Charge = SemaphorePermit<'static>;

impl Budget {
    const fn new(bytes: usize, refusal: &'static str) -> Self {
        Self {
            bytes: Semaphore::const_new(bytes),
            refusal,
        }
    }

    pub fn charge(&'static self, bytes: usize) -> Result<Charge, Problem> {
        let charge = self
            .bytes
            .try_acquire_many(bytes.try_into().unwrap_or(u32::MAX));
        charge
            .map_err(|_| Problem::unavailable(format!("{}; send this again shortly", self.refusal)))
    }
}

/// What a connection keeps until it has written a response, since a client that does not read leaves that in memory.
#[derive(Clone)]
pub struct KeptUntilSent(pub Arc<dyn Any + Send + Sync>);

impl KeptUntilSent {
    pub fn attach_to(self, mut response: Response) -> Response {
        response.extensions_mut().insert(self);
        response
    }
}
