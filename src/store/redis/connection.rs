//! One connection to one server, with the deadlines that the library leaves unset or too short.

use std::time::Duration;

use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ErrorKind, IntoConnectionInfo, RedisConnectionInfo, RedisError,
    RedisResult, Value, aio::MultiplexedConnection, io::tcp::TcpSettings,
};

use super::address::{Node, RedisUrl};

const CONNECT_TIMEOUT: Duration = Duration::from_millis(1500);
/// A network that drops packets gives no error, so silence for this long is one.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn dial(url: &RedisUrl, node: &Node, login: &RedisConnectionInfo) -> RedisResult<MultiplexedConnection> {
    let info = |address: ConnectionAddr| {
        let tcp = TcpSettings::default().set_nodelay(true);
        address.into_connection_info().map(|info| info.set_redis_settings(login.clone()).set_tcp_settings(tcp))
    };
    let Node { host, port } = node.clone();
    let client = match url.tls.clone() {
        Some(certificates) => Client::build_with_tls(
            info(ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None })?,
            certificates,
        ),
        None => Client::open(info(ConnectionAddr::Tcp(host, port))?),
    };
    let timeouts = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT_TIMEOUT))
        .set_response_timeout(Some(RESPONSE_TIMEOUT));
    client?.get_multiplexed_async_connection_with_config(&timeouts).await
}

/// Whether an answer to ROLE is that of a replica that is receiving its primary's writes.
pub fn is_in_touch(role: &Value) -> bool {
    role.as_sequence().and_then(|fields| fields.get(3)) == Some(&Value::BulkString("connected".into()))
}

/// A pipeline's error as its first failed command would have given it.
pub fn first_error(error: RedisError) -> RedisError {
    error.clone().into_server_errors().and_then(|all| Some(all.first()?.1.clone().into())).unwrap_or(error)
}

/// In words for an operator, with the way out where there is one.
pub fn explain(error: &RedisError) -> String {
    match (error.kind(), error.code()) {
        (ErrorKind::AuthenticationFailed, _) | (_, Some("WRONGPASS")) => "the user or password was refused".to_owned(),
        (_, Some("NOAUTH")) => "it needs a password; give one as in redis://:PASSWORD@HOST".to_owned(),
        (_, Some(code)) => {
            // A script's error ends with where in the script it arose.
            let detail = error.detail().unwrap_or_default().split(" script: ").next().unwrap_or_default();
            let is_denied = code == "NOPERM" || detail.contains("user executing the script") || detail.contains("ACL");
            format!("{code} {detail}{}", if is_denied { "; docs/redis.md lists the permissions needed" } else { "" })
        }
        _ if error.is_connection_refusal() => {
            "nothing listens there; start Redis, or correct the host and port".to_owned()
        }
        _ if error.is_timeout() => "it does not answer".to_owned(),
        _ => match error.to_string() {
            text if text.contains("UnknownIssuer") => format!("{text}; add ?ca=FILE to the URL to trust its authority"),
            text => text,
        },
    }
}
