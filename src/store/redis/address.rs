//! Redis URLs. No error here repeats a value from one, because a mistyped URL has its password in
//! the wrong place.

use std::fmt;

use percent_encoding::percent_decode_str;
use redis::{ClientTlsConfig, RedisConnectionInfo, TlsCertificates};

/// Other clients need these parameters to check certificates and to look up IPv6 addresses. This
/// client always does both, so it ignores them.
const REDUNDANT_PARAMETERS: &[&str] = &[
    "ssl_cert_reqs=required",
    "ssl_cert_reqs=CERT_REQUIRED",
    "family=0",
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidRedisUrl {
    #[error(
        "it must start with redis://, rediss:// (TLS), redis+sentinel:// or rediss+sentinel://"
    )]
    Scheme,
    #[error(
        "expected [USER:PASSWORD@]HOST[:PORT] after the scheme; write a password alone as :PASSWORD@"
    )]
    Host,
    #[error("expected /DATABASE, a number, after the host")]
    Database,
    #[error("expected /MASTER_NAME or /MASTER_NAME/DATABASE after the Sentinels")]
    MasterName,
    #[error(
        "its query takes only ca, cert, key, sentinel_user and sentinel_password, with any @ or & percent-encoded"
    )]
    Query,
    #[error(
        "its parameter {0:?} is not supported; it takes ca, cert, key, sentinel_user and sentinel_password"
    )]
    UnknownParameter(String),
    #[error("ca, cert and key need a rediss:// URL, and cert and key go together")]
    Certificates,
    #[error("cannot read the file that {0}= names: {1}")]
    File(&'static str, std::io::ErrorKind),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Node {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(out, "[{}]:{}", self.host, self.port)
        } else {
            write!(out, "{}:{}", self.host, self.port)
        }
    }
}

#[derive(Clone)]
pub struct Sentinels {
    pub master_name: String,
    pub login: RedisConnectionInfo,
}

#[derive(Clone)]
pub struct RedisUrl {
    /// The server, some nodes of a Cluster, or the Sentinels.
    pub(super) nodes: Vec<Node>,
    pub(super) login: RedisConnectionInfo,
    pub(super) sentinels: Option<Sentinels>,
    pub(super) tls: Option<TlsCertificates>,
}

impl RedisUrl {
    pub fn database(&self) -> i64 {
        self.login.db()
    }

