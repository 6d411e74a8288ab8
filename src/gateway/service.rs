//! The gateway itself: its boards, views and viewers, and the limits that they share.

use std::{
    io,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use dashmap::{DashMap, Entry};
use tokio::{sync::Semaphore, time::sleep};

use super::{
    admission::Admission,
    around::ReadBudget,
    board::Board,
    clock,
    eviction::Evictor,
    fanout::{Fanout, NewViewer},
    limits::{Limits, cores},
    read_cache::ReadCache,
    refusal::{Busy, Refusal},
    shed::{Levels, SAMPLE_EVERY, Shed},
    store_clock::StoreClock,
    timeline::Moment,
    view::Views,
};
use crate::{
    board::{BoardId, SeasonId},
    frame::Snapshot,
    metrics::METRICS,
    source::Source,
    store::frame_log::FrameLog,
};

/// This many boards are followed from the start, and so have metrics. Any others are followed once someone has asked
/// for them.
const BOARDS_ALWAYS_MEASURED: usize = 100;
const SAMPLES_PER_LIMITER_CLEANUP: u32 = 20;

/// Which board a request names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub board: BoardId,
    /// It is `None` for `current`.
    pub season: Option<SeasonId>,
}

pub struct Gateway {
    pub store_clock: StoreClock,
    /// The public half of the key that signs standings, in PEM.
    pub certificate_key: parking_lot::Mutex<Option<String>>,
    log: Arc<dyn FrameLog>,
    boards: DashMap<BoardId, Arc<Board>>,
    pub(super) views: Arc<Views>,
    pub(super) fanout: Arc<Fanout>,
    pub(super) admission: Admission,
    pub(super) evictor: Evictor,
    pub(super) shed: Arc<Shed>,
    pub(super) around_budget: Arc<ReadBudget>,
    pub(super) read_cache: ReadCache,
    pub(super) reads_in_flight: Arc<Semaphore>,
    pub(super) is_draining: AtomicBool,
    limits: Limits,
}

impl Gateway {
    pub fn start(log: Arc<dyn FrameLog>, limits: Limits) -> io::Result<Arc<Self>> {
        // Each counter is created at zero. One that first appeared with a burst would have no rate, and would raise no
        // alert.
        for busy in Busy::NEWCOMER_REASONS {
            drop(
                METRICS
                    .turn_aways
                    .get_or_create(&[("reason", busy.reason())]),
            );
        }
        let shed = Arc::new(Shed::default());
        let admission = Admission::new(limits.clone(), clock::Monotonic);
        let views = Views::new(limits.custom_views, shed.clone());
        let fanout = Arc::new(Fanout::start(cores(), limits.timeouts)?);
        let gateway = Arc::new(Self {
            store_clock: StoreClock::new(log.clone()),
            certificate_key: Default::default(),
            log,
            boards: DashMap::new(),
            evictor: Evictor::new(fanout.clone(), views.clone()),
            views,
            fanout,
            reads_in_flight: admission.reads_in_flight(),
            admission,

            shed,
            around_budget: Arc::new(ReadBudget::new(limits.read_budget)),
            read_cache: ReadCache::default(),
            is_draining: AtomicBool::new(false),
            limits,
        });
        tokio::spawn(Self::run_maintenance(Arc::downgrade(&gateway)));
        Ok(gateway)
    }

    async fn run_maintenance(gateway: Weak<Self>) {
        for sample in (0..SAMPLES_PER_LIMITER_CLEANUP).cycle() {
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
            if sample == 0 {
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

    /// Updates the gauges among the metrics.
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

    /// Stops serving a board. Its viewers keep its last rows, marked as stale.
    pub fn remove_board(&self, id: &BoardId) {
        self.boards.remove(id);
    }

    /// Returns the boards in the order of their ids.
    pub fn boards(&self) -> Vec<Arc<Source>> {
        let mut sources: Vec<_> = self.boards.iter().map(|board| board.source()).collect();
        sources.sort_by(|a, b| a.id.cmp(&b.id));
        sources
    }

    pub fn source(&self, id: &BoardId) -> Result<Arc<Source>, Refusal> {
        Ok(self.board(id)?.source())
    }

    pub(super) fn board(&self, id: &BoardId) -> Result<Arc<Board>, Refusal> {
        self.boards
            .get(id)
            .map(|board| board.clone())
            .ok_or_else(|| Refusal::UnknownBoard(id.clone()))
    }

    /// Returns the time by the store's clock, by which publishers pick the current season. It is the wall clock's until
    /// some board has an entry.
    pub fn store_now_ms(&self) -> u64 {
        let from_a_feed = self
            .boards
            .iter()
            .find_map(|board| board.feed_if_started()?.store_time());
        from_a_feed.unwrap_or_else(clock::unix_ms)
    }

    pub fn viewers(&self) -> usize {
        self.fanout.viewers()
    }

    /// Returns the top of the board as it was `delay` ago, from memory.
    pub async fn moment(&self, target: &Target, delay: Duration) -> Result<Moment, Refusal> {
        self.board(&target.board)?
            .moment(target.season.as_ref(), delay)
            .await
    }

    /// Returns sample boards from the minutes before `newest`, which is the moment of `delay` ago, and then the board
    /// of `newest` itself.
    pub fn history(
        &self,
        id: &BoardId,
        newest: &Moment,
        delay: Duration,
    ) -> Result<Vec<Arc<Snapshot>>, Refusal> {
        Ok(self.board(id)?.history(newest, delay))
    }

    /// Counts a refused newcomer in the metrics, and returns how many milliseconds it should wait before it retries.
    pub fn count_refusal(&self, busy: Busy) -> u64 {
        METRICS
            .turn_aways
            .get_or_create(&[("reason", busy.reason())])
            .inc();
        self.admission.retry_ms(busy)
    }

    /// Stops taking viewers, and sends the connected ones away evenly over `window`, overlays last.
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
