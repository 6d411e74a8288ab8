//! Connections to one file, which are lent out in the order in which they were asked for.

use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::statements::run_command;

/// All its connections are open from the start, since a crowd may later leave no file descriptor to open one with.
pub struct Pool {
    turns: Arc<Semaphore>,
    idle: Mutex<Vec<Connection>>,
}

impl Pool {
    pub fn new(connections: Vec<Connection>) -> Arc<Self> {
        Arc::new(Self {
            turns: Arc::new(Semaphore::new(connections.len())),
            idle: Mutex::new(connections),
        })
    }

    pub async fn lease(self: &Arc<Self>) -> Lease {
        let turn = self
            .turns
            .clone()
            .acquire_owned()
            .await
            .expect("the semaphore is never closed");
        Lease {
            connection: self.idle.lock().pop(),
            pool: self.clone(),
            _turn: turn,
        }
    }
}

/// Dropping it undoes what has not been committed, and gives the connection back.
pub struct Lease {
    connection: Option<Connection>,
    pool: Arc<Pool>,
    _turn: OwnedSemaphorePermit,
}

impl Lease {
    pub fn connection(&self) -> &Connection {
        self.connection
            .as_ref()
            .expect("each turn has a connection")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // If this fails, so does the next lease's BEGIN, and the end of that lease tries again.
        if !self.connection().is_autocommit() {
            run_command(self.connection(), "ROLLBACK").ok();
        }
        self.pool.idle.lock().extend(self.connection.take());
    }
}
