//! What the admin handlers share.

use std::sync::Arc;

use crate::{
    fleet::directory::Directory,
    gateway::Gateway,
    leaderboard::submit::ResultService,
    store::{control::ControlStore, frame_log::FrameLog},
};

pub struct Admin {
    /// The admin token. Without one, every request under `/admin` is refused.
    pub token: Option<String>,
    pub log: Arc<dyn FrameLog>,
    pub control: Arc<dyn ControlStore>,
    pub gateway: Option<Arc<Gateway>>,
    pub results: Arc<ResultService>,
    pub boards: Arc<Directory>,
    /// The address at which viewers are served, if this process knows it.
    pub site: Option<String>,
    pub token_secret: Option<String>,
}
