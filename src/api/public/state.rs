//! What the public handlers share.

use std::sync::Arc;

use parking_lot::Mutex;

use super::poll_cache::PollCache;
use crate::{
    api::{policy::Policy, representation::Representation},
    gateway::{Gateway, clock::Millis},
};

pub struct PublicState {
    pub gateway: Arc<Gateway>,
    pub policy: Policy,
    pub polls: PollCache,
    /// The last answer to `GET /v2/boards`, with the time at which it expires.
    pub board_list: Mutex<Option<(Millis, Arc<Representation>)>>,
}

pub type Shared = Arc<PublicState>;
