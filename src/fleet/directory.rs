//! The boards that a process knows of, for its admin listener: those of its own settings, and those it has heard of.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::RwLock;

use super::canary;
use crate::{
    board::BoardId,
    ingest::{Controlled, Controls},
    source::Source,
};

/// A board as the public sees it, and what rules on it if it is attached.
type Listed = (Source, Option<Arc<Controlled>>);

pub struct Directory {
    controls: Arc<Controls>,
    boards: RwLock<BTreeMap<BoardId, Listed>>,
}

impl Directory {
    pub fn new(controls: Arc<Controls>) -> Arc<Self> {
        Arc::new(Self {
            controls,
            boards: RwLock::default(),
        })
    }

    /// Returns the board as the public is to see it, which for an attached one is under its organiser's orders.
    pub fn add(&self, source: Source) -> Source {
        if source.id == canary::board_id() {
            return source;
        }
        let attached = source
            .rules
            .grace
            .is_none()
            .then(|| Controlled::new(source.clone(), &self.controls));
        let source = attached.as_ref().map_or(source, Controlled::source);
        let mut boards = self.boards.write();
        // A publisher's own merged board comes first, and knows more than what has been published.
        if source.rules.regions.is_empty() || !boards.contains_key(&source.id) {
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
    pub fn attached(&self, id: &BoardId) -> Option<Arc<Controlled>> {
        self.boards.read().get(id)?.1.clone()
    }
}
