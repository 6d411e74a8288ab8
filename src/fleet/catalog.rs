//! How gateways learn of boards: publishers keep announcing theirs in the frame log's store.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::directory::Directory;
use crate::{
    board::BoardId,
    cli::{books::Books, config::BoardConfig, regions},
    gateway::Gateway,
    store::{StoreError, control::ControlStore, frame_log::FrameLog, redis::Link},
};

const EVERY: Duration = Duration::from_secs(1);
const SECONDS_TO_OUTLIVE: usize = 7;
/// A flush or a restart of Redis also empties the announcements, and must not make boards disappear.
const FORGET_AFTER: Duration = Duration::from_mins(15);

/// Holds no address, since a URL may hold a password.
#[derive(Serialize, Deserialize)]
struct Announcement {
    /// The sets are not in the frame log's Redis. A gateway that looked for them there would find empty boards.
    has_own_source: bool,
    boards: Vec<BoardConfig>,
    /// The identity of the ledger, if any board has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    ledger: Option<u64>,
    /// The public half, in PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    certificate_key: Option<String>,
}

pub fn announcement(
    boards: &[BoardConfig],
    has_own_source: bool,
    ledger: Option<u64>,
    certificate_key: Option<String>,
) -> Bytes {
    serde_json::to_vec(&Announcement {
        has_own_source,
        boards: boards.to_vec(),
        ledger,
        certificate_key,
    })
    .expect("settings are plain data")
    .into()
}

/// A board that a running publisher takes from another ledger than this one. The two would show it in turns.
pub async fn contested(
    control: &dyn ControlStore,
    books: &Books,
) -> Result<Option<BoardId>, StoreError> {
    let mut rival = None;
    for _ in 0..SECONDS_TO_OUTLIVE {
        let announced = control
            .announcements()
            .await?
            .into_iter()
            .flat_map(|text| serde_json::from_slice(&text));
        let foreign = announced
            .filter(|other: &Announcement| other.ledger != books.identity)
            .flat_map(|other| other.boards);
        rival = foreign
            .filter(BoardConfig::has_ledger)
            .map(|board| board.id)
            .find(|id| books.own.contains_key(id));
        if rival.is_none() {
            break;
        }
        // The announcement of a publisher that has ended goes once another has outlived it.
        control
            .announce(&announcement(&[], false, None, None))
            .await?;
        sleep(EVERY).await;
    }
    Ok(rival)
}

pub async fn keep_announcing(control: Arc<dyn ControlStore>, text: Bytes) {
    loop {
        sleep(EVERY).await;
        // Whatever stops this stops the publishers too, and they say so.
        control.announce(&text).await.ok();
    }
}

pub struct Catalog {
    gateway: Arc<Gateway>,
    directory: Arc<Directory>,
    log: Arc<dyn FrameLog>,
    control: Arc<dyn ControlStore>,
    links: Vec<Link>,
    has_own_source: bool,
    /// With a link to the Redis that has their rankings, if there is one.
    books: (Books, Option<Link>),
    texts: Vec<Bytes>,
    /// Each board in the gateway.
    known: HashMap<BoardId, Known>,
}

struct Known {
    board: BoardConfig,
    /// Why its set must not be read, if so.
    objection: Option<&'static str>,
    missing_since: Option<Instant>,
}

const ELSEWHERE: &str = "its set is in another Redis than the frame log; set source_redis";
const DISPUTED: &str = "its publishers have different settings, so reads are off until they agree";
const WITHDRAWN: &str = "no publisher announces it any more";

impl Catalog {
    /// `links` lead to the sorted sets; `has_own_source` says that they were set apart from the frame log's.
    pub fn new(
        gateway: Arc<Gateway>,
        directory: Arc<Directory>,
        log: Arc<dyn FrameLog>,
        control: Arc<dyn ControlStore>,
        links: Vec<Link>,
        has_own_source: bool,
        books: (Books, Option<Link>),
    ) -> Self {
        Self {
            gateway,
            directory,
            log,
            control,
            links,
            has_own_source,
            books,
            texts: Vec::new(),
            known: HashMap::new(),
        }
    }

    pub async fn keep_refreshing(mut self) {
        loop {
            sleep(EVERY).await;
            self.refresh().await.ok();
        }
    }

    pub async fn refresh(&mut self) -> Result<(), StoreError> {
        self.control
            .announcements()
            .await
            .map(|texts| self.take(texts))
    }

