//! Extracts a board, or a board and a season, from a request's path.

use axum::{
    extract::{FromRequestParts, Path},
    http::request::Parts,
};
use serde::Deserialize;

use super::problem::Problem;
use crate::{board::BoardId, gateway::Target};

impl<S: Send + Sync> FromRequestParts<S> for BoardId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        struct Segments {
            game: String,
            mode: String,
        }
        let Path(Segments { game, mode }) = Path::from_request_parts(parts, state).await?;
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
        Ok(Self {
            board: BoardId::new(&game, &mode)?,
            season,
        })
    }
}
