//! The boards that a process knows, for its admin listener: those in its own settings, and those
//! that publishers announce.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::RwLock;

use super::canary;
use crate::{
    board::BoardId,
    leaderboard::moderation::{OverriddenBoard, OverrideStore},
    source::Source,
};

/// A board as the public sees it. Unless it is a board of results, it comes with what applies its
/// bans and freezes.
type Entry = (Source, Option<Arc<OverriddenBoard>>);

pub struct Directory {
    overrides: Arc<OverrideStore>,
    boards: RwLock<BTreeMap<BoardId, Entry>>,
}

impl Directory {
    pub fn new(overrides: Arc<OverrideStore>) -> Arc<Self> {
        Arc::new(Self {
            overrides,
            boards: RwLock::default(),
        })
    }

    /// Adds a board, and returns it as the public should see it: with the organiser's bans and
    /// freezes applied.
    pub fn add(&self, source: Source) -> Source {
        if source.id == canary::board_id() {
            return source;
        }
        let attached = (!source.rules.has_ledger())
            .then(|| OverriddenBoard::new(source.clone(), &self.overrides));
        let source = attached.as_ref().map_or(source, OverriddenBoard::source);
        let mut boards = self.boards.write();
        // A publisher adds its own merged board first. That one follows the regions, so the
        // published copy must not replace it.
        if !source.rules.is_merged() || !boards.contains_key(&source.id) {
            boards.insert(source.id.clone(), (source.clone(), attached));
        }
        source
    }

    pub fn remove(&self, id: &BoardId) {
        self.boards.write().remove(id);
    }

    /// Returns the boards in order of their ids.
    pub fn sources(&self) -> Vec<Source> {
        self.boards
            .read()
            .values()
            .map(|(source, _)| source.clone())
            .collect()
    }

    /// Returns `None` for an unknown board or a board of results.
    pub fn attached(&self, id: &BoardId) -> Option<Arc<OverriddenBoard>> {
        self.boards.read().get(id)?.1.clone()
    }
}
