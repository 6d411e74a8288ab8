//! Connections to one file, which are lent out in the order in which they were asked for.

use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

type Connect = Box<dyn Fn() -> rusqlite::Result<Connection> + Send + Sync>;

pub struct Pool {
    turns: Arc<Semaphore>,
    idle: Mutex<Vec<Connection>>,
    connect: Connect,
}

impl Pool {
    /// Each connection is opened when it is first needed.
    pub fn new(
        size: usize,
        connect: impl Fn() -> rusqlite::Result<Connection> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            turns: Arc::new(Semaphore::new(size)),
            idle: Mutex::default(),
            connect: Box::new(connect),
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
    /// This may block, since it may have to open the file.
    pub fn connection(&mut self) -> rusqlite::Result<&Connection> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => (self.pool.connect)()?,
        };
        Ok(self.connection.insert(connection))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A connection that cannot roll back is closed, which also ends its transaction.
        if let Some(connection) = self.connection.take()
            && (connection.is_autocommit()
                || connection
                    .prepare_cached("ROLLBACK")
                    .and_then(|mut statement| statement.execute([]))
                    .is_ok())
        {
            self.pool.idle.lock().push(connection);
        }
    }
}
