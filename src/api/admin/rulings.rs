//! `/admin/boards/…`: a board's truth, rulings, sheets, the review queue, and a player's results.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{Path, State, rejection::PathRejection},
    http::{Method, StatusCode, Uri},
};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Serialize;

use super::state::Admin;
use crate::{
    api::{
        openapi::{Operation, Routes},
        problem::Problem,
        public::{players::Player, scores::open_board},
        query::{LIMIT, Parameter, Query, Values},
    },
    board::BoardId,
    leaderboard::{
        Fault, Leaderboard, ListedResult, LoggedRuling, Ruling, RulingAnswer, Submission,
        files::sheet::{DecimalMark, SheetReader},
        moderation::{self, OverriddenBoard, Overview, Page, PlayerFile},
        parse_json,
    },
};

// Parsing takes memory for each row and each value, however short, so these are counted first. The limits leave room
// for the 100,000 results that a ruling may have, and for the million empty rows that a spreadsheet can save.
const MOST_JSON_OBJECTS: usize = 250_000;
const MOST_FILLED_LINES: usize = 125_000;
const MOST_LINES: usize = 1_100_000;
const MOST_VALUES: usize = 4_000_000;
const MOST_CELLS: usize = 8_000_000;
const AFTER: Parameter = Parameter {
    name: "after",
    about: "The `next` of the page before.",
    values: Values::Text,
};
const QUERY: &[Parameter] = &[
    Parameter {
        values: Values::Number {
            least: 1,
            most: 1000,
            default: 100,
        },
        ..LIMIT
    },
    AFTER,
];
const SEASON: Parameter = Parameter {
    name: "season",
    about: "A season's id, if not the current one.",
    values: Values::Text,
};
const MARK: Parameter = Parameter {
    name: "decimal_mark",
    about: "`point` or `comma`, where the sheet leaves it open.",
    values: Values::Text,
};
const ROUND: Parameter = Parameter {
    name: "round",
    about: "Tells rows without a `match_id` from equal ones in other sheets.",
    values: Values::Text,
};
const ZONE: Parameter = Parameter {
    name: "timezone",
    about: "The IANA zone of times that have no offset.",
    values: Values::Text,
};

enum RuledBoard {
    Ledger(Arc<Leaderboard>),
    Attached(Arc<OverriddenBoard>),
}

impl Admin {
    fn ruled_board(&self, board: &BoardId) -> Result<RuledBoard, Problem> {
        self.boards.attached(board).map_or_else(
            || self.leaderboard(board).map(RuledBoard::Ledger),
            |board| Ok(RuledBoard::Attached(board)),
        )
    }

    fn leaderboard(&self, board: &BoardId) -> Result<Arc<Leaderboard>, Problem> {
        Ok(open_board(&self.results, board)?.queue.board.clone())
    }
}

#[derive(Serialize, JsonSchema)]
struct Sheet {
    /// For an `enter` or a `replace` ruling.
    results: Vec<Submission>,
    unused_columns: Vec<String>,
}

pub fn routes(routes: Routes<Arc<Admin>>) -> Routes<Arc<Admin>> {
    let operation = |method, path, id, summary| {
        Operation::new(
            method,
            format!("/admin/boards/{{game}}/{{mode}}/{path}"),
            id,
            summary,
        )
        .needs("admin")
    };
    let list = |path, id, summary| operation(Method::GET, path, id, summary).query(QUERY);
    let truth = operation(
        Method::GET,
        "overview",
        "overview",
        "The true standings, and what keeps them from the public",
    );
    let sheet = operation(
        Method::POST,
        "sheet",
        "readSheet",
        "Read a CSV or JSON Lines file. It stores nothing.",
    );
    routes
        .add(truth.query(&[SEASON]).answers::<Overview>(), overview)
        .add(
            list("review", "review", "The results that are held").answers::<Page<ListedResult>>(),
            review,
        )
        .add(
            list(
                "players/{player}",
                "player",
                "A player's ban, name and results",
            )
            .answers::<PlayerFile>(),
            player,
        )
        .add(
            list("rulings", "rulings", "The log of rulings, the newest first")
                .answers::<Page<LoggedRuling>>(),
            log,
        )
        .add(
            operation(Method::POST, "rulings", "rule", "Make a ruling")
                .takes::<Ruling>()
                .answers::<RulingAnswer>(),
            rule,
        )
        .add(
            sheet
                .query(&[MARK, ZONE, ROUND])
                .takes_text("text/csv")
                .answers::<Sheet>(),
            read_sheet,
        )
}

/// An admin may see why a store failed.
fn answer<T>(outcome: Result<T, Fault>) -> Result<Json<T>, Problem> {
    outcome.map(Json).map_err(|fault| {
        if let Fault::Store(error) = fault {
            Problem::unavailable(error)
        } else {
            fault.into()
        }
    })
}

