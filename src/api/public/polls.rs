//! The reads that crowds poll: `top`, `rows.*` and `history`. What the top 100 can answer is rendered once a tick.

use std::{sync::Arc, time::Duration};

use axum::{
    http::{HeaderMap, HeaderValue, Uri, request::Parts},
    response::Response,
};
use dashmap::DashMap;

use super::{excerpt, rows};
use crate::{
    api::{
        Problem, Public,
        openapi::JSON,
        representation::Representation,
        request::{DELAY, LIMIT, Parameter, Query, TOKEN, Values},
    },
    frame::{Snapshot, TOP},
    gateway::{Excerpt, Moment, Target},
};

/// More than a sorted set can hold.
const MAX_OFFSET: usize = u32::MAX as usize - TOP;
/// The cache is emptied when it holds this many different requests.
const MAX_CACHED: usize = 4096;
const LONGEST_ADDRESS: usize = 512;
const OFFSET: Parameter = Parameter {
    name: "offset",
    about: "How many rows to pass over.",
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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shape {
    Top,
    Rows(rows::Kind),
    History,
    RecentPlayers,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Poll {
    shape: Shape,
    target: Target,
    offset: usize,
    limit: usize,
    delay: Duration,
}

struct Answer {
    poll: Poll,
    moment: Moment,
    representation: Representation,
}

#[derive(Default)]
pub struct Cache {
    by_poll: DashMap<Poll, Arc<Answer>>,
    /// By path and query, so that a repeated request need not be routed and parsed.
    by_address: DashMap<Box<str>, Arc<Answer>, foldhash::fast::RandomState>,
}

impl Public {
    pub async fn poll(
        &self,
        shape: Shape,
        target: Target,
        request: Parts,
    ) -> Result<Response, Problem> {
        let query = Query::parse(
            &request.uri,
            match shape {
                Shape::History => HISTORY_QUERY,
                Shape::RecentPlayers => RECENT_PLAYERS_QUERY,
                Shape::Top | Shape::Rows(_) => PAGE_QUERY,
            },
        )?;
        let (limit, offset) = (query.number(&LIMIT), query.number(&OFFSET));
        let poll = Poll {
            shape,
            target,
            offset,
            limit,
            delay: query.delay(),
        };
        let moment = self.gateway.moment(&poll.target, poll.delay).await?;
        if moment.is_before_the_first_board() && !poll.delay.is_zero() {
            // A tool that polls keeps what it has on an error, where it would put blank rows on air.
            return Err(Problem::unavailable(
                "this board's history does not reach as far back as the delay yet, as after a restart or in a new season",
            ));
        }
        if offset + limit <= TOP || moment.snapshot.rows.len() < TOP {
            return Ok(respond(
                &self.render_once(poll, moment, &request.uri)?.representation,
                &request.headers,
            ));
        }
        if !poll.delay.is_zero() {
            return Err(Problem::bad_request(format!(
                "only the top {TOP} has a history: with delay, offset + limit must be at most {TOP}"
            )));
        }
        let caller = self.policy.caller(&request, &query, false)?;
        let excerpt = self
            .gateway
            .page(&poll.target, &caller, offset, limit)
            .await?;
        Ok(respond(
            &self.render(&poll, &moment, excerpt)?,
            &request.headers,
        ))
    }

    /// The answer to a request just like an earlier one, unless the board has changed since.
    pub async fn repeat_poll(&self, uri: &Uri, request: &HeaderMap) -> Option<Response> {
        let answer = self
            .polls
            .by_address
            .get(uri.path_and_query()?.as_str())?
            .clone();
        let moment = self
            .gateway
            .moment(&answer.poll.target, answer.poll.delay)
            .await
            .ok()?;
        moment
            .shows_the_same_as(&answer.moment)
            .then(|| respond(&answer.representation, request))
    }

    fn render_once(&self, poll: Poll, moment: Moment, uri: &Uri) -> Result<Arc<Answer>, Problem> {
        let Cache {
            by_poll,
            by_address,
        } = &self.polls;
        let cached = by_poll
            .get(&poll)
            .filter(|cached| cached.moment.shows_the_same_as(&moment))
            .map(|cached| cached.clone());
        let answer = match cached {
            Some(answer) => answer,
            None => {
                let representation = self.render(
                    &poll,
                    &moment,
                    Excerpt::of_moment(&moment, poll.offset, poll.limit),
                )?;
                if by_poll.len() >= MAX_CACHED {
                    by_poll.clear();
                }
                by_poll
                    .entry(poll.clone())
                    .insert(Arc::new(Answer {
                        poll,
                        moment,
                        representation,
                    }))
                    .clone()
            }
        };
        // One with a cache buster or a token is each caller's own, and would only crowd the others out.
        let is_common = uri
            .query()
            .is_none_or(|query| !query.contains('_') && !query.contains("token"));
        if let Some(address) = uri
            .path_and_query()
            .filter(|address| is_common && address.as_str().len() <= LONGEST_ADDRESS)
        {
            if by_address.len() >= MAX_CACHED {
                by_address.clear();
            }
            by_address.insert(address.as_str().into(), answer.clone());
        }
        Ok(answer)
    }

    fn render(
        &self,
        poll: &Poll,
        moment: &Moment,
        excerpt: Excerpt,
    ) -> Result<Representation, Problem> {
        // A ruling can change the samples of a history while its newest board stays the same.
        let mut samples = 0;
        let (content_type, body) = match poll.shape {
            Shape::Top => (JSON, excerpt::page(&excerpt)),
            Shape::History => {
                let boards = self
                    .gateway
                    .history(&poll.target.board, moment, poll.delay)?;
                samples = boards
                    .iter()
                    .rev()
                    .skip(1)
                    .fold(0, |all, board| all ^ board.checksum());
                (JSON, excerpt::history(&excerpt, &boards, poll.limit))
            }
            Shape::RecentPlayers => {
                let recent = self.gateway.recent_players(&poll.target.board, moment)?;
                let body = serde_json::to_vec(&recent).expect("it has only string keys");
                let tag = format!("{}-{:08x}", recent.as_of, crc32fast::hash(&body));
                return Ok(Representation::new(JSON, &tag, body));
            }
            Shape::Rows(kind) => {
                let rules = &self.gateway.source(&poll.target.board)?.rules;
                let best = moment.snapshot.rows.first().map(|leader| leader.score);
                (
                    kind.content_type(),
                    rows::Table::new(rules, &excerpt, best, poll.limit).write(kind),
                )
            }
        };
        // Not a hash of the body, in which `as_of` moves on while the board stays the same.
        let Excerpt {
            header,
            version,
            state,
            window,
            ..
        } = excerpt;
        let stale = crc32fast::hash(header.stale_regions.concat().as_bytes());
        let checksum = Snapshot {
            header,
            version,
            rows: window.rows,
        }
        .checksum()
            ^ u64::from(stale)
            ^ samples;
        Ok(Representation::new(
            content_type,
            &format!("{version}-{checksum:08x}-{}-{state}", window.first_place),
            body,
        ))
    }
}

fn respond(representation: &Representation, request: &HeaderMap) -> Response {
    representation.respond(
        request,
        const { HeaderValue::from_static("public, max-age=2, stale-while-revalidate=2") },
    )
}
