//! One board of the last minutes, with later bans, renames and erasures applied.

use std::sync::Arc;

use crate::{
    board::Ties,
    frame::{RedactionKind, Row, Snapshot, mark_ties},
};

#[derive(Clone)]
pub struct PastBoard {
    /// This board still has the banned players, since a ban can be lifted.
    whole: Arc<Snapshot>,
    banned: Vec<Box<str>>,
    shown: Arc<Snapshot>,
}

impl PastBoard {
    pub fn new(snapshot: Arc<Snapshot>) -> Self {
        Self {
            whole: snapshot.clone(),
            banned: Vec::new(),
            shown: snapshot,
        }
    }

    pub fn shown(&self) -> &Arc<Snapshot> {
        &self.shown
    }

    pub fn redact(&mut self, player_id: &str, kind: &RedactionKind) {
        let Some(at) = self
            .whole
            .rows
            .iter()
            .position(|row| *row.player_id == *player_id)
        else {
            return;
        };
        let is_banned = self.banned.iter().any(|banned| **banned == *player_id);
        match kind {
            RedactionKind::Ban if is_banned => return,
            RedactionKind::Ban => self.banned.push(player_id.into()),
            RedactionKind::Unban => self.banned.retain(|banned| **banned != *player_id),
            RedactionKind::Erase => drop(Arc::make_mut(&mut self.whole).rows.remove(at)),
            RedactionKind::Rename(name) => {
                Arc::make_mut(&mut Arc::make_mut(&mut self.whole).rows[at]).name =
                    name.as_deref().map(Box::from)
            }
        }

        let mut shown = Snapshot::clone(&self.whole);
        shown
            .rows
            .retain(|row| !self.banned.contains(&row.player_id));
        if shown.header.ties == Ties::Shared {
            // Ties are marked afresh, since a row may have been tied with the one that has gone.
            for row in shown.rows.iter_mut().filter(|row| row.tied) {
                *row = Arc::new(Row {
                    tied: false,
                    ..Row::clone(row)
                });
            }
            mark_ties(&mut shown.rows);
        }
        self.shown = Arc::new(shown);
    }
}
