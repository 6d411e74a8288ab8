//! From the frame log to the viewers: a feed per board, a view per way of watching it, and the fan-out.
//!
//! A gateway keeps nothing that it cannot read again, so any gateway can serve any viewer.

mod board;
pub mod clock;
mod fanout;
mod feed;
pub mod platform;
mod reads;
mod refusal;
mod timeline;
mod view;
pub mod wire;

use std::{io, num::NonZeroUsize, sync::Arc, time::Duration};

use board::Board;
use dashmap::{DashMap, Entry};
use fanout::Fanout;
pub use fanout::{Arrival, Audience, Patience};
pub use reads::Excerpt;
pub use refusal::{Busy, Refusal};
pub use timeline::Moment;
use tokio::sync::Semaphore;
use view::Views;
pub use view::{Projection, ViewOptions};

use crate::{
    board::{BoardId, Calendar, SeasonId},
    store::{frame_log::FrameLog, ranking::Source},
};

/// Reads that may be waiting for the ranking.
const READS_AT_ONCE: usize = 1024;
/// Descriptors kept back from viewers for requests, stores and probes.
const SPARE_DESCRIPTORS: usize = 512;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub viewers: usize,
    /// Views with a season, `limit`, `frames` or `delay` of their own.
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
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub board: BoardId,
    /// `None` for `current`.
    pub season: Option<SeasonId>,
}

pub struct Gateway {
    log: Arc<dyn FrameLog>,
    boards: DashMap<BoardId, Arc<Board>>,
    views: Arc<Views>,
    fanout: Fanout,
    reads: Semaphore,
    limits: Limits,
}

impl Gateway {
    pub fn start(log: Arc<dyn FrameLog>, limits: Limits) -> io::Result<Self> {
        let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Ok(Self {
            log,
            boards: DashMap::new(),
            views: Views::new(limits.custom_views),
            fanout: Fanout::start(cores, limits.patience)?,
            reads: Semaphore::new(READS_AT_ONCE),
            limits,
        })
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Serves a board from now on, or changes where its reads go.
    pub fn add_board(&self, source: Source) {
        match self.boards.entry(source.id.clone()) {
            Entry::Occupied(board) => board.get().set_source(source),
            Entry::Vacant(vacancy) => drop(vacancy.insert(Arc::new(Board::new(source, self.log.clone())))),
        }
    }

    /// Those who are watching it keep its last rows, marked stale.
    pub fn remove_board(&self, id: &BoardId) {
        self.boards.remove(id);
    }

    /// In order of their ids.
    pub fn boards(&self) -> Vec<Arc<Source>> {
        let mut sources: Vec<_> = self.boards.iter().map(|board| board.source()).collect();
        sources.sort_by(|a, b| a.id.cmp(&b.id));
        sources
    }

    pub fn check_board(&self, id: &BoardId) -> Result<(), Refusal> {
        self.board(id).map(drop)
    }

    fn board(&self, id: &BoardId) -> Result<Arc<Board>, Refusal> {
        self.boards.get(id).map(|board| board.clone()).ok_or_else(|| Refusal::UnknownBoard(id.clone()))
    }

    pub fn viewers(&self) -> usize {
        self.fanout.viewers()
    }

    /// The top of the board as it was `delay` ago, from memory.
    pub async fn moment(&self, target: &Target, delay: Duration) -> Result<Moment, Refusal> {
        self.board(&target.board)?.moment(target.season.as_ref(), delay).await
    }

    /// The audience that a newcomer may join.
    pub async fn admit(&self, target: &Target, options: ViewOptions) -> Result<Arc<Audience>, Refusal> {
        let board = self.board(&target.board)?;
        let moment = board.moment(target.season.as_ref(), options.delay).await?;
        if self.viewers() >= self.limits.viewers {
            return Err(Refusal::Busy(Busy::TooManyViewers));
        }
        // A season that never ends is always the current one, so both names share a view.
        let season = target.season.clone().filter(|_| board.source().rules.calendar != Calendar::AllTime);
        self.views.audience(board, season, options, moment).ok_or(Refusal::Busy(Busy::TooManyViews))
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
