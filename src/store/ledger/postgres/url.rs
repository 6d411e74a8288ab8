//! PostgreSQL URLs, as libpq reads them and as providers hand them out. No error here repeats a value from one.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use tokio_postgres::{
    Config,
    config::{Host, SslMode, SslNegotiation, TargetSessionAttrs},
};

use crate::tls;

/// This is the default wait for each host of the URL.
pub const CONNECT_WAIT: Duration = Duration::from_secs(2);

const SHAPE: &str = "expected postgres://USER:PASSWORD@HOST:5432/DATABASE, with any @, /, ?, & or # in the password percent-encoded";
/// A connection that is silent for this long is probed, and given up if the probe gets no answer.
const SILENCE: Duration = Duration::from_secs(5);

/// The parameters that tokio-postgres reads by itself.
const DRIVER_PARAMETERS: &[&str] = &[
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "host",
    "hostaddr",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "load_balance_hosts",
    "options",
    "password",
    "port",
    "sslnegotiation",
    "target_session_attrs",
    "tcp_user_timeout",
    "user",
];

/// These tune or label another client library. None changes which data is reached, or how safely.
const IGNORED_PARAMETERS: &[&str] = &[
    "client_encoding",
    "connection_limit",
    "fallback_application_name",
    "pgbouncer",
    "pool_mode",
    "pool_timeout",
    "prepareThreshold",
    "socket_timeout",
    "sslcompression",
    "statement_cache_size",
    "supa",
    "uselibpqcompat",
    "workaround",
];

/// The values of `sslmode`: those of libpq, and node-postgres's `no-verify`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum TlsMode {
    Disable,
    Allow,
    Prefer,
    NoVerify,
    VerifyCa,
    /// Also for `require`, which in libpq would take any certificate.
    VerifyFull,
}

impl TlsMode {
    fn parse(text: &str) -> anyhow::Result<Self> {
        Ok(match text {
            "disable" => Self::Disable,
            "allow" => Self::Allow,
            "prefer" => Self::Prefer,
            "no-verify" => Self::NoVerify,
            "verify-ca" => Self::VerifyCa,
            "require" | "verify-full" => Self::VerifyFull,
            _ => bail!(
                "sslmode must be disable, allow, prefer, require, verify-ca, verify-full or no-verify"
            ),
        })
    }
}

/// What a URL's query says.
#[derive(Clone, Default)]
struct Parameters {
    tls_mode: Option<TlsMode>,
    wants_tls: bool,
    authority: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    /// Each is `NAME=VALUE`, still percent-encoded.
    for_driver: Vec<String>,
}

impl Parameters {
    fn parse(query: &str) -> anyhow::Result<Self> {
        let mut parameters = Self::default();
        // What looks like a name may be a piece of a password that was not percent-encoded.
        let mut may_be_secret = query.contains('@');
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').context(SHAPE)?;
            if !parameters.take(name, value)? {
                ensure!(
                    !may_be_secret,
                    "its query has an unknown parameter; {SHAPE}"
                );
                bail!(
                    "its parameter {name:?} is not supported; docs/ledger.md lists those that are"
                );
            }
            may_be_secret |= name == "password";
        }
        ensure!(
            parameters.certificate.is_some() == parameters.key.is_some(),
            "sslcert and sslkey go together"
        );
        Ok(parameters)
    }

    /// Returns false if the name is unknown.
    fn take(&mut self, name: &str, encoded: &str) -> anyhow::Result<bool> {
        let value = percent_decode_str(encoded).decode_utf8_lossy();
        match (name, &*value) {
            ("sslmode", mode) => self.tls_mode = Some(TlsMode::parse(mode)?),
            ("ssl", "true" | "1") | ("sslaccept", "strict") | ("sslrootcert", "system") => {
                self.wants_tls = true
            }
            ("ssl" | "sslaccept", _) => bail!("write sslmode in place of {name}"),
            ("sslrootcert", path) => self.authority = Some(path.into()),
            ("sslcert", path) => self.certificate = Some(path.into()),
            ("sslkey", path) => self.key = Some(path.into()),
            ("gssencmode", "disable" | "prefer") | ("sslsni", "1") | ("schema", "public") => {}
            ("gssencmode" | "sslsni", _) => bail!("its value of {name} is not supported"),
            ("schema", _) => {
                bail!("in place of schema, set the user's search_path with ALTER ROLE")
            }
            ("keepalives_count", _) => return self.take("keepalives_retries", encoded),
            ("target_session_attrs", "primary") => return self.take(name, "read-write"),
            _ if DRIVER_PARAMETERS.contains(&name) => {
                let pair = format!("{name}={encoded}");
                format!("postgres://@?{pair}")
                    .parse::<Config>()
                    .map_err(|_| anyhow!("its {name} is not valid"))?;
                self.for_driver.push(pair);
            }
            _ => return Ok(IGNORED_PARAMETERS.contains(&name)),
        }
        Ok(true)
    }
}

#[derive(Clone)]
pub struct PostgresUrl {
    pub(super) config: Config,
    tls_mode: TlsMode,
    parameters: Parameters,
}

