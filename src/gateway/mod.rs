//! From the frame log to the viewers: a feed per board, a view per way of watching it, and the fan-out.
//!
//! A gateway keeps nothing that it cannot read again, so any gateway can serve any viewer.

mod address_usage;
mod admission;
pub mod around;
mod board;
pub mod clock;
mod fanout;
mod feed;
mod join;
mod limits;
pub mod platform;
mod read_cache;
mod reads;
mod recent_players;
mod refusal;
mod shed;
mod store_clock;
mod timeline;
mod view;
pub mod wire;

use std::{
    io,
    num::NonZeroUsize,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

pub use admission::{Admission, Caller, GatewayStatus, TokenSlot};
use board::Board;
use dashmap::{DashMap, Entry};
use fanout::Fanout;
pub use fanout::{NewViewer, Subscription, Timeouts};
use join::Evictor;
pub use limits::Limits;
use read_cache::ReadCache;
pub use reads::{Excerpt, PlayerPosition};
pub use refusal::{Busy, Refusal};
use shed::Shed;
pub use shed::{AutomaticLevel, HIGHEST_LEVEL, Levels, Load, SAMPLE_EVERY};
use store_clock::StoreClock;
pub use timeline::Moment;
use tokio::{sync::Semaphore, time::sleep};
use view::Views;
pub use view::{Projection, SharedFrames, ViewOptions};

use crate::{
    board::{BoardId, SeasonId},
    frame::Snapshot,
    metrics::METRICS,
    source::Source,
    store::frame_log::FrameLog,
};

/// Boards after these are followed, and so have metrics, only once someone has asked for them.
const BOARDS_ALWAYS_MEASURED: usize = 100;

fn cores() -> NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}

/// Which board a request names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub board: BoardId,
    /// `None` for `current`.
    pub season: Option<SeasonId>,
}

pub struct Gateway {
    pub store_clock: StoreClock,
    /// The public half of the key that signs standings, in PEM.
    pub certificate_key: parking_lot::Mutex<Option<String>>,
    log: Arc<dyn FrameLog>,
    boards: DashMap<BoardId, Arc<Board>>,
    views: Arc<Views>,
    fanout: Fanout,
    admission: Admission,
    evictor: Evictor,
    shed: Arc<Shed>,
    around_budget: Arc<around::ReadBudget>,
    read_cache: ReadCache,
    reads_in_flight: Arc<Semaphore>,
    is_draining: AtomicBool,
    limits: Limits,
}

impl Gateway {
    pub fn start(log: Arc<dyn FrameLog>, limits: Limits) -> io::Result<Arc<Self>> {
        // A counter that first appears with a burst has no rate, and would raise no alert.
        for busy in Busy::NEWCOMER_REASONS {
            drop(
                METRICS
                    .turn_aways
                    .get_or_create(&[("reason", busy.reason())]),
            );
        }
        let shed = Arc::new(Shed::default());
        let admission = Admission::new(limits.clone(), clock::Monotonic);
        let gateway = Arc::new(Self {
            store_clock: StoreClock::new(log.clone()),
            certificate_key: Default::default(),
            log,
            boards: DashMap::new(),
            views: Views::new(limits.custom_views, shed.clone()),
            fanout: Fanout::start(cores(), limits.timeouts)?,
            reads_in_flight: admission.reads_in_flight(),
            admission,
            evictor: Evictor::default(),
            shed,
            around_budget: Arc::new(around::ReadBudget::new(limits.read_budget)),
            read_cache: ReadCache::default(),
            is_draining: AtomicBool::new(false),
            limits,
        });
        tokio::spawn(Self::run_maintenance(Arc::downgrade(&gateway)));
        Ok(gateway)
    }

    async fn run_maintenance(gateway: Weak<Self>) {
        for turn in (0..20).cycle() {
            sleep(SAMPLE_EVERY).await;
            let Some(gateway) = gateway.upgrade() else {
                return;
            };
            let Limits {
                read_budget,
                viewers,
                ..
            } = gateway.limits;
            gateway
                .shed
                .sample(read_budget.get(), gateway.viewers() as f64 / viewers as f64);
            gateway.read_cache.forget_old();
            gateway.evictor.forget_old();
            if turn == 0 {
                gateway.admission.forget_idle();
            }
        }
    }

    pub fn shed_levels(&self) -> Levels {
        self.shed.levels()
    }

    pub fn set_admin_level(&self, level: Option<u8>) {
        self.shed.set_admin_level(level);
    }

    /// Sets the metrics that are read off, not counted.
    pub fn measure(&self) {
        METRICS.viewers.set(self.viewers() as i64);
        METRICS.viewer_limit.set(self.limits.viewers as i64);
        METRICS.shed_level.set(self.shed.levels().level.into());
        let families = [&METRICS.board_age, &METRICS.board_unchanged];
        families.iter().for_each(|family| family.clear());
        for board in &self.boards {
            let Some(feed) = board.feed_if_started() else {
                continue;
            };
            for (family, age) in families.iter().zip(feed.ages()) {
                family
                    .get_or_create(&[("board", board.id.to_string())])
                    .set(age as f64 / 1000.0);
            }
        }
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Serves a board from now on, or changes where its reads go.
    pub fn add_board(&self, source: Source) {
        let is_measured = self.boards.len() < BOARDS_ALWAYS_MEASURED;
        match self.boards.entry(source.id.clone()) {
            Entry::Occupied(board) => board.get().set_source(source),
            Entry::Vacant(vacancy) => {
                let board = vacancy.insert(Arc::new(Board::new(source, self.log.clone())));
                if is_measured {
                    board.feed();
                }
            }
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

    pub fn source(&self, id: &BoardId) -> Result<Arc<Source>, Refusal> {
        Ok(self.board(id)?.source())
    }

    fn board(&self, id: &BoardId) -> Result<Arc<Board>, Refusal> {
        self.boards
            .get(id)
            .map(|board| board.clone())
            .ok_or_else(|| Refusal::UnknownBoard(id.clone()))
    }

    pub fn viewers(&self) -> usize {
        self.fanout.viewers()
    }

    /// The top of the board as it was `delay` ago, from memory.
    pub async fn moment(&self, target: &Target, delay: Duration) -> Result<Moment, Refusal> {
        self.board(&target.board)?
            .moment(target.season.as_ref(), delay)
            .await
    }

    /// Samples of the minutes that led up to `newest`, a moment `delay` ago, and then its own board.
    pub fn history(
        &self,
        id: &BoardId,
        newest: &Moment,
        delay: Duration,
    ) -> Result<Vec<Arc<Snapshot>>, Refusal> {
        Ok(self.board(id)?.history(newest, delay))
    }

    /// Counts a newcomer as turned away, and says how long it should wait.
    pub fn count_refusal(&self, busy: Busy) -> u64 {
        METRICS
            .turn_aways
            .get_or_create(&[("reason", busy.reason())])
            .inc();
        self.admission.retry_ms(busy)
    }

    /// Takes no more viewers, and sends the others away evenly over `window`, overlays last.
    pub async fn drain(&self, window: Duration) {
        self.is_draining.store(true, Ordering::Relaxed);
        self.fanout.drain(window).await;
    }

    /// Waits while many newcomers are still on their way to a shard.
    pub async fn wait_until_uncongested(&self) {
        while self.fanout.is_congested() {
            sleep(Duration::from_millis(1)).await;
        }
    }

    pub fn park(&self, viewer: NewViewer) {
        METRICS.connects.inc();
        self.fanout.park(viewer);
    }
}
