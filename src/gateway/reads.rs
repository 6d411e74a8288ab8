//! Ranks, "around me" and deep pages: from memory where the top 100 has the answer, and else from the ranking.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use super::{
    Busy, Caller, Gateway, Moment, Refusal, Target,
    board::Board,
    clock,
    read_cache::{Answer, Question},
};
use crate::{
    frame::{Header, State, TOP, Version},
    metrics::METRICS,
    store::ranking::Window,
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

    fn from_store(moment: &Moment, answer: Answer) -> Option<Self> {
        let (header, version) = (moment.snapshot.header.clone(), moment.snapshot.version);
        Some(Self { header, version, as_of: answer.as_of, state: moment.state, window: answer.window? })
    }

    /// `None` unless the player and all the neighbours are in a top 100 that is up to date.
    fn around_in(moment: &Moment, player_id: &str, radius: usize) -> Option<(Self, usize)> {
        let rows = &moment.snapshot.rows;
        let at = rows.iter().position(|row| &*row.player_id == player_id)?;
        let (start, is_whole) = (at.saturating_sub(radius), at + radius < TOP || rows.len() < TOP);
        (is_whole && moment.is_up_to_date(clock::now()))
            .then(|| (Self::of_moment(moment, start, at + radius + 1 - start), at - start))
    }
}

impl Gateway {
    pub async fn page(
        &self,
        target: &Target,
        caller: &Caller,
        offset: usize,
        count: usize,
    ) -> Result<Excerpt, Refusal> {
        let (board, moment) = self.current(target).await?;
        let is_spared = self.admission.read(caller, None).inspect_err(|_| METRICS.count_read("limited"))?;
        let answer = self.ask(&board, &moment, Question::Page { offset, count }, is_spared).await?;
        Ok(Excerpt::from_store(&moment, answer).expect("a page is always there"))
    }

    /// The rows around a player, and the player's index among them.
    pub async fn around(
        &self,
        target: &Target,
        caller: &Caller,
        player_id: &str,
        radius: usize,
    ) -> Result<(Excerpt, usize), Refusal> {
        let (board, moment) = self.current(target).await?;
        let is_spared = self.admission.read(caller, Some(player_id)).inspect_err(|_| METRICS.count_read("limited"))?;
        if let Some(found) = Excerpt::around_in(&moment, player_id, radius) {
            self.check_not_shed(is_spared)?;
            METRICS.count_read("memory");
            return Ok(found);
        }
        let answer =
            self.ask(&board, &moment, Question::Around { player_id: player_id.to_owned(), radius }, is_spared).await?;
        let index = answer.number;
        Ok((Excerpt::from_store(&moment, answer).ok_or_else(|| Refusal::UnknownPlayer(player_id.to_owned()))?, index))
    }

    /// One call a tick at most, so it needs no limit.
    pub async fn total_players(&self, target: &Target) -> Result<usize, Refusal> {
        let (board, moment) = self.current(target).await?;
        Ok(self.ask(&board, &moment, Question::Total, true).await?.number)
    }

    async fn current(&self, target: &Target) -> Result<(Arc<Board>, Moment), Refusal> {
        let board = self.board(&target.board)?;
        let moment = board.moment(target.season.as_ref(), Duration::ZERO).await?;
        if board.is_held(&moment) { Err(Busy::Held.into()) } else { Ok((board, moment)) }
    }

    fn check_not_shed(&self, is_spared: bool) -> Result<(), Busy> {
        if is_spared || self.shed.levels().level == 0 {
            return Ok(());
        }
        METRICS.count_read("shed");
        Err(Busy::ReadsShed)
    }

    async fn ask(&self, board: &Board, moment: &Moment, question: Question, is_spared: bool) -> Result<Answer, Busy> {
        let key = (board.id.clone(), moment.snapshot.header.season.clone(), moment.as_of, question.clone());
        let (read, is_new) = self.read_cache.join(key, moment.tick_ms, is_spared);
        // Refused reads count too, or the level would drop while the flood goes on.
        if is_new && !is_spared {
            self.shed.note_wanted_read();
        }
        self.check_not_shed(is_spared)?;
        if !is_spared && !read.is_started.load(Ordering::Relaxed) && !self.admission.budget_allows_read() {
            METRICS.count_read("limited");
            return Err(Busy::TooManyReads);
        }
        METRICS.count_read(if read.is_started.swap(true, Ordering::Relaxed) { "cache" } else { "store" });
        read.answer.get_or_init(|| self.ask_store(board, moment, &question)).await.clone()
    }

    async fn ask_store(&self, board: &Board, moment: &Moment, question: &Question) -> Result<Answer, Busy> {
        let source = board.source();
        // The season is the stream's, so that the two never disagree at a rollover.
        let (calendar, id) = (&source.rules.calendar, &moment.snapshot.header.season);
        let current = Some(calendar.current(moment.as_of)).filter(|current| current.id == *id);
        let season = current.or_else(|| source.rules.find_season(id)).ok_or(Busy::NotPublished)?;

        let _turn = self.reads_in_flight.try_acquire().map_err(|_| Busy::TooManyReads)?;
        let began = Instant::now();
        let found = match *question {
            Question::Page { offset, count } => {
                source.page(&season, offset, count).await.map(|window| (Some(window), 0))
            }
            Question::Around { ref player_id, radius } => {
                let found = source.around(&season, player_id, radius).await;
                found.map(|found| found.map_or((None, 0), |(window, index)| (Some(window), index)))
            }
            Question::Total => source.ranking.total(&season).await.map(|total| (None, total)),
        };
        self.shed.note_read(began.elapsed());
        let (window, number) = found.map_err(|error| board.unreadable(error))?;
        Ok(Answer { window, number, as_of: clock::unix_ms() })
    }
}
