//! `/healthz` and `/readyz`, which every listener serves.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::http::StatusCode;

use super::{
    openapi::{Operation, Routes},
    problem::Problem,
};

/// Whether `/readyz` succeeds. Only a shutdown makes it fail. If losing a store did too, a load
/// balancer would drop every viewer at once.
#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub fn fail(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub fn probes<S: Clone + Send + Sync + 'static>(Readiness(is_failed): Readiness) -> Routes<S> {
    let ready = async move || match is_failed.load(Ordering::Relaxed) {
        true => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "draining")),
        false => Ok("ok\n"),
    };
    Routes::new()
        .add(
            Operation::get("/healthz", "health", "Whether the process serves"),
            async || "ok\n",
        )
        .add(
            Operation::get(
                "/readyz",
                "readiness",
                "Whether it accepts new viewers: 503 during a drain",
            ),
            ready,
        )
}