impl PostgresUrl {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let text = text.trim();
        ensure!(
            text.starts_with("postgres://") || text.starts_with("postgresql://"),
            SHAPE
        );
        // The driver takes all before the first @ as the login, so a ? there does not start the query.
        let login_end = text.find('@').unwrap_or(0);
        let query_start = text[login_end..]
            .find('?')
            .map_or(text.len(), |at| login_end + at);
        let (address, query) = text.split_at(query_start);
        address.parse::<Config>().ok().context(SHAPE)?;
        let parameters = Parameters::parse(query.trim_start_matches('?'))?;
        let mut config: Config = format!("{address}?{}", parameters.for_driver.join("&"))
            .parse()
            .ok()
            .context(SHAPE)?;
        ensure!(!config.get_hosts().is_empty(), SHAPE);

        let tls_mode = parameters
            .tls_mode
            .unwrap_or_else(|| default_tls_mode(&parameters, config.get_hosts()));
        config.ssl_mode(match tls_mode {
            TlsMode::Disable | TlsMode::Allow => SslMode::Disable,
            TlsMode::Prefer => SslMode::Prefer,
            TlsMode::NoVerify | TlsMode::VerifyCa | TlsMode::VerifyFull => SslMode::Require,
        });
        let has_target = parameters
            .for_driver
            .iter()
            .any(|pair| pair.starts_with("target_session_attrs="));
        if config.get_hosts().len() > 1 && !has_target {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        let wait = config
            .get_connect_timeout()
            .copied()
            .unwrap_or(CONNECT_WAIT);
        // Of these only the name is sent to the server. A pooler refuses most other start-up parameters.
        config
            .connect_timeout(wait)
            .application_name("grandstand")
            .tcp_user_timeout(SILENCE)
            .keepalives_idle(SILENCE)
            .keepalives_interval(SILENCE);
        Ok(Self {
            config,
            tls_mode,
            parameters,
        })
    }

    /// Returns true if a server that refuses a plain connection should be tried again with TLS.
    pub(super) fn falls_back_to_tls(&self) -> bool {
        self.tls_mode == TlsMode::Allow
    }

    /// Reads the files that the URL names.
    pub(super) fn tls_settings(&self) -> anyhow::Result<ClientConfig> {
        let Parameters {
            authority,
            certificate,
            key,
            ..
        } = &self.parameters;
        let settings = match (self.tls_mode, authority.as_deref()) {
            (TlsMode::NoVerify, _) => tls::client_settings_for_any_name(None),
            // Anyone can get a certificate from the system's authorities, so with those the name is still checked.
            (TlsMode::VerifyCa, Some(authority)) => {
                tls::client_settings_for_any_name(Some(authority))
            }
            (_, authority) => tls::client_settings(authority),
        };
        let mut settings = settings.context("sslrootcert")?;
        if let (Some(certificate), Some(key)) = (certificate, key) {
            tls::set_client_certificate(&mut settings, certificate, key)
                .context("sslcert and sslkey")?;
        }
        if self.config.get_ssl_negotiation() == SslNegotiation::Direct {
            // A server takes TLS with no request before it only from a client that names this protocol.
            settings.alpn_protocols = vec![b"postgresql".to_vec()];
        }
        Ok(settings)
    }
}

fn default_tls_mode(parameters: &Parameters, hosts: &[Host]) -> TlsMode {
    let is_remote = |host: &Host| matches!(host, Host::Tcp(name) if !["localhost", "127.0.0.1", "::1"].contains(&&**name));
    if parameters.wants_tls || parameters.authority.is_some() || parameters.certificate.is_some() {
        TlsMode::VerifyFull
    } else if hosts.iter().any(is_remote) {
        TlsMode::Prefer
    } else {
        // A server on this machine usually offers a certificate that nobody has signed.
        TlsMode::Disable
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_as_the_url_says_and_by_default_is_off_only_for_this_machine() {
        for (rest, expected) in [
            ("localhost/db", TlsMode::Disable),
            ("db.example/db?pgbouncer=true", TlsMode::Prefer),
            ("localhost/db?sslrootcert=system", TlsMode::VerifyFull),
            ("localhost/db?ssl=true", TlsMode::VerifyFull),
            ("localhost/db?sslcert=a&sslkey=b", TlsMode::VerifyFull),
            ("db.example/db?sslmode=require", TlsMode::VerifyFull),
            (
                "db.example/db?sslrootcert=a&sslmode=disable",
                TlsMode::Disable,
            ),
        ] {
            assert_eq!(
                PostgresUrl::parse(&format!("postgres://u:p@{rest}"))
                    .unwrap()
                    .tls_mode,
                expected,
                "{rest}"
            );
        }
    }

    #[test]
    fn a_password_may_look_like_a_query() {
        let url = PostgresUrl::parse("postgres://u:a?sslmode=verify-ca&b@db.example/db?port=6543")
            .unwrap();
        assert_eq!(
            url.config.get_password(),
            Some(&b"a?sslmode=verify-ca&b"[..])
        );
        assert_eq!(url.tls_mode, TlsMode::Prefer);
    }
}
