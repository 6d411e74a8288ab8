//! What all the viewers of a view have in common during one sweep.

use std::{
    cell::{OnceCell, RefCell},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use super::{
    page::{NOT_STORED, ONLY_FROM_THE_BOARD, Reading},
    rows::{PlayerKey, RowId, RowStore},
};
use crate::{
    board::Ties,
    frame::{Absence, MAX_RADIUS, Rows, Snapshot, TOP, mark_ties},
    gateway::{Moment, ViewOptions},
};

pub struct SweepContext {
    id: u64,
    pub(super) moment: Moment,
    pub(super) options: ViewOptions,
    /// Why "around me" is off for this view, if it is.
    pub(super) off: Option<Absence>,
}

/// What is worked out from a scene's board.
pub(super) struct Top {
    context: u64,
    snapshot: Arc<Snapshot>,
    keys: Vec<PlayerKey>,
    with_next: OnceCell<Rows>,
}

thread_local! {
    // A thread sweeps one view at a time. Kept with each of hundreds of views, this would outweigh their viewers.
    static LATEST_TOP: RefCell<Option<Top>> = const { RefCell::new(None) };
}

impl SweepContext {
    pub fn new(moment: Moment, options: ViewOptions, off: Option<Absence>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            moment,
            options,
            off,
        }
    }

    pub(super) fn with_top(&self, work: impl FnOnce(&Top)) {
        LATEST_TOP.with_borrow_mut(|latest| {
            latest.take_if(|top| top.context != self.id);
            work(latest.get_or_insert_with(|| {
                let snapshot = self.moment.snapshot.clone();
                let keys = snapshot
                    .rows
                    .iter()
                    .map(|row| PlayerKey::of(&row.player_id))
                    .collect();
                Top {
                    context: self.id,
                    snapshot,
                    keys,
                    with_next: OnceCell::new(),
                }
            }));
        });
    }
}

impl Top {
    pub fn position(&self, player: PlayerKey) -> Option<usize> {
        // Most players are not there. A search that never stops early compares many keys at once.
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

    /// The board's rows and the best of the rest, who are the neighbours of the last few.
    pub fn with_next(&self, first_page: &Reading, store: &RowStore) -> &Rows {
        self.with_next.get_or_init(|| {
            let is_next = |&&id: &&RowId| {
                id != NOT_STORED
                    && !store.is_hidden(id)
                    && self.position(store.player(id)).is_none()
            };
            let next = first_page
                .rows
                .ids
                .iter()
                .skip(ONLY_FROM_THE_BOARD)
                .filter(is_next)
                .take(MAX_RADIUS)
                .map(|&id| Arc::new(store.row(id)));
            let mut rows: Rows = self.snapshot.rows.iter().cloned().chain(next).collect();
            if self.snapshot.header.ties == Ties::Shared {
                mark_ties(&mut rows[TOP - 1..]);
            }
            rows
        })
    }
}
