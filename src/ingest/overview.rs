//! A board as its organiser sees it: with all that a freeze or a delay keeps from the public.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Book, Fault,
    head::Head,
    keys::{Kind, last_id},
    record::{Player, time},
    session::{damaged, decode},
    withhold::{MOST_WITHHELD, Truths},
};
use crate::{
    board::{Entry, Format, Rules, Season, SeasonId},
    certificate::Summary,
    frame::{Row, State, TOP},
    source::{Answering, Ranking},
    store::ranking::Question,
};

const MOST_BANS_LISTED: usize = 1000;
const CHEAP: Duration = Duration::from_millis(100);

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
    /// Also where this season is final.
    pub is_frozen: bool,
    /// It may be a time to come.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub frozen_at: Option<Timestamp>,
    pub delay_s: u32,
    /// How many results wait for review, and how many only for a reveal or for their delay.
    pub held: u64,
    pub withheld: u64,
    /// The season was finished by an admin, or closed before its time.
    pub can_be_reopened: bool,
    /// Null until the season has closed.
    pub certificate: Option<Summary>,
    /// Up to 1,000.
    pub banned: Vec<String>,
    /// The true top 100. Null if over 100,000 results are kept back.
    pub entries: Option<Vec<TrueRow>>,
}

pub struct Reckoning {
    season: SeasonId,
    good_until: Instant,
    rows: Vec<TrueRow>,
}

#[derive(Clone, Serialize, JsonSchema)]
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
            is_frozen: false,
            frozen_at: None,
            delay_s: 0,
            held: 0,
            withheld: 0,
            can_be_reopened: false,
            certificate: None,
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

        drop(session);
        let entries = if head.withheld <= MOST_WITHHELD {
            Some(self.recent_truth(season, &head).await?)
        } else {
            None
        };
        let certificate = self
            .certificate(&season.id, None)
            .await?
            .map(|certificate| certificate.summary.clone());
        let (frozen_at, delay_s, held, withheld) = (
            head.frozen_at_ms.map(time),
            head.delay_s,
            head.held,
            head.withheld,
        );
        Ok(Overview {
            is_frozen: head.is_frozen(self.now_ms()),
            can_be_reopened: head.closed_early(season, &self.rules, self.now_ms()),
            frozen_at,
            delay_s,
            held,
            withheld,
            certificate,
            banned,
            entries,
            ..Overview::new(&self.rules, season, state, self.now_ms())
        })
    }

    /// Consoles share one reckoning, and one that took long is not repeated at once.
    async fn recent_truth(&self, season: &Season, head: &Head) -> Result<Vec<TrueRow>, Fault> {
        let mut last = self.truth.lock().await;
        let is_good = |last: &&Reckoning| {
            last.season == season.id && head.withheld > 0 && Instant::now() < last.good_until
        };
        if let Some(last) = last.as_ref().filter(is_good) {
            return Ok(last.rows.clone());
        }
        let (began, mut truths) = (Instant::now(), Truths::new());
        let mut range = self.keys.during(
            Kind::Withheld,
            season.start.as_millisecond()..head.end_ms(season),
        );
        // A little at a time, so that results do not wait.
        while !range.is_empty() {
            let (mut session, _) = self.snapshot().await?;
            let rows = session.next_rows(&mut range).await?.unwrap_or_default();
            self.add_withheld(&mut session, season, &rows, &mut truths)
                .await?;
        }
        let moved = truths.into_iter().map(|(player_id, truth)| {
            (
                Entry::new(&self.rules, &truth.tally.standing(&player_id)),
                truth.withheld,
            )
        });
        let rows = self
            .true_top(season, moved.collect(), head.cut(&season.id).is_some())
            .await?;
        let good_until = began + began.elapsed().saturating_sub(CHEAP) * 5;
        Ok(last
            .insert(Reckoning {
                season: season.id.clone(),
                good_until,
                rows,
            })
            .rows
            .clone())
    }

    /// `all` has the true entry of each player with results that are kept back, and how many those are.
    async fn true_top(
        &self,
        season: &Season,
        mut all: Vec<(Entry, usize)>,
        is_cut: bool,
    ) -> Result<Vec<TrueRow>, Fault> {
        let moved: HashSet<Vec<u8>> = all
            .iter()
            .map(|(entry, _)| entry.player_id().to_vec())
            .collect();
        let mut last = None;
        // Any of those may have fallen, so the public board is read down to 100 others.
        for offset in (0..).step_by(10 * TOP) {
            let page = self
                .ask(
                    season,
                    Question::Range {
                        offset,
                        count: 10 * TOP,
                    },
                )
                .await?
                .found;
            let is_last = page.len() < 10 * TOP;
            last = page
                .last()
                .cloned()
                .flatten()
                .map(|(_, entry)| entry)
                .or(last);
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
        // Below an exact tier there may be others in between.
        if let Some(last) = last.filter(|_| is_cut) {
            all.retain(|(entry, _)| *entry <= last);
        }
        let rows = all.iter().take(TOP).map(|(entry, _)| {
            Row::from_entry(entry, &self.rules).ok_or_else(|| damaged("an entry"))
        });
        let rows: Vec<Row> = rows.collect::<Result<_, _>>()?;
        let ids: Vec<&str> = rows.iter().map(|row| &*row.player_id).collect();
        let public = self.ask(season, Question::Players(&ids)).await?.found;
        let true_row = |((row, found), (_, withheld)): ((Row, Option<(usize, _)>), _)| TrueRow {
            row: row.into(),
            public_rank: found.map(|(index, _)| index + 1),
            withheld,
        };
        Ok(rows
            .into_iter()
            .zip(public)
            .zip(all)
            .map(true_row)
            .collect())
    }
}
