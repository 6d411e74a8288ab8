//! Reads of a board: from its ranking while that is whole, from the archive once a season is final, and else not at all.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::time::timeout;

use super::{
    Book,
    follow::{Progress, Reached},
    session::decode,
};
use crate::{
    board::{Rules, Season},
    frame::State,
    store::{
        StoreError,
        index::{Question, Reply},
        ranking::Answering,
    },
};

/// A tick does not wait longer than this for the ledger.
const HEAD_WAIT: Duration = Duration::from_millis(250);
const ARCHIVE_WAIT: Duration = Duration::from_secs(2);

fn not_whole() -> StoreError {
    StoreError::Unreachable("its ranking is being built from the ledger".into())
}

fn too_slow() -> StoreError {
    StoreError::Refused("the ledger does not answer".into())
}

#[async_trait]
impl Answering for Book {
    fn rules(&self) -> &Rules {
        &self.rules
    }

    async fn ask(&self, season: &Season, question: Question<'_>) -> Result<Reply, StoreError> {
        let (label, reply) = self.index.ask(&season.id, question).await?;
        let mut floor = self.followed.lock().get(&season.id).map_or(0, |followed| followed.floor);
        // A Redis that went back may have a ranking from before the archive.
        if let Some(head) =
            self.seen.lock().as_ref().filter(|head| head.is_archived(season, &self.rules, self.now_ms()))
        {
            floor = head.mark.position + 1;
        }
        if decode(&label).is_ok_and(|progress: Progress| progress.building.is_none() && progress.mark.position >= floor)
        {
            return Ok(reply);
        }
        let from_archive = async {
            let (mut session, head) = self.snapshot().await?;
            if !head.is_archived(season, &self.rules, self.now_ms()) {
                return Err(not_whole());
            }
            self.ask_archive(&mut session, &season.id, question).await
        };
        timeout(ARCHIVE_WAIT, from_archive).await.map_err(|_| too_slow())?
    }

    async fn settle(&self, season: &Season) -> Result<State, StoreError> {
        let is_known = self.followed.lock().contains_key(&season.id);
        let wait = if is_known { HEAD_WAIT } else { ARCHIVE_WAIT };
        let head = match timeout(wait, self.head()).await.unwrap_or_else(|_| Err(too_slow())) {
            Ok(head) => Arc::new(head),
            Err(error) => {
                // While the ledger is away the board cannot change, and reads still refuse a ranking that went back.
                let is_frozen = self.seen.lock().as_ref().filter(|_| is_known).ok_or(error)?.is_frozen(self.now_ms());
                return Ok(if is_frozen { State::Frozen } else { State::Live });
            }
        };
        *self.seen.lock() = Some(head.clone());
        if self.may_write && self.nudge(season, &head).await? == Reached::NotYet {
            return Err(not_whole());
        }
        Ok(head.state(season, &self.rules, self.now_ms()))
    }

    fn amended_at_ms(&self, season: &Season) -> Option<i64> {
        self.seen.lock().as_ref()?.amended.get(&season.id).copied()
    }
}