async fn overview(
    State(admin): State<Arc<Admin>>,
    board: BoardId,
    uri: Uri,
) -> Result<Json<Overview>, Problem> {
    let (ruled_board, query) = (admin.ruled_board(&board)?, Query::parse(&uri, &[SEASON])?);
    let (rules, now_ms) = match &ruled_board {
        RuledBoard::Ledger(leaderboard) => (&*leaderboard.rules, leaderboard.now_ms()),
        RuledBoard::Attached(attached) => (
            &attached.plain.rules,
            attached.now_ms().await.map_err(Problem::unavailable)?,
        ),
    };
    let season = match query.text(&SEASON).filter(|name| *name != "current") {
        Some(name) => rules.find_season(&name.parse()?).ok_or_else(|| {
            Problem::new(StatusCode::NOT_FOUND, format!("there is no season {name}"))
        })?,
        None => rules.calendar.current(now_ms.cast_unsigned()),
    };
    answer(match &ruled_board {
        RuledBoard::Ledger(leaderboard) => moderation::overview(leaderboard, &season).await,
        RuledBoard::Attached(attached) => attached.overview(&season).await,
    })
}

async fn review(
    State(admin): State<Arc<Admin>>,
    board: BoardId,
    uri: Uri,
) -> Result<Json<Page<ListedResult>>, Problem> {
    let query = Query::parse(&uri, QUERY)?;
    answer(
        moderation::review_queue(
            &*admin.leaderboard(&board)?,
            query.text(&AFTER),
            query.number(&LIMIT),
        )
        .await,
    )
}

async fn player(
    State(admin): State<Arc<Admin>>,
    board: BoardId,
    path: Result<Path<Player>, PathRejection>,
    uri: Uri,
) -> Result<Json<PlayerFile>, Problem> {
    let query = Query::parse(&uri, QUERY)?;
    answer(
        moderation::player_file(
            &*admin.leaderboard(&board)?,
            &path?.player,
            query.text(&AFTER),
            query.number(&LIMIT),
        )
        .await,
    )
}

async fn log(
    State(admin): State<Arc<Admin>>,
    board: BoardId,
    uri: Uri,
) -> Result<Json<Page<LoggedRuling>>, Problem> {
    let query = Query::parse(&uri, QUERY)?;
    answer(match admin.ruled_board(&board)? {
        RuledBoard::Ledger(leaderboard) => {
            moderation::ruling_log(&leaderboard, query.text(&AFTER), query.number(&LIMIT)).await
        }
        RuledBoard::Attached(attached) => attached
            .ruling_log()
            .await
            .map(|items| Page { items, next: None }),
    })
}

fn count_bytes(body: &[u8], wanted: &[u8]) -> usize {
    let count = |wanted| body.iter().filter(|&byte| byte == wanted).count();
    wanted.iter().map(count).sum()
}

fn check_count(what: &str, count: usize, most: usize) -> Result<(), Problem> {
    if count <= most {
        return Ok(());
    }
    let detail = format!(
        "the body has {count} {what}, and the limit is {most}; send at most 100,000 results at a time"
    );
    Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail))
}

fn check_sheet_size(sheet: &[u8]) -> Result<(), Problem> {
    let lines = sheet
        .split(|&byte| byte == b'\n' || byte == b'\r')
        .filter(|line| !line.is_empty());
    check_count("lines", lines.clone().count(), MOST_LINES)?;
    // Every result has a score, and so a digit.
    check_count(
        "lines with a number",
        lines
            .filter(|line| line.iter().any(u8::is_ascii_digit))
            .count(),
        MOST_FILLED_LINES,
    )?;
    check_count("cells", count_bytes(sheet, b",;\t|"), MOST_CELLS)
}

async fn rule(
    State(admin): State<Arc<Admin>>,
    board: BoardId,
    uri: Uri,
    body: Bytes,
) -> Result<Json<RulingAnswer>, Problem> {
    // `?dry_run=true` must not be taken for a ruling in earnest.
    Query::parse(&uri, &[])?;
    let ruled_board = admin.ruled_board(&board)?;
    check_count("JSON objects", count_bytes(&body, b"{"), MOST_JSON_OBJECTS)?;
    check_count("values", count_bytes(&body, b","), MOST_VALUES)?;
    let ruling = parse_json(&body)?;
    drop(body);
    answer(match ruled_board {
        RuledBoard::Ledger(leaderboard) => moderation::rule(&leaderboard, ruling).await,
        RuledBoard::Attached(attached) => attached.rule(ruling).await.map(RulingAnswer::from),
    })
}

async fn read_sheet(
    State(admin): State<Arc<Admin>>,
    board: BoardId,
    uri: Uri,
    body: Bytes,
) -> Result<Json<Sheet>, Problem> {
    let (leaderboard, query) = (
        admin.leaderboard(&board)?,
        Query::parse(&uri, &[MARK, ZONE, ROUND])?,
    );
    let mark = query
        .text(&MARK)
        .map(str::parse::<DecimalMark>)
        .transpose()
        .map_err(Problem::bad_request)?;
    let zone = query
        .text(&ZONE)
        .map(TimeZone::get)
        .transpose()
        .map_err(|_| Problem::bad_request("timezone must be an IANA name"))?;
    let round = query.text(&ROUND).map(str::to_owned);
    check_sheet_size(&body)?;
    let read = tokio::task::spawn_blocking(move || {
        SheetReader {
            rules: &leaderboard.rules,
            mark,
            zone,
            round,
        }
        .read(&body)
    })
    .await
    .map_err(Problem::unavailable)?;
    let (rows, unused_columns) =
        read.map_err(|error| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}")))?;
    Ok(Json(Sheet {
        results: rows.into_iter().map(|row| row.result).collect(),
        unused_columns,
    }))
}
