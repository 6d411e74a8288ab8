//! The routes that spectators use, with their descriptions for `/openapi.json`.

use std::collections::BTreeMap;

use axum::{
    extract::State,
    http::{Method, request::Parts},
};

use super::{
    boards, certificates, excerpt, players,
    poll_cache::Shape,
    polls::{self, HISTORY_QUERY, PAGE_QUERY, RECENT_PLAYERS_QUERY},
    rows::Kind,
    state::Shared,
    stream,
};
use crate::{
    api::openapi::{Operation, Routes},
    certificate::Standings,
    frame::RecentPlayers,
    gateway::Target,
};

const SEASON: &str = "/v2/games/{game}/modes/{mode}/seasons/{season}";
const STREAM: &str =
    "The live board: a WebSocket if upgraded, else SSE. /frames.schema.json describes its frames.";

pub fn spectator_routes(routes: Routes<Shared>) -> Routes<Shared> {
    let poll = |shape| {
        async move |State(shared): State<Shared>, target: Target, request: Parts| {
            polls::poll(&shared, shape, target, request).await
        }
    };
    let read = |path, id, summary, query| {
        Operation::get(format!("{SEASON}/{path}"), id, summary).query(query)
    };
    let table = |path, id| {
        read(
            path,
            id,
            "A page as a flat table of text, padded to `limit`",
            PAGE_QUERY,
        )
    };
    let board = Operation::get(
        "/v2/boards/{game}/{mode}",
        "board",
        "One board and its seasons",
    )
    .query(boards::QUERY);
    let stream =
        Operation::get("/v2/boards/{game}/{mode}/{season}", "stream", STREAM).query(stream::QUERY);
    let history = read(
        "history",
        "history",
        "The leaders' scores over the last two minutes",
        HISTORY_QUERY,
    );
    let recent_players = read(
        "recent-players",
        "recentPlayers",
        "Everyone whom a delayed read can still show",
        RECENT_PLAYERS_QUERY,
    );
    let rank = read(
        "players/{player}/rank",
        "rank",
        "One player's rank",
        players::RANK_QUERY,
    );
    let around = read(
        "players/{player}/around",
        "around",
        "A player and the neighbours",
        players::AROUND_QUERY,
    );
    let friends = read(
        "players",
        "friends",
        "Some players, ranked among themselves",
        players::FRIENDS_QUERY,
    );
    let league = Operation::new(
        Method::POST,
        format!("{SEASON}/players"),
        "league",
        "The same, for ids that do not fit in an address",
    );
    let certified = read(
        "standings/certified",
        "certified",
        "A closed season's certificate",
        certificates::QUERY,
    );
    let file = read(
        "standings/certified/{revision}",
        "standings",
        "The file that a certificate signs",
        certificates::QUERY,
    );
    let key = Operation::get(
        "/v2/certificate-key",
        "certificateKey",
        "The public key that signs standings now",
    );
    routes
        .add(
            Operation::get("/v2/clock", "clock", "The clock that dates versions")
                .answers::<boards::Clock>(),
            boards::clock,
        )
        .add(
            Operation::get("/v2/boards", "boards", "The listed boards")
                .answers::<boards::Listing>(),
            boards::list,
        )
        .add(board.answers::<boards::Summary>(), boards::describe)
        .add(stream.answers_text("text/event-stream"), stream::open)
        .add(
            read("top", "top", "A page of the board", PAGE_QUERY).answers::<excerpt::Page>(),
            poll(Shape::Top),
        )
        .add(history.answers::<excerpt::History>(), poll(Shape::History))
        .add(
            recent_players.answers::<RecentPlayers>(),
            poll(Shape::RecentPlayers),
        )
        .add(
            table("rows.json", "rowsJson").answers::<Vec<BTreeMap<String, String>>>(),
            poll(Shape::Rows(Kind::Json)),
        )
        .add(
            table("rows.csv", "rowsCsv").answers_text("text/csv"),
            poll(Shape::Rows(Kind::Csv)),
        )
        .add(table("rows.txt", "rowsText"), poll(Shape::Rows(Kind::Text)))
        .add(rank.answers::<players::Rank>(), players::rank)
        .add(around.answers::<players::Around>(), players::around)
        .add(
            friends.answers::<players::Friends>(),
            players::friends_by_get,
        )
        .add(
            league
                .query(players::RANK_QUERY)
                .takes::<players::Ids>()
                .answers::<players::Friends>(),
            players::friends_by_post,
        )
        .add(
            certified.answers::<certificates::Certified>(),
            certificates::summary,
        )
        .add(file.answers::<Standings>(), certificates::file)
        .add(key.answers_text(certificates::PEM), certificates::key)
}
