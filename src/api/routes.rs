//! What spectators can ask for.

use std::collections::BTreeMap;

use axum::{extract::State, http::request::Parts};

use super::{
    Shared, boards, excerpt,
    openapi::{Operation, Routes},
    players,
    polls::{HISTORY_QUERY, PAGE_QUERY, Shape},
    rows::Kind,
    stream,
};
use crate::gateway::Target;

const STREAM: &str = "The live board: a WebSocket if upgraded, else SSE. /frames.schema.json describes its frames.";

pub fn spectator_routes(routes: Routes<Shared>) -> Routes<Shared> {
    let poll = |shape| {
        async move |State(shared): State<Shared>, target: Target, request: Parts| {
            shared.poll(shape, target, request).await
        }
    };
    let read = |path, id, summary, query| {
        Operation::get(format!("/v2/games/{{game}}/modes/{{mode}}/seasons/{{season}}/{path}"), id, summary).query(query)
    };
    let table = |path, id| read(path, id, "A page as a flat table of text, padded to `limit`", PAGE_QUERY);
    let board = Operation::get("/v2/boards/{game}/{mode}", "board", "One board and its seasons").query(boards::QUERY);
    let stream = Operation::get("/v2/boards/{game}/{mode}/{season}", "stream", STREAM).query(stream::QUERY);
    let history = read("history", "history", "The leaders' scores over the last two minutes", HISTORY_QUERY);
    let rank = read("players/{player}/rank", "rank", "One player's rank", players::RANK_QUERY);
    let around = read("players/{player}/around", "around", "A player and the neighbours", players::AROUND_QUERY);
    routes
        .add(
            Operation::get("/v2/clock", "clock", "The clock that dates versions").answers::<boards::Clock>(),
            boards::clock,
        )
        .add(Operation::get("/v2/boards", "boards", "The listed boards").answers::<boards::Listing>(), boards::list)
        .add(board.answers::<boards::Summary>(), boards::describe)
        .add(stream.answers_text("text/event-stream"), stream::open)
        .add(read("top", "top", "A page of the board", PAGE_QUERY).answers::<excerpt::Page>(), poll(Shape::Top))
        .add(history.answers::<excerpt::History>(), poll(Shape::History))
        .add(table("rows.json", "rowsJson").answers::<Vec<BTreeMap<String, String>>>(), poll(Shape::Rows(Kind::Json)))
        .add(table("rows.csv", "rowsCsv").answers_text("text/csv"), poll(Shape::Rows(Kind::Csv)))
        .add(table("rows.txt", "rowsText"), poll(Shape::Rows(Kind::Text)))
        .add(rank.answers::<players::Rank>(), players::rank)
        .add(around.answers::<players::Around>(), players::around)
}
