//! How a process tells the others that it is up.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{gateway::Gateway, store::control::ControlStore};

/// What a process says of itself each second.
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
    /// It has been told to stop, so its silence is no loss.
    pub is_stopping: bool,
}

impl Report {
    /// With the gateway's figures. Whoever reads the reports sees one that is missing.
    pub async fn send(&self, control: &dyn ControlStore, gateway: Option<&Gateway>) {
        let mut report = self.clone();
        if let Some(gateway) = gateway {
            report.viewers = Some(gateway.viewers());
            (report.viewer_limit, report.shed_level) =
                (gateway.limits().viewers, gateway.shed_levels().level);
        }
        control
            .report(
                &self.name,
                serde_json::to_vec(&report)
                    .expect("it is plain data")
                    .into(),
            )
            .await
            .ok();
    }
}
