//! Asks a server what it is, and reads the answers of Redis, Valkey and Dragonfly, which each use other words.

use std::{collections::HashMap, sync::Once};

use redis::{
    ErrorKind, FromRedisValue, RedisError, RedisResult, ServerErrorKind, Value,
    aio::MultiplexedConnection, cmd,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ServerKind {
    Primary,
    Replica,
    Sentinel,
    ClusterNode,
    /// It does not say, as many proxies do not.
    Unknown,
}

impl ServerKind {
    pub async fn ask(connection: &mut MultiplexedConnection) -> RedisResult<Self> {
        match cmd("HELLO")
            .arg(2)
            .query_async::<HashMap<String, Value>>(connection)
            .await
        {
            Ok(fields) => match word(fields.get("mode")).as_str() {
                "cluster" => Ok(Self::ClusterNode),
                "sentinel" => Ok(Self::Sentinel),
                _ => Ok(Self::from_role(&word(fields.get("role")))),
            },
            // Redis 6.0 lets only a user with that permission say HELLO.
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
            Ok(fields) => Ok(Self::from_role(&word(fields.first()))),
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

    /// A word that is not known counts as a replica's, because that mistake cannot put an old board on air.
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
pub fn is_in_touch(role: &Value) -> bool {
    let state = word(role.as_sequence().and_then(|fields| fields.get(3)));
    // The first word is Redis's. Dragonfly uses one of the others, depending on a flag.
    ["connected", "online", "stable_sync"].contains(&state.as_str())
}

/// Returns true if the server lacks the command, or does not let this user run it.
fn is_unavailable(error: &RedisError) -> bool {
    error.kind() == ErrorKind::Server(ServerErrorKind::ResponseError)
        || error.code() == Some("NOPERM")
}

fn word(value: Option<&Value>) -> String {
    value
        .and_then(|value| String::from_redis_value_ref(value).ok())
        .unwrap_or_default()
}
