//! How a process tells the others that it is up.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{gateway::Gateway, store::control::ControlStore};

/// The status that a process reports each second.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Report {
    pub name: String,
    /// 1 for a publisher, or 2 for one that runs the whole pair.
    pub publishers: usize,
    /// How many boards it publishes.
    pub publishes: usize,
    pub takes_results: bool,
    /// Null unless it is a gateway.
    pub viewers: Option<usize>,
    pub viewer_limit: usize,
    pub shed_level: u8,
    /// True once it has been told to stop, so that its later silence is expected.
    pub is_stopping: bool,
}

impl Report {
    /// Sends the report, with the gateway's current figures added. A failure is ignored, since it
    /// shows as a report that grows old.
    pub async fn send(&self, control: &dyn ControlStore, gateway: Option<&Gateway>) {
        let mut report = self.clone();
        if let Some(gateway) = gateway {
            report.viewers = Some(gateway.viewers());
            report.viewer_limit = gateway.limits().viewers;
            report.shed_level = gateway.shed_levels().level;
        }
        let text = serde_json::to_vec(&report).expect("it is plain data");
        control.report(&self.name, text.into()).await.ok();
    }
}
