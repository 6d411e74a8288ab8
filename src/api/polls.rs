//! The reads that crowds poll: `top`, `rows.*` and `history`. What the top 100 can answer is rendered once a tick.

use std::{sync::Arc, time::Duration};

use axum::{
    http::{header::HeaderMap, request::Parts},
    response::Response,
};
use dashmap::DashMap;

use super::{Problem, Public, excerpt, representation::Representation, request::Query, rows};
use crate::{
    frame::{Snapshot, TOP},
    gateway::{Excerpt, Moment, Target},
};

/// More than a sorted set can hold.
const MAX_OFFSET: usize = u32::MAX as usize - TOP;
/// The cache is emptied when it holds this many different requests.
const MAX_CACHED: usize = 4096;
const HISTORY_ROWS: usize = 20;
const JSON: &str = "application/json";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shape {
    Top,
    Rows(rows::Kind),
    History,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Poll {
    shape: Shape,
    target: Target,
    offset: usize,
    limit: usize,
    delay: Duration,
}

#[derive(Default)]
pub struct Cache(DashMap<Poll, (Moment, Arc<Representation>)>);

impl Public {
    pub async fn poll(&self, shape: Shape, target: Target, request: Parts) -> Result<Response, Problem> {
        let (known, most_rows): (&[_], _) = match shape {
            Shape::History => (&["limit", "delay", "token"], HISTORY_ROWS),
            _ => (&["limit", "offset", "delay", "token"], TOP),
        };
        let query = Query::parse(&request.uri, known)?;
        let (limit, offset) =
            (query.number("limit", 1..=most_rows, most_rows)?, query.number("offset", 0..=MAX_OFFSET, 0)?);
        let poll = Poll { shape, target, offset, limit, delay: query.delay()? };
        let moment = self.gateway.moment(&poll.target, poll.delay).await?;
        if offset + limit <= TOP || moment.snapshot.rows.len() < TOP {
            return Ok(respond(&*self.render_once(poll, moment)?, &request.headers));
        }
        if !poll.delay.is_zero() {
            return Err(Problem::bad_request(format!(
                "only the top {TOP} has a history: with delay, offset + limit must be at most {TOP}"
            )));
        }
        let caller = self.policy.caller(&request, &query, false)?;
        let excerpt = self.gateway.page(&poll.target, &caller, offset, limit).await?;
        Ok(respond(&self.render(&poll, &moment, excerpt)?, &request.headers))
    }

    fn render_once(&self, poll: Poll, moment: Moment) -> Result<Arc<Representation>, Problem> {
        let Cache(cache) = &self.polls;
        if let Some(cached) = cache.get(&poll).filter(|cached| cached.0.shows_the_same_as(&moment)) {
            return Ok(cached.1.clone());
        }
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        let rendered = Arc::new(self.render(&poll, &moment, Excerpt::of_moment(&moment, poll.offset, poll.limit))?);
        cache.insert(poll, (moment, rendered.clone()));
        Ok(rendered)
    }

    fn render(&self, poll: &Poll, moment: &Moment, excerpt: Excerpt) -> Result<Representation, Problem> {
        let (content_type, body) = match poll.shape {
            Shape::Top => (JSON, excerpt::page(&excerpt)),
            Shape::History => {
                let boards = self.gateway.history(&poll.target.board, moment, poll.delay)?;
                (JSON, excerpt::history(&excerpt, &boards, poll.limit))
            }
            Shape::Rows(kind) => {
                let rules = &self.gateway.source(&poll.target.board)?.rules;
                let best = moment.snapshot.rows.first().map(|leader| leader.score);
                (kind.content_type(), rows::Table::new(rules, &excerpt, best, poll.limit).write(kind))
            }
        };
        // Not a hash of the body, in which `as_of` moves on while the board stays the same.
        let Excerpt { header, version, state, window, .. } = excerpt;
        let checksum = Snapshot { header, version, rows: window.rows }.checksum();
        Ok(Representation::new(content_type, &format!("{version}-{checksum:08x}-{}-{state}", window.first_place), body))
    }
}

fn respond(representation: &Representation, request: &HeaderMap) -> Response {
    representation.respond(request, "public, max-age=2, stale-while-revalidate=2")
}
