//! Finds the server that a URL means, connects to it, and notices when another has taken its place.

use std::sync::Arc;

use futures_util::future::select_ok;
use redis::{aio::MultiplexedConnection, cmd};

use super::{
    address::{Node, RedisUrl},
    cluster::{Cluster, Pool},
    connection::{describe_error, dial},
    sentinel::SentinelClient,
    server_kind::{ServerKind, Wanted, is_replicating},
};

#[derive(Clone)]
pub enum Route {
    Single(Node, MultiplexedConnection),
    Cluster(Arc<Cluster>),
}

impl Route {
    /// Returns a name for the log.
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
    sentinel_client: Option<SentinelClient>,
    /// A Cluster's nodes as they were last seen. They are tried too, because those in the URL may
    /// be the ones that are down.
    known_nodes: Vec<Node>,
    pool: Arc<Pool>,
}

impl Dialer {
    pub fn new(url: RedisUrl, wanted: Wanted) -> Self {
        Self {
            sentinel_client: SentinelClient::new(&url),
            pool: Arc::new(Pool::new(url.clone(), wanted)),
            url,
            wanted,
            known_nodes: Vec::new(),
        }
    }

    pub async fn connect(&mut self) -> Result<Route, String> {
        let candidates = match &mut self.sentinel_client {
            Some(sentinel_client) => vec![sentinel_client.find(self.wanted).await?],
            None => self
                .known_nodes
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
            self.known_nodes.clone_from(&cluster.nodes);
        }
        Ok(route)
    }

    async fn route_through(&self, node: &Node) -> Result<Route, String> {
        let mut connection = dial(&self.url, node, &self.url.login)
            .await
            .map_err(|error| describe_error(&error))?;
        if !self.check_server(&mut connection).await? {
            return Ok(Route::Single(node.clone(), connection));
        }
        let cluster = Cluster::map(self.pool.clone(), node, &mut connection).await;
        cluster
            .map(|cluster| Route::Cluster(Arc::new(cluster)))
            .map_err(|error| describe_error(&error))
    }

    /// Fails unless the server is of the wanted kind. Returns true if it is part of a Cluster.
    async fn check_server(&self, connection: &mut MultiplexedConnection) -> Result<bool, String> {
        let kind = ServerKind::ask(connection).await.map_err(|error| {
            let may_want_tls = error.is_connection_dropped() && self.url.tls.is_none();
            describe_error(&error)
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
                    .map_err(|error| describe_error(&error))?;
                if is_replicating(&role) {
                    Ok(false)
                } else {
                    Err("the replica has lost its primary".into())
                }
            }
            (ServerKind::Primary, Wanted::Primary) | (ServerKind::Unknown, _) => Ok(false),
        }
    }

    /// Returns false if the route must be replaced. This is polled, because a primary that has been
    /// replaced still looks healthy to the clients that are connected to it.
    pub async fn is_still_valid(&mut self, route: &mut Route) -> bool {
        let connection = match route {
            Route::Single(_, connection) => connection,
            Route::Cluster(cluster) => return cluster.is_still_valid().await,
        };
        if let Some(sentinel_client) = &mut self.sentinel_client
            && sentinel_client.master_has_moved().await
        {
            return false;
        }
        self.check_server(connection).await == Ok(false)
    }
}
