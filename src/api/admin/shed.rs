//! `GET` and `PUT /admin/shed`: the shed level, which says how much work gateways refuse under
//! load.

use std::sync::Arc;

use axum::{Json, extract::State, http::StatusCode};
use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;

use super::state::Admin;
use crate::{
    api::problem::Problem,
    gateway::{HIGHEST_LEVEL, Levels},
    store::StoreError,
};

fn unavailable(error: StoreError) -> Problem {
    Problem::new(
        StatusCode::SERVICE_UNAVAILABLE,
        format!("the fleet's level is kept in the frame log: {error}"),
    )
}

pub async fn shed(State(admin): State<Arc<Admin>>) -> Result<Json<Levels>, Problem> {
    if let Some(gateway) = &admin.gateway {
        return Ok(Json(gateway.shed_levels()));
    }
    let admin_level = admin.control.admin_level().await.map_err(unavailable)?;
    Ok(Json(Levels {
        level: admin_level.unwrap_or(0),
        admin_level,
        automatic_level: 0,
    }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("required" = ["level"]))]
pub struct ShedRequest {
    /// 1 or 2 is a floor, 0 turns shedding off, and null leaves it to each gateway.
    // `deserialize_with` makes the field required, though it may be null.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schemars(range(max = HIGHEST_LEVEL))]
    level: Option<u8>,
}

/// Takes any content type, so that a plain `curl -d` works.
pub async fn set_shed(
    State(admin): State<Arc<Admin>>,
    body: Bytes,
) -> Result<Json<Levels>, Problem> {
    let request = serde_json::from_slice::<ShedRequest>(&body)
        .ok()
        .filter(|request| request.level <= Some(HIGHEST_LEVEL));
    let ShedRequest { level } = request.ok_or_else(|| {
        Problem::bad_request("send {\"level\": 0, 1 or 2}, or {\"level\": null} for automatic")
    })?;
    admin
        .control
        .set_admin_level(level)
        .await
        .map_err(unavailable)?;
    if let Some(gateway) = &admin.gateway {
        gateway.set_admin_level(level);
    }
    shed(State(admin)).await
}
