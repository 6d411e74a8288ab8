//! `POST /admin/tokens`: a token for an overlay.

use std::{sync::Arc, time::Duration};

use axum::{Json, body::Bytes, extract::State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::state::Admin;
use crate::{
    api::problem::Problem,
    gateway::clock,
    leaderboard::parse_json,
    token::{Holder, issue},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    /// How many days the token lasts.
    #[schemars(range(min = 1, max = 365))]
    days: u16,
}

#[derive(Serialize, JsonSchema)]
pub struct Token {
    token: String,
}

pub async fn overlay_token(
    State(admin): State<Arc<Admin>>,
    body: Bytes,
) -> Result<Json<Token>, Problem> {
    let TokenRequest { days } = parse_json(&body)?;
    let secret = admin
        .token_secret
        .as_ref()
        .ok_or_else(|| Problem::bad_request("set token_secret to make tokens"))?;
    if !(1..=365).contains(&days) {
        return Err(Problem::bad_request("days must be from 1 to 365"));
    }
    let expires_s = clock::unix_ms() / 1000 + Duration::from_hours(24 * u64::from(days)).as_secs();
    Ok(Json(Token {
        token: issue(secret, Holder::new_overlay(), expires_s).map_err(Problem::unavailable)?,
    }))
}
