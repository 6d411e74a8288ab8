//! Lists the players in the history that a gateway keeps.

use super::{refusal::Refusal, service::Gateway, timeline::Moment};
use crate::{
    board::BoardId,
    frame::{DatedBoard, RecentPlayers},
};

impl Gateway {
    /// Lists the players of `newest`, which is a season's live moment, and of the boards that led up to it.
    pub fn recent_players(&self, id: &BoardId, newest: &Moment) -> Result<RecentPlayers, Refusal> {
        let board = self.board(id)?;
        let season = &newest.snapshot.header.season;
        let mut history = board.feed().boards();
        if let Some(season_feed) = board.followed_season_log(season) {
            history.extend(season_feed.boards());
            history.sort_by_key(|past| past.published_ms);
        }
        let is_in_a_log = history
            .iter()
            .any(|past| past.snapshot.header.season == *season);
        if !is_in_a_log {
            // A season that ended long ago has one board for all delays.
            history = vec![DatedBoard {
                published_ms: 0,
                snapshot: newest.snapshot.clone(),
            }];
        }
        Ok(RecentPlayers::of(
            &history,
            newest.as_of,
            newest.state,
            newest.tick_ms,
        ))
    }
}
