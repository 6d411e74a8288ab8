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
    board::Season,
    certificate::Certificate,
    frame::{Header, State, TOP, Version},
    metrics::METRICS,
    source::{Placed, Source, Window},
    store::StoreError,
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

/// Where a player was found.
pub enum Nearby {
    /// At this index of the excerpt.
    At(usize),
    /// Without neighbours, as below an exact tier.
    Alone(Placed),
}

/// The board as if it ended with the moment's rows.
fn top_only(source: &Source, moment: &Moment) -> Source {
    Source {
        ranking: moment.snapshot.clone(),
        ..source.clone()
    }
}

impl Excerpt {
    pub fn of_moment(moment: &Moment, offset: usize, count: usize) -> Self {
        let Moment {
            snapshot,
            as_of,
            state,
            ..
        } = moment;
        let window = Window::of_top(&snapshot.rows, offset, count);
        Self {
            header: snapshot.header.clone(),
            version: snapshot.version,
            as_of: *as_of,
            state: *state,
            window,
        }
    }

    fn from_store(moment: &Moment, answer: &mut Answer) -> Self {
        let empty = Self::of_moment(moment, 0, 0);
        Self {
            as_of: answer.as_of,
            window: answer.window.take().unwrap_or(empty.window),
            ..empty
        }
    }

    /// `None` unless the player and all the neighbours are in a top 100 that is up to date.
    fn around_in(moment: &Moment, player_id: &str, radius: usize) -> Option<(Self, usize)> {
        let rows = &moment.snapshot.rows;
        let at = rows.iter().position(|row| &*row.player_id == player_id)?;
        let (start, is_whole) = (
            at.saturating_sub(radius),
            at + radius < TOP || rows.len() < TOP,
        );
        (is_whole && moment.is_up_to_date(clock::now())).then(|| {
            (
                Self::of_moment(moment, start, at + radius + 1 - start),
                at - start,
            )
        })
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
        let is_spared = self
            .admission
            .read(caller, None, 1)
            .inspect_err(|_| METRICS.count_read("limited"))?;
        Ok(Excerpt::from_store(
            &moment,
            &mut self
                .ask(&board, &moment, Question::Page { offset, count }, is_spared)
                .await?,
        ))
    }

    /// The rows around a player, and where the player is.
    pub async fn around(
        &self,
        target: &Target,
        caller: &Caller,
        player_id: &str,
        radius: usize,
    ) -> Result<(Excerpt, Nearby), Refusal> {
        let (board, moment) = self.current(target).await?;
        let is_spared = self
            .admission
            .read(caller, Some(player_id), 1)
            .inspect_err(|_| METRICS.count_read("limited"))?;
        if let Some((excerpt, index)) = Excerpt::around_in(&moment, player_id, radius) {
            self.check_not_shed(is_spared)?;
            METRICS.count_read("memory");
            return Ok((excerpt, Nearby::At(index)));
        }
        let mut answer = self
            .ask(
                &board,
                &moment,
                Question::Around {
                    player_id: player_id.to_owned(),
                    radius,
                },
                is_spared,
            )
            .await?;
        let nearby = answer
            .window
            .as_ref()
            .map(|_| Nearby::At(answer.number))
            .or_else(|| answer.placed.pop().map(Nearby::Alone));
        let unknown = if moment.snapshot.header.regions.is_empty() {
            Refusal::UnknownPlayer
        } else {
            Refusal::NotInTheTop
        };
        Ok((
            Excerpt::from_store(&moment, &mut answer),
            nearby.ok_or_else(|| unknown(player_id.to_owned()))?,
        ))
    }

    /// Those of these distinct players who are on the board, the best first. A player's token counts if its holder is one.
    pub async fn friends(
        &self,
        target: &Target,
        caller: &Caller,
        ids: &[String],
    ) -> Result<(Excerpt, Vec<Placed>), Refusal> {
        let (board, moment) = self.current(target).await?;
        let question = Question::Friends(ids.to_vec());
        let own = caller
            .holder
            .as_ref()
            .map(|holder| &holder.subject)
            .filter(|subject| ids.contains(subject));
        let is_spared = self
            .admission
            .read(caller, own.map(String::as_str), question.weight())
            .inspect_err(|_| METRICS.count_read("limited"))?;
        let mut answer = self.ask(&board, &moment, question, is_spared).await?;
        Ok((Excerpt::from_store(&moment, &mut answer), answer.placed))
    }

