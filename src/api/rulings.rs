//! `/admin/boards/…`: rulings, the review queue, and a player's results.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::{Path, State, rejection::PathRejection},
    http::{Method, Uri},
};

use super::{
    Admin, Problem, body,
    openapi::{Operation, Routes},
    players::Player,
    request::{LIMIT, Parameter, Query, Values},
};
use crate::{
    board::BoardId,
    ingest::{Fault, Listed, Page, PlayerFile, Recorded, Ruling, Submission, Verdict},
};

const MAX_RULING_BYTES: usize = 32 << 20;
const AFTER: Parameter = Parameter { name: "after", about: "The `next` of the page before.", values: Values::Text };
const QUERY: &[Parameter] =
    &[Parameter { values: Values::Number { least: 1, most: 1000, default: 100 }, ..LIMIT }, AFTER];

pub fn routes(routes: Routes<Arc<Admin>>) -> Routes<Arc<Admin>> {
    let operation = |method, path, id, summary| {
        Operation::new(method, format!("/admin/boards/{{game}}/{{mode}}/{path}"), id, summary).needs("admin")
    };
    let list = |path, id, summary| operation(Method::GET, path, id, summary).query(QUERY);
    routes
        .add(list("review", "review", "The results that are held").answers::<Page<Listed>>(), review)
        .add(list("players/{player}", "player", "A player's ban, name and results").answers::<PlayerFile>(), player)
        .add(list("rulings", "rulings", "The log of rulings, the newest first").answers::<Page<Recorded>>(), log)
        .add(operation(Method::POST, "rulings", "rule", "Make a ruling").takes::<Ruling>().answers::<Verdict>(), rule)
}

/// An admin may see why the ledger failed.
fn answer<T>(outcome: Result<T, Fault>) -> Result<Json<T>, Problem> {
    outcome
        .map(Json)
        .map_err(|fault| if let Fault::Store(error) = fault { Problem::unavailable(error) } else { fault.into() })
}

async fn review(State(admin): State<Arc<Admin>>, board: BoardId, uri: Uri) -> Result<Json<Page<Listed>>, Problem> {
    let (book, query) = (&admin.desk.board(&board)?.0.book, Query::parse(&uri, QUERY)?);
    answer(book.held(query.text(&AFTER), query.number(&LIMIT)).await)
}

async fn player(
    State(admin): State<Arc<Admin>>,
    board: BoardId,
    path: Result<Path<Player>, PathRejection>,
    uri: Uri,
) -> Result<Json<PlayerFile>, Problem> {
    let (book, query) = (&admin.desk.board(&board)?.0.book, Query::parse(&uri, QUERY)?);
    answer(book.player_file(&path?.player, query.text(&AFTER), query.number(&LIMIT)).await)
}

async fn log(State(admin): State<Arc<Admin>>, board: BoardId, uri: Uri) -> Result<Json<Page<Recorded>>, Problem> {
    let (book, query) = (&admin.desk.board(&board)?.0.book, Query::parse(&uri, QUERY)?);
    answer(book.rulings(query.text(&AFTER), query.number(&LIMIT)).await)
}

async fn rule(State(admin): State<Arc<Admin>>, board: BoardId, uri: Uri, body: Body) -> Result<Json<Verdict>, Problem> {
    // `?dry_run=true` must not be taken for a ruling in earnest.
    Query::parse(&uri, &[])?;
    let (book, ruling) =
        (&admin.desk.board(&board)?.0.book, Submission::parse(&body::read(body, MAX_RULING_BYTES).await?)?);
    answer(book.rule(ruling).await)
}
