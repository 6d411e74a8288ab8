//! Asks a server what it is, and reads the answers of Redis, Valkey and Dragonfly, which each use
//! other words.

use std::{collections::HashMap, sync::Once};

use redis::{
    ErrorKind, FromRedisValue, RedisError, RedisResult, ServerErrorKind, Value,
    aio::MultiplexedConnection, cmd,
};

/// The kind of server that a connection should lead to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Primary,
    /// A replica that is receiving its primary's writes. In a Cluster, a shard without one is read
    /// from its master.
    Replica,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ServerKind {
    Primary,
    Replica,
    Sentinel,
    ClusterNode,
    /// The server does not say what it is, as is usual for a proxy.
    Unknown,
}

impl ServerKind {
    pub async fn ask(connection: &mut MultiplexedConnection) -> RedisResult<Self> {
        match cmd("HELLO")
            .arg(2)
            .query_async::<HashMap<String, Value>>(connection)
            .await
        {
            Ok(fields) => match text_of(fields.get("mode")).as_str() {
                "cluster" => Ok(Self::ClusterNode),
                "sentinel" => Ok(Self::Sentinel),
                _ => Ok(Self::from_role(&text_of(fields.get("role")))),
            },
            // Redis 6.0 refuses HELLO to a user who has not been granted it.
            Err(error) if error.code() == Some("NOPERM") => {
                match cmd("CLUSTER").arg("SLOTS").exec_async(connection).await {
                    Ok(()) => Ok(Self::ClusterNode),
                    Err(error) if is_unavailable(&error) => Self::ask_role(connection).await,
                    Err(error) => Err(error),
                }
            }
            Err(error) if is_unavailable(&error) => Self::ask_role(connection).await,
            Err(error) => Err(error),
        }
    }

    async fn ask_role(connection: &mut MultiplexedConnection) -> RedisResult<Self> {
        static WARNING: Once = Once::new();
        match cmd("ROLE").query_async::<Vec<Value>>(connection).await {
            Ok(fields) => Ok(Self::from_role(&text_of(fields.first()))),
            Err(error) if is_unavailable(&error) => {
                WARNING.call_once(|| {
                    tracing::warn!(
                        "Redis refuses both HELLO and ROLE, so a replica would pass for a primary"
                    );
                });
                Ok(Self::Unknown)
            }
            Err(error) => Err(error),
        }
    }

    /// An unknown role counts as a replica, because that mistake cannot put an old board on air.
    fn from_role(role: &str) -> Self {
        match role {
            "" => Self::Unknown,
            "master" | "primary" => Self::Primary,
            "sentinel" => Self::Sentinel,
            _ => Self::Replica,
        }
    }
}

/// Returns true if an answer to ROLE is that of a replica that is receiving its primary's writes.
pub fn is_replicating(role: &Value) -> bool {
    let state = text_of(role.as_sequence().and_then(|fields| fields.get(3)));
    // Redis says "connected". Dragonfly uses one of the other two, depending on a flag.
    ["connected", "online", "stable_sync"].contains(&state.as_str())
}

/// Returns true if the server lacks the command, or does not let this user run it.
fn is_unavailable(error: &RedisError) -> bool {
    error.kind() == ErrorKind::Server(ServerErrorKind::ResponseError)
        || error.code() == Some("NOPERM")
}

fn text_of(value: Option<&Value>) -> String {
    value
        .and_then(|value| String::from_redis_value_ref(value).ok())
        .unwrap_or_default()
}