    /// One call a tick at most, so it needs no limit. `None` for a merged board.
    pub async fn total_players(&self, target: &Target) -> Result<Option<usize>, Refusal> {
        let (board, moment) = self.current(target).await?;
        let total = self
            .ask(&board, &moment, Question::Total, true)
            .await?
            .number;
        Ok(moment.snapshot.header.regions.is_empty().then_some(total))
    }

    /// One revision, or else the certificate that stands now. Only a numbered one is ever shed.
    pub async fn certificate(
        &self,
        target: &Target,
        caller: &Caller,
        revision: Option<u32>,
    ) -> Result<Option<(Excerpt, Arc<Certificate>)>, Refusal> {
        let (board, moment) = self.current(target).await?;
        let is_spared = self.admission.read(caller, None, 1)? || revision.is_none();
        let mut answer = self
            .ask(&board, &moment, Question::Certificate(revision), is_spared)
            .await?;
        Ok(answer
            .certificate
            .take()
            .map(|certificate| (Excerpt::from_store(&moment, &mut answer), certificate)))
    }

    async fn current(&self, target: &Target) -> Result<(Arc<Board>, Moment), Refusal> {
        let board = self.board(&target.board)?;
        let moment = board.moment(target.season.as_ref(), Duration::ZERO).await?;
        if board.is_held(&moment) {
            Err(Busy::Held.into())
        } else {
            Ok((board, moment))
        }
    }

    fn check_not_shed(&self, is_spared: bool) -> Result<(), Busy> {
        if is_spared || self.shed.levels().level == 0 {
            return Ok(());
        }
        METRICS.count_read("shed");
        Err(Busy::ReadsShed)
    }

    async fn ask(
        &self,
        board: &Board,
        moment: &Moment,
        question: Question,
        is_spared: bool,
    ) -> Result<Answer, Busy> {
        let key = (
            board.id.clone(),
            moment.snapshot.header.season.clone(),
            moment.as_of,
            question.clone(),
        );
        let (read, is_new) = self.read_cache.join(key, moment.tick_ms, is_spared);
        // Refused reads count too, or the level would drop while the flood goes on.
        if is_new && !is_spared {
            (0..question.weight()).for_each(|_| self.shed.note_wanted_read());
        }
        self.check_not_shed(is_spared)?;
        if !is_spared
            && !read.is_started.load(Ordering::Relaxed)
            && !self.admission.budget_allows_reads(question.weight())
        {
            METRICS.count_read("limited");
            return Err(Busy::TooManyReads);
        }
        METRICS.count_read(if read.is_started.swap(true, Ordering::Relaxed) {
            "cache"
        } else {
            "store"
        });
        read.answer
            .get_or_init(|| self.ask_store(board, moment, &question))
            .await
            .clone()
    }

    async fn ask_store(
        &self,
        board: &Board,
        moment: &Moment,
        question: &Question,
    ) -> Result<Answer, Busy> {
        let source = board.source();
        let source = if source.rules.regions.is_empty() {
            source
        } else {
            top_only(&source, moment).into()
        };
        let season = board.season_of(moment).ok_or(Busy::NotPublished)?;
        let _turn = self
            .reads_in_flight
            .try_acquire()
            .map_err(|_| Busy::TooManyReads)?;
        let began = Instant::now();
        let answer = answer(&source, &season, question).await;
        self.shed.note_read(began.elapsed() / question.weight());
        Ok(Answer {
            as_of: board.feed().store_time().unwrap_or(moment.as_of),
            ..answer.map_err(|error| board.unreadable(error))?
        })
    }
}

async fn answer(
    source: &Source,
    season: &Season,
    question: &Question,
) -> Result<Answer, StoreError> {
    let mut answer = Answer::default();
    match question {
        &Question::Page { offset, count } => {
            answer.window = Some(source.page(season, offset, count).await?)
        }
        Question::Around { player_id, radius } => {
            match source.around(season, player_id, *radius).await? {
                Some((window, index)) => (answer.window, answer.number) = (Some(window), index),
                None if source.rules.exact_top.is_some() => {
                    answer.placed = source.players(season, &[player_id]).await?
                }
                None => {}
            }
        }
        Question::Friends(ids) => {
            answer.placed = source
                .players(season, &ids.iter().map(String::as_str).collect::<Vec<_>>())
                .await?
        }
        Question::Total => answer.number = source.ranking.total(season).await?,
        Question::Certificate(revision) => {
            if let Some(records) = source.ranking.records() {
                answer.certificate = records.certified(season, *revision).await?;
            }
        }
    }
    Ok(answer)
}
