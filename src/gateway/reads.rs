//! Answers reads of ranks, "around me" and deep pages: from memory where the top 100 has the answer, and otherwise from
//! the ranking.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use super::{
    admission::Caller,
    board::Board,
    clock,
    read_cache::{Answer, Query},
    refusal::{Busy, Refusal},
    service::{Gateway, Target},
    timeline::Moment,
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
    /// The version of the top 100.
    pub version: Version,
    pub as_of: u64,
    pub state: State,
    pub window: Window,
}

/// Where a player was found.
pub enum PlayerPosition {
    /// The player's row has this index in the excerpt.
    InExcerpt(usize),
    /// The excerpt is empty, as it is for a player below an exact tier.
    WithoutNeighbours(Placed),
}

/// Returns a source whose ranking has only the moment's rows.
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

    /// Returns the rows around a player and the player's index among them, if all are in a top 100 that is up to date.
    fn around_in(moment: &Moment, player_id: &str, radius: usize) -> Option<(Self, usize)> {
        let rows = &moment.snapshot.rows;
        let at = rows.iter().position(|row| &*row.player_id == player_id)?;
        let start = at.saturating_sub(radius);
        let is_whole = at + radius < TOP || rows.len() < TOP;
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
        let has_priority = self
            .admission
            .read(caller, None, 1)
            .inspect_err(|_| METRICS.count_read("limited"))?;
        Ok(Excerpt::from_store(
            &moment,
            &mut self
                .shared_query(&board, &moment, Query::Page { offset, count }, has_priority)
                .await?,
        ))
    }

    /// Returns the rows around a player, and where the player is.
    pub async fn around(
        &self,
        target: &Target,
        caller: &Caller,
        player_id: &str,
        radius: usize,
    ) -> Result<(Excerpt, PlayerPosition), Refusal> {
        let (board, moment) = self.current(target).await?;
        let has_priority = self
            .admission
            .read(caller, Some(player_id), 1)
            .inspect_err(|_| METRICS.count_read("limited"))?;
        if let Some((excerpt, index)) = Excerpt::around_in(&moment, player_id, radius) {
            self.check_not_shed(has_priority)?;
            METRICS.count_read("memory");
            return Ok((excerpt, PlayerPosition::InExcerpt(index)));
        }
        let mut answer = self
            .shared_query(
                &board,
                &moment,
                Query::Around {
                    player_id: player_id.to_owned(),
                    radius,
                },
                has_priority,
            )
            .await?;
        let position = if answer.window.is_some() {
            Some(PlayerPosition::InExcerpt(answer.player_index))
        } else {
            answer.placed.pop().map(PlayerPosition::WithoutNeighbours)
        };
        let unknown = if moment.snapshot.header.regions.is_empty() {
            Refusal::UnknownPlayer
        } else {
            Refusal::NotInTheTop
        };
        Ok((
            Excerpt::from_store(&moment, &mut answer),
            position.ok_or_else(|| unknown(player_id.to_owned()))?,
        ))
    }

    /// Returns those of these distinct players who are on the board, the best first. A player's token gives priority if
    /// its holder is among them.
    pub async fn friends(
        &self,
        target: &Target,
        caller: &Caller,
        ids: &[String],
    ) -> Result<(Excerpt, Vec<Placed>), Refusal> {
        let (board, moment) = self.current(target).await?;
        let query = Query::Friends(ids.to_vec());
        let own_id = caller
            .holder
            .as_ref()
            .map(|holder| &holder.subject)
            .filter(|subject| ids.contains(subject));
        let has_priority = self
            .admission
            .read(caller, own_id.map(String::as_str), query.weight())
            .inspect_err(|_| METRICS.count_read("limited"))?;
        let mut answer = self
            .shared_query(&board, &moment, query, has_priority)
            .await?;
        Ok((Excerpt::from_store(&moment, &mut answer), answer.placed))
    }

    /// Returns how many players there are, or `None` for a merged board. It asks the ranking at most once a tick, so it
    /// needs no rate limit.
    pub async fn total_players(&self, target: &Target) -> Result<Option<usize>, Refusal> {
        let (board, moment) = self.current(target).await?;
        let total = self
            .shared_query(&board, &moment, Query::Total, true)
            .await?
            .total_players;
        Ok(moment.snapshot.header.regions.is_empty().then_some(total))
    }

    /// Returns one revision of a certificate, or else the current one. Only a request for a numbered revision is ever
    /// shed.
    pub async fn certificate(
        &self,
        target: &Target,
        caller: &Caller,
        revision: Option<u32>,
    ) -> Result<Option<(Excerpt, Arc<Certificate>)>, Refusal> {
        let (board, moment) = self.current(target).await?;
        let has_priority = self.admission.read(caller, None, 1)? || revision.is_none();
        let mut answer = self
            .shared_query(&board, &moment, Query::Certificate(revision), has_priority)
            .await?;
        Ok(answer
            .certificate
            .take()
            .map(|certificate| (Excerpt::from_store(&moment, &mut answer), certificate)))
    }

    async fn current(&self, target: &Target) -> Result<(Arc<Board>, Moment), Refusal> {
        let board = self.board(&target.board)?;
        let moment = board.moment(target.season.as_ref(), Duration::ZERO).await?;
        if board.has_only_frozen_top(&moment) {
            Err(Busy::Frozen.into())
        } else {
            Ok((board, moment))
        }
    }

    fn check_not_shed(&self, has_priority: bool) -> Result<(), Busy> {
        if has_priority || self.shed.levels().level == 0 {
            return Ok(());
        }
        METRICS.count_read("shed");
        Err(Busy::ReadsShed)
    }

    async fn shared_query(
        &self,
        board: &Board,
        moment: &Moment,
        query: Query,
        has_priority: bool,
    ) -> Result<Answer, Busy> {
        let key = (
            board.id.clone(),
            moment.snapshot.header.season.clone(),
            moment.as_of,
            query.clone(),
        );
        let (read, is_new) = self.read_cache.join(key, moment.tick_ms, has_priority);
        // Refused reads count too, or the level would drop while the flood goes on.
        if is_new && !has_priority {
            (0..query.weight()).for_each(|_| self.shed.record_requested_read());
        }
        self.check_not_shed(has_priority)?;
        if !has_priority
            && !read.is_started.load(Ordering::Relaxed)
            && !self.admission.budget_allows_reads(query.weight())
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
            .get_or_init(|| self.query_store(board, moment, &query))
            .await
            .clone()
    }

    async fn query_store(
        &self,
        board: &Board,
        moment: &Moment,
        query: &Query,
    ) -> Result<Answer, Busy> {
        let source = board.source();
        let source = if !source.rules.is_merged() {
            source
        } else {
            top_only(&source, moment).into()
        };
        let season = board.season_of(moment).ok_or(Busy::NotPublished)?;
        let _permit = self
            .reads_in_flight
            .try_acquire()
            .map_err(|_| Busy::TooManyReads)?;
        let began = Instant::now();
        let answer = answer(&source, &season, query).await;
        self.shed.record_read_time(began.elapsed() / query.weight());
        Ok(Answer {
            as_of: board.feed().store_time().unwrap_or(moment.as_of),
            ..answer.map_err(|error| board.report_read_error(error))?
        })
    }
}

async fn answer(source: &Source, season: &Season, query: &Query) -> Result<Answer, StoreError> {
    let mut answer = Answer::default();
    match query {
        &Query::Page { offset, count } => {
            answer.window = Some(source.page(season, offset, count).await?)
        }
        Query::Around { player_id, radius } => {
            match source.around(season, player_id, *radius).await? {
                Some((window, index)) => {
                    answer.window = Some(window);
                    answer.player_index = index;
                }
                None if source.rules.exact_top.is_some() => {
                    answer.placed = source.players(season, &[player_id]).await?
                }
                None => {}
            }
        }
        Query::Friends(ids) => {
            answer.placed = source
                .players(season, &ids.iter().map(String::as_str).collect::<Vec<_>>())
                .await?
        }
        Query::Total => answer.total_players = source.ranking.total(season).await?,
        Query::Certificate(revision) => {
            if let Some(ledger) = source.ranking.ledger_reads() {
                answer.certificate = ledger.certified(season, *revision).await?;
            }
        }
    }
    Ok(answer)
}
