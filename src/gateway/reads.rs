//! Reads that go past the top 100, and so to the ranking.

use std::{sync::Arc, time::Duration};

use super::{Busy, Gateway, Moment, Refusal, Target, clock};
use crate::{
    board::Season,
    frame::{Header, State, Version},
    store::{
        StoreError,
        ranking::{Source, Window},
    },
};

/// Some rows of a board, and which board that was.
pub struct Excerpt {
    pub header: Arc<Header>,
    /// Of the top 100.
    pub version: Version,
    pub as_of: u64,
    pub state: State,
    pub window: Window,
}

impl Excerpt {
    pub fn of_moment(moment: &Moment, offset: usize, count: usize) -> Self {
        let Moment { snapshot, as_of, state, .. } = moment;
        let window = Window::of_top(&snapshot.rows, offset, count);
        Self { header: snapshot.header.clone(), version: snapshot.version, as_of: *as_of, state: *state, window }
    }

    fn just_read(moment: &Moment, window: Window) -> Self {
        // These rows are fresh whether or not a publisher is.
        let state = if moment.state == State::Stale { State::Live } else { moment.state };
        let snapshot = &moment.snapshot;
        Self { header: snapshot.header.clone(), version: snapshot.version, as_of: clock::unix_ms(), state, window }
    }
}

impl Gateway {
    pub async fn page(&self, target: &Target, offset: usize, count: usize) -> Result<Excerpt, Refusal> {
        let (moment, window) =
            self.read(target, async |source, season| source.page(season, offset, count).await).await?;
        Ok(Excerpt::just_read(&moment, window))
    }

    /// The rows around a player, and the player's index among them.
    pub async fn around(&self, target: &Target, player_id: &str, radius: usize) -> Result<(Excerpt, usize), Refusal> {
        let (moment, found) =
            self.read(target, async |source, season| source.around(season, player_id, radius).await).await?;
        let (window, index) = found.ok_or_else(|| Refusal::UnknownPlayer(player_id.to_owned()))?;
        Ok((Excerpt::just_read(&moment, window), index))
    }

    pub async fn total_players(&self, target: &Target) -> Result<usize, Refusal> {
        Ok(self.read(target, async |source, season| source.ranking.total(season).await).await?.1)
    }

    async fn read<T>(
        &self,
        target: &Target,
        ask: impl AsyncFnOnce(&Source, &Season) -> Result<T, StoreError>,
    ) -> Result<(Moment, T), Refusal> {
        let board = self.board(&target.board)?;
        let moment = board.moment(target.season.as_ref(), Duration::ZERO).await?;
        let source = board.source();
        // The season is the stream's, so that the two never disagree at a rollover.
        let (calendar, id) = (&source.rules.calendar, &moment.snapshot.header.season);
        let current = Some(calendar.current(moment.as_of)).filter(|current| current.id == *id);
        let season = current.or_else(|| calendar.find(id)).ok_or(Refusal::Busy(Busy::NotPublished))?;

        let _turn = self.reads.try_acquire().map_err(|_| Refusal::Busy(Busy::TooManyReads))?;
        let answer = ask(&source, &season).await.map_err(|error| board.unreadable(error))?;
        Ok((moment, answer))
    }
}
