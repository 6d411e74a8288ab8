//! The clock that dates versions, for clients that measure latency. However many ask, the store is asked once a second.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::{
    Gateway,
    clock::{self, Millis},
};
use crate::store::frame_log::FrameLog;

const MAX_READING_AGE: Millis = 1000;

pub struct StoreClock {
    log: Arc<dyn FrameLog>,
    /// When the last reading ended, and how far the store's clock is ahead of the gateway's, if it answered.
    reading: Mutex<Option<(Millis, Option<Millis>)>>,
}

impl StoreClock {
    pub fn new(log: Arc<dyn FrameLog>) -> Self {
        Self {
            log,
            reading: Mutex::default(),
        }
    }

    pub async fn now_ms(&self) -> Option<Millis> {
        let mut reading = self.reading.lock().await;
        if reading.is_none_or(|(at, _)| clock::now() - at > MAX_READING_AGE) {
            let asked_at = clock::now();
            let store_ms = self.log.now_ms().await.ok();
            let answered_at = clock::now();
            *reading = Some((
                answered_at,
                store_ms.map(|ms| ms.cast_signed() - asked_at.midpoint(answered_at)),
            ));
        }
        Some(clock::now() + (*reading)?.1?)
    }
}

impl Gateway {
    /// The time by which publishers pick the current season, as the last entry of a followed board gives it.
    pub fn store_now_ms(&self) -> u64 {
        let from_a_feed = self
            .boards
            .iter()
            .find_map(|board| board.feed_if_started()?.store_time());
        from_a_feed.unwrap_or_else(clock::unix_ms)
    }
}