    /// Reads any certificate files that the URL names.
    pub fn parse(text: &str) -> Result<Self, InvalidRedisUrl> {
        let (scheme, rest) = text
            .trim()
            .split_once("://")
            .ok_or(InvalidRedisUrl::Scheme)?;
        let (scheme, has_sentinels) = scheme
            .strip_suffix("+sentinel")
            .map_or((scheme, false), |plain| (plain, true));
        let has_tls = match scheme {
            "redis" | "valkey" => false,
            "rediss" | "valkeys" => true,
            _ => return Err(InvalidRedisUrl::Scheme),
        };
        // Splitting at the last @ allows a password with /, ?, # or @ in it.
        let (credentials, rest) = rest.rsplit_once('@').unwrap_or((":", rest));
        if ["sentinel_password=", "sentinel_user="]
            .iter()
            .any(|name| credentials.contains(name))
        {
            return Err(InvalidRedisUrl::Query);
        }
        let (user, password) = credentials.split_once(':').ok_or(InvalidRedisUrl::Host)?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let default_port = if has_sentinels { 26379 } else { 6379 };
        // The hosts are checked first. If they are wrong, what looks like the query may be part of
        // a password.
        let nodes = hosts
            .split(',')
            .map(|host| node(host, default_port))
            .collect::<Option<_>>();
        let nodes = nodes.ok_or(InvalidRedisUrl::Host)?;
        let [ca, cert, key, sentinel_user, sentinel_password] = parameters(
            query,
            ["ca", "cert", "key", "sentinel_user", "sentinel_password"],
        )?;

        let (master_name, database) = if has_sentinels {
            path.split_once('/').unwrap_or((path, ""))
        } else {
            ("", path)
        };
        if has_sentinels && master_name.is_empty() {
            return Err(InvalidRedisUrl::MasterName);
        }
        let database = match database.trim_end_matches('/') {
            "" => 0,
            number => number
                .parse::<u32>()
                .map_err(|_| InvalidRedisUrl::Database)?,
        };
        if cert.is_empty() != key.is_empty() || !(has_tls || ca.is_empty() && cert.is_empty()) {
            return Err(InvalidRedisUrl::Certificates);
        }
        Ok(Self {
            nodes,
            login: login(user, password).set_db(database.into()),
            sentinels: has_sentinels.then(|| Sentinels {
                master_name: decoded(master_name),
                login: login(sentinel_user, sentinel_password),
            }),
            tls: has_tls.then(|| certificates(ca, cert, key)).transpose()?,
        })
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Returns the value of each name, which is empty if it is not given.
fn parameters<'a, const N: usize>(
    query: &'a str,
    names: [&str; N],
) -> Result<[&'a str; N], InvalidRedisUrl> {
    let mut values = [""; N];
    let mut follows_password = false;
    for pair in query
        .split('&')
        .filter(|pair| !pair.is_empty() && !REDUNDANT_PARAMETERS.contains(pair))
    {
        let (name, value) = pair.split_once('=').ok_or(InvalidRedisUrl::Query)?;
        match names.iter().position(|&known| known == name) {
            Some(index) => values[index] = value,
            // The name may be the rest of a password with an & in it.
            None if follows_password => return Err(InvalidRedisUrl::Query),
            None => return Err(InvalidRedisUrl::UnknownParameter(name.to_owned())),
        }
        follows_password |= name == "sentinel_password";
    }
    Ok(values)
}

fn node(text: &str, default_port: u16) -> Option<Node> {
    let url = url::Url::parse(&format!("redis://{text}"))
        .ok()
        .filter(|url| url.fragment().is_none())?;
    let host = url.host_str()?.trim_matches(['[', ']']).to_owned();
    Some(Node {
        host,
        port: url.port().unwrap_or(default_port),
    })
}

fn login(user: &str, password: &str) -> RedisConnectionInfo {
    // Sending the client library's name takes a command that the minimal ACL does not allow.
    let mut login = RedisConnectionInfo::default().set_skip_set_lib_name();
    if !user.is_empty() {
        login = login.set_username(decoded(user));
    }
    if user.is_empty() && password.is_empty() {
        login
    } else {
        login.set_password(decoded(password))
    }
}

fn certificates(ca: &str, cert: &str, key: &str) -> Result<TlsCertificates, InvalidRedisUrl> {
    let read = |name, path: &str| {
        let file = (!path.is_empty()).then(|| std::fs::read(decoded(path)));
        file.transpose()
            .map_err(|error| InvalidRedisUrl::File(name, error.kind()))
    };
    let client = read("cert", cert)?.zip(read("key", key)?);
    let client_tls = client.map(|(client_cert, client_key)| ClientTlsConfig {
        client_cert,
        client_key,
    });
    Ok(TlsCertificates {
        client_tls,
        root_cert: read("ca", ca)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(text: &str) -> String {
        let url = RedisUrl::parse(text).unwrap();
        let nodes: Vec<String> = url.nodes.iter().map(Node::to_string).collect();
        let (user, password) = (
            url.login.username().unwrap_or("-"),
            url.login.password().unwrap_or("-"),
        );
        let sentinels = url.sentinels.map(|sentinels| {
            format!(
                " {} {:?}",
                sentinels.master_name,
                sentinels.login.password()
            )
        });
        format!(
            "{} {user} {password} {}{}",
            nodes.join(","),
            url.login.db(),
            sentinels.unwrap_or_default()
        )
    }

    #[test]
    fn urls_read_as_people_write_them() {
        assert_eq!(summary("redis://localhost"), "localhost:6379 - - 0");
        assert_eq!(
            summary("rediss://host?ssl_cert_reqs=required&family=0"),
            "host:6379 - - 0"
        );
        assert_eq!(
            summary("rediss://game:p%40ss@[::1]:7000,b:7001/3/\n"),
            "[::1]:7000,b:7001 game p@ss 3"
        );
        assert_eq!(
            summary("redis://:a/b?c#d@e:f+@host"),
            "host:6379 - a/b?c#d@e:f+ 0"
        );
        assert_eq!(
            summary("redis+sentinel://:one@a,b:5000/main/2?sentinel_password=t+w%40"),
            "a:26379,b:5000 - one 2 main Some(\"t+w@\")"
        );
    }

    #[test]
    fn a_mistake_is_named_and_the_password_is_not() {
        for (text, expected) in [
            ("localhost:6379", InvalidRedisUrl::Scheme),
            ("http://:hunter2@host", InvalidRedisUrl::Scheme),
            ("redis://user:hunter2", InvalidRedisUrl::Host),
            ("redis://hunter2@host", InvalidRedisUrl::Host),
            ("redis://", InvalidRedisUrl::Host),
            ("redis://host/hunter2", InvalidRedisUrl::Database),
            ("redis+sentinel://host", InvalidRedisUrl::MasterName),
            (
                "redis://host?password=hunter2",
                InvalidRedisUrl::UnknownParameter("password".into()),
            ),
            ("redis://user:a?hunter2=b", InvalidRedisUrl::Host),
            (
                "redis+sentinel://host/main?sentinel_password=a&hunter2=b",
                InvalidRedisUrl::Query,
            ),
            (
                "redis+sentinel://host:1/main?sentinel_password=a@hunter2",
                InvalidRedisUrl::Query,
            ),
            ("redis://host?ca=ca.pem", InvalidRedisUrl::Certificates),
            ("rediss://host?key=hunter2", InvalidRedisUrl::Certificates),
        ] {
            assert_eq!(RedisUrl::parse(text).err(), Some(expected), "{text}");
        }
    }
}
