//! What a connection passes its requests to.

use std::sync::Arc;

use async_trait::async_trait;
use axum::{
    Router,
    http::{HeaderMap, Method, Uri},
    response::Response,
};

use crate::gateway::Gateway;

/// Answers some requests before they reach the router.
#[async_trait]
pub trait FastPath: Send + Sync {
    /// Returns `None` to leave the request to the router.
    async fn answer(&self, method: &Method, uri: &Uri, headers: &HeaderMap) -> Option<Response>;
}

pub struct Handlers {
    pub router: Router,
    pub fast_path: Option<Arc<dyn FastPath>>,
    /// The gateway that takes over the sockets of streams, if the router has any.
    pub gateway: Option<Arc<Gateway>>,
}

impl From<Router> for Handlers {
    fn from(router: Router) -> Self {
        Self {
            router,
            fast_path: None,
            gateway: None,
        }
    }
}
