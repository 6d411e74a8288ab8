//! What the pins of all of a view's viewers have in common during one sweep.

use std::{
    cell::{OnceCell, RefCell},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use super::{
    page::{NOT_STORED, Page, UNSTORED_TOP_ROWS},
    profiles::PlayerKey,
    row_store::{RowId, RowStore},
};
use crate::{
    board::Ties,
    frame::{Absence, MAX_RADIUS, Rows, Snapshot, TOP, mark_ties},
    gateway::{timeline::Moment, view_options::ViewOptions},
};

pub struct SweepContext {
    id: u64,
    pub(super) moment: Moment,
    pub(super) options: ViewOptions,
    /// Why "around me" is off for this view, if it is.
    pub(super) off_reason: Option<Absence>,
}

/// Finds players in the top 100 of a context's board.
pub(super) struct TopIndex {
    context_id: u64,
    snapshot: Arc<Snapshot>,
    keys: Vec<PlayerKey>,
    with_next_rows: OnceCell<Rows>,
}

thread_local! {
    // A thread sweeps one view at a time. An index in each of hundreds of views would take more memory than their
    // viewers.
    static LATEST_TOP: RefCell<Option<TopIndex>> = const { RefCell::new(None) };
}

impl SweepContext {
    pub fn new(moment: Moment, options: ViewOptions, off_reason: Option<Absence>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            moment,
            options,
            off_reason,
        }
    }

    pub(super) fn with_top(&self, work: impl FnOnce(&TopIndex)) {
        LATEST_TOP.with_borrow_mut(|latest| {
            latest.take_if(|top| top.context_id != self.id);
            work(latest.get_or_insert_with(|| TopIndex::new(self)));
        });
    }
}

impl TopIndex {
    fn new(context: &SweepContext) -> Self {
        let snapshot = context.moment.snapshot.clone();
        Self {
            context_id: context.id,
            keys: snapshot
                .rows
                .iter()
                .map(|row| PlayerKey::of(&row.player_id))
                .collect(),
            snapshot,
            with_next_rows: OnceCell::new(),
        }
    }

    pub fn position(&self, player: PlayerKey) -> Option<usize> {
        // Most players are not there. A search that never stops early lets the CPU compare many keys at once.
        let is_there = self
            .keys
            .iter()
            .fold(false, |is_found, &key| is_found | (key == player));
        if is_there {
            self.keys.iter().position(|&key| key == player)
        } else {
            None
        }
    }

    /// Returns the top 100 and then the best other rows of that reading, which are the neighbours of the last few.
    pub fn with_next_rows(&self, first_page: &Page, reading: u32, store: &RowStore) -> &Rows {
        self.with_next_rows.get_or_init(|| {
            let is_below_the_top = |&id: &RowId| {
                id != NOT_STORED
                    && !store.is_hidden(id)
                    && self.position(store.player(id)).is_none()
            };
            let ids = first_page
                .rows(reading)
                .into_iter()
                .flat_map(|rows| rows.ids);
            let next = ids
                .skip(UNSTORED_TOP_ROWS)
                .filter(is_below_the_top)
                .take(MAX_RADIUS)
                .map(|id| Arc::new(store.row(id)));
            let mut rows: Rows = self.snapshot.rows.iter().cloned().chain(next).collect();
            if self.snapshot.header.ties == Ties::Shared {
                mark_ties(&mut rows[TOP - 1..]);
            }
            rows
        })
    }
}
