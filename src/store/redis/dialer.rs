//! Finds the right server behind a URL, connects to it, and tells when it has stopped being the right one.

use std::sync::Arc;

use futures_util::future::select_ok;
use redis::{aio::MultiplexedConnection, cmd};

use super::{
    address::{Node, RedisUrl},
    cluster::{Cluster, Pool},
    connection::{dial, explain},
    sentinel::Lookout,
    server_kind::{ServerKind, is_in_touch},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Primary,
    /// A replica that is in touch with its primary. In a Cluster, the master of a shard that has none.
    Replica,
}

#[derive(Clone)]
pub enum Route {
    Single(Node, MultiplexedConnection),
    Cluster(Arc<Cluster>),
}

impl Route {
    /// For the log.
    pub fn name(&self) -> String {
        match self {
            Self::Single(node, _) => node.to_string(),
            Self::Cluster(_) => "the Cluster".to_owned(),
        }
    }
}

pub struct Dialer {
    url: RedisUrl,
    wanted: Wanted,
    lookout: Option<Lookout>,
    /// A Cluster's nodes as last seen, because those in the URL may be the ones that fail.
    learned: Vec<Node>,
    pool: Arc<Pool>,
}

impl Dialer {
    pub fn new(url: RedisUrl, wanted: Wanted) -> Self {
        Self {
            lookout: Lookout::new(&url),
            pool: Arc::new(Pool::new(url.clone(), wanted)),
            url,
            wanted,
            learned: Vec::new(),
        }
    }

    pub async fn connect(&mut self) -> Result<Route, String> {
        let candidates = match &mut self.lookout {
            Some(lookout) => vec![lookout.find(self.wanted).await?],
            None => self
                .learned
                .iter()
                .filter(|node| !self.url.nodes.contains(node))
                .chain(&self.url.nodes)
                .cloned()
                .collect(),
        };
        let attempts = candidates.iter().map(|node| async {
            self.route_through(node)
                .await
                .map_err(|cause| format!("{}: {cause}", *node))
        });
        let route = select_ok(attempts.map(Box::pin)).await?.0;
        if let Route::Cluster(cluster) = &route {
            self.learned.clone_from(&cluster.nodes);
        }
        Ok(route)
    }

    async fn route_through(&self, node: &Node) -> Result<Route, String> {
        let mut connection = dial(&self.url, node, &self.url.login)
            .await
            .map_err(|error| explain(&error))?;
        if !self.examine(&mut connection).await? {
            return Ok(Route::Single(node.clone(), connection));
        }
        let cluster = Cluster::map(self.pool.clone(), node, &mut connection).await;
        cluster
            .map(|cluster| Route::Cluster(Arc::new(cluster)))
            .map_err(|error| explain(&error))
    }

    /// Fails unless the server is fit for use. Says whether it is part of a Cluster.
    async fn examine(&self, connection: &mut MultiplexedConnection) -> Result<bool, String> {
        let kind = ServerKind::ask(connection).await.map_err(|error| {
            let may_want_tls = error.is_connection_dropped() && self.url.tls.is_none();
            explain(&error)
                + if may_want_tls {
                    "; if it uses TLS, start the URL with rediss://"
                } else {
                    ""
                }
        })?;
        match (kind, self.wanted) {
            (ServerKind::ClusterNode, _) => Ok(true),
            (ServerKind::Sentinel, _) => Err(
                "it is a Sentinel; write the URL as redis+sentinel://HOST:PORT/MASTER_NAME".into(),
            ),
            (ServerKind::Replica, Wanted::Primary) => {
                Err("it is a replica, whose data may be old; name the primary".into())
            }
            (ServerKind::Primary, Wanted::Replica) => {
                Err("it is not a replica, so its data may be another's".into())
            }
            (ServerKind::Replica, Wanted::Replica) => {
                let role = cmd("ROLE")
                    .query_async(connection)
                    .await
                    .map_err(|error| explain(&error))?;
                if is_in_touch(&role) {
                    Ok(false)
                } else {
                    Err("the replica has lost its primary".into())
                }
            }
            (ServerKind::Primary, Wanted::Primary) | (ServerKind::Unknown, _) => Ok(false),
        }
    }

    /// A primary that was replaced still looks healthy to those connected to it, so this is asked all the time.
    pub async fn is_still_right(&mut self, route: &mut Route) -> bool {
        let connection = match route {
            Route::Single(_, connection) => connection,
            Route::Cluster(cluster) => return cluster.is_still_right().await,
        };
        if let Some(lookout) = &mut self.lookout
            && lookout.master_has_moved().await
        {
            return false;
        }
        self.examine(connection).await == Ok(false)
    }
}
