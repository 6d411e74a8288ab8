//! Rebuilds "around me" for each player that one connection follows.

use std::sync::Arc;

use crate::frame::{
    Absence, AroundCompactFrame, AroundFrame, AroundTopFrame, Frame, FullFrame, MAX_FOLLOWED,
    Neighbour, Row, Standing, neighbours,
};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a frame about followed player {0} does not fit the one before")]
pub struct InvalidAroundFrame(usize);

/// Where a followed player stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Surroundings {
    pub me: Result<Standing, Absence>,
    pub entries: Vec<Standing>,
}

#[derive(Clone, PartialEq, Eq)]
enum LastFrame {
    Sent(AroundFrame),
    OnTheBoard(AroundTopFrame),
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct PinnedPlayers(Vec<Option<LastFrame>>);

impl PinnedPlayers {
    /// Applies a frame about a followed player, and ignores any other frame.
    pub fn apply(&mut self, frame: &Frame) -> Result<(), InvalidAroundFrame> {
        let (player, known) = match frame {
            Frame::Around(whole) => (whole.player, LastFrame::Sent(whole.clone())),
            Frame::AroundTop(top) => (top.player, LastFrame::OnTheBoard(top.clone())),
            Frame::AroundCompact(compact) => (
                compact.player,
                LastFrame::Sent(
                    self.expand(compact)
                        .ok_or(InvalidAroundFrame(compact.player))?,
                ),
            ),
            _ => return Ok(()),
        };
        if player >= MAX_FOLLOWED {
            return Err(InvalidAroundFrame(player));
        }
        self.0.resize(self.0.len().max(player + 1), None);
        self.0[player] = Some(known);
        Ok(())
    }

    fn expand(&self, compact: &AroundCompactFrame) -> Option<AroundFrame> {
        let LastFrame::Sent(before) = self.0.get(compact.player)?.as_ref()? else {
            return None;
        };
        let row = |neighbour: &Neighbour| match neighbour {
            Neighbour::Known(index) => Some(before.entries.get(*index)?.row.clone()),
            Neighbour::New(row) => Some(row.clone()),
        };
        let rows: Vec<Arc<Row>> = match &compact.entries {
            Some(neighbours) => neighbours.iter().map(row).collect::<Option<_>>()?,
            None => before
                .entries
                .iter()
                .map(|entry| entry.row.clone())
                .collect(),
        };
        let mut entries = Vec::with_capacity(rows.len());
        for (index, mut row) in rows.into_iter().enumerate() {
            let rank = compact.first_rank + index;
            let place = match &compact.places {
                Some(places) => Some(*places.get(index)?),
                None => None,
            };
            let tied = place.is_some_and(|place| place < rank);
            if row.tied != tied {
                Arc::make_mut(&mut row).tied = tied;
            }
            entries.push(Standing {
                rank: Some(rank),
                approximate: None,
                place,
                row,
            });
        }
        let me = entries
            .iter()
            .find(|entry| entry.row.player_id == before.player_id)?
            .clone();
        let player_id = before.player_id.clone();
        Some(AroundFrame {
            player: compact.player,
            player_id,
            as_of: None,
            me: Some(me),
            entries,
            reason: None,
        })
    }

    /// Returns where a followed player stands. Rows that come from the viewer's own board always
    /// have a `place`.
    ///
    /// It returns `None` before the first frame about the player. It also does so when the player
    /// has just left the viewer's board, until the frame that says where they went.
    pub fn get(&self, player: usize, board: &FullFrame) -> Option<Surroundings> {
        match self.0.get(player)?.as_ref()? {
            LastFrame::Sent(AroundFrame {
                me,
                entries,
                reason,
                ..
            }) => Some(Surroundings {
                me: me.clone().ok_or(reason.unwrap_or(Absence::NotFound)),
                entries: entries.clone(),
            }),
            LastFrame::OnTheBoard(AroundTopFrame {
                player_id, radius, ..
            }) => {
                let at = board
                    .entries
                    .iter()
                    .position(|entry| entry.row.player_id == *player_id)?;
                let entries = neighbours(&board.rows(), at, *radius, true);
                Some(Surroundings {
                    me: Ok(entries[at.min(*radius)].clone()),
                    entries,
                })
            }
        }
    }
}
