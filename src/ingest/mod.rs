//! Boards whose results we keep: signed results and rulings in, standings and archives out.
//!
//! The ledger is written first and is the only truth. Each commit also logs the standings that it changed, and
//! rankings follow that log, so writing, repair and rebuilding are one loop.

mod admit;
mod archive;
mod certify;
mod clock;
mod controlled;
mod controls;
mod draft;
mod fault;
mod follow;
mod head;
mod histograms;
mod intake;
mod judge;
mod keeper;
mod keys;
mod listing;
mod orders_backup;
mod overview;
mod reads;
mod reconcile;
mod record;
mod recount;
mod redactions;
mod reopen;
mod replace;
mod row_times;
mod ruling;
mod session;
pub mod sheet;
mod signature;
mod submission;
mod thresholds;
mod tier;
pub mod transfer;
mod withhold;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
};

pub use admit::{Receipt, Status};
pub use controlled::Controlled;
pub use controls::{BackupDuty, Controls};
pub use fault::Fault;
use head::Head;
pub use intake::Intake;
pub use keeper::Keeper;
use keys::Keys;
pub use listing::{Listed, Page, PlayerFile};
pub use orders_backup::OrdersBackup;
pub use overview::Overview;
use parking_lot::Mutex;
pub use ruling::{Action, Recorded, Ruled, Ruling, Verdict};
use session::Session;
pub use signature::{SIGNATURE_HEADER, SignatureError, SigningKey, SigningKeys};
pub use submission::{Incoming, MAX_BATCH, MAX_BATCH_BYTES, Number, Submission, parse_json};
pub use thresholds::Thresholds;
use tokio::sync::Semaphore;

use crate::{
    board::{BoardId, Rules, SeasonId},
    certificate,
    source::Source,
    store::{StoreError, ledger::Ledger, ranking::Index},
};

const READERS: usize = 3;

/// Milliseconds since 1970.
pub type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;

/// A number that no other ledger has. The first call makes it.
pub async fn identity(ledger: &dyn Ledger) -> Result<u64, StoreError> {
    let mut session = Session::new(
        ledger
            .write(&"grandstand/ledger".parse().expect("the id is plain"))
            .await?,
    );
    let key = Keys::IDENTITY.into();
    if let Some(number) = session.get(&key).await? {
        return Ok(number);
    }
    let number = fastrand::u64(..);
    session.set(key, Some(session::encode(&number)));
    session.commit().await.map(|()| number)
}

/// One board, in its ledger and its index.
pub struct Book {
    pub id: BoardId,
    pub rules: Rules,
    keys: Keys,
    ledger: Arc<dyn Ledger>,
    index: Arc<dyn Index>,
    /// The ledger's clock, unless a test has set another.
    clock: Clock,
    /// The board's time at its last commit, as of the last reading of its head.
    last_commit_ms: AtomicI64,
    thresholds: Thresholds,
    /// Only a process that publishes or takes results writes to the index.
    may_write: bool,
    followed: Mutex<HashMap<SeasonId, follow::Followed>>,
    /// The head as a read last found it.
    seen: Mutex<Option<Arc<Head>>>,
    truth: tokio::sync::Mutex<Option<overview::Reckoning>>,
    fences: Mutex<histograms::KnownFences>,
    /// Viewers' reads of the ledger take turns, so that results never wait behind a crowd.
    readers: Semaphore,
    certificate_key: Option<Arc<certificate::Key>>,
}

impl Book {
    pub fn new(id: BoardId, rules: Rules, ledger: Arc<dyn Ledger>, index: Arc<dyn Index>) -> Self {
        let keys = Keys::new(&id);
        let timekeeper = ledger.clone();
        Self {
            id,
            rules,
            keys,
            ledger,
            index,
            clock: Arc::new(move || timekeeper.now_ms()),
            last_commit_ms: AtomicI64::new(0),
            thresholds: Thresholds::default(),
            may_write: true,
            followed: Mutex::default(),
            seen: Mutex::default(),
            truth: Default::default(),
            fences: Mutex::default(),
            readers: Semaphore::new(READERS),
            certificate_key: None,
        }
    }

    pub fn read_only(self) -> Self {
        Self {
            may_write: false,
            ..self
        }
    }

    /// Without one, standings stay provisional.
    pub fn signing_with(self, certificate_key: Option<Arc<certificate::Key>>) -> Self {
        Self {
            certificate_key,
            ..self
        }
    }

    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    pub fn with_thresholds(self, thresholds: Thresholds) -> Self {
        Self { thresholds, ..self }
    }

    /// This is behind `now_ms` while the board waits for a clock that has stepped back.
    pub fn ledger_clock_ms(&self) -> i64 {
        (self.clock)()
    }

    pub fn now_ms(&self) -> i64 {
        clock::board_time((self.clock)(), self.last_commit_ms.load(Ordering::Relaxed))
    }

    pub fn source(self: &Arc<Self>) -> Source {
        Source {
            id: self.id.clone(),
            rules: self.rules.clone(),
            ranking: self.clone(),
        }
    }

    /// Fails if the stored results were counted under other rules.
    pub async fn check(&self) -> Result<(), StoreError> {
        self.head().await.map(drop)
    }

    async fn head(&self) -> Result<Head, StoreError> {
        self.read_head(self.ledger.get(self.keys.head()).await?.as_deref())
    }

    fn read_head(&self, bytes: Option<&[u8]>) -> Result<Head, StoreError> {
        let head = Head::read(bytes)?.under(&self.rules)?;
        self.last_commit_ms
            .store(head.committed_at_ms, Ordering::Relaxed);
        Ok(head)
    }

    /// The ledger at one instant.
    async fn snapshot(&self) -> Result<(Session, Head), StoreError> {
        self.begin(Session::new(self.ledger.read().await?)).await
    }

    async fn begin(&self, mut session: Session) -> Result<(Session, Head), StoreError> {
        session.rows_per_scan = self.thresholds.rows_per_scan;
        let head = self.read_head(session.bytes(&self.keys.head()).await?)?;
        Ok((session, head))
    }
}
