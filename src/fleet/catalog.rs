//! Keeps a gateway's boards equal to those that publishers announce.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::time::{Instant, sleep};

use super::{announcement::Announcement, directory::Directory};
use crate::{
    board::{BoardId, BoardSettings, Definition},
    gateway::Gateway,
    source::Source,
    store::{StoreError, control::ControlStore},
};

const REFRESH_EVERY: Duration = Duration::from_secs(1);
/// A flush or a restart of Redis also empties the announcements, and must not make boards
/// disappear.
const FORGET_AFTER: Duration = Duration::from_mins(15);

const SET_IS_ELSEWHERE: &str = "its set is in another Redis than the frame log; set source_redis";
const PUBLISHERS_DISAGREE: &str =
    "its publishers have different settings, so reads are off until they agree";
const NOT_ANNOUNCED: &str = "no publisher announces it any more";

/// Makes the source of an announced board. The second argument, if any, is why its sorted set must
/// not be read.
pub type OpenSource =
    Box<dyn Fn(&Definition, Option<&'static str>) -> anyhow::Result<Source> + Send + Sync>;

pub struct Catalog {
    gateway: Arc<Gateway>,
    directory: Arc<Directory>,
    control: Arc<dyn ControlStore>,
    has_own_source: bool,
    open_source: OpenSource,
    /// The announcements that `boards` was made from.
    texts: Vec<Bytes>,
    boards: HashMap<BoardId, AnnouncedBoard>,
}

struct AnnouncedBoard {
    settings: BoardSettings,
    /// Why its sorted set must not be read, if that is so.
    read_refusal: Option<&'static str>,
    missing_since: Option<Instant>,
}

impl Catalog {
    /// `has_own_source` is true if this gateway reads sorted sets from another Redis than the frame
    /// log's.
    pub fn new(
        gateway: Arc<Gateway>,
        directory: Arc<Directory>,
        control: Arc<dyn ControlStore>,
        has_own_source: bool,
        open_source: OpenSource,
    ) -> Self {
        Self {
            gateway,
            directory,
            control,
            has_own_source,
            open_source,
            texts: Vec::new(),
            boards: HashMap::new(),
        }
    }

    pub async fn keep_refreshing(mut self) {
        loop {
            sleep(REFRESH_EVERY).await;
            self.refresh().await.ok();
        }
    }

    pub async fn refresh(&mut self) -> Result<(), StoreError> {
        let texts = self.control.announcements().await?;
        self.apply(texts);
        Ok(())
    }

    fn apply(&mut self, texts: Vec<Bytes>) {
        let is_unchanged =
            texts.len() == self.texts.len() && texts.iter().all(|text| self.texts.contains(text));
        if !is_unchanged {
            let mut announced = self.read(&texts);
            for (id, known) in &self.boards {
                announced
                    .entry(id.clone())
                    .or_insert_with(|| AnnouncedBoard {
                        settings: known.settings.clone(),
                        // If nothing at all is announced, Redis was emptied, and the board is as
                        // readable as before.
                        read_refusal: if texts.is_empty() {
                            known.read_refusal
                        } else {
                            Some(NOT_ANNOUNCED)
                        },
                        missing_since: known.missing_since.or(Some(Instant::now())),
                    });
            }
            for board in announced.into_values() {
                self.update(board);
            }
            self.texts = texts;
        }
        self.forget_missing_boards();
    }

    fn forget_missing_boards(&mut self) {
        let is_gone = |_: &BoardId, board: &mut AnnouncedBoard| {
            board
                .missing_since
                .is_some_and(|since| since.elapsed() > FORGET_AFTER)
        };
        for (id, _) in self.boards.extract_if(is_gone) {
            self.gateway.remove_board(&id);
            self.directory.remove(&id);
        }
    }

    /// Where publishers disagree about a board, the most recent announcement's settings are used.
    fn read(&self, texts: &[Bytes]) -> HashMap<BoardId, AnnouncedBoard> {
        let mut announced: HashMap<BoardId, AnnouncedBoard> = HashMap::new();
        for text in texts {
            let announcement = match Announcement::decode(text) {
                Ok(announcement) => announcement,
                Err(error) => {
                    tracing::error!(
                        "cannot read a publisher's list of boards; upgrade gateways first: {error}"
                    );
                    continue;
                }
            };
            if announcement.certificate_key.is_some() {
                *self.gateway.certificate_key.lock() = announcement.certificate_key;
            }
            let is_elsewhere = announcement.has_own_source && !self.has_own_source;
            for settings in announcement.boards {
                let read_refusal = match announced.get(&settings.id) {
                    Some(earlier) if !earlier.settings.reads_like(&settings) => {
                        Some(PUBLISHERS_DISAGREE)
                    }
                    Some(earlier) if earlier.read_refusal.is_some() => earlier.read_refusal,
                    _ if is_elsewhere => Some(SET_IS_ELSEWHERE),
                    _ => None,
                };
                announced.insert(
                    settings.id.clone(),
                    AnnouncedBoard {
                        settings,
                        read_refusal,
                        missing_since: None,
                    },
                );
            }
        }
        announced
    }

    fn update(&mut self, board: AnnouncedBoard) {
        let id = board.settings.id.clone();
        let is_unchanged = self.boards.get(&id).is_some_and(|known| {
            known.settings == board.settings && known.read_refusal == board.read_refusal
        });
        if !is_unchanged && let Err(error) = self.add_to_gateway(&board) {
            tracing::error!("cannot serve an announced board: {error:#}");
        }
        self.boards.insert(id, board);
    }

    fn add_to_gateway(&self, board: &AnnouncedBoard) -> anyhow::Result<()> {
        let definition = Definition::new(board.settings.clone())?;
        if board.read_refusal == Some(PUBLISHERS_DISAGREE) && definition.is_attached() {
            tracing::warn!(board = %definition.id, "{PUBLISHERS_DISAGREE}; after a restart with new settings, that takes a few seconds");
        }
        let source = (self.open_source)(&definition, board.read_refusal)?;
        self.gateway.add_board(self.directory.add(source));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        gateway::Limits,
        source::MemoryRanking,
        store::{control::MemoryControl, frame_log::MemoryLog},
    };

    #[tokio::test(start_paused = true)]
    async fn a_board_outlasts_a_flush_and_is_forgotten_only_long_after_its_last_announcement() {
        let log = Arc::new(MemoryLog::default());
        let control = Arc::new(MemoryControl::default());
        let gateway = Gateway::start(log.clone(), Limits::for_descriptors(100)).unwrap();
        let mut catalog = Catalog::new(
            gateway.clone(),
            Directory::new(
                crate::leaderboard::moderation::OverrideStore::without_backup(
                    log.clone(),
                    control.clone(),
                ),
            ),
            control,
            false,
            Box::new(|board, _| Ok(Source::new(board, MemoryRanking::new(board.rules())))),
        );
        let board = |id: &str| {
            let mut board = BoardSettings::new(id.parse().unwrap());
            board.zset = Some("key".to_owned().into());
            board
        };
        let announcement = |boards| {
            Announcement {
                boards,
                ..Announcement::default()
            }
            .encode()
        };
        let mut boards_after = async |texts: Vec<Bytes>, wait| {
            catalog.apply(texts.clone());
            sleep(wait).await;
            catalog.apply(texts);
            gateway
                .boards()
                .iter()
                .map(|source| source.id.to_string())
                .collect::<Vec<_>>()
        };

        let both = announcement(vec![board("g/kept"), board("g/gone")]);
        assert_eq!(
            boards_after(vec![both, "not JSON".into()], FORGET_AFTER * 2).await,
            ["g/gone", "g/kept"]
        );
        assert_eq!(
            boards_after(vec![], FORGET_AFTER / 2).await,
            ["g/gone", "g/kept"]
        );
        assert_eq!(
            boards_after(vec![announcement(vec![board("g/kept")])], FORGET_AFTER).await,
            ["g/kept"]
        );
    }
}
