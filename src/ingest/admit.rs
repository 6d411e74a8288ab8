//! Takes one result into a commit: once, in its seasons, and held if a person should see it first.

use std::{collections::HashMap, sync::Arc};

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Fault, Incoming,
    draft::{Draft, Step},
    record::{Player, Record, time},
    session::encode,
};
use crate::{
    board::{Hold, Keep, Season, SeasonId, Tally},
    frame::Score,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Ranked,
    PendingReview,
    /// It is stored and does not show: the board is frozen or delayed, its player is banned, or it was voided.
    Withheld,
}

/// The answer to a result that is stored.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Receipt {
    /// The first season in which it counts. The other fields are of that one.
    pub season: SeasonId,
    /// Whether it was the player's first, or improved their standing.
    pub new_best: bool,
    /// The score of the player's standing, if there is one.
    pub best_score: Option<Score>,
    /// Null without a standing, and while the ranking cannot be read.
    pub rank: Option<usize>,
    pub status: Status,
    /// Only with `repeats=mark`: it had been stored before.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
}

/// The score at the top of each season, where it is known.
pub type Leaders = HashMap<SeasonId, i64>;

impl Status {
    pub(super) fn of(record: &Record, player: &Player) -> Self {
        match (record.is_public(player), record.awaits_review(player)) {
            (true, _) => Self::Ranked,
            (_, true) => Self::PendingReview,
            _ => Self::Withheld,
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Ranked => "ranked",
            Self::PendingReview => "pending_review",
            Self::Withheld => "withheld",
        }
    }
}

