//! Passes the shed level that an admin has set for the fleet on to one gateway.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::{gateway::Gateway, store::control::ControlStore};

const ADMIN_LEVEL_EVERY: Duration = Duration::from_millis(500);

/// While the store is unreachable, the gateway keeps the last level.
pub async fn follow_admin_level(control: Arc<dyn ControlStore>, gateway: Arc<Gateway>) {
    loop {
        sleep(ADMIN_LEVEL_EVERY).await;
        let before = gateway.shed_levels().admin_level;
        // If an admin set the level through this gateway during the read, the answer is out of
        // date.
        if let Ok(level) = control.admin_level().await
            && gateway.shed_levels().admin_level == before
        {
            gateway.set_admin_level(level);
        }
    }
}
