//! `POST …/scores` and `…/scores/batch`: signed results from game servers.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc};

use axum::{
    Json,
    extract::Request,
    http::{Method, StatusCode},
    response::IntoResponse,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    api::{
        body::LimitedBody,
        budget::{Charge, SIGNED_RESULTS},
        openapi::{Operation, Routes},
        problem::{Details, Problem},
        query::{Parameter, Query, Values},
    },
    board::BoardId,
    ingest::{
        Fault, Intake, MAX_BATCH, MAX_BATCH_BYTES, Receipt, SIGNATURE_HEADER, SignatureError,
        SigningKeys, Submission, parse_json,
    },
    metrics::METRICS,
    net::{KeptUntilSent, Peer},
};

const MAX_RESULT_BYTES: usize = 16 << 10;
/// Results are held as they came, as they were parsed, and as they are written to the ledger.
const MEMORY_PER_BYTE: usize = 6;
/// What a result takes whatever its size, with its standings and its answer.
const MEMORY_PER_RESULT: usize = 1 << 10;

type Answers = Vec<Result<Receipt, Fault>>;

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

/// The boards whose results and rulings this process takes.
pub struct Desk {
    pub keys: SigningKeys,
    /// Each with the ids of the keys that may write to it, unless all may.
    pub boards: HashMap<BoardId, (Intake, Option<Vec<String>>)>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum BatchAnswer {
    Stored(Receipt),
    Refused { error: Details },
}

impl Default for Desk {
    fn default() -> Self {
        Self {
            keys: SigningKeys::new([], NonZeroU32::MIN),
            boards: HashMap::new(),
        }
    }
}

pub fn routes<S: Clone + Send + Sync + 'static>(routes: Routes<S>, desk: &Arc<Desk>) -> Routes<S> {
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
    let (for_one, for_many) = (desk.clone(), desk.clone());
    let one = async move |board: BoardId, request: Request| {
        let (mut answers, _charge) = for_one.take(&board, request, false).await?;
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
        let (answers, charge) = for_many.take(&board, request, true).await?;
        let response = Json(answers.into_iter().map(answer).collect::<Vec<_>>()).into_response();
        Ok::<_, Problem>(KeptUntilSent(charge).attach_to(response))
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

impl Desk {
    pub(in crate::api) fn board(
        &self,
        id: &BoardId,
    ) -> Result<&(Intake, Option<Vec<String>>), Problem> {
        self.boards.get(id).ok_or_else(|| {
            let cause = match self.boards.is_empty() {
                true => "this process has no board with a ledger, or lacks the api role",
                false => "there is no such board, or it is attached to a sorted set",
            };
            Problem::new(
                StatusCode::NOT_FOUND,
                format!("board {id} takes no results or rulings here: {cause}"),
            )
        })
    }

    async fn take(
        &self,
        board: &BoardId,
        request: Request,
        is_batch: bool,
    ) -> Result<(Answers, Arc<Charge>), Problem> {
        let answers = self.take_uncounted(board, request, is_batch).await;
        let failure = |status: StatusCode| {
            if status.is_server_error() {
                "failed"
            } else {
                "refused"
            }
        };
        match &answers {
            Err(problem) => METRICS.count_results(failure(problem.status), 1),
            Ok((answers, _)) => {
                let labels: Vec<_> = answers
                    .iter()
                    .map(|answer| {
                        answer
                            .as_ref()
                            .map_or("refused", |receipt| receipt.status.label())
                    })
                    .collect();
                labels
                    .chunk_by(PartialEq::eq)
                    .for_each(|run| METRICS.count_results(run[0], run.len()));
            }
        }
        answers
    }

    async fn take_uncounted(
        &self,
        board: &BoardId,
        request: Request,
        is_batch: bool,
    ) -> Result<(Answers, Arc<Charge>), Problem> {
        let (intake, allowed) = self.board(board)?;
        let (head, body) = request.into_parts();
        let connection = &head
            .extensions
            .get::<Peer>()
            .expect("every connection adds it")
            .connection;
        let body = LimitedBody::new(
            body,
            if is_batch {
                MAX_BATCH_BYTES
            } else {
                MAX_RESULT_BYTES
            },
        )?;
        let query = head
            .uri
            .query()
            .map(|_| Query::parse(&head.uri, QUERY))
            .transpose()?;
        let marks_repeats = query
            .as_ref()
            .is_some_and(|query| query.choice(&REPEATS) == "mark");
        let later_rows = query.and_then(|query| query.given_number(&LATER_ROWS));
        let claim = self.keys.claim(
            head.headers
                .get(SIGNATURE_HEADER)
                .map_or(&[], |value| value.as_bytes()),
        )?;
        let body = body.read_unauthenticated(connection).await?;
        claim.verify(head.uri.path(), &body)?;
        let key_id = &claim.key.id;
        if allowed
            .as_ref()
            .is_some_and(|allowed| !allowed.contains(key_id))
        {
            return Err(SignatureError::NotAllowed(key_id.clone()).into());
        }
        connection.begin_work().await;
        let mut charge = SIGNED_RESULTS.charge(body.len() * MEMORY_PER_BYTE)?;

        let texts: Vec<&RawValue> = if is_batch {
            parse_json(&body)?
        } else {
            vec![parse_json(&body)?]
        };
        if texts.len() > MAX_BATCH {
            return Err(Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("a batch is limited to {MAX_BATCH} results"),
            ));
        }
        charge.merge(SIGNED_RESULTS.charge(texts.len() * MEMORY_PER_RESULT)?);
        let charge = Arc::new(charge);
        claim.spend(texts.len())?;
        let (now_ms, mut accepted) = (intake.book.now_ms(), Vec::with_capacity(texts.len()));
        let check = |(text, followers): (&&RawValue, usize)| {
            let submission: Submission = parse_json(text.get().as_bytes())?;
            let incoming = submission.signed_by(key_id, &intake.book, now_ms, followers)?;
            accepted.push(match later_rows {
                Some(later_rows) => incoming.in_a_file(later_rows + followers),
                None => incoming,
            });
            Ok(())
        };
        let checks: Vec<Result<(), Fault>> = texts
            .iter()
            .zip((0..texts.len()).rev())
            .map(check)
            .collect();
        let answers = if accepted.is_empty() {
            Vec::new()
        } else {
            intake.submit_holding(accepted, charge.clone()).await?
        };
        let mut answers = answers.into_iter();
        let answers = checks
            .into_iter()
            .map(|check| check.and_then(|()| answers.next().expect("each has an answer")));
        Ok((
            answers
                .map(|answer| {
                    answer.map(|receipt| Receipt {
                        repeated: receipt.repeated && marks_repeats,
                        ..receipt
                    })
                })
                .collect(),
            charge,
        ))
    }
}