    fn take(&mut self, texts: Vec<Bytes>) {
        if !(texts.len() == self.texts.len() && texts.iter().all(|text| self.texts.contains(text)))
        {
            let mut announced = self.read(&texts);
            for (id, known) in &self.known {
                // With nothing announced at all, it is Redis that was emptied.
                let objection = if texts.is_empty() {
                    known.objection
                } else {
                    Some(WITHDRAWN)
                };
                let missing_since = known.missing_since.or(Some(Instant::now()));
                announced.entry(id.clone()).or_insert_with(|| Known {
                    board: known.board.clone(),
                    objection,
                    missing_since,
                });
            }
            announced.into_values().for_each(|known| self.serve(known));
            self.texts = texts;
        }
        let is_gone = |_: &BoardId, known: &mut Known| {
            known
                .missing_since
                .is_some_and(|since| since.elapsed() > FORGET_AFTER)
        };
        for (id, _) in self.known.extract_if(is_gone) {
            self.gateway.remove_board(&id);
            self.directory.remove(&id);
        }
    }

    fn read(&self, texts: &[Bytes]) -> HashMap<BoardId, Known> {
        let mut announced: HashMap<BoardId, Known> = HashMap::new();
        let complain = |error: &_| {
            tracing::error!(
                "cannot read a publisher's list of boards; upgrade gateways first: {error}"
            )
        };
        for Announcement {
            has_own_source,
            boards,
            certificate_key,
            ..
        } in texts
            .iter()
            .flat_map(|text| serde_json::from_slice(text).inspect_err(complain))
        {
            if certificate_key.is_some() {
                *self.gateway.certificate_key.lock() = certificate_key;
            }
            for board in boards {
                let objection = match announced.get(&board.id) {
                    Some(other) if !other.board.reads_like(&board) => Some(DISPUTED),
                    other => other
                        .and_then(|other| other.objection)
                        .or((has_own_source && !self.has_own_source).then_some(ELSEWHERE)),
                };
                announced.insert(
                    board.id.clone(),
                    Known {
                        board,
                        objection,
                        missing_since: None,
                    },
                );
            }
        }
        announced
    }

    fn serve(&mut self, next: Known) {
        let id = next.board.id.clone();
        if self
            .known
            .get(&id)
            .is_none_or(|known| (&known.board, known.objection) != (&next.board, next.objection))
        {
            if next.objection == Some(DISPUTED) && next.board.zset.is_some() {
                tracing::warn!(board = %id, "{DISPUTED}; after a restart with new settings, that takes a few seconds");
            }
            // A ledger refuses rules that would misread it, and its rankings lapse with their publishers.
            let source = match next.board.has_ledger() {
                true => self.books.0.reader(&next.board, self.books.1.as_ref()),
                false if next.board.is_merged() => regions::as_published(&next.board, &self.log),
                false => next
                    .board
                    .source(next.objection.map_or(Ok(&self.links), Err)),
            };
            match source {
                Ok(source) => self.gateway.add_board(self.directory.add(source)),
                Err(error) => tracing::error!("cannot serve an announced board: {error:#}"),
            }
        }
        self.known.insert(id, next);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        gateway::Limits,
        store::{control::MemoryControl, frame_log::MemoryLog},
    };

    #[tokio::test(start_paused = true)]
    async fn a_board_outlasts_a_flush_and_is_forgotten_only_long_after_its_last_announcement() {
        let log = Arc::new(MemoryLog::default());
        let control = Arc::new(MemoryControl::default());
        let gateway = Gateway::start(log.clone(), Limits::for_descriptors(100)).unwrap();
        let mut catalog = Catalog::new(
            gateway.clone(),
            Directory::new(crate::ingest::Controls::without_backup(
                log.clone(),
                control.clone(),
            )),
            log,
            control,
            Vec::new(),
            false,
            (Books::none(String::new()), None),
        );
        let board = |id: &str| {
            let mut board = BoardConfig::new(id.parse().unwrap());
            board.zset = Some("key".to_owned().into());
            board
        };
        let mut boards_after = async |texts: Vec<Bytes>, wait| {
            catalog.take(texts.clone());
            sleep(wait).await;
            catalog.take(texts);
            gateway
                .boards()
                .iter()
                .map(|source| source.id.to_string())
                .collect::<Vec<_>>()
        };

        let both = announcement(&[board("g/kept"), board("g/gone")], false, None, None);
        assert_eq!(
            boards_after(vec![both, "not JSON".into()], FORGET_AFTER * 2).await,
            ["g/gone", "g/kept"]
        );
        assert_eq!(
            boards_after(vec![], FORGET_AFTER / 2).await,
            ["g/gone", "g/kept"]
        );
        assert_eq!(
            boards_after(
                vec![announcement(&[board("g/kept")], false, None, None)],
                FORGET_AFTER
            )
            .await,
            ["g/kept"]
        );
    }
}
