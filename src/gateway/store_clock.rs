//! The clock that dates versions, for clients that measure latency. However many ask, the store is asked once a second.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::clock::{self, Millis};
use crate::store::frame_log::FrameLog;

const READING_LIFE: Millis = 1000;

pub struct StoreClock {
    log: Arc<dyn FrameLog>,
    /// When the last reading ended, and how far the store's clock is ahead of the gateway's, if it answered.
    reading: Mutex<Option<(Millis, Option<Millis>)>>,
}

impl StoreClock {
    pub fn new(log: Arc<dyn FrameLog>) -> Self {
        Self { log, reading: Mutex::default() }
    }

    pub async fn now_ms(&self) -> Option<Millis> {
        let mut reading = self.reading.lock().await;
        if reading.is_none_or(|(at, _)| clock::now() - at > READING_LIFE) {
            let asked_at = clock::now();
            // Any board's log tells the time, even an empty one.
            let tail = self.log.tail(&"clock/clock".parse().expect("the id is plain"), 1).await.ok();
            let answered_at = clock::now();
            *reading = Some((answered_at, tail.map(|tail| tail.now_ms.cast_signed() - asked_at.midpoint(answered_at))));
        }
        Some(clock::now() + (*reading)?.1?)
    }
}
