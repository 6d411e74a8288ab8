//! `GET /admin/fleet`: how every process and every board is doing.

use std::sync::Arc;

use axum::{Json, extract::State};
use futures_util::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    api::{Admin, Problem},
    board::BoardId,
    fleet::Report,
    frame::{Head, State as BoardState, WHOLE_EVERY},
    source::Source,
    store::StoreError,
};

/// Those after these are listed without their age.
const BOARDS_MEASURED: usize = 50;

#[derive(Serialize, JsonSchema)]
pub struct Fleet {
    /// Those heard in the last 5 minutes, by name.
    processes: Vec<Process>,
    boards: Vec<BoardHealth>,
    /// The shed level that an admin has set.
    admin_level: Option<u8>,
    /// Where viewers are served, as far as this process knows.
    site: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Process {
    #[serde(flatten)]
    report: Report,
    /// Since its last report.
    age_ms: u64,
}

#[derive(Serialize, JsonSchema)]
struct BoardHealth {
    id: BoardId,
    title: String,
    /// Since it was last published. Null if it never was, and after the first 50 boards.
    age_ms: Option<u64>,
    state: Option<BoardState>,
    stale_regions: Vec<String>,
}

pub async fn fleet(State(admin): State<Arc<Admin>>) -> Result<Json<Fleet>, Problem> {
    let read = async {
        let reports = admin.control.reports().await?.into_iter();
        let mut processes: Vec<_> = reports
            .filter_map(|(age_ms, text)| {
                Some(Process {
                    report: serde_json::from_slice(&text).ok()?,
                    age_ms,
                })
            })
            .collect();
        processes.sort_by(|a, b| a.report.name.cmp(&b.report.name));
        let checks: Vec<_> = admin
            .boards
            .sources()
            .into_iter()
            .enumerate()
            .map(|(at, source)| health(&admin, source, at < BOARDS_MEASURED))
            .collect();
        let boards = stream::iter(checks).buffered(8).try_collect().await?;
        Ok::<_, StoreError>(Fleet {
            processes,
            boards,
            admin_level: admin.control.admin_level().await?,
            site: admin.site.clone(),
        })
    };
    read.await.map(Json).map_err(Problem::unavailable)
}

async fn health(
    admin: &Admin,
    source: Source,
    is_measured: bool,
) -> Result<BoardHealth, StoreError> {
    let mut health = BoardHealth {
        id: source.id,
        title: source.rules.title,
        age_ms: None,
        state: None,
        stale_regions: Vec::new(),
    };
    if is_measured {
        let tail = admin.log.tail(&health.id, WHOLE_EVERY).await?;
        let head = Head::replay(None, &tail.records).last();
        health.age_ms = head
            .as_ref()
            .map(|head| tail.now_ms.saturating_sub(head.tick.now_ms));
        health.stale_regions = head
            .iter()
            .flat_map(|head| head.snapshot.header.stale_regions.clone())
            .collect();
        health.state = Some(
            head.filter(|head| tail.now_ms < head.tick.stale_at_ms())
                .map_or(BoardState::Stale, |head| head.snapshot.header.state),
        );
    }
    Ok(health)
}
