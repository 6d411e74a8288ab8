//! The canary writes a score to a hidden board and reads it back as a viewer. If any part of the
//! path stops, the measured delay keeps growing.
//!
//! Each score is the time at which it was due to be written, so a failed write counts as delay too.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use redis::cmd;
use tokio::{task::JoinSet, time::sleep};
use url::Url;

use crate::{
    board::{BoardId, BoardSettings, Definition, Kind, Standing},
    client::spectator::{StreamEvent, spectate},
    frame::{FullFrame, printable},
    gateway::clock::{self, Millis},
    metrics::METRICS,
    source::{AttachedRanking, MemoryRanking, Source},
    store::{
        StoreError,
        redis::{Link, RedisUrl, Wanted},
    },
};

/// This is not a multiple of any usual tick, so that writes fall at every point within a tick.
const WRITE_EVERY: Millis = 2300;
const REPORT_EVERY: Duration = Duration::from_millis(200);
/// Each process that ends leaves its member in the set, so the oldest members beyond this many are
/// removed.
const MAX_MEMBERS: i64 = 50;

pub fn board_id() -> BoardId {
    "grandstand/canary".parse().expect("the id is valid")
}

/// Starts writing scores, and watching for them at each of `sites`. Returns the board, which the
/// caller must announce and publish.
///
/// `redis` is the frame log's. The canary cannot use `source_redis`, which Grandstand never writes
/// to.
pub fn start(
    sites: &[Url],
    redis: Option<&RedisUrl>,
    key_prefix: &str,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<(Definition, Source)> {
    let key = format!("{key_prefix}canary");
    let mut settings = BoardSettings::new(board_id());
    settings.zset = Some(key.clone().into());
    settings.unlisted = true;
    let board = Definition::new(settings)?;
    let (source, store) = match (redis, board.kind()) {
        (Some(url), Kind::Attached(attachment)) => {
            let link = Link::open("canary", url, Wanted::Primary);
            let ranking = AttachedRanking::new(attachment.clone(), Ok(vec![link.clone()]));
            (
                Source::new(&board, ranking),
                ScoreStore::Redis { link, key },
            )
        }
        _ => {
            let ranking = Arc::new(MemoryRanking::new(board.rules()));
            let source = Source {
                id: board_id(),
                rules: board.rules(),
                ranking: ranking.clone(),
            };
            (source, ScoreStore::Memory(ranking))
        }
    };
    let began_at = clock::now();
    let canary = Canary {
        member: format!("{:08x}", fastrand::u32(..)),
        began_at,
        unix_offset: clock::unix_ms().cast_signed() - began_at,
    };
    tasks.spawn(canary.clone().keep_writing(store));
    for site in sites {
        tasks.spawn(canary.clone().keep_watching(site.clone()));
    }
    Ok((board, source))
}

enum ScoreStore {
    Redis { link: Link, key: String },
    Memory(Arc<MemoryRanking>),
}

impl ScoreStore {
    async fn write(&self, member: &str, score: i64) -> Result<(), StoreError> {
        match self {
            Self::Redis { link, key } => {
                link.query::<()>(key, cmd("ZADD").arg(key).arg(score).arg(member))
                    .await?;
                let mut trim = cmd("ZREMRANGEBYRANK");
                link.query(key, trim.arg(key).arg(0).arg(-MAX_MEMBERS - 1))
                    .await
            }
            Self::Memory(ranking) => {
                ranking.set([Standing {
                    player_id: member.to_owned(),
                    score,
                    ..Standing::default()
                }]);
                Ok(())
            }
        }
    }
}

/// The newest score that came back, and how long it took.
#[derive(Clone, Copy)]
struct Receipt {
    due_at: Millis,
    took: Millis,
}

impl Receipt {
    /// Returns how long this score took, or how long the next one has been on its way if that is
    /// longer.
    fn delay(self, now: Millis) -> Millis {
        self.took.max(now - (self.due_at + WRITE_EVERY))
    }
}

#[derive(Clone)]
struct Canary {
    member: String,
    began_at: Millis,
    /// Scores are Unix times, so that running processes rank above those that have ended. This
    /// converts to them.
    unix_offset: Millis,
}

impl Canary {
    async fn keep_writing(self, store: ScoreStore) {
        let mut last_refusal = None;
        loop {
            let now = clock::now();
            let due_at = now - (now - self.began_at) % WRITE_EVERY;
            let written = store.write(&self.member, due_at + self.unix_offset).await;
            if let Err(StoreError::Refused(cause)) = written
                && last_refusal.as_ref() != Some(&cause)
            {
                tracing::error!("canary: cannot write its score: {cause}");
                last_refusal = Some(cause);
            }
            clock::sleep_until(due_at + WRITE_EVERY).await;
        }
    }

    /// Returns when the score that `board` shows for this canary was due.
    fn due_time_shown(&self, board: &FullFrame) -> Option<Millis> {
        let own = board
            .entries
            .iter()
            .find(|entry| *entry.row.player_id == self.member)?;
        Some(own.row.score.finite()? as Millis - self.unix_offset)
    }

    async fn keep_watching(self, site: Url) {
        let path = site.path().trim_end_matches('/');
        let name = format!("{}{path}", site.origin().ascii_serialization());
        let mut stream = site.clone();
        stream.set_path(&format!("{path}/v2/boards/{}/current", board_id()));
        let receipt = Mutex::new(Receipt {
            due_at: self.began_at - WRITE_EVERY,
            took: 0,
        });

        let gauge = METRICS
            .canary_delay
            .get_or_create_owned(&[("url", name.clone())]);
        let report = async {
            loop {
                gauge.set(receipt.lock().delay(clock::now()) as f64 / 1000.0);
                sleep(REPORT_EVERY).await;
            }
        };
        let mut last_cause = None;
        let mut log_failure = |cause: &str| {
            // Failures at the start are expected, because gateways may not be up or know the board
            // yet.
            let is_late = receipt.lock().delay(clock::now()) > 2 * WRITE_EVERY;
            if is_late && last_cause.as_deref() != Some(cause) {
                tracing::warn!("canary: cannot watch {name}: {}", printable(cause));
                last_cause = Some(cause.to_owned());
            }
        };
        let watch = async {
            loop {
                let on_event = |event: StreamEvent| {
                    match event {
                        StreamEvent::Board(board) => {
                            let mut receipt = receipt.lock();
                            if let Some(due_at) = self.due_time_shown(board)
                                && due_at > receipt.due_at
                            {
                                *receipt = Receipt {
                                    due_at,
                                    took: clock::now() - due_at,
                                };
                            }
                        }
                        StreamEvent::Interruption(cause) => log_failure(cause),
                    }
                    Ok(())
                };
                let error = spectate(stream.clone(), Duration::MAX, on_event).await;
                log_failure(&error.to_string());
                sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::join!(report, watch);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_is_the_last_one_until_the_next_score_has_taken_longer() {
        let receipt = Receipt {
            due_at: 10_000,
            took: 700,
        };
        assert_eq!(
            [10_700, 13_000, 13_001, 72_300].map(|now| receipt.delay(now)),
            [700, 700, 701, 60_000]
        );
    }
}
