//! A board as its organiser sees it: with all that a freeze or a delay keeps from the public.

use std::{collections::HashSet, sync::Arc};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::{holds::true_standings, true_rows::TrueRow};
use crate::{
    board::{Entry, Format, Rules, Season, SeasonId, timestamp},
    certificate::Summary,
    frame::{Row, State, TOP},
    leaderboard::{
        board::Leaderboard,
        rules::{fault::Fault, true_standings::MOST_WITHHELD},
    },
    source::{EntryRanking, Ranking},
    store::{
        ledger::{
            damaged,
            tables::{certificates, players},
        },
        ranking::Question,
    },
};

const MOST_BANS_LISTED: usize = 1000;
const ROWS_PER_READ: usize = 10 * TOP;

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

impl Overview {
    /// Returns the overview of a board that keeps nothing back.
    pub(super) fn new(rules: &Rules, season: &Season, state: State, now_ms: i64) -> Self {
        Self {
            title: rules.title.clone(),
            is_attached: !rules.has_ledger(),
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

pub async fn overview(board: &Leaderboard, season: &Season) -> Result<Overview, Fault> {
    let public_state = board.prepare(season).await?;
    let (mut ledger, state) = board.snapshot().await?;
    let banned = players::banned(&mut ledger, MOST_BANS_LISTED).await?;
    let certificate = certificates::current(&mut ledger, &season.id).await?;
    drop(ledger);
    let withheld = state.queues.withheld;
    let entries = if withheld <= MOST_WITHHELD {
        Some(
            board
                .true_rows
                .get(&season.id, withheld == 0, true_top(board, season))
                .await?,
        )
    } else {
        None
    };
    let now_ms = board.now_ms();
    Ok(Overview {
        is_frozen: state.is_frozen(now_ms),
        can_be_reopened: state.seasons.closed_early(season, &board.rules, now_ms),
        frozen_at: state.freeze.at_ms().map(timestamp),
        delay_s: state.delay_s,
        held: state.queues.in_review,
        withheld,
        certificate: certificate.map(|certificate| certificate.summary),
        banned,
        entries,
        ..Overview::new(&board.rules, season, public_state, now_ms)
    })
}

async fn true_top(board: &Leaderboard, season: &Season) -> Result<Vec<TrueRow>, Fault> {
    let (mut ledger, state) = board.snapshot().await?;
    let span_ms = state.seasons.span_ms(season);
    let standings = true_standings(
        &mut ledger,
        &board.rules,
        &season.id,
        span_ms,
        board.thresholds.rows_per_scan,
    )
    .await?;
    drop(ledger);
    let mut all = standings.entries(&board.rules);
    let last_public = add_public_entries(board, season, &mut all).await?;
    all.sort_unstable();
    // Below an exact tier there may be other players in between, who are not known.
    if let Some(last) = last_public
        && state.seasons.cut(&season.id).is_some()
    {
        all.retain(|(entry, _)| *entry <= last);
    }
    all.truncate(TOP);

    let rows: Option<Vec<Row>> = all
        .iter()
        .map(|(entry, _)| Row::from_entry(entry, &board.rules))
        .collect();
    let rows = rows.ok_or_else(|| damaged("an entry"))?;
    let ids: Vec<&str> = rows.iter().map(|row| &*row.player_id).collect();
    let public = board.ask(season, Question::Players(&ids)).await?.found;
    let public_ranks = public
        .into_iter()
        .map(|found| found.map(|(index, _)| index + 1));
    let true_rows = rows.into_iter().zip(public_ranks).zip(all);
    Ok(true_rows
        .map(|((row, public_rank), (_, withheld))| TrueRow {
            row: Arc::new(row),
            public_rank,
            withheld,
        })
        .collect())
}

/// `all` starts with the players who have withheld results. Any of those may have fallen, so this reads the public
/// board down to a top's worth of others and adds them. It returns the last entry that it read.
async fn add_public_entries(
    board: &Leaderboard,
    season: &Season,
    all: &mut Vec<(Entry, usize)>,
) -> Result<Option<Entry>, Fault> {
    let with_withheld: HashSet<Vec<u8>> = all
        .iter()
        .map(|(entry, _)| entry.player_id().to_vec())
        .collect();
    let mut last = None;
    for offset in (0..).step_by(ROWS_PER_READ) {
        let page = board
            .ask(
                season,
                Question::Range {
                    offset,
                    count: ROWS_PER_READ,
                },
            )
            .await?
            .found;
        let is_last_page = page.len() < ROWS_PER_READ;
        for (_, entry) in page.into_iter().flatten() {
            if !with_withheld.contains(entry.player_id()) {
                all.push((entry.clone(), 0));
            }
            last = Some(entry);
        }
        if is_last_page || all.len() >= with_withheld.len() + TOP {
            break;
        }
    }
    Ok(last)
}
