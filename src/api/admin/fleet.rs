//! `GET /admin/fleet`: how every process and every board is doing.

use std::sync::Arc;

use axum::{Json, extract::State};

use super::state::Admin;
use crate::{api::problem::Problem, fleet::status::Fleet};

pub async fn fleet(State(admin): State<Arc<Admin>>) -> Result<Json<Fleet>, Problem> {
    let boards = admin.boards.sources();
    let fleet = Fleet::read(&*admin.log, &*admin.control, boards, admin.site.clone()).await;
    fleet.map(Json).map_err(Problem::unavailable)
}
