//! A board as its organiser sees it: with all that a freeze or a delay keeps from the public.

use std::{collections::HashSet, sync::Arc};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Book, Fault,
    keys::{Kind, last_id},
    record::{Player, time},
    session::{damaged, decode},
};
use crate::{
    board::{Entry, Format, Rules, Season, SeasonId},
    frame::{Row, State, TOP},
    store::{
        index::Question,
        ranking::{Answering, Ranking},
    },
};

const MOST_BANS_LISTED: usize = 1000;

#[derive(Serialize, JsonSchema)]
pub struct Overview {
    pub title: String,
    /// An attached board takes only `ban`, `unban`, `freeze` and `reveal`.
    pub is_attached: bool,
    pub format: Format,
    pub decimals: u8,
    pub subscores: usize,
    pub season: SeasonId,
    pub seasons: Vec<SeasonId>,
    /// As the public sees it.
    pub state: State,
    /// It may be a time to come.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub frozen_at: Option<Timestamp>,
    pub delay_s: u32,
    /// How many results wait for review, and how many only for a reveal or for their delay.
    pub held: u64,
    pub withheld: u64,
    /// Up to 1,000.
    pub banned: Vec<String>,
    /// The true top 100. Null if over 100,000 results are kept back.
    pub entries: Option<Vec<TrueRow>>,
}

#[derive(Serialize, JsonSchema)]
pub struct TrueRow {
    #[serde(flatten)]
    pub row: Arc<Row>,
    /// Null for a player whom the public does not see.
    pub public_rank: Option<usize>,
    /// How many of the player's results are kept back.
    pub withheld: usize,
}

impl Overview {
    /// Of a board that keeps nothing back.
    pub(super) fn new(rules: &Rules, season: &Season, state: State, now_ms: i64) -> Self {
        Self {
            title: rules.title.clone(),
            is_attached: rules.grace.is_none(),
            format: rules.format,
            decimals: rules.decimals,
            subscores: rules.subscores.len(),
            season: season.id.clone(),
            seasons: rules.seasons(now_ms.cast_unsigned(), 60),
            state,
            frozen_at: None,
            delay_s: 0,
            held: 0,
            withheld: 0,
            banned: Vec::new(),
            entries: None,
        }
    }
}

impl Book {
    pub async fn overview(&self, season: &Season) -> Result<Overview, Fault> {
        let state = self.prepare(season).await?;
        let (mut session, head) = self.snapshot().await?;
        let mut banned = Vec::new();
        let mut range = self.keys.all(Kind::Player);
        while banned.len() < MOST_BANS_LISTED
            && let Some(rows) = session.next_rows(&mut range).await?
        {
            banned.extend(
                rows.iter()
                    .filter(|(_, value)| decode(value).is_ok_and(|player: Player| player.is_banned))
                    .map(|(key, _)| last_id(key)),
            );
        }
        banned.truncate(MOST_BANS_LISTED);

        let mut moved = Vec::new();
        let withheld = self.withheld(&mut session, season.start.as_millisecond()..head.end_ms(season)).await?;
        if let Some(withheld) = &withheld {
            let mut standings =
                self.standings(&mut session, season, withheld.keys().collect::<Vec<_>>().into_iter()).await?;
            session.load(withheld.keys().map(|player_id| self.keys.player(player_id)).collect()).await?;
            for (player_id, results) in withheld {
                let player = session.get(&self.keys.player(player_id)).await?.unwrap_or_default();
                let tallies = results
                    .iter()
                    .map(|result| result.record.tally(&result.match_id, &player))
                    .chain(standings.remove(player_id));
                let tally = tallies.reduce(|sum, tally| sum.plus(tally, &self.rules)).expect("there is a result");
                moved.push((Entry::new(&self.rules, &tally.standing(player_id)), results.len()));
            }
        }
        drop(session);
        let entries = if withheld.is_some() { Some(self.true_top(season, moved).await?) } else { None };
        let (frozen_at, delay_s, held, withheld) =
            (head.frozen_at_ms.map(time), head.delay_s, head.held, head.withheld);
        Ok(Overview {
            frozen_at,
            delay_s,
            held,
            withheld,
            banned,
            entries,
            ..Overview::new(&self.rules, season, state, self.now_ms())
        })
    }

    /// `all` has the true entry of each player with results that are kept back, and how many those are.
    async fn true_top(&self, season: &Season, mut all: Vec<(Entry, usize)>) -> Result<Vec<TrueRow>, Fault> {
        let moved: HashSet<Vec<u8>> = all.iter().map(|(entry, _)| entry.player_id().to_vec()).collect();
        // Any of those may have fallen, so the public board is read down to 100 others.
        for offset in (0..).step_by(10 * TOP) {
            let page = self.ask(season, Question::Range { offset, count: 10 * TOP }).await?.found;
            let is_last = page.len() < 10 * TOP;
            all.extend(
                page.into_iter()
                    .flatten()
                    .filter(|(_, entry)| !moved.contains(entry.player_id()))
                    .map(|(_, entry)| (entry, 0)),
            );
            if is_last || all.len() >= moved.len() + TOP {
                break;
            }
        }
        all.sort_unstable();
        let rows = all
            .iter()
            .take(TOP)
            .map(|(entry, _)| Row::from_entry(entry, &self.rules).ok_or_else(|| damaged("an entry")));
        let rows: Vec<Row> = rows.collect::<Result<_, _>>()?;
        let ids: Vec<&str> = rows.iter().map(|row| &*row.player_id).collect();
        let public = self.ask(season, Question::Players(&ids)).await?.found;
        let true_row = |((row, found), (_, withheld)): ((Row, Option<(usize, _)>), _)| TrueRow {
            row: row.into(),
            public_rank: found.map(|(index, _)| index + 1),
            withheld,
        };
        Ok(rows.into_iter().zip(public).zip(all).map(true_row).collect())
    }
}
