//! The reads that many clients poll: `top`, `rows.*`, `history` and `recent-players`. An answer
//! from within the top 100 is rendered once for each tick.

use axum::{
    http::{HeaderMap, HeaderValue, Uri, request::Parts},
    response::Response,
};

use super::{
    excerpt,
    poll_cache::{Answer, Poll, Shape},
    rows,
    state::PublicState,
};
use crate::{
    api::{
        openapi::JSON,
        problem::Problem,
        query::{DELAY, LIMIT, Parameter, Query, TOKEN, Values},
        representation::Representation,
    },
    frame::{Snapshot, TOP},
    gateway::{Excerpt, Gateway, Moment, Target},
};

/// No sorted set has more members than this.
const MAX_OFFSET: usize = u32::MAX as usize - TOP;
const OFFSET: Parameter = Parameter {
    name: "offset",
    about: "How many rows to skip.",
    values: Values::Number {
        least: 0,
        most: MAX_OFFSET,
        default: 0,
    },
};
pub const PAGE_QUERY: &[Parameter] = &[LIMIT, OFFSET, DELAY, TOKEN];
pub const HISTORY_QUERY: &[Parameter] = &[
    Parameter {
        values: Values::Number {
            least: 1,
            most: 20,
            default: 20,
        },
        ..LIMIT
    },
    DELAY,
    TOKEN,
];
pub const RECENT_PLAYERS_QUERY: &[Parameter] = &[TOKEN];

pub async fn poll(
    shared: &PublicState,
    shape: Shape,
    target: Target,
    request: Parts,
) -> Result<Response, Problem> {
    let parameters = match shape {
        Shape::History => HISTORY_QUERY,
        Shape::RecentPlayers => RECENT_PLAYERS_QUERY,
        Shape::Top | Shape::Rows(_) => PAGE_QUERY,
    };
    let query = Query::parse(&request.uri, parameters)?;
    let offset = query.number(&OFFSET);
    let limit = query.number(&LIMIT);
    let poll = Poll {
        shape,
        target,
        offset,
        limit,
        delay: query.delay(),
    };
    let gateway = &shared.gateway;
    let moment = gateway.moment(&poll.target, poll.delay).await?;
    if moment.is_before_the_first_board() && !poll.delay.is_zero() {
        // A broadcast tool keeps its last rows after an error. Given an empty board, it would put
        // blank rows on air.
        return Err(Problem::unavailable(
            "this board's history does not reach as far back as the delay yet, as after a restart or in a new season",
        ));
    }

    let is_within_snapshot = offset + limit <= TOP || moment.snapshot.rows.len() < TOP;
    if is_within_snapshot {
        let answer = match shared.polls.get(&poll, &moment) {
            Some(answer) => answer,
            None => {
                let excerpt = Excerpt::of_moment(&moment, offset, limit);
                let representation = render(gateway, &poll, &moment, excerpt)?;
                shared.polls.insert(Answer {
                    poll,
                    moment,
                    representation,
                })
            }
        };
        shared.polls.remember_address(&request.uri, &answer);
        return Ok(respond(&answer.representation, &request.headers));
    }

    if !poll.delay.is_zero() {
        return Err(Problem::bad_request(format!(
            "only the top {TOP} has a history: with delay, offset + limit must be at most {TOP}"
        )));
    }
    let caller = shared.policy.caller(&request, &query, false)?;
    let excerpt = gateway.page(&poll.target, &caller, offset, limit).await?;
    let representation = render(gateway, &poll, &moment, excerpt)?;
    Ok(respond(&representation, &request.headers))
}

/// Answers a request that has the same address as an earlier one, unless the board has changed
/// since.
pub async fn answer_from_cache(
    shared: &PublicState,
    uri: &Uri,
    request: &HeaderMap,
) -> Option<Response> {
    let answer = shared.polls.get_by_address(uri)?;
    let Poll { target, delay, .. } = &answer.poll;
    let moment = shared.gateway.moment(target, *delay).await.ok()?;
    moment
        .shows_the_same_as(&answer.moment)
        .then(|| respond(&answer.representation, request))
}

fn render(
    gateway: &Gateway,
    poll: &Poll,
    moment: &Moment,
    excerpt: Excerpt,
) -> Result<Representation, Problem> {
    let board = &poll.target.board;
    match poll.shape {
        Shape::Top => {
            let body = excerpt::page(&excerpt);
            Ok(Representation::new(JSON, &etag(excerpt, 0), body))
        }
        Shape::Rows(kind) => {
            let rules = &gateway.source(board)?.rules;
            let best = moment.snapshot.rows.first().map(|leader| leader.score);
            let body = rows::Table::new(rules, &excerpt, best, poll.limit).write(kind);
            Ok(Representation::new(
                kind.content_type(),
                &etag(excerpt, 0),
                body,
            ))
        }
        Shape::History => {
            let samples = gateway.history(board, moment, poll.delay)?;
            // A ruling can change the earlier samples while the newest stays the same.
            let earlier = samples.iter().rev().skip(1);
            let earlier_checksum = earlier.fold(0, |all, sample| all ^ sample.checksum());
            let body = excerpt::history(&excerpt, &samples, poll.limit);
            Ok(Representation::new(
                JSON,
                &etag(excerpt, earlier_checksum),
                body,
            ))
        }
        Shape::RecentPlayers => {
            let recent = gateway.recent_players(board, moment)?;
            let body = serde_json::to_vec(&recent).expect("it has only string keys");
            let tag = format!("{}-{:08x}", recent.as_of, crc32fast::hash(&body));
            Ok(Representation::new(JSON, &tag, body))
        }
    }
}

/// A hash of the body would not do, because the body's `as_of` advances while the board stays the
/// same.
fn etag(excerpt: Excerpt, other_checksum: u64) -> String {
    let Excerpt {
        header,
        version,
        state,
        window,
        ..
    } = excerpt;
    let stale_regions = crc32fast::hash(header.stale_regions.concat().as_bytes());
    let snapshot = Snapshot {
        header,
        version,
        rows: window.rows,
    };
    let checksum = snapshot.checksum() ^ u64::from(stale_regions) ^ other_checksum;
    format!("{version}-{checksum:08x}-{}-{state}", window.first_place)
}

fn respond(representation: &Representation, request: &HeaderMap) -> Response {
    representation.respond(
        request,
        const { HeaderValue::from_static("public, max-age=2, stale-while-revalidate=2") },
    )
}
