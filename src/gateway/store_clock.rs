//! Reads the store's clock, which dates versions, for clients that measure latency. However many ask, the store is
//! asked at most once a second.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::clock::{self, Millis};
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
