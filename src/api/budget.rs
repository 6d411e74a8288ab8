//! Limits the memory of complete request bodies and of the values parsed from them. Each kind of
//! caller has its own budget.

use tokio::sync::{Semaphore, SemaphorePermit};

use super::problem::Problem;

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

/// A part of a budget, which is returned when this is dropped.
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
