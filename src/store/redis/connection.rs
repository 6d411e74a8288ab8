//! One connection to one server, with the deadlines that the library leaves unset or too short.

use std::{net::SocketAddr, time::Duration};

use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ErrorKind, IntoConnectionInfo,
    RedisConnectionInfo, RedisError, RedisFuture, RedisResult,
    aio::MultiplexedConnection,
    io::{AsyncDNSResolver, tcp::TcpSettings},
};

use super::address::{Node, RedisUrl};

const CONNECT_TIMEOUT: Duration = Duration::from_millis(1500);
/// A network that drops packets gives no error, so silence for this long is one.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(2);

/// A Cluster or a Sentinel may announce a node by an address that its certificate lacks. Such a
/// node passes if its certificate has a host of the URL, which is the name that the operator chose
/// to trust.
pub async fn dial(
    url: &RedisUrl,
    node: &Node,
    login: &RedisConnectionInfo,
) -> RedisResult<MultiplexedConnection> {
    let mut outcome = dial_as(&node.host, url, node, login).await;
    if url.nodes.contains(node) {
        return outcome;
    }
    for named in url.nodes.iter().filter(|named| named.host != node.host) {
        if !outcome.as_ref().is_err_and(is_wrong_name) {
            break;
        }
        outcome = dial_as(&named.host, url, node, login).await;
    }
    outcome
}

fn is_wrong_name(error: &RedisError) -> bool {
    let text = error.to_string();
    text.contains("not valid for name") || text.contains("NotValidForName")
}

/// Resolves every name to one node. The library checks a certificate against the name that it
/// resolves, so this lets the name and the address differ.
struct ResolveTo(Node);

impl AsyncDNSResolver for ResolveTo {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _name: &'b str,
        _port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(async move {
            let addresses = tokio::net::lookup_host((self.0.host.as_str(), self.0.port)).await?;
            Ok(Box::new(addresses) as Box<dyn Iterator<Item = SocketAddr> + Send>)
        })
    }
}

/// Connects to `node`, whose certificate must have `name` if there is TLS.
async fn dial_as(
    name: &str,
    url: &RedisUrl,
    node: &Node,
    login: &RedisConnectionInfo,
) -> RedisResult<MultiplexedConnection> {
    let info = |address: ConnectionAddr| {
        let tcp = TcpSettings::default().set_nodelay(true);
        address
            .into_connection_info()
            .map(|info| info.set_redis_settings(login.clone()).set_tcp_settings(tcp))
    };
    let host = name.to_owned();
    let port = node.port;
    let client = match url.tls.clone() {
        Some(certificates) => Client::build_with_tls(
            info(ConnectionAddr::TcpTls {
                host,
                port,
                insecure: false,
                tls_params: None,
            })?,
            certificates,
        ),
        None => Client::open(info(ConnectionAddr::Tcp(host, port))?),
    };
    let settings = AsyncConnectionConfig::new()
        .set_dns_resolver(ResolveTo(node.clone()))
        .set_connection_timeout(Some(CONNECT_TIMEOUT))
        .set_response_timeout(Some(RESPONSE_TIMEOUT));
    client?
        .get_multiplexed_async_connection_with_config(&settings)
        .await
}

/// Turns a pipeline's error into the error of its first failed command.
pub fn first_error(error: RedisError) -> RedisError {
    error
        .clone()
        .into_server_errors()
        .and_then(|all| Some(all.first()?.1.clone().into()))
        .unwrap_or(error)
}

/// Describes an error for an operator, with the remedy where one is known.
pub fn describe_error(error: &RedisError) -> String {
    match (error.kind(), error.code()) {
        (ErrorKind::AuthenticationFailed, _) | (_, Some("WRONGPASS")) => {
            "the user or password was refused".to_owned()
        }
        (_, Some("NOAUTH")) => {
            "it needs a password; give one as in redis://:PASSWORD@HOST".to_owned()
        }
        (_, Some(code)) => {
            // A script's error ends with where in the script it arose.
            let detail = error
                .detail()
                .unwrap_or_default()
                .split(" script: ")
                .next()
                .unwrap_or_default();
            let is_denied = code == "NOPERM"
                || detail.contains("user executing the script")
                || detail.contains("ACL");
            format!(
                "{code} {detail}{}",
                if is_denied {
                    "; docs/redis.md lists the permissions needed"
                } else {
                    ""
                }
            )
        }
        _ if error.is_connection_refusal() => {
            "nothing listens there; start Redis, or correct the host and port".to_owned()
        }
        _ if is_wrong_name(error) => format!("{error}; write a name that it has as the URL's host"),
        _ if error.is_timeout() => "it does not answer".to_owned(),
        _ => match error.to_string() {
            text if text.contains("UnknownIssuer") => {
                format!("{text}; add ?ca=FILE to the URL to trust its authority")
            }
            text => text,
        },
    }
}
