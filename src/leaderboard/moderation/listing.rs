//! What an admin can look up: the review queue, a player's results, and the log of rulings.

use data_encoding::BASE64URL_NOPAD;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    board::{ResultId, ResultState},
    leaderboard::{
        board::Leaderboard,
        rules::{
            fault::Fault, listed_result::ListedResult, ruling::LoggedRuling, submission::check_id,
        },
    },
    store::{
        StoreError,
        ledger::{
            damaged,
            tables::{
                players,
                results::{self, QueueScan},
                rulings::{self, RulingRow},
            },
        },
    },
};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "PageOf{T}")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Give it as `after` to get the next page. Null on the last.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// `rows` has one more than `limit` if there is a next page, whose cursor is made from this page's last row.
    fn new<Row, Cursor: Serialize>(
        mut rows: Vec<Row>,
        limit: usize,
        cursor: impl Fn(&Row) -> Cursor,
        item: impl Fn(Row) -> T,
    ) -> Self {
        let has_more = rows.len() > limit;
        rows.truncate(limit);
        let last = if has_more { rows.last() } else { None };
        let encode = |row| {
            BASE64URL_NOPAD.encode(&serde_json::to_vec(&cursor(row)).expect("a cursor is plain"))
        };
        Self {
            next: last.map(encode),
            items: rows.into_iter().map(item).collect(),
        }
    }
}

fn bad_cursor() -> Fault {
    Fault::Malformed("after must be the `next` of an earlier page".into())
}

fn parse_cursor<T: DeserializeOwned>(cursor: &str) -> Result<T, Fault> {
    let json = BASE64URL_NOPAD
        .decode(cursor.as_bytes())
        .map_err(|_| bad_cursor())?;
    serde_json::from_slice(&json).map_err(|_| bad_cursor())
}

fn cursor_id(player_id: String, match_id: String) -> Result<ResultId, Fault> {
    check_id("", &player_id)
        .and(check_id("", &match_id))
        .map_err(|_| bad_cursor())?;
    Ok(ResultId {
        player_id,
        match_id,
    })
}

#[derive(Serialize, JsonSchema)]
pub struct PlayerFile {
    pub banned: bool,
    /// The name that an admin gave, if any.
    pub name: Option<String>,
    #[serde(flatten)]
    pub results: Page<ListedResult>,
}

/// Lists the results in the order in which their matches ended.
pub async fn review_queue(
    board: &Leaderboard,
    cursor: Option<&str>,
    limit: usize,
) -> Result<Page<ListedResult>, Fault> {
    let mut scan = QueueScan::all(ResultState::InReview, limit + 1);
    if let Some((ended_at_ms, player_id, match_id)) = cursor.map(parse_cursor).transpose()? {
        scan.position = Some((ended_at_ms, cursor_id(player_id, match_id)?));
    }
    let rows = scan
        .next(&mut board.snapshot().await?.0)
        .await?
        .unwrap_or_default();
    Ok(Page::new(
        rows,
        limit,
        |last| {
            (
                last.result.outcome.ended_at_ms,
                last.id.player_id.clone(),
                last.id.match_id.clone(),
            )
        },
        |stored| ListedResult::of(stored, board.rules.decimals),
    ))
}

pub async fn player_file(
    board: &Leaderboard,
    player_id: &str,
    cursor: Option<&str>,
    limit: usize,
) -> Result<PlayerFile, Fault> {
    check_id("the player's id", player_id)?;
    let after = match cursor {
        Some(cursor) => cursor_id(player_id.to_owned(), parse_cursor(cursor)?)?,
        None => ResultId {
            player_id: player_id.to_owned(),
            match_id: String::new(),
        },
    };
    let (mut ledger, _) = board.snapshot().await?;
    let player = players::get(&mut ledger, player_id).await?;
    let rows = results::of_player_after(&mut ledger, &after, limit + 1).await?;
    let results = Page::new(
        rows,
        limit,
        |last| last.id.match_id.clone(),
        |stored| ListedResult::of(stored, board.rules.decimals),
    );
    Ok(PlayerFile {
        banned: player.is_banned,
        name: player.name,
        results,
    })
}

pub fn read_logged(row: &RulingRow) -> Result<LoggedRuling, StoreError> {
    serde_json::from_str(&row.entry).map_err(damaged)
}

/// Lists the newest first.
pub async fn ruling_log(
    board: &Leaderboard,
    cursor: Option<&str>,
    limit: usize,
) -> Result<Page<LoggedRuling>, Fault> {
    let newest = cursor.map(parse_cursor).transpose()?;
    let (mut ledger, state) = board.snapshot().await?;
    let rows = rulings::up_to(&mut ledger, newest.unwrap_or(state.last_ruling), limit + 1).await?;
    let rulings = rows.iter().map(read_logged).collect::<Result<_, _>>()?;
    Ok(Page::new(
        rulings,
        limit,
        |last: &LoggedRuling| last.number - 1,
        |logged| logged,
    ))
}
