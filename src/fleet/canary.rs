//! Scores a hidden board and reads it back as a viewer, so that a pipeline that stops in silence shows as a delay
//! that keeps growing.
//!
//! A score is the time at which it was due, so a write that fails counts like one that is lost on the way.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use redis::cmd;
use tokio::{task::JoinSet, time::sleep};
use url::Url;

use crate::{
    board::{BoardId, Standing},
    cli::{
        config::{BoardConfig, Config},
        spectator::{Sight, spectate},
    },
    frame::printable,
    gateway::clock::{self, Millis},
    metrics::METRICS,
    source::{MemoryRanking, Source},
    store::{
        StoreError,
        redis::{Link, Wanted},
    },
};

/// No multiple of a usual tick, so that scores fall on every part of one.
const EVERY: Millis = 2300;
const REPORT_EVERY: Duration = Duration::from_millis(200);
/// Each process that has ended leaves a member behind, and the oldest go first.
const MOST_MEMBERS: i64 = 50;

pub fn board_id() -> BoardId {
    "grandstand/canary".parse().expect("the id is plain")
}

pub fn board(key_prefix: &str) -> BoardConfig {
    let mut board = BoardConfig::new(board_id());
    (board.zset, board.unlisted) = (Some(key(key_prefix).into()), true);
    board
}

fn key(key_prefix: &str) -> String {
    format!("{key_prefix}canary")
}

/// The newest score that came back, and how long it took.
#[derive(Clone, Copy)]
struct Receipt {
    due_at: Millis,
    took: Millis,
}

impl Receipt {
    /// That, or how long the next score has been on its way.
    fn delay(self, now: Millis) -> Millis {
        self.took.max(now - (self.due_at + EVERY))
    }
}

#[derive(Clone)]
struct Canary {
    member: String,
    began_at: Millis,
    /// Added to a time to make its score, so that the members of later processes rank higher.
    offset: Millis,
}

/// Where the scores are. Never in `source_redis`, which is only read.
enum Perch {
    Redis(Link, String),
    Memory(Arc<MemoryRanking>),
}

/// Returns its board, to be published.
pub fn start(config: &Config, tasks: &mut JoinSet<()>) -> anyhow::Result<Source> {
    let (began_at, board) = (clock::now(), board(&config.key_prefix));
    let canary = Canary {
        member: format!("{:08x}", fastrand::u32(..)),
        began_at,
        offset: clock::unix_ms().cast_signed() - began_at,
    };
    let (source, perch) = match config
        .redis
        .as_ref()
        .map(|url| Link::open("canary", url, Wanted::Primary))
    {
        Some(link) => (
            board.source(Ok(std::slice::from_ref(&link)))?,
            Perch::Redis(link, key(&config.key_prefix)),
        ),
        None => {
            let ranking = Arc::new(MemoryRanking::new(board.rules()?));
            (
                Source {
                    id: board_id(),
                    rules: board.rules()?,
                    ranking: ranking.clone(),
                },
                Perch::Memory(ranking),
            )
        }
    };
    tasks.spawn(canary.clone().sing(perch));
    for site in &config.canary {
        tasks.spawn(canary.clone().listen(site.clone()));
    }
    Ok(source)
}

impl Canary {
    async fn sing(self, perch: Perch) {
        let mut last_refusal = None;
        loop {
            let due_at = clock::now() - (clock::now() - self.began_at) % EVERY;
            let score = due_at + self.offset;
            let write = async {
                match &perch {
                    Perch::Redis(link, key) => {
                        link.query::<()>(key, cmd("ZADD").arg(key).arg(score).arg(&self.member))
                            .await?;
                        link.query::<()>(
                            key,
                            cmd("ZREMRANGEBYRANK")
                                .arg(key)
                                .arg(0)
                                .arg(-MOST_MEMBERS - 1),
                        )
                        .await?;
                    }
                    Perch::Memory(ranking) => ranking.set([Standing {
                        player_id: self.member.clone(),
                        score,
                        ..Standing::default()
                    }]),
                }
                Ok(())
            };
            if let Err(StoreError::Refused(cause)) = write.await
                && last_refusal.replace(cause.clone()).as_ref() != Some(&cause)
            {
                tracing::error!("canary: cannot write its score: {cause}");
            }
            clock::sleep_until(due_at + EVERY).await;
        }
    }

    async fn listen(self, site: Url) {
        let name = format!(
            "{}{}",
            site.origin().ascii_serialization(),
            site.path().trim_end_matches('/')
        );
        let mut stream = site.clone();
        stream.set_path(&format!(
            "{}/v2/boards/{}/current",
            site.path().trim_end_matches('/'),
            board_id()
        ));
        let receipt = Arc::new(Mutex::new(Receipt {
            due_at: self.began_at - EVERY,
            took: 0,
        }));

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
        let mut complain = |cause: &str| {
            // At first no gateway knows the board, and some may not be up.
            let is_late = receipt.lock().delay(clock::now()) > 2 * EVERY;
            if is_late && last_cause.replace(cause.to_owned()).as_deref() != Some(cause) {
                tracing::warn!("canary: cannot watch {name}: {}", printable(cause));
            }
        };
        let watch = async {
            loop {
                let see = |sight: Sight| {
                    match sight {
                        Sight::Board(board) => {
                            let own = board
                                .entries
                                .iter()
                                .find(|entry| *entry.row.player_id == self.member);
                            let due_at = own
                                .and_then(|entry| entry.row.score.finite())
                                .map(|score| score as Millis - self.offset);
                            let mut receipt = receipt.lock();
                            if let Some(due_at) = due_at.filter(|due_at| *due_at > receipt.due_at) {
                                *receipt = Receipt {
                                    due_at,
                                    took: clock::now() - due_at,
                                };
                            }
                        }
                        Sight::Interruption(cause) => complain(cause),
                    }
                    Ok(())
                };
                let mistake = spectate(stream.clone(), Duration::MAX, see).await;
                complain(&mistake.to_string());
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
