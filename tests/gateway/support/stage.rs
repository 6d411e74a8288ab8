use std::{sync::Arc, time::Duration};

use grandstand::{
    board::{Rules, Standing},
    cli::{Node, Setup, raise_descriptor_limit},
    frame::{FullFrame, Head, Version, ranked},
    gateway::Limits,
    source::{MemoryRanking, Source},
    store::frame_log::{FrameLog, MemoryLog},
};
use tokio::task::AbortHandle;

use super::{Response, Socket, eventually};

pub const TICK: Duration = Duration::from_millis(20);
pub const STREAM: &str = "/v2/boards/g1/m03/current";
pub const TOP_PATH: &str = "/v2/games/g1/modes/m03/seasons/current/top";

pub fn limits() -> Limits {
    Limits::for_descriptors(raise_descriptor_limit().unwrap())
}

pub struct Stage {
    pub node: Node,
    pub ranking: Arc<MemoryRanking>,
    log: Arc<MemoryLog>,
    source: Source,
}

impl Stage {
    pub fn start() -> Self {
        Self::with(Rules::default(), TICK, limits())
    }

    pub fn with_limits(limits: Limits) -> Self {
        Self::with(Rules::default(), TICK, limits)
    }

    pub fn with(rules: Rules, tick: Duration, limits: Limits) -> Self {
        Self::custom(rules, |setup| Setup {
            tick,
            limits,
            ..setup
        })
    }

    pub fn custom(rules: Rules, adjust: impl FnOnce(Setup) -> Setup) -> Self {
        let (ranking, log) = (
            Arc::new(MemoryRanking::new(rules.clone())),
            Arc::new(MemoryLog::default()),
        );
        let source = Source {
            id: "g1/m03".parse().unwrap(),
            rules,
            ranking: ranking.clone(),
        };
        let setup = adjust(Setup {
            log: log.clone(),
            ..Setup::new([source.clone()], TICK, limits())
        });
        Self {
            node: Node::start(setup).unwrap(),
            ranking,
            log,
            source,
        }
    }

    pub fn set(&self, scores: &[(&str, i64)]) {
        self.ranking.set(scores.iter().map(|&(id, score)| Standing {
            player_id: id.into(),
            score,
            ..Standing::default()
        }));
    }

    /// Keeps changing `per_step` of 130 players, giving them random names of that length, and removes some.
    pub fn churn(&self, per_step: usize, name_length: usize) -> AbortHandle {
        let (ranking, mut random) = (self.ranking.clone(), fastrand::Rng::with_seed(3));
        let play = async move {
            for step in 0.. {
                ranking.remove(&format!("p{}", random.u8(..130)));
                ranking.set((0..per_step).map(|_| Standing {
                    player_id: format!("p{}", random.u8(..130)),
                    name: Some((0..name_length).map(|_| random.alphanumeric()).collect()),
                    score: step + random.i64(0..50),
                    ..Standing::default()
                }));
                tokio::time::sleep(TICK / 4).await;
            }
        };
        tokio::spawn(play).abort_handle()
    }

    pub async fn newest_version(&self) -> Version {
        let records = self.log.tail(&self.source.id, 30).await.unwrap().records;
        Head::replay(None, &records)
            .last()
            .map_or(Version(0), |head| head.snapshot.version)
    }

    pub async fn wait_for_entries(&self, count: usize) {
        let entries = async || {
            self.log
                .tail(&self.source.id, usize::MAX)
                .await
                .unwrap()
                .records
                .len()
        };
        let target = entries().await + count;
        eventually("the log grows", async || entries().await >= target).await;
    }

    /// Each of these boards must be the one that the publishers wrote under its version.
    pub async fn assert_true(&self, boards: &[FullFrame]) {
        let records = self
            .log
            .tail(&self.source.id, usize::MAX)
            .await
            .unwrap()
            .records;
        let published: Vec<_> = Head::replay(None, &records)
            .map(|head| head.snapshot)
            .collect();
        for board in boards {
            let truth = published
                .iter()
                .find(|snapshot| snapshot.version == board.version)
                .expect("a published version");
            assert_eq!(
                board.entries,
                ranked(truth.top(board.limit)).collect::<Vec<_>>()
            );
        }
    }

    pub async fn get(&self, target: &str, headers: &str) -> Response {
        Socket::connect(self.node.address)
            .await
            .request(target, headers)
            .await
    }
}
