//! The way in for signed results: their signatures, the memory that they may take, and each board's queue.

mod memory;
mod queue;
mod service;
mod signature;

pub use memory::Reservation;
pub use queue::{Answers, ResultQueue};
pub use service::{OpenBoard, ResultService, SubmitError};
pub use signature::{SIGNATURE_HEADER, SignatureError, SigningKey, SigningKeys};
