//! Paths and queries, parsed once at the edge.

use std::{borrow::Cow, ops::RangeInclusive, time::Duration};

use axum::{
    extract::{FromRequestParts, Path},
    http::{Uri, request::Parts},
};
use serde::Deserialize;

use super::Problem;
use crate::{
    board::BoardId,
    frame::{MAX_DELAY, TOP},
    gateway::Target,
};

impl<S: Send + Sync> FromRequestParts<S> for BoardId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let Path((game, mode)): Path<(String, String)> = Path::from_request_parts(parts, state).await?;
        Ok(Self::new(&game, &mode)?)
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Target {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        struct Segments {
            game: String,
            mode: String,
            season: String,
        }

        let Path(Segments { game, mode, season }) = Path::from_request_parts(parts, state).await?;
        let season = (season != "current").then(|| season.parse()).transpose()?;
        Ok(Self { board: BoardId::new(&game, &mode)?, season })
    }
}

pub struct Query<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Query<'a> {
    /// Refuses unknown and repeated names: a mistyped `delay` that was ignored would spoil a match.
    pub fn parse(uri: &'a Uri, known: &[&str]) -> Result<Self, Problem> {
        let mut query = Self(Vec::new());
        for (name, value) in url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
            if name.starts_with('_') {
                continue;
            }
            if !known.contains(&&*name) {
                return Err(Problem::bad_request(format!(
                    "unknown query parameter {name:?}; known are {}, and names that start with _ are ignored",
                    known.join(", ")
                )));
            }
            if query.text(&name).is_some() {
                return Err(Problem::bad_request(format!("query parameter {name} is given twice")));
            }
            query.0.push((name, value));
        }
        Ok(query)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(given, _)| given == name).map(|(_, value)| &**value)
    }

    pub fn number(&self, name: &str, range: RangeInclusive<usize>, default: usize) -> Result<usize, Problem> {
        let Some(text) = self.text(name) else { return Ok(default) };
        text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
            let (low, high) = range.into_inner();
            Problem::bad_request(format!("{name} must be a whole number from {low} to {high}, not {text:?}"))
        })
    }

    /// Whether the parameter is `other` rather than `default`.
    pub fn switch(&self, name: &str, default: &str, other: &str) -> Result<bool, Problem> {
        match self.text(name).unwrap_or(default) {
            text if text == default || text == other => Ok(text == other),
            text => Err(Problem::bad_request(format!("{name} must be {default} or {other}, not {text:?}"))),
        }
    }

    pub fn limit(&self) -> Result<usize, Problem> {
        self.number("limit", 1..=TOP, TOP)
    }

    pub fn delay(&self) -> Result<Duration, Problem> {
        Ok(Duration::from_secs(self.number("delay", 0..=MAX_DELAY.as_secs() as usize, 0)? as u64))
    }
}
