//! From the frame log to the viewers: a feed per board, a view per way of watching it, and the fan-out.
//!
//! A gateway keeps nothing that it cannot read again, so any gateway can serve any viewer.

pub mod clock;
mod fanout;
mod feed;
pub mod platform;
mod timeline;
mod view;
pub mod wire;

use std::{
    collections::BTreeMap,
    io,
    num::NonZeroUsize,
    sync::{Arc, OnceLock},
    time::Duration,
};

use fanout::Fanout;
pub use fanout::{Arrival, Audience, Patience};
use feed::Feed;
pub use timeline::Moment;
use view::Views;
pub use view::{Projection, ViewOptions};

use crate::{
    board::{BoardId, SeasonId},
    store::frame_log::FrameLog,
};

/// Descriptors kept back from viewers for requests, stores and probes.
const SPARE_DESCRIPTORS: usize = 512;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub viewers: usize,
    /// Views with a `limit`, `frames` or `delay` of their own.
    pub custom_views: usize,
    /// How long a client may take to send a request, or leave a connection idle.
    pub request_time: Duration,
    pub patience: Patience,
}

impl Limits {
    /// The defaults for a process that may open this many files.
    pub fn for_descriptors(descriptors: u64) -> Self {
        let descriptors = usize::try_from(descriptors).unwrap_or(usize::MAX);
        Self {
            viewers: descriptors - SPARE_DESCRIPTORS.min(descriptors / 4),
            custom_views: 2000,
            request_time: Duration::from_secs(10),
            patience: Patience::default(),
        }
    }
}

/// Which board a request names.
#[derive(Clone, Debug)]
pub struct Target {
    pub board: BoardId,
    /// `None` for `current`.
    pub season: Option<SeasonId>,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("there is no board {0}; GET /v2/boards lists those that exist")]
    UnknownBoard(BoardId),
    #[error("board {board} has no live season {asked}; its current season is {current}")]
    UnknownSeason { board: BoardId, asked: SeasonId, current: SeasonId },
    #[error("the gateway cannot serve this now ({}); try again shortly", .0.reason())]
    Busy(Busy),
}

/// Why a correct request should come back later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Busy {
    NotPublished,
    TooManyViewers,
    TooManyViews,
}

impl Busy {
    /// As a `bye` frame gives it.
    pub fn reason(self) -> &'static str {
        match self {
            Self::NotPublished => "unavailable",
            Self::TooManyViewers => "full",
            Self::TooManyViews => "too_many_views",
        }
    }
}

pub struct Gateway {
    log: Arc<dyn FrameLog>,
    /// A board is followed from the first time that it is asked for.
    boards: BTreeMap<BoardId, OnceLock<Feed>>,
    views: Arc<Views>,
    fanout: Fanout,
    limits: Limits,
}

impl Gateway {
    pub fn start(
        log: Arc<dyn FrameLog>,
        boards: impl IntoIterator<Item = BoardId>,
        limits: Limits,
    ) -> io::Result<Self> {
        let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Ok(Self {
            log,
            boards: boards.into_iter().map(|board| (board, OnceLock::new())).collect(),
            views: Views::new(limits.custom_views),
            fanout: Fanout::start(cores, limits.patience)?,
            limits,
        })
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn boards(&self) -> Vec<BoardId> {
        self.boards.keys().cloned().collect()
    }

    pub fn check_board(&self, board: &BoardId) -> Result<(), Refusal> {
        self.feed(board).map(drop)
    }

    pub fn viewers(&self) -> usize {
        self.fanout.viewers()
    }

    fn feed(&self, board: &BoardId) -> Result<&Feed, Refusal> {
        let feed = self.boards.get(board).ok_or_else(|| Refusal::UnknownBoard(board.clone()))?;
        Ok(feed.get_or_init(|| Feed::start(self.log.clone(), board.clone())))
    }

    /// The board as it was `delay` ago, from memory.
    pub async fn moment(&self, target: &Target, delay: Duration) -> Result<Moment, Refusal> {
        let moment = self.feed(&target.board)?.moment(delay).await.ok_or(Refusal::Busy(Busy::NotPublished))?;
        let current = &moment.snapshot.header.season;
        match target.season.as_ref().filter(|&asked| asked != current) {
            None => Ok(moment),
            Some(asked) => Err(Refusal::UnknownSeason {
                board: target.board.clone(),
                asked: asked.clone(),
                current: current.clone(),
            }),
        }
    }

    /// The audience that a newcomer may join.
    pub async fn admit(&self, target: &Target, options: ViewOptions) -> Result<Arc<Audience>, Refusal> {
        let moment = self.moment(target, options.delay).await?;
        if self.viewers() >= self.limits.viewers {
            return Err(Refusal::Busy(Busy::TooManyViewers));
        }
        self.views.audience(self.feed(&target.board)?, &moment, options).ok_or(Refusal::Busy(Busy::TooManyViews))
    }

    /// Waits while many newcomers are still on their way to a shard.
    pub async fn ready_for_more(&self) {
        while self.fanout.is_congested() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    pub fn park(&self, arrival: Arrival) {
        self.fanout.park(arrival);
    }
}
