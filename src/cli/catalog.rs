//! How gateways learn of boards: publishers keep announcing theirs in the frame log's store.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::config::BoardConfig;
use crate::{
    board::BoardId,
    gateway::Gateway,
    store::{StoreError, frame_log::FrameLog, redis::Link},
};

const EVERY: Duration = Duration::from_secs(1);
/// A flush or a restart of Redis also empties the announcements, and must not make boards disappear.
const FORGET_AFTER: Duration = Duration::from_mins(15);

/// Holds no address, since a URL may hold a password.
#[derive(Serialize, Deserialize)]
struct Announcement {
    /// The sets are not in the frame log's Redis. A gateway that looked for them there would find empty boards.
    has_own_source: bool,
    boards: Vec<BoardConfig>,
}

pub fn announcement(boards: &[BoardConfig], has_own_source: bool) -> Bytes {
    serde_json::to_vec(&Announcement { has_own_source, boards: boards.to_vec() })
        .expect("settings are plain data")
        .into()
}

pub async fn keep_announcing(log: Arc<dyn FrameLog>, text: Bytes) {
    loop {
        sleep(EVERY).await;
        // Whatever stops this stops the publishers too, and they say so.
        log.announce(&text).await.ok();
    }
}

pub struct Catalog {
    gateway: Arc<Gateway>,
    log: Arc<dyn FrameLog>,
    links: Vec<Link>,
    has_own_source: bool,
    texts: Vec<Bytes>,
    /// For each board in the gateway, since when it has not been announced.
    missing_since: HashMap<BoardId, Option<Instant>>,
}

impl Catalog {
    /// `links` lead to the sorted sets; `has_own_source` says that they were set apart from the frame log's.
    pub fn new(gateway: Arc<Gateway>, log: Arc<dyn FrameLog>, links: Vec<Link>, has_own_source: bool) -> Self {
        Self { gateway, log, links, has_own_source, texts: Vec::new(), missing_since: HashMap::new() }
    }

    pub async fn keep_refreshing(mut self) {
        loop {
            sleep(EVERY).await;
            self.refresh().await.ok();
        }
    }

    pub async fn refresh(&mut self) -> Result<(), StoreError> {
        self.log.announcements().await.map(|texts| self.take(texts))
    }

    fn take(&mut self, texts: Vec<Bytes>) {
        if texts != self.texts {
            self.missing_since.values_mut().for_each(|since| *since = since.or(Some(Instant::now())));
            let mut newest = HashMap::new();
            for text in &texts {
                match serde_json::from_slice::<Announcement>(text) {
                    Ok(Announcement { has_own_source, boards }) => {
                        newest.extend(boards.into_iter().map(|board| (board.id.clone(), (board, has_own_source))));
                    }
                    Err(error) if !self.texts.contains(text) => {
                        tracing::error!("cannot read a publisher's list of boards; upgrade gateways first: {error}");
                    }
                    Err(_) => {}
                }
            }
            newest.into_values().for_each(|(board, has_own_source)| self.add(&board, has_own_source));
            self.texts = texts;
        }
        self.missing_since.retain(|id, since| {
            let is_gone = since.is_some_and(|since| since.elapsed() > FORGET_AFTER);
            if is_gone {
                self.gateway.remove_board(id);
            }
            !is_gone
        });
    }

    fn add(&mut self, board: &BoardConfig, has_own_source: bool) {
        let is_new = self.missing_since.insert(board.id.clone(), None).is_none();
        match board.source(if has_own_source && !self.has_own_source { &[] } else { &self.links }) {
            Ok(source) => self.gateway.add_board(source),
            Err(error) if is_new => tracing::error!("cannot serve an announced board: {error:#}"),
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{gateway::Limits, store::frame_log::MemoryLog};

    #[tokio::test(start_paused = true)]
    async fn a_board_outlasts_a_flush_and_is_forgotten_only_long_after_its_last_announcement() {
        let log = Arc::new(MemoryLog::default());
        let gateway = Arc::new(Gateway::start(log.clone(), Limits::for_descriptors(100)).unwrap());
        let mut catalog = Catalog::new(gateway.clone(), log, Vec::new(), false);
        let board = |id: &str| {
            let mut board = BoardConfig::new(id.parse().unwrap());
            board.zset = Some("key".into());
            board
        };
        let mut boards_after = async |texts: Vec<Bytes>, wait| {
            catalog.take(texts.clone());
            sleep(wait).await;
            catalog.take(texts);
            gateway.boards().iter().map(|source| source.id.to_string()).collect::<Vec<_>>()
        };

        let both = announcement(&[board("g/kept"), board("g/gone")], false);
        assert_eq!(boards_after(vec![both, "not JSON".into()], FORGET_AFTER * 2).await, ["g/gone", "g/kept"]);
        assert_eq!(boards_after(vec![], FORGET_AFTER / 2).await, ["g/gone", "g/kept"]);
        assert_eq!(boards_after(vec![announcement(&[board("g/kept")], false)], FORGET_AFTER).await, ["g/kept"]);
    }
}
