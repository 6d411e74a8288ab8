//! `POST …/scores` and `…/scores/batch`: signed results from game servers.

use std::sync::Arc;

use axum::{
    Json,
    extract::Request,
    http::{Method, StatusCode},
    response::IntoResponse,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    api::{
        body::LimitedBody,
        openapi::{Operation, Routes},
        problem::{Details, Problem},
        query::{Parameter, Query, Values},
    },
    board::BoardId,
    leaderboard::{
        Fault, MAX_BATCH_BYTES, Receipt, Submission,
        submit::{Answers, OpenBoard, Reservation, ResultService, SIGNATURE_HEADER},
    },
    metrics::METRICS,
    net::{KeptUntilSent, Peer},
};

const MAX_RESULT_BYTES: usize = 16 << 10;

const REPEATS: Parameter = Parameter {
    name: "repeats",
    about: "`mark` adds `repeated` to the answer for a result that had been stored before.",
    values: Values::Choice(&["same", "mark"]),
};
const LATER_ROWS: Parameter = Parameter {
    name: "later_rows",
    about: "If the results are part of a longer list whose order should break ties: how many come after these.",
    values: Values::Number {
        least: 0,
        most: 100_000_000,
        default: 0,
    },
};
const QUERY: &[Parameter] = &[REPEATS, LATER_ROWS];

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum BatchAnswer {
    Stored(Receipt),
    Refused { error: Details },
}

pub fn routes<S: Clone + Send + Sync + 'static>(
    routes: Routes<S>,
    results: &Arc<ResultService>,
) -> Routes<S> {
    let post = |path, id, summary| {
        Operation::new(
            Method::POST,
            format!("/v2/games/{{game}}/modes/{{mode}}/{path}"),
            id,
            summary,
        )
        .query(QUERY)
        .needs("signature")
    };
    let (for_one, for_many) = (results.clone(), results.clone());
    let one = async move |board: BoardId, request: Request| {
        let (mut answers, _memory) = take(&for_one, &board, request, false).await?;
        Ok::<_, Problem>(Json(answers.swap_remove(0)?))
    };
    let many = async move |board: BoardId, request: Request| {
        let answer = |answer: Result<_, Fault>| {
            answer.map_or_else(
                |fault| BatchAnswer::Refused {
                    error: Problem::from(fault).into(),
                },
                BatchAnswer::Stored,
            )
        };
        let (answers, memory) = take(&for_many, &board, request, true).await?;
        let response = Json(answers.into_iter().map(answer).collect::<Vec<_>>()).into_response();
        Ok::<_, Problem>(KeptUntilSent(memory).attach_to(response))
    };
    let batch = post(
        "scores/batch",
        "submitBatch",
        "Up to 1,000 results, with an answer or an error for each, in order",
    );
    routes
        .add(
            post("scores", "submit", "One signed result")
                .takes::<Submission>()
                .answers::<Receipt>(),
            one,
        )
        .add(
            batch
                .takes::<Vec<Submission>>()
                .answers::<Vec<BatchAnswer>>(),
            many,
        )
}

pub(in crate::api) fn open_board<'a>(
    results: &'a ResultService,
    id: &BoardId,
) -> Result<&'a OpenBoard, Problem> {
    results.boards.get(id).ok_or_else(|| {
        let cause = if results.boards.is_empty() {
            "this process has no board with a ledger, or lacks the api role"
        } else {
            "there is no such board, or it is attached to a sorted set"
        };
        Problem::new(
            StatusCode::NOT_FOUND,
            format!("board {id} takes no results or rulings here: {cause}"),
        )
    })
}

/// Submits a request's results, and counts the outcomes in the metrics.
async fn take(
    results: &ResultService,
    board: &BoardId,
    request: Request,
    is_batch: bool,
) -> Result<(Answers, Arc<Reservation>), Problem> {
    let outcome = submit(results, board, request, is_batch).await;
    match &outcome {
        Err(problem) if problem.status.is_server_error() => METRICS.count_results("failed", 1),
        Err(_) => METRICS.count_results("refused", 1),
        Ok((answers, _)) => {
            let label = |answer: &Result<Receipt, Fault>| {
                answer
                    .as_ref()
                    .map_or("refused", |receipt| receipt.status.label())
            };
            for run in answers.chunk_by(|a, b| label(a) == label(b)) {
                METRICS.count_results(label(&run[0]), run.len());
            }
        }
    }
    outcome
}

async fn submit(
    results: &ResultService,
    board: &BoardId,
    request: Request,
    is_batch: bool,
) -> Result<(Answers, Arc<Reservation>), Problem> {
    let board = open_board(results, board)?;
    let (head, body) = request.into_parts();
    let peer = head
        .extensions
        .get::<Peer>()
        .expect("every connection adds it");
    let most_bytes = if is_batch {
        MAX_BATCH_BYTES
    } else {
        MAX_RESULT_BYTES
    };
    let body = LimitedBody::new(body, most_bytes)?;
    let query = head
        .uri
        .query()
        .map(|_| Query::parse(&head.uri, QUERY))
        .transpose()?;
    let marks_repeats = query
        .as_ref()
        .is_some_and(|query| query.choice(&REPEATS) == "mark");
    let later_rows = query.and_then(|query| query.given_number(&LATER_ROWS));
    let signature = head.headers.get(SIGNATURE_HEADER);
    let claim = results
        .keys
        .claim(signature.map_or(&[], |value| value.as_bytes()))?;
    let body = body.read_unauthenticated(&peer.connection).await?;
    board.verify(&claim, head.uri.path(), &body)?;
    peer.connection.begin_work().await;

    let (mut answers, memory) = results
        .submit(board, &claim, &body, is_batch, later_rows)
        .await?;
    for receipt in answers.iter_mut().flatten() {
        receipt.repeated &= marks_repeats;
    }
    Ok((answers, memory))
}
