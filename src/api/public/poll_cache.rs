//! The rendered answers to polls. Each is reused until the board changes.

use std::{sync::Arc, time::Duration};

use axum::http::Uri;
use dashmap::DashMap;

use super::rows;
use crate::{
    api::representation::Representation,
    gateway::{Moment, Target},
};

/// A map is emptied when it has this many entries.
const MAX_ENTRIES: usize = 4096;
const MAX_ADDRESS_BYTES: usize = 512;

/// Which of the polled reads a request is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shape {
    Top,
    Rows(rows::Kind),
    History,
    RecentPlayers,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Poll {
    pub shape: Shape,
    pub target: Target,
    pub offset: usize,
    pub limit: usize,
    pub delay: Duration,
}

pub struct Answer {
    pub poll: Poll,
    /// The state of the board that was rendered.
    pub moment: Moment,
    pub representation: Representation,
}

#[derive(Default)]
pub struct PollCache {
    by_poll: DashMap<Poll, Arc<Answer>>,
    /// The same answers by path and query, so that a repeated request need not be routed and
    /// parsed.
    by_address: DashMap<Box<str>, Arc<Answer>, foldhash::fast::RandomState>,
}

impl PollCache {
    /// Returns the answer to `poll` if it still shows the board as it is at `moment`.
    pub fn get(&self, poll: &Poll, moment: &Moment) -> Option<Arc<Answer>> {
        let answer = self.by_poll.get(poll)?;
        answer
            .moment
            .shows_the_same_as(moment)
            .then(|| answer.clone())
    }

    pub fn insert(&self, answer: Answer) -> Arc<Answer> {
        if self.by_poll.len() >= MAX_ENTRIES {
            self.by_poll.clear();
        }
        let answer = Arc::new(answer);
        self.by_poll.insert(answer.poll.clone(), answer.clone());
        answer
    }

    /// Returns the last answer that was given at this address. The board may have changed since.
    pub fn get_by_address(&self, uri: &Uri) -> Option<Arc<Answer>> {
        Some(self.by_address.get(uri.path_and_query()?.as_str())?.clone())
    }

    pub fn remember_address(&self, uri: &Uri, answer: &Arc<Answer>) {
        let Some(address) = uri.path_and_query() else {
            return;
        };
        // An address with a cache buster or a token is used by one caller, and would only push out
        // shared ones.
        let query = uri.query().unwrap_or_default();
        let is_personal = query.contains('_') || query.contains("token");
        if is_personal || address.as_str().len() > MAX_ADDRESS_BYTES {
            return;
        }
        if self.by_address.len() >= MAX_ENTRIES {
            self.by_address.clear();
        }
        self.by_address
            .insert(address.as_str().into(), answer.clone());
    }
}