impl Draft<'_> {
    /// After a fault other than the store's, the draft is as it was. With no `leaders`, nothing goes to review.
    pub async fn admit(
        &mut self,
        incoming: &mut Incoming,
        leaders: Option<&mut Leaders>,
    ) -> Result<(Receipt, Arc<Season>), Fault> {
        let (rules, player) = (&self.book.rules, self.player(&incoming.player_id).await?);
        if let Some(stored) = self
            .session
            .get(
                &self
                    .book
                    .keys
                    .result(&incoming.player_id, &incoming.match_id),
            )
            .await?
        {
            return self.repeat(incoming, &stored, &player).await;
        }
        self.date(incoming).await?;
        let Incoming {
            player_id,
            match_id,
            record,
            is_undated,
            ..
        } = incoming;
        let steps = self.steps(player_id, match_id, record, &player).await?;
        let first = steps.first().ok_or_else(|| self.no_season(record))?;
        steps
            .iter()
            .try_for_each(|step| self.check_exact(&step.season.id, player_id, &step.new))?;

        if let Some(leaders) = &leaders {
            record.holds = rules
                .review
                .holds(rules.order, record.outcome.score, record.duration_s);
            if steps.iter().any(|step| self.is_closed(&step.season)) {
                record.holds.push(Hold::Late);
            }
            if self.is_a_jump(first, leaders) {
                record.holds.push(Hold::Lead);
                record.release_at_ms = rules
                    .review
                    .release_after
                    .map(|wait| self.now_ms + wait.as_millis() as i64);
            }
        }
        self.withhold(record);
        if *is_undated && rules.keep == Keep::Latest {
            self.session.set(
                self.book.keys.stamp(player_id),
                Some(encode(&record.outcome.ended_at_ms)),
            );
        }
        let is_public = record.is_public(&player);
        record.was_best = is_public
            && first
                .old
                .as_ref()
                .is_none_or(|old| first.new.beats(old, rules));
        self.put_in(player_id, match_id, record, &player);

        let standing = if is_public {
            Some(&first.new)
        } else {
            first.old.as_ref()
        };
        let answer = self.receipt(&first.season, standing, record, &player);
        let score = first.new.outcome.score;
        let with_this =
            |leader: Option<i64>| leader.map_or(score, |leader| rules.order.better(leader, score));
        if let Some(leaders) =
            leaders.filter(|_| is_public && rules.review.lead_limit_percent.is_some())
        {
            leaders.insert(
                first.season.id.clone(),
                with_this(leaders.get(&first.season.id).copied()),
            );
        } else if record.is_held(&player)
            && !record.awaits_review(&player)
            && let Some(open) = self.head.open.get_mut(&first.season.id)
        {
            open.withheld_lead = Some(with_this(open.withheld_lead));
        }
        if is_public {
            steps.into_iter().for_each(|Step { season, old, new }| {
                self.set_standing(&season, player_id, old, Some(new))
            });
        }
        Ok(answer)
    }

    /// The first time that loses a tie to every stored result of the current seasons.
    pub fn after_all_results_ms(&self) -> i64 {
        self.head
            .newest_ms
            .filter(|newest_ms| *newest_ms < self.present_ms.end)
            .map_or(0, |newest_ms| newest_ms + 1)
    }

    /// Keeps an undated result in the current seasons, and makes it its player's latest, as its sender means it to be.
    async fn date(&mut self, incoming: &mut Incoming) -> Result<(), Fault> {
        let Incoming {
            player_id,
            record,
            is_undated: true,
            is_from_a_file,
            ..
        } = incoming
        else {
            return Ok(());
        };
        let ended_at_ms = &mut record.outcome.ended_at_ms;
        if *is_from_a_file {
            *ended_at_ms = self.after_all_results_ms().max(*ended_at_ms);
        }
        if *ended_at_ms <= self.present_ms.start {
            // Each takes a millisecond of its own, so that a list keeps its order just after a rollover too.
            *ended_at_ms = self.present_ms.start;
            self.present_ms.start += 1;
        }
        *ended_at_ms = (self.present_ms.end - 1).min(*ended_at_ms);
        if self.book.rules.keep == Keep::Latest
            && let Some(season) = self.seasons_at(*ended_at_ms).first()
        {
            let counted = self
                .standing(&season.id, player_id)
                .await?
                .map(|standing| standing.outcome.ended_at_ms);
            // The one before may be held, and so in no standing.
            let last_ms = counted.max(self.session.get(&self.book.keys.stamp(player_id)).await?);
            *ended_at_ms = last_ms.map_or(0, |last_ms| last_ms + 1).max(*ended_at_ms);
        }
        Ok(())
    }

    async fn repeat(
        &mut self,
        incoming: &Incoming,
        stored: &Record,
        player: &Player,
    ) -> Result<(Receipt, Arc<Season>), Fault> {
        let Incoming {
            player_id,
            match_id,
            ..
        } = incoming;
        if !(incoming.says(&stored.outcome)
            || stored
                .original
                .as_ref()
                .is_some_and(|original| incoming.says(original)))
        {
            return Err(Fault::Conflict(format!(
                "match {match_id:?} already has a result for player {player_id:?}, with another score, subscore or \
                 ended_at; an admin can correct it"
            )));
        }
        let season = self
            .seasons_at(stored.outcome.ended_at_ms)
            .first()
            .cloned()
            .ok_or_else(|| self.no_season(stored))?;
        let standing = self.standing(&season.id, player_id).await?;
        let (receipt, season) = self.receipt(&season, standing.as_ref(), stored, player);
        Ok((
            Receipt {
                repeated: true,
                ..receipt
            },
            season,
        ))
    }

    fn is_a_jump(&self, Step { season, old, new }: &Step, leaders: &Leaders) -> bool {
        let (rules, score) = (&self.book.rules, new.outcome.score);
        if rules.review.lead_limit_percent.is_none()
            || old.as_ref().is_some_and(|old| old.outcome.score == score)
        {
            return false;
        }
        let (public, open) = (
            leaders.get(&season.id).copied(),
            self.head.open.get(&season.id).copied().unwrap_or_default(),
        );
        let leader = public
            .into_iter()
            .chain(open.withheld_lead)
            .reduce(|a, b| rules.order.better(a, b));
        // A lost ranking must not be a way past the review.
        public.is_none() && open.players > 0
            || leader.is_some_and(|leader| rules.review.is_a_jump(rules.order, score, leader))
    }

    pub fn no_season(&self, record: &Record) -> Fault {
        let ended_at = time(record.outcome.ended_at_ms);
        Fault::Impossible(format!(
            "ended_at {ended_at} is in no season of this board, or in one that had been finished"
        ))
    }

    fn receipt(
        &self,
        season: &Arc<Season>,
        standing: Option<&Tally>,
        record: &Record,
        player: &Player,
    ) -> (Receipt, Arc<Season>) {
        let best_score =
            standing.map(|tally| Score::from_units(tally.outcome.score, self.book.rules.decimals));
        // Whether it is far ahead would tell of results that are kept back.
        let is_telling = self.head.keeps_back(self.now_ms)
            && record
                .holds
                .iter()
                .filter(|hold| hold.needs_review())
                .eq([&Hold::Lead]);
        let status = if is_telling {
            Status::Withheld
        } else {
            Status::of(record, player)
        };
        let new_best = record.was_best && status == Status::Ranked;
        (
            Receipt {
                season: season.id.clone(),
                new_best,
                best_score,
                rank: None,
                status,
                repeated: false,
            },
            season.clone(),
        )
    }
}
